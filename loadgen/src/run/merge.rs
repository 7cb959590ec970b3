//! `merge`: one result from generators that ran at the same time.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::outcome::Outcome;
use crate::files;
use crate::results::Output;

/// Rates add up only over time that the runs have in common.
const LEAST_OVERLAP: f64 = 0.9;

#[derive(clap::Args)]
pub struct Merge {
    /// Results of `run --json`
    #[arg(required = true, num_args = 2.., value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

impl Merge {
    pub fn run(&self) -> Result<ExitCode> {
        let read = |path: &PathBuf| files::read::<Outcome>(path, "the result of a run");
        let mut merged = read(&self.files[0])?;
        for path in &self.files[1..] {
            let (other, name) = (read(path)?, path.display());
            ensure!(
                !other.runs.iter().any(|run| merged.runs.contains(run)),
                "{name} holds a run that was already given"
            );
            ensure!(
                other.target_rate.is_some() == merged.target_rate.is_some(),
                "{name}: runs with and without --rate measure latency differently, and do not merge"
            );
            let overlap = overlap(&merged, &other);
            ensure!(
                overlap >= LEAST_OVERLAP,
                "{name} shares only {:.0}% of its time with the first run, so their rates do not \
                 add up; start the generators together with --start-at",
                overlap * 100.0
            );
            merged.tally.add(&other.tally);
            if let (Some(total), Some(rate)) = (&mut merged.target_rate, other.target_rate) {
                *total += rate;
            }
            merged.runs.extend(other.runs);
            merged.generator_limited |= other.generator_limited;
        }
        // Each generator's reading of the server's counter includes the others' requests.
        merged.store_percent = None;
        merged.derive_figures();
        self.output.emit(&merged.summary(), &merged.describe())?;
        Ok(ExitCode::SUCCESS)
    }
}

/// The time in which both ran, as a share of the time in which either did.
fn overlap(a: &Outcome, b: &Outcome) -> f64 {
    let end =
        |run: &Outcome| run.started_at + run.tally.elapsed.min(run.tally.planned).as_secs_f64();
    let both = end(a).min(end(b)) - a.started_at.max(b.started_at);
    both.max(0.0) / (end(a).max(end(b)) - a.started_at.min(b.started_at))
}
