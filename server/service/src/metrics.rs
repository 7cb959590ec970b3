//! The node's metrics. Each part keeps plain counters of its own, which are read here at a scrape.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hopwire_core::{Action, Caller, Result};
use hopwire_engine::lookup::Finder;

use self::Reading::{Counter, Gauge};
use crate::Parts;
use crate::operations::OperationsService;
use crate::pools::{PoolReport, Tier};

#[derive(Debug)]
pub struct Metric {
    pub name: &'static str,
    pub help: &'static str,
    pub samples: Vec<Sample>,
}

#[derive(Debug)]
pub struct Sample {
    /// They never come from users, so their number is bounded.
    pub labels: Vec<(&'static str, String)>,
    pub reading: Reading,
}

#[derive(Clone, Copy, Debug)]
pub enum Reading {
    Counter(u64),
    Gauge(f64),
}

/// A metric's name, its help, and its reading or how to get that.
pub type Described<T> = (&'static str, &'static str, T);

pub type Reader<T> = fn(&T) -> Reading;

impl From<Described<Reading>> for Metric {
    fn from((name, help, reading): Described<Reading>) -> Self {
        Self {
            name,
            help,
            samples: vec![Sample {
                labels: Vec::new(),
                reading,
            }],
        }
    }
}

impl Metric {
    /// With a sample for each of the `subjects`, under its labels.
    pub fn of_each<T>(
        (name, help, read): Described<Reader<T>>,
        subjects: &[(Vec<(&'static str, String)>, T)],
    ) -> Self {
        let sample = |(labels, subject): &(Vec<_>, T)| Sample {
            labels: labels.clone(),
            reading: read(subject),
        };
        Self {
            name,
            help,
            samples: subjects.iter().map(sample).collect(),
        }
    }
}

#[rustfmt::skip]
const OF_A_POOL: [Described<Reader<PoolReport>>; 11] = [
    ("pool_acquires", "Requests for codes", |pool| Counter(pool.status.acquires)),
    ("pool_fallbacks", "Acquires that found too few codes in the local pool", |pool| Counter(pool.status.fallbacks)),
    ("pool_failures", "Acquires that got no codes", |pool| Counter(pool.status.failures)),
    ("pool_refills", "Leases that refilled a local pool", |pool| Counter(pool.status.refills)),
    ("pool_spot_codes", "Codes made on the spot", |pool| Counter(pool.status.codes_made_on_the_spot)),
    ("pool_generated_codes", "Codes made ahead, in the whole cluster", |pool| Counter(pool.generation.generated)),
    ("pool_health", "0 healthy, 1 warning, 2 critical", |pool| Gauge((pool.health.status as u8).into())),
    ("pool_generating", "0 while background generation is stopped", |pool| Gauge(pool.status.generating.into())),
    ("pool_generation_rate", "Codes a second, while generating", |pool| Gauge(pool.generation.codes_per_second)),
    ("pool_success_ratio", "The share of acquires that got codes", |pool| Gauge(pool.status.success_rate)),
    ("pool_code_space_used_ratio", "The share of all codes that is spent", |pool| Gauge(pool.status.code_space_used)),
];

#[rustfmt::skip]
const OF_A_TIER: [Described<Reader<Tier>>; 5] = [
    ("pool_served_codes", "Codes that this node took from each tier", |tier| Counter(tier.codes_served)),
    ("pool_size", "Codes in each tier", |tier| Gauge(tier.size as f64)),
    ("pool_capacity", "The size that each tier refills to", |tier| Gauge(tier.capacity as f64)),
    ("pool_take_mean_seconds", "Time of an acquire (local) or a lease, since the start", |tier| Gauge(tier.mean_us / 1e6)),
    ("pool_take_p99_seconds", "The same, at the 99th percentile", |tier| Gauge(tier.p99_us / 1e6)),
];

impl OperationsService {
    pub async fn metrics(&self, caller: &Caller) -> Result<Vec<Metric>> {
        caller.authorize(Action::WatchNode)?;
        let store_bytes = self.store_bytes().await;
        let mut metrics =
            Vec::from_iter(self.unlabelled(store_bytes).into_iter().map(Metric::from));

        let dependencies = self.dependencies().into_iter();
        let dependencies = Vec::from_iter(
            dependencies.map(|one| (vec![("dependency", one.name.into())], one.is_up)),
        );
        let is_up: fn(&bool) -> _ = |&is_up| Gauge(is_up.into());
        metrics.push(Metric::of_each(
            ("dependency_up", "0 while calls to it keep failing", is_up),
            &dependencies,
        ));

        let pools = self
            .0
            .pools
            .all()
            .map(|pool| (vec![("pool", pool.name.into())], PoolReport::from(pool)));
        let pools = Vec::from_iter(pools);
        metrics.extend(OF_A_POOL.map(|metric| Metric::of_each(metric, &pools)));
        let mut tiers = Vec::new();
        for (labels, PoolReport { status, .. }) in pools {
            for (name, tier) in [
                ("local", Some(status.local)),
                ("redis", status.redis),
                ("store", Some(status.store)),
            ] {
                tiers.extend(
                    tier.map(|tier| ([&labels[..], &[("tier", name.into())]].concat(), tier)),
                );
            }
        }
        metrics.extend(OF_A_TIER.map(|metric| Metric::of_each(metric, &tiers)));
        Ok(metrics)
    }

    #[rustfmt::skip]
    fn unlabelled(&self, store_bytes: Option<u64>) -> Vec<Described<Reading>> {
        let Parts { store, finder: Finder { memory, feed, loader, .. }, writer, clicks, .. } = self.0;
        let (cache, state, counted) = (memory.cache.size(), feed.state(), clicks.counters);
        let count = |counter: &AtomicU64| Counter(counter.load(Relaxed));
        let mut all = vec![
            ("warm", "1 once warm-up has read every link", Gauge(self.is_warm().into())),
            ("cache_links", "Links in memory", Gauge(cache.links as f64)),
            ("cache_bytes", "Memory that they take", Gauge(cache.bytes as f64)),
            ("redis_hits", "Codes that Redis answered for", count(&loader.redis_hits)),
            ("store_lookups", "Codes that the store was asked about, for a visit", count(&store.lookups)),
            ("feed_polls", "Queries of the feed", count(&feed.polls)),
            ("feed_resets", "Times that this node missed changes and dropped its cache", count(&feed.resets)),
            ("feed_position", "The last version that this node has taken in", Gauge(feed.position().0 as f64)),
            ("feed_lag_seconds", "Time since this node last knew that it had every change", Gauge(feed.lag().as_secs_f64())),
            ("store_links", "Links in the store, deleted ones too", Gauge(state.links as f64)),
            ("commits", "Batches of writes that this node committed", count(&writer.commits)),
            ("commit_conflicts", "Batches that lost a race and were decided again", count(&writer.conflicts)),
            ("links_written", "Links that this node made, changed or deleted", count(&writer.links_written)),
            ("clicks_spooled", "Clicks that this node served, bots too", count(&counted.spooled)),
            ("clicks_lost", "Clicks that the spool could not take, or that Kafka dropped unread", count(&counted.lost)),
            ("clicks_folded", "Clicks that this node added to the statistics", count(&counted.folded)),
            ("click_messages_skipped", "Malformed Kafka messages and spool files", count(&counted.malformed)),
            ("click_spool_bytes", "Disk taken by clicks that wait for the store or Kafka", Gauge(clicks.spool_bytes() as f64)),
        ];
        all.extend(store_bytes.map(|bytes| ("store_bytes", "The size of the database", Gauge(bytes as f64))));
        if let Some(lag) = state.outbox_lag() {
            all.push(("outbox_lag_batches", "Batches that Kafka has yet to get", Gauge(lag.batches as f64)));
            all.push(("outbox_lag_bytes", "Their size, which --outbox-limit bounds", Gauge(lag.bytes as f64)));
        }
        #[cfg(feature = "kafka")]
        if let Some(flusher) = self.0.flusher {
            all.push(("flusher_active", "1 on the node that sends the outbox", Gauge(flusher.is_active.load(Relaxed).into())));
            all.push(("events_flushed", "Events that this node sent to Kafka", count(&flusher.events)));
        }
        all
    }
}
