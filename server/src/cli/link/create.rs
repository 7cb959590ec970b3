//! `hopwire link create`.

use std::io::{IsTerminal, stdin};

use anyhow::{Context, bail};
use clap::Args;
use http::Method;
use serde_json::{Value, json};

use crate::cli::client::{Client, Failure};
use crate::cli::fields::LinkFields;
use crate::cli::output;

const BATCH: usize = 1_000;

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

impl Create {
    pub fn run(self, client: &Client, as_json: bool) -> anyhow::Result<()> {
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
            hopwire_service::links::MOST_PASSWORDS
        } else {
            BATCH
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
