//! The pools' part of a scrape.

use std::fmt;

use super::Scrape;
use crate::node::Node;
use crate::pool::{Pool, Status, Tier};

pub fn pools(node: &Node, scrape: &mut Scrape<'_>) -> fmt::Result {
    let all = Vec::from_iter(node.pools.all().map(|pool| (pool, pool.status())));
    let mut counter = |name, help, of: fn(&Pool, &Status) -> u64| {
        scrape.counters(
            name,
            help,
            all.iter()
                .map(|(pool, status)| (vec![("pool", pool.name)], of(pool, status))),
        )
    };
    counter("pool_acquires", "Requests for codes", |_, status| {
        status.acquires
    })?;
    counter(
        "pool_fallbacks",
        "Acquires that found too few codes in the local pool",
        |_, status| status.fallbacks,
    )?;
    counter(
        "pool_failures",
        "Acquires that got no codes",
        |_, status| status.failures,
    )?;
    counter(
        "pool_refills",
        "Leases that refilled a local pool",
        |_, status| status.refills,
    )?;
    counter("pool_spot_codes", "Codes made on the spot", |_, status| {
        status.codes_made_on_the_spot
    })?;
    counter(
        "pool_generated_codes",
        "Codes made ahead, in the whole cluster",
        |pool, _| pool.generation_stats().generated,
    )?;

    let mut gauge = |name, help, of: fn(&Pool, &Status) -> f64| {
        scrape.gauges(
            name,
            help,
            all.iter()
                .map(|(pool, status)| (vec![("pool", pool.name)], of(pool, status))),
        )
    };
    gauge(
        "pool_health",
        "0 healthy, 1 warning, 2 critical",
        |pool, _| f64::from(pool.health().status as u8),
    )?;
    gauge(
        "pool_generating",
        "0 while background generation is stopped",
        |_, status| status.generating.into(),
    )?;
    gauge(
        "pool_generation_rate",
        "Codes a second, while generating",
        |pool, _| pool.generation_stats().codes_per_second,
    )?;
    gauge(
        "pool_success_ratio",
        "The share of acquires that got codes",
        |_, status| status.success_rate,
    )?;
    gauge(
        "pool_code_space_used_ratio",
        "The share of all codes that is spent",
        |_, status| status.code_space_used,
    )?;

    let tiers = all.iter().flat_map(|(pool, status)| {
        let tiers = [
            ("local", Some(&status.local)),
            ("redis", status.redis.as_ref()),
            ("store", Some(&status.store)),
        ];
        tiers
            .into_iter()
            .filter_map(|(name, tier)| Some((vec![("pool", pool.name), ("tier", name)], tier?)))
    });
    let served = tiers
        .clone()
        .map(|(labels, tier)| (labels, tier.codes_served));
    scrape.counters(
        "pool_served_codes",
        "Codes that this node took from each tier",
        served,
    )?;
    let mut gauge = |name, help, of: fn(&Tier) -> f64| {
        scrape.gauges(
            name,
            help,
            tiers.clone().map(|(labels, tier)| (labels, of(tier))),
        )
    };
    gauge("pool_size", "Codes in each tier", |tier| tier.size as f64)?;
    gauge(
        "pool_capacity",
        "The size that each tier refills to",
        |tier| tier.capacity as f64,
    )?;
    gauge(
        "pool_take_mean_seconds",
        "Time of an acquire (local) or a lease, since the start",
        |tier| tier.mean_us / 1e6,
    )?;
    gauge(
        "pool_take_p99_seconds",
        "The same, at the 99th percentile",
        |tier| tier.p99_us / 1e6,
    )
}
