//! `hopwire import`: while the server works on a few batches, the next are read and sorted.

mod batches;
mod results;

use std::collections::VecDeque;
use std::fs::File;

use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread::ScopedJoinHandle;

use anyhow::{Context, ensure};
use clap::{Args, value_parser};
use hopwire_base::priority;
use hopwire_files::{DateOrder, Mapping, ReadOptions, Reader, Source};
use hopwire_service::transfer::{ImportOptions, MOST_ROWS, Summary, Verdict};
use http::Method;
use indicatif::{ProgressBar, ProgressStyle};
use jiff::tz::TimeZone;
use serde::Deserialize;
use serde_json::{Value, json};

use self::batches::{Batch, Batcher};
use self::results::Results;
use super::client::{Client, Failure};
use super::output;

/// One is committed while the next waits for the writer, and a third is checked.
const BATCHES_AT_ONCE: usize = 3;

#[derive(Args)]
#[command(after_help = "Examples:
  hopwire import bitly.csv --dry-run
  hopwire import yourls.sql.gz --timezone Europe/Berlin --domain go.example.com
  hopwire import links.csv --column Ziel=url --column Kürzel=code
  hopwire import urls.txt --output short.csv")]
#[group(skip)]
pub struct Import {
    /// CSV, JSON, .xlsx, a SQL dump, an nginx map, _redirects or a list of URLs, gzipped or not; - for
    /// standard input
    file: PathBuf,
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Read a column, by name or number, as this field, or `ignore` it
    #[arg(long = "column", value_name = "NAME=FIELD")]
    columns: Vec<Mapping>,
    /// The product that wrote the file, such as Dub, or `other` [default: as its columns tell]
    #[arg(long, value_name = "PRODUCT", value_parser = Source::named)]
    from: Option<&'static Source>,
    /// The sheet, table or list to read, if the file has several
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// Where rows go that name no domain [default: the base URL's]
    #[arg(long, value_name = "HOST", value_parser = host)]
    domain: Option<String>,
    /// The folder that the old shortener ran in, for a file that lists only codes
    #[arg(long, value_name = "PATH")]
    folder: Option<String>,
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

impl Import {
    pub fn run(self, client: &Client, as_json: bool) -> anyhow::Result<()> {
        // It often shares its machine with the server.
        priority::lower();
        // Batches pass between threads, and memory that is kept for reuse would nearly double its size.
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
        let unreadable = || format!("cannot import {}", self.file.display());
        let (input, progress) = self.open().with_context(unreadable)?;
        let options = ReadOptions {
            columns: self.columns.clone(),
            source: self.from,
            table: self.table.clone(),
            domain: self.domain.clone(),
            folder: self.folder.clone(),
            timezone: Some(self.timezone.clone()),
            date_order: self.date_order,
            most_unpacked_bytes: None,
        };
        self.check_domain(client)?;
        let mut reader =
            Reader::new(progress.wrap_read(input), &options).with_context(unreadable)?;
        let mut results = Results::new(self.output.as_deref(), progress)?;
        let sent = self.send_all(client, &mut reader, &mut results);
        let (summary, written) = results.close();
        let Summary {
            made,
            existing,
            deleted,
            refused,
            ..
        } = summary;
        if sent.is_ok() || made + existing + deleted + refused > 0 {
            self.report(&summary, &reader, as_json)?;
        }
        written?;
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

    /// Otherwise its rows would go to the default domain.
    fn check_domain(&self, client: &Client) -> anyhow::Result<()> {
        if let Some(host) = self.domain.as_ref().filter(|_| !self.add_domains) {
            let answer: Value = client.get(&client.route(&["domains"], &[]))?;
            let mut domains = answer["domains"].as_array().into_iter().flatten();
            ensure!(
                domains.any(|domain| domain["host"] == **host),
                "{host} is not registered; add --add-domains to register it"
            );
        }
        Ok(())
    }

    fn open(&self) -> anyhow::Result<(File, ProgressBar)> {
        let file = match self.file.as_os_str() == "-" {
            true => std::io::stdin().as_fd().try_clone_to_owned()?.into(),
            false => File::open(&self.file)?,
        };
        let own = file.metadata()?;
        if !own.is_file() {
            return Ok((file, ProgressBar::new_spinner()));
        }
        let other = self.output.as_ref().and_then(|path| path.metadata().ok());
        let is_same =
            other.is_some_and(|other| (other.dev(), other.ino()) == (own.dev(), own.ino()));
        ensure!(!is_same, "--output would overwrite it");
        let style = ProgressStyle::with_template("{wide_bar} {percent}%  {msg}  {eta} left")?;
        Ok((file, ProgressBar::new(own.len()).with_style(style)))
    }

    fn send_all(
        &self,
        client: &Client,
        reader: &mut Reader<'_>,
        results: &mut Results,
    ) -> anyhow::Result<()> {
        let mut route = client.route(&["import"], &[]);
        route.set_query(Some(&serde_urlencoded::to_string(ImportOptions {
            dry_run: self.dry_run,
            add_domains: self.add_domains,
            retake_deleted: self.retake_deleted,
            short_urls: self.output.is_some(),
        })?));
        let send = &|body: &[u8]| client.send_repeatable::<Answer>(Method::POST, &route, body);
        // A dry run sends nothing until it has read the whole file, and a wrong key should not wait.
        if self.dry_run {
            send(br#"{"links":[]}"#)?;
        }
        let batcher = Batcher {
            rows: self.batch_size.into(),
            is_dry_run: self.dry_run,
            keeps_urls: self.output.is_some(),
        };
        std::thread::scope(|scope| {
            let (chunks, unsorted) = mpsc::sync_channel(0);
            let (batches, ready) = mpsc::sync_channel(1);
            let stages = [
                scope.spawn(move || batcher.read(reader, chunks)),
                scope.spawn(move || batcher.sort(unsorted, batches)),
            ];
            let mut sent = VecDeque::<(Batch, _)>::new();
            let mut settle =
                |(batch, answer): (Batch, ScopedJoinHandle<'_, anyhow::Result<Answer>>)| {
                    results.settle(batch.lines, joined(answer)?.results)
                };
            for mut batch in ready {
                // Of two rows with one code, the first must win.
                while sent.len() == BATCHES_AT_ONCE
                    || sent
                        .iter()
                        .any(|(other, _)| !other.codes.is_disjoint(&batch.codes))
                {
                    sent.pop_front().map(&mut settle).transpose()?;
                }
                let body = std::mem::take(&mut batch.body);
                sent.push_back((batch, scope.spawn(move || send(&body))));
            }
            sent.into_iter().try_for_each(settle)?;
            stages.into_iter().rev().try_for_each(joined)
        })
    }

    fn report(&self, summary: &Summary, reader: &Reader<'_>, as_json: bool) -> std::io::Result<()> {
        let Reader {
            layout, warnings, ..
        } = reader;
        if as_json {
            let mut all = json!(summary);
            (all["dry_run"], all["layout"]) = (self.dry_run.into(), json!(layout));
            (all["warned"], all["warnings"]) = (warnings.count.into(), json!(warnings.first));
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
        let warned = warnings.first.iter();
        lines.extend(
            warned.map(|warning| format!("line {}: warning: {}", warning.line, warning.cause)),
        );
        if let more @ 1.. = warnings.count - warnings.first.len() as u64 {
            lines.push(format!("… and {more} more warnings."));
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

fn host(text: &str) -> Result<String, &'static str> {
    hopwire_core::hosts::parse(text)
        .ok_or("expected a host with no scheme, port or path, such as go.example.com")
}

fn joined<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    (thread.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
