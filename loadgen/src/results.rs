//! The JSON that every command writes and `report` reads.

use std::path::PathBuf;
use std::process::Command;
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::engine::Latencies;
use crate::figure::Figure;
use crate::files::{print, write};
use crate::machine::Hardware;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Results {
    pub title: String,
    pub date: String,
    /// Of the working directory's repository, if there is one.
    pub commit: Option<String>,
    pub hardware: Hardware,
    pub driver: String,
    pub settings: Value,
    pub figures: Vec<Figure>,
    /// Latency in microseconds against percentile.
    pub percentiles: Vec<Curve>,
    /// Latency in microseconds against requests a second.
    pub rates: Vec<Curve>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Curve {
    /// Curves with the same plot are drawn together.
    pub plot: String,
    pub name: String,
    pub points: Vec<(f64, f64)>,
}

impl Curve {
    pub fn new(plot: &str, name: &str, points: Vec<(f64, f64)>) -> Self {
        let (plot, name) = (plot.into(), name.into());
        Self { plot, name, points }
    }

    /// Four points for each further nine, as far as there are requests to tell them apart.
    pub fn of_percentiles(plot: &str, name: &str, latencies: &Latencies) -> Self {
        let steps = (latencies.count().max(1) as f64).log10().min(5.0) * 4.0;
        let percentiles = (0..=steps as i32).map(|step| {
            let percentile = 100.0 - 100.0 / 10f64.powf(f64::from(step) / 4.0);
            (percentile * 1e5).round() / 1e5
        });
        let points = percentiles.map(|p| (p, latencies.micros(p)));
        Self::new(plot, name, points.collect())
    }
}

impl Results {
    pub fn new(title: &str, settings: &impl Serialize) -> Self {
        Self {
            title: title.into(),
            date: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            commit: commit(),
            hardware: Hardware::detect(),
            driver: String::new(),
            settings: serde_json::to_value(settings).expect("settings are plain data"),
            figures: Vec::new(),
            percentiles: Vec::new(),
            rates: Vec::new(),
        }
    }

    pub fn figure(&self, name: &str) -> Option<&Figure> {
        self.figures.iter().find(|figure| figure.name == name)
    }

    /// Adds a curve of latency by percentile.
    pub fn plot(&mut self, plot: &str, name: &str, latencies: &Latencies) {
        let curve = Curve::of_percentiles(plot, name, latencies);
        self.percentiles.push(curve);
    }
}

/// Marked as dirty if anything differs from it but the results themselves.
fn commit() -> Option<String> {
    let git = |arguments: &[&str]| Command::new("git").args(arguments).output().ok();
    let head = git(&["rev-parse", "--short", "HEAD"]).filter(|head| head.status.success())?;
    let diff = git(&["diff", "--quiet", "HEAD", "--", ":/", ":!/results"])?;
    let dirty = if diff.status.success() { "" } else { "-dirty" };
    Some(String::from_utf8_lossy(&head.stdout).trim().to_owned() + dirty)
}

/// Where a command's results go.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Output {
    /// Print one JSON object instead of the table
    #[arg(long)]
    pub json: bool,
    /// Also write the JSON to this file
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}

impl Output {
    pub fn emit(&self, results: &impl Serialize, readable: &str) -> Result<()> {
        let text = match self.json {
            true => &serde_json::to_string(results)?,
            false => readable,
        };
        // The file first: the reader of standard output may have gone.
        let saved = self.out.as_ref().map_or(Ok(()), |path| {
            write(path, &(serde_json::to_string_pretty(results)? + "\n"))
        });
        print(text).and(saved)
    }
}
