//! The result of a run, as JSON and as text.

use std::collections::BTreeMap;
use std::fmt::Write;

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
        let [p50_us, p90_us, p99_us, p999_us, max_us] =
            PERCENTILES.map(|(_, p)| latencies.micros(p));
        Self {
            requests: latencies.count(),
            p50_us,
            p90_us,
            p99_us,
            p999_us,
            max_us,
        }
    }
}

impl Outcome {
    fn kinds(&self) -> impl Iterator<Item = (Kind, &Latencies)> {
        let kinds = Kind::ALL.into_iter().zip(&self.tally.by_kind);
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
        let mut figures = vec![
            Figure::new("rate", "/s", rates)
                .of(tally.rate())
                .better(Better::Higher),
        ];
        figures.extend(PERCENTILES[..4].iter().map(|&(name, percentile)| {
            let samples = parts().map(|latencies| latencies.micros(percentile));
            // Beyond p99, one hiccup of the machine decides the figure.
            let better = if percentile > 99.0 {
                Better::Neither
            } else {
                Better::Lower
            };
            Figure::new(name, "µs", samples)
                .of(all.micros(percentile))
                .better(better)
        }));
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
            kinds: self
                .kinds()
                .map(|(kind, latencies)| (kind, latencies.into()))
                .collect(),
            generator_busy_percent: (100.0 * tally.busy).round(),
            send_lag_p99_us: tally.send_lag.micros(99.0),
            outcome: self,
        }
    }

    pub fn describe(&self) -> String {
        let (tally, all) = (&self.tally, self.tally.latencies());
        let mut rows: Vec<_> = self
            .kinds()
            .map(|(kind, latencies)| (name_of(&kind), latencies))
            .collect();
        if rows.len() > 1 {
            rows.push(("all".into(), &all));
        }
        let rows = rows.into_iter().map(|(name, latencies)| {
            let times = PERCENTILES.map(|(_, p)| figure::time(latencies.micros(p)));
            [name, number(latencies.count() as f64)]
                .into_iter()
                .chain(times)
                .collect()
        });
        let header = [&["", "requests"][..], &PERCENTILES.map(|(name, _)| name)].concat();
        let mut text = figure::table(&header, 1..header.len(), rows) + "\n";
        let mut line = |name: &str, value: String| {
            let _ = write!(text, "\n {name:<10} {value}");
        };
        let asked = self.target_rate.map_or("closed loop".into(), |rate| {
            format!("{}/s asked", number(rate))
        });
        let seconds = number(tally.elapsed.as_secs_f64());
        line(
            "rate",
            format!("{}/s for {seconds} s ({asked})", number(tally.rate())),
        );
        line(
            "errors",
            match tally.errors() {
                0 => "none".into(),
                _ => format!(
                    "{}%: {}",
                    number(tally.error_percent()),
                    tally.describe_faults()
                ),
            },
        );
        if let Some(share) = self.store_percent {
            line("store", format!("asked by {}% of requests", number(share)));
        }
        line(
            "generator",
            format!("{}, {:.0}% busy", tally.driver, 100.0 * tally.busy),
        );
        if self.generator_limited {
            let lag = self.target_rate.map_or(String::new(), |_| {
                format!(
                    " (1 request in 100 left {} late)",
                    figure::time(tally.send_lag.micros(99.0))
                )
            });
            line(
                "note",
                format!(
                    "the generator was a limit{lag}: give it more --threads, or cores of its own"
                ),
            );
        } else if tally.errors() == 0
            && self
                .target_rate
                .is_some_and(|rate| tally.rate() < KEPT_UP * rate)
        {
            line(
                "note",
                "the server did not keep up, or needs more --connections for this rate".into(),
            );
        }
        text
    }
}
