//! Reads every link, at start and whenever a filter has filled up or been dropped. Requests are
//! answered meanwhile: until the filter is whole, a miss just goes to the store.

use std::time::{Duration, Instant};

use hopwire_base::{Tasks, memory, priority};
use hopwire_core::memory::{Build, Memory};
use hopwire_core::{Link, LinkId, Version};
use hopwire_store::redis::RedisLinks;
use hopwire_store::{Store, StoreError};

use crate::clicks::Reports;
use crate::write::Reuse;

const CHECK_EVERY: Duration = Duration::from_millis(250);

const PAGE_LINKS: usize = 2_000;
/// Redis's memory is not ours to fill; the rest arrive as they are made or visited.
const REDIS_LINKS: usize = 100_000;
/// These come first, by their clicks. The rest follow in the order of their ids, which is faster.
const POPULAR_LINKS: usize = 100_000;

#[derive(Clone, Copy)]
pub struct WarmUp {
    pub store: &'static Store,
    pub memory: &'static Memory,
    pub cache_bytes: usize,
    pub reuse: &'static Reuse,
    pub redis: Option<&'static RedisLinks>,
    pub reports: &'static Reports,
}

impl WarmUp {
    pub fn start(self, tasks: &'static Tasks) {
        tasks.every("warm-up", CHECK_EVERY, move || async move {
            let is_needed = self.memory.filter.needs_build()
                || self.reuse.filter().is_some_and(|urls| urls.needs_build());
            if is_needed && let Err(error) = self.scan().await {
                tracing::debug!("warm-up will try again: {error}");
            }
        });
    }

    async fn scan(self) -> Result<(), StoreError> {
        let Self {
            store,
            memory,
            reuse,
            redis,
            ..
        } = self;
        let (began, is_cold) = (Instant::now(), !memory.filter.is_complete());
        let expected = store.feed_state().await?.links;
        let codes = memory.filter.build(expected);
        let urls = reuse.filter().map(|urls| urls.build(expected));
        let mut has_room = is_cold;
        let popular = if is_cold {
            self.reports.most_clicked(POPULAR_LINKS).await
        } else {
            Vec::new()
        };
        for ids in popular.chunks(PAGE_LINKS) {
            let stamp = memory.stamp();
            let mut outlines = store.outlines_by_id(ids).await?;
            while let Some(links) = outlines.next_links(store).await? {
                has_room = has_room && self.fill_cache(&links, stamp);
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
                    priority::count_step();
                    codes.add(memory.hasher.of(link.id.domain(), link.code.as_str()).hash);
                    if let Some((urls, print)) = urls.as_ref().zip(link.fingerprint) {
                        urls.add(print.0);
                    }
                }
                has_room = has_room && self.fill_cache(&links, stamp);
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
        memory::release_freed();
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

    /// Stops short of the cache's brim, where it would push out what visitors have just asked for,
    /// and says whether there is still room.
    fn fill_cache(self, links: &[Link], stamp: Version) -> bool {
        let (memory, most) = (self.memory, self.cache_bytes / 10 * 9);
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
}

async fn share(redis: Option<&RedisLinks>, links: &[Link], stamp: Version) {
    if let Some(redis) = redis {
        redis.make_room().await;
        redis.fill(links, stamp);
    }
}
