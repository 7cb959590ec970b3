//! The result of a run, as JSON and as text.

use std::collections::BTreeMap;

use clap::ValueEnum;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::engine::{KEPT_UP, Latencies, PARTS, Tally};
use crate::figure::{self, Better, Figure, number, round};
use crate::options::name_of;
use crate::results::{Curve, Results};
use crate::traffic::Kind;

const PERCENTILES: [(&str, f64); 5] = [
    ("p50", 50.0),
    ("p90", 90.0),
    ("p99", 99.0),
    ("p99.9", 99.9),
    ("max", 100.0),
];

/// All that is needed to merge it with others.
#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub target_rate: Option<f64>,
    /// When measuring began, in seconds since 1970.
    pub started_at: f64,
    /// A random name for each generator's run in this, so that none is merged in twice.
    pub runs: Vec<String>,
    pub generator_limited: bool,
    /// Of every hundred requests, how many made the server ask its store.
    pub store_percent: Option<f64>,
    #[serde(flatten)]
    pub results: Results,
    pub tally: Tally,
}

/// An outcome, led by the numbers that a script wants.
#[derive(Serialize)]
pub struct Summary<'a> {
    achieved_rate: f64,
    #[serde(flatten)]
    latency: Latency,
    errors: u64,
    error_percent: f64,
    faults: &'a BTreeMap<String, u64>,
    elapsed_s: f64,
    kinds: BTreeMap<Kind, Latency>,
    generator_busy_percent: f64,
    send_lag_p99_us: f64,
    #[serde(flatten)]
    outcome: &'a Outcome,
}

#[derive(Serialize)]
struct Latency {
    requests: u64,
    p50_us: f64,
    p90_us: f64,
    p99_us: f64,
    p999_us: f64,
    max_us: f64,
}

impl From<&Latencies> for Latency {
    fn from(latencies: &Latencies) -> Self {
        Self {
            requests: latencies.count(),
            p50_us: latencies.micros(50.0),
            p90_us: latencies.micros(90.0),
            p99_us: latencies.micros(99.0),
            p999_us: latencies.micros(99.9),
            max_us: latencies.micros(100.0),
        }
    }
}

impl Outcome {
    fn kinds(&self) -> impl Iterator<Item = (Kind, &Latencies)> {
        let kinds = Kind::value_variants()
            .iter()
            .copied()
            .zip(&self.tally.by_kind);
        kinds.filter(|(_, latencies)| latencies.count() > 0)
    }

    /// Sets the figures and curves that `report` reads, from the tally.
    pub fn derive_figures(&mut self) {
        let tally = &self.tally;
        let (all, part) = (tally.latencies(), tally.planned / PARTS as u32);
        // A run that was cut short has no fair sample of its last parts.
        let parts = (tally.elapsed.div_duration_f64(part) as usize).min(PARTS);
        let parts = || tally.by_part[..parts].iter();
        let rates = parts().map(|latencies| latencies.count() as f64 / part.as_secs_f64());
        let rate = Figure::new("rate", "/s", rates).of(tally.rate());
        let mut figures = vec![rate.better(Better::Higher)];
        for &(name, percentile) in &PERCENTILES[..4] {
            let samples = parts().map(|latencies| latencies.micros(percentile));
            let figure = Figure::new(name, "µs", samples).of(all.micros(percentile));
            // Beyond p99, one hiccup of the machine decides the figure.
            figures.push(match percentile > 99.0 {
                true => figure,
                false => figure.better(Better::Lower),
            });
        }
        figures.push(Figure::new("errors", "%", [tally.error_percent()]).better(Better::Lower));
        let curve = |(kind, latencies)| {
            Curve::of_percentiles(&self.results.title, &name_of(&kind), latencies)
        };
        self.results.percentiles = self.kinds().map(curve).collect();
        self.results.figures = figures;
        self.results.driver.clone_from(&tally.driver);
    }

    pub fn summary(&self) -> Summary<'_> {
        let tally = &self.tally;
        Summary {
            achieved_rate: round(tally.rate()),
            latency: (&tally.latencies()).into(),
            errors: tally.errors(),
            error_percent: tally.error_percent(),
            faults: &tally.faults,
            elapsed_s: round(tally.elapsed.as_secs_f64()),
            kinds: self.kinds().map(|(kind, it)| (kind, it.into())).collect(),
            generator_busy_percent: (100.0 * tally.busy).round(),
            send_lag_p99_us: tally.send_lag.micros(99.0),
            outcome: self,
        }
    }

    pub fn describe(&self) -> String {
        let (tally, all) = (&self.tally, self.tally.latencies());
        let row = |name: String, latencies: &Latencies| {
            let mut cells = vec![name, number(latencies.count() as f64)];
            cells.extend(PERCENTILES.map(|(_, p)| figure::time(latencies.micros(p))));
            cells
        };
        let mut rows = Vec::from_iter(self.kinds().map(|(kind, it)| row(name_of(&kind), it)));
        if rows.len() > 1 {
            rows.push(row("all".into(), &all));
        }
        let header = [&["", "requests"][..], &PERCENTILES.map(|(name, _)| name)].concat();
        let table = figure::table(&header, 1..header.len(), &rows);

        let asked = match self.target_rate {
            Some(rate) => format!("{}/s asked", number(rate)),
            None => "closed loop".into(),
        };
        let (rate, seconds) = (number(tally.rate()), number(tally.elapsed.as_secs_f64()));
        let errors = match tally.describe_faults() {
            _ if tally.errors() == 0 => "none".into(),
            faults => format!("{}%: {faults}", number(tally.error_percent())),
        };
        let mut lines = vec![
            ("rate", format!("{rate}/s for {seconds} s ({asked})")),
            ("errors", errors),
        ];
        if let Some(share) = self.store_percent {
            lines.push(("store", format!("asked by {}% of requests", number(share))));
        }
        let busy = 100.0 * tally.busy;
        lines.push(("generator", format!("{}, {busy:.0}% busy", tally.driver)));
        lines.extend(self.note().map(|note| ("note", note)));
        let line = |(name, value)| format!(" {name:<10} {value}");
        format!("{table}\n\n{}", lines.into_iter().map(line).join("\n"))
    }

    /// What held the run back, if anything did.
    fn note(&self) -> Option<String> {
        let (tally, target) = (&self.tally, self.target_rate);
        if self.generator_limited {
            let lag = figure::time(tally.send_lag.micros(99.0));
            let lag = target.map_or_default(|_| format!(" (1 request in 100 left {lag} late)"));
            let advice = "give it more --threads, or cores of its own";
            return Some(format!("the generator was a limit{lag}: {advice}"));
        }
        (tally.errors() == 0 && tally.rate() < KEPT_UP * target?)
            .then(|| "the server did not keep up, or needs more --connections for this rate".into())
    }
}
