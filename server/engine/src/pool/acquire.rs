//! Handing codes out: from a local pool, or else made on the spot.

use std::time::Instant;

use ahash::HashSet;
use hopwire_core::code::route_named;
use hopwire_core::pool::{Block, Slot};
use hopwire_core::{Code, Domain, LinkKey, Result};

use super::{LocalState, Pool};

/// Reading the clock costs more than an acquire from a local pool, so one in so many is timed.
const TIMED_EVERY: u64 = 16;

impl Pool {
    /// Appends `count` codes that no one else will be given. It never waits for Redis, and for
    /// the store only when this node has run out of ids.
    pub async fn acquire(
        &'static self,
        slot: Slot,
        count: usize,
        codes: &mut Vec<Code>,
    ) -> Result<()> {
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
    pub async fn redraw(&'static self, domain: Domain) -> Result<Code> {
        let (memory, mut drawn) = (self.memory, Vec::new());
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

    /// Up to `count` new codes, less those that a link or a route already has. A code that the
    /// filter suspects is looked up if `is_thorough`, and otherwise just skipped.
    pub(super) async fn generate_block(
        &'static self,
        count: u64,
        is_thorough: bool,
    ) -> Result<Block> {
        let memory = self.memory;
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
            unusable = self.tasks.run(self.unusable_of(unusable)).await?;
        }
        let unusable: HashSet<_> = unusable.iter().map(Code::as_str).collect();
        Ok(block
            .codes()
            .filter(|code| !unusable.contains(code))
            .collect())
    }

    /// Those of `codes` that a link or a route has.
    pub(super) async fn unusable_of(&self, codes: Vec<Code>) -> Result<Vec<Code>> {
        let keys = Vec::from_iter(codes.into_iter().map(|code| LinkKey {
            domain: Domain::DEFAULT,
            code,
        }));
        let links = self.store.links_by_key(&Vec::from_iter(&keys)).await?;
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
}
