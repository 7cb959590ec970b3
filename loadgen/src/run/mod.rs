//! `run`: one scenario against running servers.

pub mod merge;
mod outcome;
pub mod scenario_file;
mod workload;

use std::process::ExitCode;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use self::outcome::Outcome;
pub use self::workload::Workload;
use crate::api::Api;
use crate::engine::{Load, Progress, Tally};
use crate::figure::{self, number};
use crate::interrupt;
use crate::options::{self, Span};
use crate::results::{Output, Results};
use crate::traffic::{Kind, Traffic};

#[derive(clap::Args, Serialize)]
pub struct Run {
    /// Requests a second, whatever the server does [default: as fast as it answers]
    #[arg(long, value_name = "N", value_parser = options::rate)]
    rate: Option<f64>,
    /// How long to measure
    #[arg(long, default_value = "10s", value_name = "TIME", value_parser = Span::positive)]
    duration: Span,
    #[command(flatten)]
    #[serde(flatten)]
    workload: Workload,
    /// Wait until this time, such as 2030-01-31T12:00:00Z, so that generators start together
    #[arg(long, value_name = "UTC", value_parser = humantime::parse_rfc3339)]
    #[serde(skip)]
    start_at: Option<SystemTime>,
    /// Exit with 1 if p99 is above this
    #[arg(long, value_name = "TIME", value_parser = Span::positive)]
    max_p99: Option<Span>,
    /// Exit with 1 if more than this share fails, such as 0.1%
    #[arg(long, value_name = "PERCENT", value_parser = options::percent)]
    max_errors: Option<f64>,
    #[command(flatten)]
    #[serde(skip)]
    output: Output,
}

impl Run {
    pub fn run(mut self) -> Result<ExitCode> {
        let (mut load, traffic) = self.workload.prepare(self.duration)?;
        load.rate = self.rate;
        let misses = traffic.share(&[Kind::Cold, Kind::Unknown]) == 1.0;
        let lookups_before = misses.then(|| store_lookups(&load)).flatten();
        if let Some(start) = self.start_at {
            wait_for(start)?;
        }
        let started_at =
            (SystemTime::now() + load.warm_up).duration_since(SystemTime::UNIX_EPOCH)?;
        let progress = Progress::default();
        let tally = run_showing_progress(&load, &traffic, &progress)?;
        let measured = tally.latencies().count();
        ensure!(measured > 0, "the run ended before anything was measured");
        let lookups = lookups_before.and_then(|before| Some(store_lookups(&load)? - before));
        let mut outcome = Outcome {
            target_rate: self.rate,
            started_at: started_at.as_secs_f64(),
            runs: vec![format!("{:016x}", rand::random::<u64>())],
            generator_limited: tally.generator_limited(self.rate),
            store_percent: lookups.map(|n| 100.0 * n / progress.answers.load(Relaxed) as f64),
            results: Results::new(&self.workload.scenario, &self),
            tally,
        };
        outcome.derive_figures();
        self.output.emit(&outcome.summary(), &outcome.describe())?;
        let Some(failure) = self.failure(&outcome.tally) else {
            return Ok(ExitCode::SUCCESS);
        };
        eprintln!("failed: {failure}");
        Ok(ExitCode::FAILURE)
    }

    fn failure(&self, tally: &Tally) -> Option<String> {
        let (p99, errors) = (tally.latencies().micros(99.0), tally.error_percent());
        if tally.right == 0 {
            Some(format!("no answer was right: {}", tally.describe_faults()))
        } else if self.max_errors.is_some_and(|most| errors > most) {
            Some(format!("{}% errors is above --max-errors", number(errors)))
        } else if self.max_p99.is_some_and(|most| p99 > most.micros()) {
            Some(format!("a p99 of {} is above --max-p99", figure::time(p99)))
        } else {
            None
        }
    }
}

/// `None` where the key may not read the metrics, or the server is not Hopwire.
fn store_lookups(load: &Load) -> Option<f64> {
    let lookups = |api: &Api| api.metric("hopwire_store_lookups_total").ok();
    load.apis().iter().map(lookups).sum()
}

fn wait_for(start: SystemTime) -> Result<()> {
    let left = || start.duration_since(SystemTime::now());
    ensure!(
        left().is_ok(),
        "the time of --start-at has passed; allow for seeding, or use --links-file"
    );
    while let Ok(left) = left() {
        interrupt::check()?;
        thread::sleep(left.min(Duration::from_millis(100)));
    }
    Ok(())
}

/// The bar is drawn only on a terminal.
pub fn run_showing_progress(load: &Load, traffic: &Traffic, progress: &Progress) -> Result<Tally> {
    let style = ProgressStyle::with_template("{bar:30} {elapsed} {msg}")?;
    let bar = ProgressBar::new((load.warm_up + load.duration).as_millis() as u64).with_style(style);
    let began = Instant::now();
    let (finished, outcome) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(move || finished.send(load.run(traffic, progress, &|| ())).ok());
        let (mut answers, mut since) = (0, began);
        loop {
            match outcome.recv_timeout(Duration::from_millis(500)) {
                Err(RecvTimeoutError::Timeout) => {}
                ended => {
                    bar.finish_and_clear();
                    return ended?;
                }
            }
            let total = progress.answers.load(Relaxed);
            let rate = number(((total - answers) as f64 / since.elapsed().as_secs_f64()).round());
            let warming_up = began.elapsed() < load.warm_up;
            let phase = if warming_up { ", warming up" } else { "" };
            let errors = progress.errors.load(Relaxed);
            bar.set_message(format!("{rate}/s, {errors} errors{phase}"));
            bar.set_position(began.elapsed().as_millis() as u64);
            (answers, since) = (total, Instant::now());
        }
    })
}
