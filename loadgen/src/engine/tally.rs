//! What a run counted and timed.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use hdrhistogram::Histogram;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::traffic::Kind;

/// A run is also tallied in this many equal parts, whose spread is its noise.
pub const PARTS: usize = 8;
/// A thread that is busy for this share of a run cannot have sent more.
pub const FULL_CORE: f64 = 0.95;

/// A server that answers at this share of the target rate has kept up.
pub const KEPT_UP: f64 = 0.98;

/// Why a request counts as an error.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("status {0}")]
    Status(u16),
    #[error("wrong Location")]
    WrongLocation,
    #[error("wrong body")]
    WrongBody,
    #[error("code handed out twice")]
    RepeatedCode,
    #[error("malformed reply")]
    Malformed,
    #[error("timeout")]
    Timeout,
    #[error("closed without a reply")]
    Closed,
    /// With the kernel's number for it.
    #[error("{}", io::Error::from_raw_os_error(*.0).to_string().to_lowercase())]
    Socket(i32),
    #[error("TLS error")]
    Tls,
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        error.raw_os_error().map_or(Self::Tls, Self::Socket)
    }
}

/// Latencies in nanoseconds, exact to 1%. In JSON it is a list of `[nanoseconds, count]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<(u64, u64)>", into = "Vec<(u64, u64)>")]
pub struct Latencies(Histogram<u64>);

impl Default for Latencies {
    fn default() -> Self {
        const HOUR: u64 = 3_600_000_000_000;
        Self(Histogram::new_with_max(HOUR, 2).expect("the bounds are valid"))
    }
}

impl Latencies {
    pub fn record(&mut self, nanoseconds: u64) {
        self.0.saturating_record(nanoseconds);
    }

    pub fn add(&mut self, other: &Self) {
        self.0.add(&other.0).expect("all have the same bounds");
    }

    pub fn count(&self) -> u64 {
        self.0.len()
    }

    /// The latency at a percentile from 0 to 100, in microseconds.
    pub fn micros(&self, percentile: f64) -> f64 {
        self.0.value_at_percentile(percentile) as f64 / 1e3
    }
}

impl From<Vec<(u64, u64)>> for Latencies {
    fn from(counts: Vec<(u64, u64)>) -> Self {
        let mut latencies = Self::default();
        for (nanoseconds, count) in counts {
            latencies.0.saturating_record_n(nanoseconds, count);
        }
        latencies
    }
}

impl From<Latencies> for Vec<(u64, u64)> {
    fn from(latencies: Latencies) -> Self {
        let recorded = latencies.0.iter_recorded();
        recorded
            .map(|at| (at.value_iterated_to(), at.count_at_value()))
            .collect()
    }
}

/// The counts and times of the requests that fell due after the warm-up. Failed ones have a
/// latency too.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    /// How long the run was to last.
    pub planned: Duration,
    /// From the end of the warm-up to the end of sending or the last right answer.
    pub elapsed: Duration,
    pub right: u64,
    pub faults: BTreeMap<String, u64>,
    pub by_kind: [Latencies; Kind::COUNT],
    /// By when a request was due.
    pub by_part: [Latencies; PARTS],
    /// How long due requests waited for the generator itself, with a connection free.
    pub send_lag: Latencies,
    /// The generator's own CPU time, and its busiest thread's share of a core.
    pub cpu: Duration,
    pub busy: f64,
    pub driver: String,
}

impl Tally {
    pub fn add(&mut self, other: &Self) {
        self.planned = self.planned.max(other.planned);
        self.elapsed = self.elapsed.max(other.elapsed);
        self.right += other.right;
        for (fault, &count) in &other.faults {
            self.count_faults(fault, count);
        }
        let ours = self.by_kind.iter_mut().chain(&mut self.by_part);
        ours.zip(other.by_kind.iter().chain(&other.by_part))
            .for_each(|(ours, theirs)| ours.add(theirs));
        self.send_lag.add(&other.send_lag);
        self.cpu += other.cpu;
        self.busy = self.busy.max(other.busy);
        self.driver.clone_from(&other.driver);
    }

    pub fn count_faults(&mut self, fault: impl ToString, count: u64) {
        *self.faults.entry(fault.to_string()).or_default() += count;
    }

    pub fn errors(&self) -> u64 {
        self.faults.values().sum()
    }

    /// Right answers a second.
    pub fn rate(&self) -> f64 {
        self.right as f64 / self.elapsed.as_secs_f64().max(1e-9)
    }

    /// Errors as a percentage of all requests.
    pub fn error_percent(&self) -> f64 {
        100.0 * self.errors() as f64 / (self.right + self.errors()).max(1) as f64
    }

    /// Whether the generator, and not the server, held the run back or made it look slow.
    pub fn generator_limited(&self, target_rate: Option<f64>) -> bool {
        // Less than this is the ordinary cost of waking from a timer.
        const NOTABLE_LAG_MICROS: f64 = 200.0;
        let lag = self.send_lag.micros(99.0);
        let behind = target_rate.is_none_or(|rate| self.rate() < KEPT_UP * rate);
        (behind && self.busy >= FULL_CORE)
            || lag >= NOTABLE_LAG_MICROS.max(self.latencies().micros(99.0) / 2.0)
    }

    pub fn latencies(&self) -> Latencies {
        let mut all = Latencies::default();
        self.by_kind.iter().for_each(|kind| all.add(kind));
        all
    }

    /// Such as "3 × status 503, 1 × timeout".
    pub fn describe_faults(&self) -> String {
        let describe = |(fault, count)| format!("{count} × {fault}");
        self.faults.iter().map(describe).join(", ")
    }
}
