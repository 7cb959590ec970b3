//! What one worker has served.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use http::StatusCode;

/// Four for each doubling, from a nanosecond to a minute.
pub(super) const LATENCY_BUCKETS: usize = 4 * 36;
/// After each run of so many timings, half as many visits are timed. At a million visits a
/// second, that is 3,000 timings.
const TIMINGS_A_HALVING: u64 = 256;

/// A visit that is being timed.
pub struct Timer {
    started: Instant,
    /// The visits that it stands for.
    weight: u64,
}

/// Only its worker writes it, so counting needs no locked instruction and shares no cache line.
#[repr(align(128))]
pub struct Traffic {
    /// By status, from 100.
    responses: [AtomicU64; 500],
    visits: AtomicU64,
    /// Since [`Self::time_every_visit`].
    timings: AtomicU64,
    slow_visits: AtomicU64,
    connections: AtomicU64,
    latencies: [AtomicU64; LATENCY_BUCKETS],
}

impl Default for Traffic {
    fn default() -> Self {
        Self {
            responses: [const { AtomicU64::new(0) }; 500],
            visits: 0.into(),
            timings: 0.into(),
            latencies: [const { AtomicU64::new(0) }; LATENCY_BUCKETS],
            slow_visits: 0.into(),
            connections: 0.into(),
        }
    }
}

impl Traffic {
    #[inline]
    pub fn count(&self, status: StatusCode) {
        increase(&self.responses[usize::from(status.as_u16()) - 100]);
    }

    /// Counts a visit, and times a sample of them: reading the clock for each would cost too much.
    #[inline]
    pub fn start_visit(&self) -> Option<Timer> {
        // Steps of the golden ratio spread evenly, and fall in with no rhythm of the traffic.
        const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
        increase(&self.visits);
        let halvings = (self.timings.load(Relaxed) / TIMINGS_A_HALVING).min(32);
        (self.visits().wrapping_mul(GOLDEN) <= u64::MAX >> halvings).then(|| {
            increase(&self.timings);
            Timer {
                started: Instant::now(),
                weight: 1 << halvings,
            }
        })
    }

    #[inline]
    pub fn end_visit(&self, timer: Option<Timer>) {
        if let Some(Timer { started, weight }) = timer {
            let bucket = (4.0 * (started.elapsed().as_nanos() as f64).log2()) as usize;
            self.latencies[bucket.min(LATENCY_BUCKETS - 1)].fetch_add(weight, Relaxed);
        }
    }

    /// If the worker overwrites this, its sample stays thin for another second, and as fair.
    pub(super) fn time_every_visit(&self) {
        self.timings.store(0, Relaxed);
    }

    pub(super) fn latencies(&self) -> impl Iterator<Item = u64> {
        self.latencies.iter().map(|count| count.load(Relaxed))
    }

    pub fn visits(&self) -> u64 {
        self.visits.load(Relaxed)
    }

    pub fn count_slow_visit(&self) {
        increase(&self.slow_visits);
    }

    pub fn set_connections(&self, count: usize) {
        self.connections.store(count as u64, Relaxed);
    }

    pub fn responses(&self, status: u16) -> u64 {
        self.responses[usize::from(status) - 100].load(Relaxed)
    }

    pub fn slow_visits(&self) -> u64 {
        self.slow_visits.load(Relaxed)
    }

    pub fn connections(&self) -> u64 {
        self.connections.load(Relaxed)
    }
}

#[inline]
fn increase(counter: &AtomicU64) {
    counter.store(counter.load(Relaxed) + 1, Relaxed);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_sample_stands_for_all_visits() {
        let traffic = Traffic::default();
        (0..1_000_000).for_each(|_| traffic.end_visit(traffic.start_visit()));
        assert!(traffic.timings.load(Relaxed) < 3_200);
        assert!(traffic.latencies().sum::<u64>().abs_diff(1_000_000) < 20_000);
        traffic.time_every_visit();
        assert!((0..100).all(|_| traffic.start_visit().is_some()));
    }
}
