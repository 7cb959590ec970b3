//! `hopwire link`.

use std::io::{IsTerminal, stdin};

use anyhow::{Context, bail, ensure};
use clap::{Args, Subcommand};
use http::Method;
use serde_json::{Value, json};

use super::client::{Client, Failure};
use super::fields::{Filter, LinkFields, WhichLink};
use super::output;

const LARGEST_PAGE: usize = 1_000;
/// The server hashes at most this many passwords a request.
const PASSWORD_BATCH: usize = 100;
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

#[derive(Args)]
pub struct Create {
    /// With none, or with -, each line of standard input
    #[arg(value_name = "URL")]
    urls: Vec<String>,
    /// An alias, in place of a generated code
    #[arg(long)]
    code: Option<String>,
    /// A registered domain, if not the default one
    #[arg(long)]
    domain: Option<String>,
    /// The pool to draw the code from
    #[arg(long)]
    pool: Option<String>,
    /// Make a new link even if this URL was shortened recently
    #[arg(long)]
    no_reuse: bool,
    #[command(flatten)]
    fields: LinkFields,
}

#[derive(Args)]
pub struct Stats {
    #[command(flatten)]
    link: WhichLink,
    /// A time such as 2030-05-01T00:00:00Z [default: the first click]
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// Likewise [default: now]
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// The time zone that days are cut in
    #[arg(long, default_value = "UTC", value_name = "ZONE")]
    tz: String,
    /// The steps of the series
    #[arg(long, default_value = "day", value_parser = ["hour", "day", "month"])]
    interval: String,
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

impl Create {
    fn run(self, client: &Client, as_json: bool) -> anyhow::Result<()> {
        let reuse = self.no_reuse.then_some(false);
        let own =
            json!({"code": self.code, "domain": self.domain, "pool": self.pool, "reuse": reuse});
        let shared = self.fields.with(own)?;
        let link_to = |url: &String| {
            let mut link = shared.clone();
            link["url"] = url.as_str().into();
            link
        };
        let mut urls: Box<dyn Iterator<Item = _>> = match &self.urls[..] {
            [] if stdin().is_terminal() => bail!("give a URL, or pipe some in, one a line"),
            [] => Box::new(stdin().lines()),
            [dash] if dash == "-" => Box::new(stdin().lines()),
            [url] => {
                let link =
                    client.send(Method::POST, &client.route(&["links"], &[]), &link_to(url))?;
                return Ok(show_made(&link, as_json)?);
            }
            _ => Box::new(self.urls.into_iter().map(Ok)),
        };
        let size = if shared.get("password").is_some() {
            PASSWORD_BATCH
        } else {
            LARGEST_PAGE
        };
        let (route, mut number, mut refused) = (client.route(&["links", "batch"], &[]), 0, 0);
        loop {
            let lines = urls.by_ref().take(size).collect::<Result<Vec<_>, _>>();
            let lines = lines.context("cannot read standard input; it must be UTF-8 text")?;
            let lines = Vec::from_iter(
                lines
                    .iter()
                    .map(|line| line.trim_start_matches('\u{feff}').trim().to_owned()),
            );
            if lines.is_empty() {
                break;
            }
            let links = Vec::from_iter(lines.iter().filter(|url| !url.is_empty()).map(link_to));
            let answer = client.send(Method::POST, &route, &json!({"links": links}))?;
            let mut results = output::items(&answer["results"]).iter();
            // A line out for each line in, so that the two can be pasted side by side.
            for url in &lines {
                number += 1;
                let result = (!url.is_empty()).then(|| results.next()).flatten();
                let result = result.unwrap_or(&Value::Null);
                if let Some(cause) = result.get("detail") {
                    eprintln!("line {number}: {}", output::text(cause));
                    refused += 1;
                }
                show_made(result, as_json)?;
            }
        }
        match refused {
            0 => Ok(()),
            _ => Err(Failure::new(400, format!("URLs that were refused: {refused}")).into()),
        }
    }
}

fn show_made(link: &Value, as_json: bool) -> std::io::Result<()> {
    let [short_url, url] = ["short_url", "url"].map(|field| output::text(&link[field]));
    match () {
        () if as_json => output::json(link),
        () if output::is_for_a_person() && !url.is_empty() => {
            output::line(format_args!("{short_url}  →  {url}"))
        }
        () => output::line(short_url),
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

impl Stats {
    fn run(self, client: &Client, as_json: bool) -> anyhow::Result<()> {
        const MOST_NAMES: usize = 5;
        let query = [
            ("from", self.from.as_deref()),
            ("to", self.to.as_deref()),
            ("tz", Some(&self.tz)),
            ("interval", Some(&self.interval)),
        ];
        let stats: Value = client.get(&self.link.route(client, &["stats"], &query))?;
        if as_json {
            return Ok(output::json(&stats)?);
        }
        let row = |kind: &str, name: String, count: &Value| {
            vec![kind.to_owned(), name, output::text(count)]
        };
        let mut rows = Vec::from(
            ["clicks", "visitors", "bots"].map(|total| row(total, String::new(), &stats[total])),
        );
        let zone = jiff::tz::TimeZone::get(&self.tz)?;
        let spelling = match self.interval.as_str() {
            "hour" => "%F %H:%M",
            "day" => "%F",
            _ => "%Y-%m",
        };
        for step in output::items(&stats["series"])
            .iter()
            .filter(|step| step["clicks"] != 0)
        {
            let start = zone.to_datetime(output::text(&step["start"]).parse()?);
            rows.push(row(
                &self.interval,
                start.strftime(spelling).to_string(),
                &step["clicks"],
            ));
        }
        for kind in [
            "referrers",
            "countries",
            "browsers",
            "systems",
            "devices",
            "languages",
            "variants",
        ] {
            let shares = output::items(&stats[kind]).iter().take(MOST_NAMES);
            rows.extend(
                shares.map(|share| row(kind, output::text(&share["name"]), &share["clicks"])),
            );
        }
        Ok(output::aligned(rows)?)
    }
}
