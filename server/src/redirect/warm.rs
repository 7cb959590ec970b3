//! Reads every link, at start and whenever a filter has filled up or been dropped. Requests are
//! answered meanwhile: until the filter is whole, a miss just goes to the store.

use std::time::{Duration, Instant};

use hopwire_core::memory::Build;
use hopwire_core::{Link, LinkId, Version};

use super::RedisLinks;
use crate::clicks::Clicks;
use crate::node::Base;
use crate::store::StoreError;
use crate::write::Reuse;

const CHECK_EVERY: Duration = Duration::from_millis(250);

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
    let mut has_room = is_cold;
    let popular = if is_cold {
        clicks.reports.most_clicked(POPULAR_LINKS).await
    } else {
        Vec::new()
    };
    for ids in popular.chunks(PAGE_LINKS) {
        let stamp = memory.stamp();
        let mut outlines = store.outlines_by_id(ids).await?;
        while let Some(links) = outlines.next_links(store).await? {
            has_room = has_room && fill_cache(base, &links, stamp);
            for link in &links {
                // Having been read, it is not the first to go, though it came first.
                memory.cache.get(
                    memory.hasher.of(link.id.domain(), link.code.as_str()),
                    |_| (),
                );
            }
            share(redis, &links, stamp).await;
        }
    }
    let (mut next, mut total) = (Some(LinkId(0)), 0);
    while let Some(first) = next {
        let stamp = memory.stamp();
        let mut outlines = store.scan_links(first, PAGE_LINKS).await?;
        let is_last = outlines.len() < PAGE_LINKS;
        next = None;
        while let Some(links) = outlines.next_links(store).await? {
            for link in &links {
                crate::pace::step();
                codes.add(memory.hasher.of(link.id.domain(), link.code.as_str()).hash);
                if let Some((urls, print)) = urls.as_ref().zip(link.fingerprint) {
                    urls.add(print.0);
                }
            }
            has_room = has_room && fill_cache(base, &links, stamp);
            share(
                redis.filter(|_| is_cold && popular.len() + total < REDIS_LINKS),
                &links,
                stamp,
            )
            .await;
            total += links.len();
            next = links
                .last()
                .filter(|_| !is_last)
                .map(|last| LinkId(last.id.0 + 1));
        }
    }
    crate::release_freed_memory();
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

/// Stops short of the cache's brim, where it would push out what visitors have just asked for,
/// and says whether there is still room.
fn fill_cache(base: &Base, links: &[Link], stamp: Version) -> bool {
    let (memory, most) = (&base.memory, base.settings().cache_size / 10 * 9);
    let mut room = most.saturating_sub(memory.cache.size().bytes);
    let fitting = links
        .iter()
        .filter(|link| !link.is_deleted)
        .take_while(|link| {
            // A little more than its record and its slot take.
            room = room.saturating_sub(link.target.as_str().len() + 64);
            room > 0
        });
    memory.keep_links(fitting, stamp);
    room > 0
}
