//! Reads every link, at start and whenever a filter has filled up or been dropped. Requests are
//! answered meanwhile: until the filter is whole, a miss just goes to the store.

use std::time::{Duration, Instant};

use hopwire_core::memory::{Build, Record};
use hopwire_core::{Link, LinkId};

use super::RedisLinks;
use crate::clicks::Clicks;
use crate::node::Base;
use crate::store::StoreError;
use crate::write::Reuse;

const CHECK_EVERY: Duration = Duration::from_millis(250);
/// At the longest target this is 120 MiB, and at a usual one 200 KiB.
const PAGE_LINKS: usize = 2_000;
/// Redis's memory is not ours to fill; the rest arrive as they are made or visited.
const REDIS_LINKS: usize = 100_000;
/// These come first, by their clicks. The rest follow in the order of their ids, which is faster.
const POPULAR_LINKS: usize = 100_000;

pub fn start(
    base: &'static Base,
    reuse: &'static Reuse,
    redis: Option<&'static RedisLinks>,
    clicks: &'static Clicks,
) {
    base.tasks
        .every("warm-up", CHECK_EVERY, move || async move {
            if (base.memory.filter.needs_build()
                || reuse.filter().is_some_and(|urls| urls.needs_build()))
                && let Err(error) = scan(base, reuse, redis, clicks).await
            {
                tracing::debug!("warm-up will try again: {error}");
            }
        });
}

async fn scan(
    base: &Base,
    reuse: &Reuse,
    redis: Option<&RedisLinks>,
    clicks: &Clicks,
) -> Result<(), StoreError> {
    let Base { store, memory, .. } = base;
    let (began, is_cold) = (Instant::now(), !memory.filter.is_complete());
    let expected = store.feed_state().await?.links;
    let (codes, urls) = (
        memory.filter.build(expected),
        reuse.filter().map(|urls| urls.build(expected)),
    );
    // Filling the cache to the brim would push out what visitors have just asked for.
    let cache_bytes = base.settings().cache_size / 10 * 9;

    let (mut next, mut total, mut record) = (LinkId(0), 0, Vec::new());
    let mut keep = |link: &Link, stamp| {
        if !link.is_deleted {
            record.clear();
            memory.keep(Record::write(link, &mut record), stamp);
        }
    };
    let popular = if is_cold {
        clicks.reports.most_clicked(POPULAR_LINKS).await
    } else {
        Vec::new()
    };
    for ids in popular
        .chunks(PAGE_LINKS)
        .take_while(|_| memory.cache.size().bytes < cache_bytes)
    {
        let stamp = memory.stamp();
        let links = store.links_by_id(ids).await?;
        links.iter().for_each(|link| keep(link, stamp));
        if let Some(redis) = redis {
            redis.make_room().await;
            redis.fill(&links, stamp);
        }
    }
    loop {
        let (first, stamp, mut count) = (next, memory.stamp(), 0);
        let wants_cache = is_cold && memory.cache.size().bytes < cache_bytes;
        let redis = redis.filter(|_| is_cold && popular.len() + total < REDIS_LINKS);
        let mut for_redis = Vec::new();
        let each = |link: Link| {
            (next, count) = (LinkId(link.id.0 + 1), count + 1);
            codes.add(memory.hasher.of(link.id.domain(), link.code.as_str()).hash);
            if let Some((urls, print)) = urls.as_ref().zip(link.fingerprint) {
                urls.add(print.0);
            }
            if wants_cache {
                keep(&link, stamp);
            }
            for_redis.extend(redis.map(|_| link));
        };
        store.scan_links(first, PAGE_LINKS, each).await?;
        if let Some(redis) = redis {
            redis.make_room().await;
            redis.fill(&for_redis, stamp);
        }
        total += count;
        if count < PAGE_LINKS {
            break;
        }
    }
    urls.into_iter().chain([codes]).for_each(Build::finish);
    if is_cold {
        tracing::info!(
            links = total,
            cached = memory.cache.size().links,
            "warmed up in {:.1?}",
            began.elapsed()
        );
    }
    Ok(())
}
