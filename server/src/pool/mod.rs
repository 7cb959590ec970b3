//! Pools of codes that are known to be free.
//!
//! ```text
//! request ─► worker's local pool ◄─ refill ◄─ Redis list ◄─ generator ─► table of blocks
//!               └─ empty: on the spot            └─ empty or down: the table
//! ```

mod generator;
mod refill;
mod sequence;
mod shared;
mod status;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ahash::HashSet;
use hopwire_core::code::{Encoder, Secret, route_named};
use hopwire_core::pool::{Block, LocalPool, Usage};
use hopwire_core::{Code, Domain, LinkKey};
use parking_lot::Mutex;
use tokio::sync::Notify;

pub use sequence::Sequence;
use shared::Shared;
pub use status::{GenerationStats, Health, HealthStatus, Status, Tier};

use crate::config::{DEFAULT_POOL, PoolSettings};
use crate::node::Base;
use crate::problem::Problem;
use crate::store::StoreError;

/// Reading the clock costs more than an acquire from a local pool, so one in so many is timed.
const TIMED_EVERY: u64 = 16;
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
    /// Appends `count` codes that no one else will be given. It never waits for Redis, and for
    /// the store only when this node has run out of ids.
    pub async fn acquire(
        &'static self,
        slot: Slot,
        count: usize,
        codes: &mut Vec<Code>,
    ) -> Result<(), Problem> {
        let goal = codes.len() + count;
        if self.take_local(slot, goal, codes) {
            return Ok(());
        }
        let (began, pooled) = (Instant::now(), codes.len());
        let mut result = Ok(());
        while result.is_ok() && codes.len() < goal {
            let block = self
                .generate_block((goal - codes.len()) as u64, false)
                .await;
            result = block.map(|block| codes.extend(block.codes().map(Code::trusted)));
        }

        let local = &mut *self.local(slot).lock();
        local.usage.fallbacks += 1;
        local.usage.time(began.elapsed(), 1);
        match result {
            Ok(()) => local.usage.spot_codes += (goal - pooled) as u64,
            Err(_) => {
                local.usage.failures += 1;
                codes
                    .drain(goal - count..)
                    .rev()
                    .for_each(|code| local.codes.give_back(code));
            }
        }
        result
    }

    /// A code from [`Slot::Background`], in place of one that is taken. Aliases or an import may
    /// have taken a whole run of pooled codes, so it passes over all that the filter suspects.
    pub async fn redraw(&'static self, domain: Domain) -> Result<Code, Problem> {
        let (memory, mut drawn) = (&self.base.memory, Vec::new());
        loop {
            self.acquire(Slot::Background, 1, &mut drawn).await?;
            let code = drawn.remove(0);
            if !memory.filter.is_complete() || !memory.may_exist(domain, code.as_str()) {
                return Ok(code);
            }
        }
    }

    /// Takes back a code from [`Pool::acquire`] that surely belongs to no link.
    pub fn give_back(&self, slot: Slot, code: Code) {
        self.local(slot).lock().codes.give_back(code);
    }

    /// Whether the local pool had enough to bring `codes` to `goal`.
    #[inline]
    fn take_local(&self, slot: Slot, goal: usize, codes: &mut Vec<Code>) -> bool {
        let LocalState {
            codes: pool,
            usage,
            threshold,
            ..
        } = &mut *self.local(slot).lock();
        let began = usage
            .acquires
            .is_multiple_of(TIMED_EVERY)
            .then(Instant::now);
        let (had, wanted) = (pool.len() as u64, goal - codes.len());
        codes.extend(std::iter::from_fn(|| pool.take()).take(wanted));
        usage.acquires += 1;
        usage.pooled_codes += had - pool.len() as u64;
        if had >= *threshold && (pool.len() as u64) < *threshold {
            self.wants_refill.notify_one();
        }
        let is_served = codes.len() == goal;
        if let Some(began) = began.filter(|_| is_served) {
            usage.time(began.elapsed(), TIMED_EVERY.min(usage.acquires));
        }
        is_served
    }

    fn local(&self, slot: Slot) -> &Mutex<LocalState> {
        match slot {
            Slot::Background => &self.locals[0].0,
            Slot::Worker(worker) => &self.locals[worker + 1].0,
        }
    }

    /// Up to `count` new codes, less those that a link or a route already has. A code that the
    /// filter suspects is looked up if `is_thorough`, and otherwise just skipped.
    async fn generate_block(
        &'static self,
        count: u64,
        is_thorough: bool,
    ) -> Result<Block, Problem> {
        let memory = &self.base.memory;
        let block = self.encoder.encode(self.ids.take(count).await?);
        let is_suspect =
            |code: &&str| route_named(code).is_some() || memory.may_exist(Domain::DEFAULT, code);
        let mut unusable: Vec<Code> = block
            .codes()
            .filter(is_suspect)
            .map(Code::trusted)
            .collect();
        if unusable.is_empty() {
            return Ok(block);
        }
        if is_thorough || !memory.filter.is_complete() {
            unusable = self.base.tasks.run(self.unusable_of(unusable)).await?;
        }
        let unusable: HashSet<_> = unusable.iter().map(Code::as_str).collect();
        Ok(block
            .codes()
            .filter(|code| !unusable.contains(code))
            .collect())
    }

    /// Those of `codes` that a link or a route has.
    async fn unusable_of(&self, codes: Vec<Code>) -> Result<Vec<Code>, Problem> {
        let keys = Vec::from_iter(codes.into_iter().map(|code| LinkKey {
            domain: Domain::DEFAULT,
            code,
        }));
        let links = self.base.store.links_by_key(&Vec::from_iter(&keys)).await?;
        let routes = keys
            .into_iter()
            .map(|key| key.code)
            .filter(|code| route_named(code.as_str()).is_some());
        Ok(links
            .into_iter()
            .map(|link| link.code)
            .chain(routes)
            .collect())
    }

    /// Adds codes that a user offered to the shared tier, and returns those that are in use.
    pub async fn offer(&self, mut codes: Vec<Code>) -> Result<HashSet<Code>, Problem> {
        self.check_room(codes.len() as u64).await?;
        let in_use = HashSet::from_iter(self.unusable_of(codes.clone()).await?);
        codes.retain(|code| !in_use.contains(code));
        self.shared.offer(&codes).await?;
        self.was_filled.notify_one();
        Ok(in_use)
    }

    /// Empties the shared tier and this node's local pools. Other nodes follow at their next check.
    pub async fn clear(&self) -> Result<(), Problem> {
        let _turn = self.turn.write().await;
        self.shared.clear().await?;
        self.clear_locals();
        self.wants_generation.notify_one();
        Ok(())
    }

    pub fn clear_locals(&self) {
        self.locals
            .iter()
            .for_each(|local| local.0.lock().codes = LocalPool::default());
    }

    /// Stops or starts background generation, for the whole cluster.
    pub async fn set_stopped(&self, is_stopped: bool) -> Result<(), Problem> {
        let _turn = self.turn.write().await;
        self.base
            .store
            .stop_pool(&self.shared.key, is_stopped)
            .await?;
        self.wants_generation.notify_one();
        Ok(())
    }

    /// Whether the shared tier can take `count` more codes.
    async fn check_room(&self, count: u64) -> Result<(), Problem> {
        let conflict = |detail| Err(Problem::conflict(detail));
        if !self.settings.enabled {
            return conflict(format!(
                "the pool `{}` is not enabled, so it holds no codes",
                self.name
            ));
        }
        let most = 2 * PoolSettings::MOST_CODES;
        if self.shared.refresh().await?.codes + count > most {
            return conflict(format!("a pool holds at most {most} codes"));
        }
        Ok(())
    }

    fn shared_target(&self) -> u64 {
        self.shared_target.load(Relaxed)
    }
}
