//! Keeps each local pool above its threshold, in the background.

use std::time::{Duration, Instant};

use hopwire_core::pool::{Demand, Slot};
use tokio::time::timeout;

use super::Pool;

/// A local pool holds this much of its recent demand.
const DEMAND_HELD: Duration = Duration::from_secs(2);
/// 8 MB of default codes for each worker.
const MOST_LOCAL_CODES: u64 = 1_000_000;
/// Few enough that a lease takes under a millisecond.
const BLOCKS_A_LEASE: u64 = 4;
/// How often demand is measured, and an empty shared tier tried again.
const PAUSE: Duration = Duration::from_millis(250);

impl Pool {
    pub(super) async fn keep_locals_filled(&'static self) {
        let started = Instant::now();
        let mut demands = Vec::from_iter(self.locals.iter().map(|_| (Demand::default(), false)));
        loop {
            let (mut has_leased, mut is_dry) = (false, false);
            let slots = std::iter::once(Slot::Background).chain((0..).map(Slot::Worker));
            for ((demand, is_filling), slot) in demands.iter_mut().zip(slots) {
                let wanted = self.resize(slot, demand, is_filling, started.elapsed());
                if wanted > 0 && !is_dry {
                    is_dry = !self.refill(slot, wanted).await;
                    has_leased |= !is_dry;
                }
            }
            // Either way of waking means the same: look again.
            if is_dry {
                self.wants_generation.notify_one();
                let _ = timeout(PAUSE, self.was_filled.notified()).await;
            } else if !has_leased {
                let _ = timeout(PAUSE, self.wants_refill.notified()).await;
            }
        }
    }

    /// Sizes a local pool by its demand, and says how many codes to add. Once below its
    /// threshold, it is filled right up.
    fn resize(&self, slot: Slot, demand: &mut Demand, is_filling: &mut bool, now: Duration) -> u64 {
        let local = &mut *self.local(slot).lock();
        demand.observe(local.usage.pooled_codes + local.usage.spot_codes, now);
        let most = MOST_LOCAL_CODES.min(self.ids.capacity / 1_000);
        local.target = demand
            .over(DEMAND_HELD)
            .min(most)
            .max(self.settings.local_size);
        local.threshold = self.settings.threshold_of(local.target);
        let level = local.codes.len() as u64;
        *is_filling = level
            < if *is_filling {
                local.target
            } else {
                local.threshold
            };
        if *is_filling { local.target - level } else { 0 }
    }

    /// One lease into a local pool. False if the shared tier is empty or cannot be reached.
    pub async fn refill(&self, slot: Slot, wanted: u64) -> bool {
        let _turn = self.turn.read().await;
        let count = wanted
            .div_ceil(self.settings.batch_size)
            .min(BLOCKS_A_LEASE);
        let blocks = self.shared.lease(count as usize).await.unwrap_or_default();
        let leased: u64 = blocks.iter().map(|block| block.len() as u64).sum();
        let local = &mut self.local(slot).lock().codes;
        blocks.into_iter().for_each(|block| local.add(block));

        // An estimate until the next refresh, which wakes the generator before the tier runs dry.
        let shared = &mut self.shared.state.lock().codes;
        *shared = shared.saturating_sub(leased);
        if *shared < self.settings.threshold_of(self.shared_target()) {
            self.wants_generation.notify_one();
        }
        leased > 0
    }
}
