//! Pools of codes that are known to be free.
//!
//! ```text
//! request ─► worker's local pool ◄─ refill ◄─ Redis list ◄─ generator ─► table of blocks
//!               └─ empty: on the spot            └─ empty or down: the table
//! ```

mod acquire;
mod generator;
mod refill;
mod sequence;
mod settings;
mod shared;
mod status;
mod steer;
#[cfg(test)]
mod tests;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hopwire_base::{Tasks, leak};
use hopwire_core::code::Encoder;
use hopwire_core::memory::Memory;
use hopwire_core::pool::{LocalPool, PoolId, Slot, Usage};
use hopwire_core::{Error, Result};
use hopwire_store::redis::Redis;
use hopwire_store::{Store, StoreError};
use parking_lot::Mutex;
pub use sequence::Sequence;
pub use settings::{AllPoolSettings, DEFAULT_POOL, PoolSettings, take_settings};
use shared::Shared;
pub use status::{GenerationStats, HealthStatus, PoolHealth, PoolStatus, Tier};
use tokio::sync::Notify;

/// How closely a copy of the store knows its own age, by which a restore skips codes.
const MARK_TIME_EVERY: Duration = Duration::from_secs(600);

pub struct Pools {
    /// By name.
    pools: Vec<&'static Pool>,
}

impl Pools {
    pub async fn start(
        tasks: &'static Tasks,
        store: &'static Store,
        memory: &'static Memory,
        redis: Option<&'static Redis>,
        all: &'static AllPoolSettings,
        workers: usize,
    ) -> Result<&'static Self, StoreError> {
        store.mark_time().await?;
        tasks.spawn("time mark", async {
            loop {
                tokio::time::sleep(MARK_TIME_EVERY).await;
                // An older mark only makes a restore skip more.
                let _ = store.mark_time().await;
            }
        });
        let block_ids = Sequence::new(tasks, store, "blocks".into(), 1 << 61);
        let mut pools = Vec::<&Pool>::new();
        for (name, settings) in all {
            let encoder = settings.encoder(&store.secret);
            let space = encoder.to_string();
            let ids = pools
                .iter()
                .map(|pool| pool.ids)
                .find(|ids| ids.name == space);
            let pool = leak(Pool {
                tasks,
                store,
                memory,
                id: PoolId(pools.len()),
                name,
                settings,
                // With the space in its name, a pool whose settings change leaves its old blocks.
                shared: Shared::open(
                    store,
                    redis,
                    format!("{name}/{space}"),
                    settings.batch_size,
                    block_ids,
                )
                .await?,
                ids: ids.unwrap_or_else(|| Sequence::new(tasks, store, space, encoder.capacity())),
                encoder,
                locals: (0..=workers).map(|_| Local::new(settings)).collect(),
                wants_refill: Notify::new(),
                wants_generation: Notify::new(),
                was_filled: Notify::new(),
                shared_target: settings.shared_size.into(),
                turn: tokio::sync::RwLock::new(()),
            });
            pool.ids.fetch_ahead();
            if settings.enabled {
                tasks.spawn("pool refill", pool.keep_locals_filled());
                tasks.spawn("pool generator", pool.keep_shared_filled());
            }
            pools.push(pool);
        }
        Ok(leak(Self { pools }))
    }

    pub fn get(&self, name: Option<&str>) -> Result<&'static Pool> {
        let wanted = name.unwrap_or(DEFAULT_POOL);
        self.all().find(|pool| pool.name == wanted).ok_or_else(|| {
            let names = Vec::from_iter(self.all().map(|pool| pool.name)).join(", ");
            Error::invalid(
                "pool",
                format_args!("there is none of that name; choose from: {names}"),
            )
        })
    }

    #[inline]
    pub fn at(&self, id: PoolId) -> &'static Pool {
        self.pools[id.0]
    }

    pub fn all(&self) -> impl Iterator<Item = &'static Pool> + Clone {
        self.pools.iter().copied()
    }

    /// Turns the codes that this node holds back into blocks.
    pub async fn stop(&self) -> Result<()> {
        for pool in self.all() {
            // Never given back, so that nothing is leased or generated from here on.
            std::mem::forget(pool.turn.write().await);
            let codes: Vec<_> = pool
                .locals
                .iter()
                .flat_map(|local| local.0.lock().codes.drain())
                .collect();
            pool.shared.put_back(&codes).await?;
        }
        for pool in self.all() {
            pool.ids.stop().await?;
        }
        Ok(())
    }
}

pub struct Pool {
    tasks: &'static Tasks,
    store: &'static Store,
    memory: &'static Memory,
    pub id: PoolId,
    pub name: &'static str,
    settings: &'static PoolSettings,
    pub encoder: Encoder,
    ids: &'static Sequence,
    /// The background's, then each worker's.
    locals: Box<[Local]>,
    shared: Shared,
    wants_refill: Notify,
    wants_generation: Notify,
    was_filled: Notify,
    /// The shared tier's size, as demand has raised it.
    shared_target: AtomicU64,
    /// Read while codes move between tiers; written to clear or stop, which must miss none.
    turn: tokio::sync::RwLock<()>,
}

#[repr(align(128))]
struct Local(Mutex<LocalState>);

struct LocalState {
    codes: LocalPool,
    usage: Usage,
    /// Its size and threshold, as demand has raised them.
    target: u64,
    threshold: u64,
}

impl Local {
    fn new(settings: &PoolSettings) -> Self {
        let (target, threshold) = (settings.local_size, settings.min_threshold);
        Self(Mutex::new(LocalState {
            codes: LocalPool::default(),
            usage: Usage::default(),
            target,
            threshold,
        }))
    }
}

impl Pool {
    fn local(&self, slot: Slot) -> &Mutex<LocalState> {
        match slot {
            Slot::Background => &self.locals[0].0,
            Slot::Worker(worker) => &self.locals[worker + 1].0,
        }
    }

    fn shared_target(&self) -> u64 {
        self.shared_target.load(Relaxed)
    }
}
