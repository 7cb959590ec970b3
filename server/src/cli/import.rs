//! `hopwire import`: reads the next batch while the server works on the two before it.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::thread::ScopedJoinHandle;

use ahash::HashSet;
use anyhow::{Context, ensure};
use clap::{Args, value_parser};
use http::Method;
use indicatif::{ProgressBar, ProgressStyle};
use jiff::tz::TimeZone;
use serde::Deserialize;
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::client::{Client, Failure};
use super::output;
use crate::json;
use crate::transfer::{
    DateOrder, Entry, ImportOptions, Layout, MOST_ROWS, Mapping, ReadError, ReadOptions, Reader,
    Summary, Verdict, as_text,
};

const BATCH_BYTES: usize = 2 << 20;
/// One is committed while the other is checked.
const BATCHES_AT_ONCE: usize = 2;

#[derive(Args)]
#[command(after_help = "Examples:
  hopwire import bitly.csv --dry-run
  hopwire import yourls.csv --timezone Europe/Berlin
  hopwire import links.csv --column Ziel=url --column Kürzel=code
  hopwire import urls.txt --output short.csv")]
#[group(skip)]
pub struct Import {
    /// CSV, JSON, JSON Lines or a list of URLs; - for standard input
    file: PathBuf,
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Read a column, by name or number, as this field, or `ignore` it
    #[arg(long = "column", value_name = "NAME=FIELD")]
    columns: Vec<Mapping>,
    /// The zone of times that name none
    #[arg(long, default_value = "UTC", value_name = "ZONE", value_parser = TimeZone::get)]
    timezone: TimeZone,
    /// How to read 03/04/2024 [default: as other dates in the file prove]
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrder>,
    /// Register the rows' domains, rather than send their links to the default one
    #[arg(long)]
    add_domains: bool,
    /// Let rows take the codes of links that were deleted here
    #[arg(long)]
    retake_deleted: bool,
    /// Write each row's line, status, short URL, target and cause of refusal to this CSV file
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Rows in each request
    #[arg(long, default_value_t = MOST_ROWS as u16, value_name = "ROWS", value_parser = value_parser!(u16).range(1..=MOST_ROWS as i64))]
    batch_size: u16,
}

#[derive(Deserialize)]
struct Answer {
    results: Vec<Verdict>,
}

#[derive(Default)]
struct Batch {
    lines: Vec<Line>,
    /// Hashes of its codes.
    codes: HashSet<u64>,
}

struct Line {
    number: u64,
    /// Its target, or why it was not sent.
    url: Result<String, String>,
}

struct Account {
    summary: Summary,
    file: Option<csv::Writer<File>>,
    progress: ProgressBar,
}

impl Import {
    pub fn run(self, client: &Client, as_json: bool) -> anyhow::Result<()> {
        // It often shares its machine with the server.
        crate::tasks::give_way();
        let unreadable = || format!("cannot import {}", self.file.display());
        let (input, progress) = self.open().with_context(unreadable)?;
        let options = ReadOptions {
            columns: self.columns.clone(),
            timezone: Some(self.timezone.clone()),
            date_order: self.date_order,
        };
        let mut reader =
            Reader::new(progress.wrap_read(input), &options).with_context(unreadable)?;
        let mut account = Account {
            summary: Summary::default(),
            file: self.create_output()?,
            progress,
        };
        let sent = self.send_all(client, &mut reader, &mut account);
        account.progress.finish_and_clear();
        let Summary {
            made,
            existing,
            deleted,
            refused,
            ..
        } = account.summary;
        if sent.is_ok() || made + existing + deleted + refused > 0 {
            self.report(&account.summary, reader.layout(), as_json)?;
        }
        account.file.as_mut().map(csv::Writer::flush).transpose()?;
        sent.context("the import stopped, and it is safe to run it again")?;
        match refused {
            0 => Ok(()),
            _ => Err(Failure::new(
                400,
                "some rows were refused; mend them, and import the same file again",
            )
            .into()),
        }
    }

    fn open(&self) -> anyhow::Result<(Box<dyn Read>, ProgressBar)> {
        if self.file.as_os_str() == "-" {
            return Ok((Box::new(std::io::stdin()), ProgressBar::new_spinner()));
        }
        let file = File::open(&self.file)?;
        let own = file.metadata()?;
        let other = self.output.as_ref().and_then(|path| path.metadata().ok());
        let is_same =
            other.is_some_and(|other| (other.dev(), other.ino()) == (own.dev(), own.ino()));
        ensure!(!is_same, "--output would overwrite it");
        let style = ProgressStyle::with_template("{wide_bar} {percent}%  {msg}  {eta} left")?;
        Ok((
            Box::new(file),
            ProgressBar::new(own.len()).with_style(style),
        ))
    }

    fn create_output(&self) -> anyhow::Result<Option<csv::Writer<File>>> {
        let Some(path) = &self.output else {
            return Ok(None);
        };
        let mut file = csv::Writer::from_path(path)
            .with_context(|| format!("cannot write {}", path.display()))?;
        file.write_record(["line", "status", "short_url", "url", "cause"])?;
        Ok(Some(file))
    }

    fn send_all(
        &self,
        client: &Client,
        reader: &mut Reader<impl Read>,
        account: &mut Account,
    ) -> anyhow::Result<()> {
        let mut route = client.route(&["import"], &[]);
        route.set_query(Some(&serde_urlencoded::to_string(ImportOptions {
            dry_run: self.dry_run,
            add_domains: self.add_domains,
            retake_deleted: self.retake_deleted,
            short_urls: self.output.is_some(),
        })?));
        let route = &route;
        std::thread::scope(|scope| {
            let (mut sent, mut fault) = (VecDeque::<(Batch, _)>::new(), None);
            loop {
                let (batch, body) = self.next_batch(reader, &mut fault);
                // Of two rows with one code, the first must win.
                let must_wait = |sent: &VecDeque<(Batch, _)>| {
                    sent.len() == BATCHES_AT_ONCE
                        || batch.lines.is_empty()
                        || sent
                            .iter()
                            .any(|(other, _)| !other.codes.is_disjoint(&batch.codes))
                };
                while must_wait(&sent)
                    && let Some((batch, answer)) = sent.pop_front()
                {
                    account.settle(batch, answer)?;
                }
                if batch.lines.is_empty() {
                    return fault.map_or(Ok(()), |fault| Err(fault.into()));
                }
                let send = move || client.send_repeatable(Method::POST, route, &body);
                sent.push_back((batch, scope.spawn(send)));
            }
        })
    }

    /// With the body of its request. It has no lines once the file has ended.
    fn next_batch(
        &self,
        reader: &mut Reader<impl Read>,
        fault: &mut Option<ReadError>,
    ) -> (Batch, Vec<u8>) {
        let (mut batch, mut body) = (Batch::default(), Vec::from(r#"{"links":["#));
        for entry in reader.take(self.batch_size.into()) {
            let Ok(Entry { line, row }) = entry.map_err(|error| *fault = Some(error)) else {
                break;
            };
            let url = row.map(|row| {
                json::write(&mut body, &row);
                body.push(b',');
                batch
                    .codes
                    .extend(row.code.map(|code| xxh3_64(code.as_bytes())));
                self.output.as_ref().map(|_| row.url).unwrap_or_default()
            });
            batch.lines.push(Line { number: line, url });
            if body.len() >= BATCH_BYTES {
                break;
            }
        }
        body.pop_if(|last| *last == b',');
        body.extend(b"]}");
        (batch, body)
    }

    fn report(&self, summary: &Summary, layout: &Layout, as_json: bool) -> std::io::Result<()> {
        if as_json {
            let mut all = json!(summary);
            (all["dry_run"], all["layout"]) = (self.dry_run.into(), json!(layout));
            return output::json(&all);
        }
        let Summary {
            made,
            existing,
            refused,
            refusals,
            ..
        } = summary;
        let mut lines = Vec::from_iter(
            refusals
                .iter()
                .map(|refusal| format!("line {}: {}", refusal.line, refusal.cause)),
        );
        if *refused > refusals.len() as u64 {
            let more = refused - refusals.len() as u64;
            lines.push(format!("… and {more} more; --output FILE lists them all."));
        }
        lines.extend(layout.notes().into_iter().chain(summary.notes()));
        lines.push(match self.dry_run {
            true => format!(
                "Dry run: {made} would be made, {existing} already there, {refused} refused."
            ),
            false => format!("{made} made, {existing} already there, {refused} refused."),
        });
        lines
            .iter()
            .try_for_each(|line| output::line(output::printable(line)))
    }
}

impl Account {
    fn settle(
        &mut self,
        batch: Batch,
        answer: ScopedJoinHandle<'_, anyhow::Result<Answer>>,
    ) -> anyhow::Result<()> {
        let answer = answer
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let mut verdicts = answer?.results.into_iter();
        for Line { number, url } in batch.lines {
            let (url, verdict) = match url {
                Ok(url) => (
                    url,
                    verdicts.next().context("the server left rows unanswered")?,
                ),
                Err(cause) => (String::new(), Verdict::refused(cause)),
            };
            if let Some(file) = &mut self.file {
                let [short_url, cause] = [&verdict.short_url, &verdict.cause]
                    .map(|text| text.as_deref().unwrap_or_default());
                file.serialize((
                    number,
                    verdict.status,
                    short_url,
                    as_text(&url),
                    as_text(cause),
                ))?;
            }
            self.summary.count(number, verdict);
        }
        let Summary { made, refused, .. } = self.summary;
        self.progress
            .set_message(format!("{made} made, {refused} refused"));
        Ok(())
    }
}
