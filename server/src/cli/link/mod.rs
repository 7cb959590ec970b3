//! `hopwire link`.

mod create;
mod stats;

use anyhow::ensure;
use clap::Subcommand;
use hopwire_service::links::LARGEST_PAGE;
use http::Method;
use serde_json::{Value, json};

use self::create::Create;
use self::stats::Stats;
use super::client::Client;
use super::fields::{Filter, LinkFields, WhichLink};
use super::output;

const FIRST_FIELDS: [&str; 6] = ["short_url", "url", "title", "tags", "clicks", "created_at"];

#[derive(Subcommand)]
pub enum LinkCommand {
    /// Shorten URLs. In a pipe, it prints only the short URL of each
    #[command(after_help = "Examples:
  hopwire link create https://example.com/pricing
  hopwire link create example.com/sale --code spring --tag posters --expires-at 30d
  hopwire link create < urls.txt > short.txt")]
    Create(Create),
    /// Show a link
    Get(WhichLink),
    /// List links, newest first
    #[command(after_help = "Examples:
  hopwire link list --tag posters
  hopwire link list --all --json | jq -r '.links[].url'")]
    List {
        #[command(flatten)]
        filter: Filter,
        /// The most links to show
        #[arg(long, short = 'n', default_value = "50", value_name = "COUNT")]
        limit: std::num::NonZeroUsize,
        /// Show them all
        #[arg(long, conflicts_with = "limit")]
        all: bool,
    },
    /// Change a link. What is not named stays as it is
    #[command(after_help = "Examples:
  hopwire link edit spring --url https://example.com/summer
  hopwire link edit spring --enabled false --clear expires-at,password")]
    Edit {
        #[command(flatten)]
        link: WhichLink,
        /// The new target
        #[arg(long)]
        url: Option<String>,
        #[command(flatten)]
        fields: LinkFields,
        /// Fields to empty
        #[arg(long, value_delimiter = ',', value_name = "FIELDS", value_parser = ["title", "tags", "starts-at", "expires-at", "max-clicks", "password", "redirect-status", "rules"])]
        clear: Vec<String>,
    },
    /// Delete a link. Its code answers 410 from then on
    Delete(WhichLink),
    /// Show a link's clicks
    #[command(after_help = "Example:
  hopwire link stats spring --from 2030-05-01T00:00:00Z --tz Europe/Paris")]
    Stats(Stats),
}

impl LinkCommand {
    pub fn run(self, client: &Client, as_json: bool) -> anyhow::Result<()> {
        let show = |link: Value| match as_json {
            true => output::json(&link),
            false => output::fields(&link, &FIRST_FIELDS),
        };
        match self {
            Self::Create(create) => create.run(client, as_json)?,
            Self::Get(link) => show(client.get(&link.route(client, &[], &[]))?)?,
            Self::List { filter, limit, all } => list(
                client,
                &filter,
                if all { usize::MAX } else { limit.get() },
                as_json,
            )?,
            Self::Edit {
                link,
                url,
                fields,
                clear,
            } => {
                let mut changes = fields.with(json!({"url": url}))?;
                for field in clear {
                    let old = changes[field.replace('-', "_")].take();
                    ensure!(old.is_null(), "{field} cannot be both set and cleared");
                }
                ensure!(
                    changes != json!({}),
                    "name something to change; --help lists the fields"
                );
                show(client.send(Method::PATCH, &link.route(client, &[], &[]), &changes)?)?;
            }
            Self::Delete(link) => {
                drop(client.send(Method::DELETE, &link.route(client, &[], &[]), &Value::Null)?)
            }
            Self::Stats(stats) => stats.run(client, as_json)?,
        }
        Ok(())
    }
}

fn list(client: &Client, filter: &Filter, most: usize, as_json: bool) -> anyhow::Result<()> {
    const FIELDS: [&str; 6] = ["short_url", "clicks", "created_at", "url", "title", "tags"];
    let (mut left, mut cursor, mut opening) = (most, None, r#"{"links":["#);
    loop {
        let page: Value =
            client.get(&filter.page(client, "links", left.min(LARGEST_PAGE), cursor.as_deref()))?;
        let links = output::items(&page["links"]);
        match as_json {
            true => (links.iter()).try_for_each(|link| {
                output::line(format_args!(
                    "{}{link}",
                    std::mem::replace(&mut opening, ",")
                ))
            })?,
            // A long search gives empty pages on its way.
            false if links.is_empty() && !page["next_cursor"].is_null() => {}
            false => output::table(&FIELDS, links)?,
        }
        (left, cursor) = (
            left.saturating_sub(links.len()),
            page["next_cursor"].as_str().map(String::from),
        );
        if left == 0 || cursor.is_none() {
            break;
        }
    }
    if as_json {
        let opening = opening.trim_start_matches(',');
        output::line(format_args!(
            r#"{opening}],"next_cursor":{}}}"#,
            json!(cursor)
        ))?;
    } else if cursor.is_some() {
        eprintln!("There are more; use --limit or --all.");
    }
    Ok(())
}
