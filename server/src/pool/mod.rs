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
mod shared;
mod status;
mod steer;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use hopwire_core::code::{Encoder, Secret};
use hopwire_core::pool::{LocalPool, Usage};
use parking_lot::Mutex;
use tokio::sync::Notify;

pub use sequence::Sequence;
use shared::Shared;
pub use status::{GenerationStats, Health, HealthStatus, Status, Tier};

use crate::config::{DEFAULT_POOL, PoolSettings};
use crate::node::Base;
use crate::problem::Problem;
use crate::store::StoreError;

/// How closely a copy of the store knows its own age, by which a restore skips codes.
const MARK_TIME_EVERY: Duration = Duration::from_secs(600);

/// Which of a pool's local pools to draw from.
#[derive(Clone, Copy)]
pub enum Slot {
    Worker(usize),
    /// The one that batches and other work off the workers share.
    Background,
}

pub fn encoder_of(pool: &PoolSettings, secret: &Secret) -> Encoder {
    Encoder::new(pool.strategy, pool.shape(), secret, pool.salt.as_deref())
}

pub struct Pools {
    pools: BTreeMap<&'static str, &'static Pool>,
}

impl Pools {
    pub async fn start(base: &'static Base) -> Result<&'static Self, StoreError> {
        base.store.mark_time().await?;
        base.tasks.spawn("time mark", async {
            loop {
                tokio::time::sleep(MARK_TIME_EVERY).await;
                // An older mark only makes a restore skip more.
                let _ = base.store.mark_time().await;
            }
        });
        let block_ids = Sequence::new(base, "blocks".into(), 1 << 61);
        let mut pools = BTreeMap::<_, &Pool>::new();
        for (name, settings) in &base.config.pools {
            let encoder = encoder_of(settings, &base.store.secret);
            let space = encoder.to_string();
            let ids = pools
                .values()
                .map(|pool| pool.ids)
                .find(|ids| ids.name == space);
            let pool = crate::forever(Pool {
                base,
                name,
                settings,
                // With the space in its name, a pool whose settings change leaves its old blocks.
                shared: Shared::open(
                    base,
                    format!("{name}/{space}"),
                    settings.batch_size,
                    block_ids,
                )
                .await?,
                ids: ids.unwrap_or_else(|| Sequence::new(base, space, encoder.capacity())),
                encoder,
                locals: (0..=base.settings().worker_count())
                    .map(|_| Local::new(settings))
                    .collect(),
                wants_refill: Notify::new(),
                wants_generation: Notify::new(),
                was_filled: Notify::new(),
                shared_target: settings.shared_size.into(),
                turn: tokio::sync::RwLock::new(()),
            });
            pool.ids.fetch_ahead();
            if settings.enabled {
                base.tasks.spawn("pool refill", pool.keep_locals_filled());
                base.tasks
                    .spawn("pool generator", pool.keep_shared_filled());
            }
            pools.insert(name.as_str(), pool);
        }
        Ok(crate::forever(Self { pools }))
    }

    pub fn get(&self, name: Option<&str>) -> Result<&'static Pool, Problem> {
        self.pools
            .get(name.unwrap_or(DEFAULT_POOL))
            .copied()
            .ok_or_else(|| {
                let names = Vec::from_iter(self.pools.keys().copied()).join(", ");
                Problem::bad_field(
                    "pool",
                    format_args!("there is none of that name; choose from: {names}"),
                )
            })
    }

    pub fn all(&self) -> impl Iterator<Item = &'static Pool> + Clone {
        self.pools.values().copied()
    }

    /// Turns the codes that this node holds back into blocks.
    pub async fn stop(&self) -> Result<(), Problem> {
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
    base: &'static Base,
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
