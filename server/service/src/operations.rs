//! How this node and the services that it uses are doing.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::future::{OptionFuture, join_all, join4};
use hopwire_core::memory::CacheSize;
use hopwire_core::{Action, Caller, Result};
pub use hopwire_store::OutboxLag;
use hopwire_store::data_dir::CLICKS_FILE;
use tokio::time::timeout;

use crate::Parts;
use crate::pools::PoolReport;

/// These figures matter most when a service is in trouble, so they do not wait long for one.
const PATIENCE: Duration = Duration::from_millis(500);

/// It reads the counters of every part.
pub struct OperationsService(pub(crate) Parts);

pub struct Dependency {
    pub name: &'static str,
    pub is_up: bool,
}

pub struct Overview {
    pub cache: CacheSize,
    pub spool_bytes: u64,
    /// Deleted ones too.
    pub links: u64,
    pub store_bytes: Option<u64>,
    /// The time of a call, unless there was no answer.
    pub store_round_trip: Option<Duration>,
    pub redis_round_trip: Option<Duration>,
    pub redis_hits: u64,
    /// How long ago this node last knew that it had every change. None if it runs alone.
    pub feed_lag: Option<Duration>,
    pub outbox: OutboxLag,
    pub outbox_limit: usize,
    pub pools: Vec<PoolReport>,
}

impl OperationsService {
    /// Whether warm-up has finished. Like [`Self::dependencies`], anyone may know.
    pub fn is_warm(&self) -> bool {
        self.0.finder.memory.filter.is_complete()
    }

    pub fn dependencies(&self) -> Vec<Dependency> {
        let Parts {
            store,
            redis,
            clicks,
            ..
        } = self.0;
        let mut all = vec![(store.db.dialect().name, store.db.is_up())];
        all.extend(redis.map(|redis| ("redis", redis.is_up())));
        // Named only while it is at fault, since it is no service.
        all.extend(
            clicks
                .file
                .filter(|file| !file.is_up())
                .map(|_| (CLICKS_FILE, false)),
        );
        #[cfg(feature = "kafka")]
        all.extend(self.0.flusher.map(|flusher| ("kafka", flusher.is_up())));
        Vec::from_iter(
            all.into_iter()
                .map(|(name, is_up)| Dependency { name, is_up }),
        )
    }

    pub async fn overview(&self, caller: &Caller) -> Result<Overview> {
        caller.authorize(Action::WatchNode)?;
        let Parts {
            store,
            redis,
            finder,
            pools,
            clicks,
            writer,
            ..
        } = self.0;
        let (_, store_bytes, store_round_trip, redis_round_trip) = join4(
            timeout(PATIENCE, join_all(pools.all().map(|pool| pool.refresh()))),
            self.store_bytes(),
            round_trip(async { store.feed_state().await.is_ok() }),
            OptionFuture::from(redis.map(|redis| round_trip(redis.ping()))),
        )
        .await;
        let state = finder.feed.state();
        Ok(Overview {
            cache: finder.memory.cache.size(),
            spool_bytes: clicks.spool_bytes(),
            links: state.links,
            store_bytes,
            store_round_trip,
            redis_round_trip: redis_round_trip.flatten(),
            redis_hits: finder.loader.redis_hits.load(Relaxed),
            feed_lag: finder.is_shared.then(|| finder.feed.lag()),
            outbox: state.outbox_lag().unwrap_or_default(),
            outbox_limit: writer.outbox_limit(),
            pools: pools.all().map(PoolReport::from).collect(),
        })
    }

    pub(crate) async fn store_bytes(&self) -> Option<u64> {
        timeout(PATIENCE, self.0.store.bytes_on_disk())
            .await
            .ok()?
            .ok()
    }
}

async fn round_trip(call: impl Future<Output = bool>) -> Option<Duration> {
    let start = Instant::now();
    (timeout(PATIENCE, call).await == Ok(true)).then(|| start.elapsed())
}
