//! The last minutes of this node's traffic, second by second, for the console.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use hopwire_base::{Tasks, leak};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::Traffic;
use super::traffic::LATENCY_BUCKETS;

const SECONDS_KEPT: usize = 120;

/// Readings of the workers' counters, oldest first.
pub struct RecentTraffic(Mutex<VecDeque<Reading>>);

struct Reading {
    at: Instant,
    time: Timestamp,
    requests: u64,
    visits: u64,
    slow_visits: u64,
    latencies: [u64; LATENCY_BUCKETS],
}

/// What happened between two readings. Without a visit, the last three are `None`.
pub struct Period {
    pub end: Timestamp,
    pub requests_a_second: f64,
    pub visits_a_second: f64,
    /// The share of visits that memory answered at once.
    pub hit_rate: Option<f64>,
    pub median_us: Option<f64>,
    pub p99_us: Option<f64>,
}

impl RecentTraffic {
    pub fn start(tasks: &'static Tasks, traffic: &'static [Traffic]) -> &'static Self {
        let mut readings = VecDeque::with_capacity(SECONDS_KEPT);
        readings.push_back(Reading::of(traffic));
        let recent = leak(Self(readings.into()));
        tasks.every(
            "record of recent traffic",
            Duration::from_secs(1),
            move || async move {
                let readings = &mut *recent.0.lock();
                if readings.len() == SECONDS_KEPT {
                    readings.pop_front();
                }
                readings.push_back(Reading::of(traffic));
                traffic.iter().for_each(Traffic::time_every_visit);
            },
        );
        recent
    }

    pub fn seconds(&self) -> Vec<Period> {
        let readings = self.0.lock();
        let pairs = readings.iter().zip(readings.iter().skip(1));
        pairs.map(|(old, new)| new.since(old)).collect()
    }

    pub fn last(&self, seconds: usize) -> Period {
        let readings = self.0.lock();
        let newest = readings.len() - 1;
        readings[newest].since(&readings[newest.saturating_sub(seconds)])
    }
}

impl Reading {
    fn of(workers: &[Traffic]) -> Self {
        let total = |of: fn(&Traffic) -> u64| workers.iter().map(of).sum();
        let mut latencies = [0; LATENCY_BUCKETS];
        for (bucket, count) in workers
            .iter()
            .flat_map(|worker| worker.latencies().enumerate())
        {
            latencies[bucket] += count;
        }
        Self {
            at: Instant::now(),
            time: Timestamp::now(),
            requests: total(|worker| (100..600).map(|status| worker.responses(status)).sum()),
            visits: total(Traffic::visits),
            slow_visits: total(Traffic::slow_visits),
            latencies,
        }
    }

    fn since(&self, old: &Self) -> Period {
        let seconds = (self.at - old.at).as_secs_f64().max(0.5);
        let visits = (self.visits - old.visits) as f64;
        let slow = (self.slow_visits - old.slow_visits) as f64;
        let counts = self
            .latencies
            .iter()
            .zip(&old.latencies)
            .map(|(new, old)| new - old);
        let quantile = |share: f64| {
            let (rank, mut below) = (counts.clone().sum::<u64>() as f64 * share, 0);
            let bucket = counts.clone().position(|count| {
                below += count;
                below > 0 && below as f64 >= rank
            })?;
            Some(((bucket as f64 + 0.5) / 4.0).exp2() / 1e3)
        };
        Period {
            end: self.time,
            requests_a_second: (self.requests - old.requests) as f64 / seconds,
            visits_a_second: visits / seconds,
            hit_rate: (visits > 0.0).then(|| (1.0 - slow / visits).max(0.0)),
            median_us: quantile(0.5),
            p99_us: quantile(0.99),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_has_only_its_own_visits() {
        let [mut old, mut new] = [(); 2].map(|()| Reading::of(&[]));
        assert!(new.since(&old).median_us.is_none());

        // Buckets 40 and 80 start at 1.024 µs and 1.049 ms.
        (old.latencies[80], new.latencies[80], new.latencies[40]) = (500, 502, 98);
        (new.at, new.visits, new.slow_visits) = (old.at + Duration::from_secs(2), 100, 25);
        let period = new.since(&old);
        assert_eq!(
            (period.visits_a_second, period.hit_rate),
            (50.0, Some(0.75))
        );
        assert!((1.024..1.22).contains(&period.median_us.unwrap()));
        assert!((1_049.0..1_247.0).contains(&period.p99_us.unwrap()));
    }
}
