//! Numbers from a sequence in the store, a segment at a time.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use hopwire_base::{Tasks, leak};
use hopwire_core::pool::Segments;
use hopwire_core::{ErrorKind, Result};
use hopwire_store::{Store, StoreError};
use parking_lot::Mutex;

const FIRST_SEGMENT: u64 = 100_000;
/// A segment that lasts less than this doubles, so that the two in hand outlast a failover.
const SEGMENT_LIFE: Duration = Duration::from_secs(30);
/// A crash loses two segments, so one is at most this share of the code space.
const SEGMENTS_A_SPACE: u64 = 10_000;
pub const NEARLY_FULL: f64 = 0.9;

pub struct Sequence {
    tasks: &'static Tasks,
    store: &'static Store,
    pub name: String,
    pub capacity: u64,
    segments: Mutex<Segments>,
    is_fetching: AtomicBool,
    /// The size and time of the last fetch. Held during one.
    last_fetch: tokio::sync::Mutex<Option<(u64, Instant)>>,
    /// The end of the last segment, which tells how full the space is.
    reserved: Mutex<u64>,
}

impl Sequence {
    pub fn new(
        tasks: &'static Tasks,
        store: &'static Store,
        name: String,
        capacity: u64,
    ) -> &'static Self {
        leak(Self {
            tasks,
            store,
            name,
            capacity,
            segments: Mutex::default(),
            is_fetching: false.into(),
            last_fetch: None.into(),
            reserved: 0.into(),
        })
    }

    /// The share of the space that was spent when this node last reserved a segment.
    pub fn share_used(&self) -> f64 {
        (*self.reserved.lock() as f64 / self.capacity as f64).min(1.0)
    }

    /// Between one and `count` numbers. It waits only when both segments are spent.
    pub async fn take(&'static self, count: u64) -> Result<Range<u64>> {
        loop {
            let (ids, wants_next) = {
                let mut segments = self.segments.lock();
                (
                    segments.take(count),
                    segments.wants_next() && self.share_used() < 1.0,
                )
            };
            match ids {
                Some(ids) => {
                    if wants_next {
                        self.fetch_ahead();
                    }
                    return Ok(ids);
                }
                None if wants_next => self.tasks.run(async { Ok(self.fetch().await?) }).await?,
                None => {
                    let detail = format!(
                        "every code of {} is spent; give the pool a greater length",
                        self.name
                    );
                    return Err(ErrorKind::CodesSpent.because(detail));
                }
            }
        }
    }

    /// Gives back what is unused, so that a restart leaves no gap.
    pub async fn stop(&self) -> Result<(), StoreError> {
        let _no_fetch = self.last_fetch.lock().await;
        let ids = self.segments.lock().drain_tail();
        if ids.is_empty() {
            Ok(())
        } else {
            self.store.unreserve(&self.name, ids).await
        }
    }

    pub fn fetch_ahead(&'static self) {
        if !self.is_fetching.swap(true, Relaxed) {
            self.tasks.detach(async {
                if self.fetch().await.is_err() {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                self.is_fetching.store(false, Relaxed);
            });
        }
    }

    async fn fetch(&self) -> Result<(), StoreError> {
        let mut last_fetch = self.last_fetch.lock().await;
        if !self.segments.lock().wants_next() {
            return Ok(());
        }
        let size = match *last_fetch {
            Some((size, at)) if at.elapsed() < SEGMENT_LIFE => 2 * size,
            Some((size, _)) => FIRST_SEGMENT.max(size / 2),
            None => FIRST_SEGMENT,
        };
        let size = size
            .min(self.capacity.div_ceil(SEGMENTS_A_SPACE))
            .min(100 * FIRST_SEGMENT);
        let ids = self.store.reserve(&self.name, size).await?;
        *last_fetch = Some((size, Instant::now()));

        let mut segments = self.segments.lock();
        let was_used = self.share_used();
        segments.supply(ids.start..ids.end.min(self.capacity));
        *self.reserved.lock() = ids.end;
        if was_used < NEARLY_FULL && self.share_used() >= NEARLY_FULL {
            tracing::warn!(
                "the codes of {} are nearly spent; give the pool a greater length",
                self.name
            );
        }
        Ok(())
    }
}
