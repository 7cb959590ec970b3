//! Reads every link, at start and whenever a filter has filled up or been dropped. Requests are
//! answered meanwhile: until the filter is whole, a miss just goes to the store.

use std::time::{Duration, Instant};

use hopwire_core::memory::{Build, Record};
use hopwire_core::{Link, LinkId, Version};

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
    let mut filling = Filling {
        base,
        has_room: is_cold,
        record: Vec::new(),
        unmeasured_bytes: 0,
    };
    let popular = if is_cold {
        clicks.reports.most_clicked(POPULAR_LINKS).await
    } else {
        Vec::new()
    };
    for ids in popular.chunks(PAGE_LINKS) {
        let stamp = memory.stamp();
        let links = store.links_by_id(ids).await?;
        for link in &links {
            filling.keep(link, stamp);
            // Having been read, it is not the first to go, though it came first.
            memory.cache.get(
                memory.hasher.of(link.id.domain(), link.code.as_str()),
                |_| (),
            );
        }
        share(redis, &links, stamp).await;
    }

    let (mut next, mut total) = (LinkId(0), 0);
    loop {
        let (first, stamp, mut count) = (next, memory.stamp(), 0);
        let redis = redis.filter(|_| is_cold && popular.len() + total < REDIS_LINKS);
        let mut for_redis = Vec::new();
        let each = |link: Link| {
            (next, count) = (LinkId(link.id.0 + 1), count + 1);
            codes.add(memory.hasher.of(link.id.domain(), link.code.as_str()).hash);
            if let Some((urls, print)) = urls.as_ref().zip(link.fingerprint) {
                urls.add(print.0);
            }
            filling.keep(&link, stamp);
            for_redis.extend(redis.map(|_| link));
        };
        store.scan_links(first, PAGE_LINKS, each).await?;
        share(redis, &for_redis, stamp).await;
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

async fn share(redis: Option<&RedisLinks>, links: &[Link], stamp: Version) {
    if let Some(redis) = redis {
        redis.make_room().await;
        redis.fill(links, stamp);
    }
}

/// Stops short of the cache's brim, where it would push out what visitors have just asked for.
struct Filling<'a> {
    base: &'a Base,
    has_room: bool,
    record: Vec<u8>,
    unmeasured_bytes: usize,
}

impl Filling<'_> {
    fn keep(&mut self, link: &Link, stamp: Version) {
        const MEASURE_EVERY_BYTES: usize = 32 << 10;
        if !self.has_room || link.is_deleted {
            return;
        }
        let memory = &self.base.memory;
        self.record.clear();
        memory.keep(Record::write(link, &mut self.record), stamp);
        self.unmeasured_bytes += self.record.len();
        if self.unmeasured_bytes >= MEASURE_EVERY_BYTES {
            self.unmeasured_bytes = 0;
            self.has_room = memory.cache.size().bytes < self.base.settings().cache_size / 10 * 9;
        }
    }
}
