//! `hopwire export`: writes one page while it fetches the next.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use anyhow::{Context, ensure};
use clap::Args;
use hopwire_base::priority;
use hopwire_core::link::Row;
use hopwire_files::{Format, Writer};
use hopwire_service::transfer::LARGEST_EXPORT_PAGE;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::client::Client;
use super::fields::Filter;
use super::output;

#[derive(Args)]
#[command(after_help = "Examples:
  hopwire export > links.csv
  hopwire export --output links.jsonl
  hopwire export --tag posters --json")]
#[group(skip)]
pub struct Export {
    /// A file to write, which appears only once it is whole [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// [default: jsonl with --json or for a .jsonl file, else csv]
    #[arg(long, conflicts_with = "json")]
    format: Option<Format>,
    #[command(flatten)]
    filter: Filter,
}

/// Its rows are parsed later, so that the next page can be asked for sooner.
#[derive(Deserialize)]
struct RawPage {
    links: Box<RawValue>,
    next_cursor: Option<String>,
}

impl Export {
    pub fn run(self, client: &Client, as_json: bool) -> anyhow::Result<()> {
        // It often shares its machine with the server.
        priority::lower();
        let ending = self.output.as_deref().and_then(Path::extension);
        let is_json =
            as_json || ending.is_some_and(|ending| ending == "jsonl" || ending == "ndjson");
        let format = self
            .format
            .unwrap_or(if is_json { Format::Jsonl } else { Format::Csv });
        let Some(path) = &self.output else {
            return self.write(client, std::io::stdout(), format).map(drop);
        };
        ensure!(
            path.metadata().map_or(true, |found| found.is_file()),
            "{} is not a regular file; leave --output out, and redirect",
            path.display()
        );
        // A link is followed, and not replaced.
        let place = path.canonicalize().unwrap_or_else(|_| path.clone());
        // Only its owner can read this file, which suits the password hashes in it.
        let unwritable = || format!("cannot write {}", path.display());
        let aside = tempfile::NamedTempFile::new_in(place.parent().unwrap_or(&place))
            .with_context(unwritable)?;
        let count = self.write(client, aside.as_file(), format)?;
        aside.as_file().sync_all().with_context(unwritable)?;
        aside.persist(place).with_context(unwritable)?;
        eprintln!("Links written to {}: {count}.", path.display());
        Ok(())
    }

    fn write(&self, client: &Client, out: impl Write, format: Format) -> anyhow::Result<u64> {
        let progress = match self.output.is_none() && output::is_for_a_person() {
            true => ProgressBar::hidden(),
            false => ProgressBar::new_spinner()
                .with_style(ProgressStyle::with_template("{human_pos} links")?),
        };
        let fetch = |cursor: Option<&str>| {
            client.get::<RawPage>(
                &self
                    .filter
                    .page(client, "export", LARGEST_EXPORT_PAGE, cursor),
            )
        };
        // Before the header is written, so that a wrong key leaves no file that looks whole.
        let first = fetch(None)?;
        let mut writer = Writer::new(out, format)?;
        std::thread::scope(|scope| {
            let (pages, fetched) = mpsc::sync_channel(1);
            scope.spawn(move || {
                let mut next = Some(Ok(first));
                while let Some(page) = next {
                    let cursor = page.as_ref().ok().and_then(|page| page.next_cursor.clone());
                    let is_wanted = pages.send(page).is_ok();
                    next = cursor
                        .filter(|_| is_wanted)
                        .map(|cursor| fetch(Some(&cursor)));
                }
            });
            for page in fetched {
                let page = page.context("the export stopped, and is not whole")?;
                let rows: Vec<Row> = serde_json::from_str(page.links.get())?;
                progress.inc(rows.len() as u64);
                rows.into_iter().try_for_each(|row| writer.write(row))?;
            }
            anyhow::Ok(())
        })?;
        writer.finish()?.flush()?;
        progress.finish_and_clear();
        Ok(progress.position())
    }
}
