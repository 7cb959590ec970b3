//! Keeps the shared tier above its threshold. Every node watches the level; the one that wins the
//! lease generates.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use hopwire_core::Result;
use hopwire_core::pool::Demand;
use hopwire_store::PoolState;
use tokio::time::{sleep, timeout};

use super::Pool;
use crate::pool::PoolSettings;

/// The shared tier holds this much of the cluster's recent demand.
const DEMAND_HELD: Duration = Duration::from_secs(6);
/// Codes in one transaction, and the gap after it. Neither this node nor the database then holds a
/// core for long enough to show in a request's latency, and a million codes still take under a second.
const CODES_A_WRITE: u64 = 5_000;
const GAP: Duration = Duration::from_millis(1);
/// The least time between rounds, however often they are asked for.
const REST: Duration = Duration::from_millis(20);

impl Pool {
    pub(super) async fn keep_shared_filled(&'static self) {
        let (started, mut demand) = (Instant::now(), (0, Demand::default()));
        loop {
            if let Err(error) = self.check_level(&mut demand, started.elapsed()).await {
                tracing::debug!("the pool `{}` was not filled: {}", self.name, error);
            }
            sleep(REST).await;
            // Whether someone asked or the interval ran out, it is time to look.
            let _ = timeout(
                self.settings.generate_interval,
                self.wants_generation.notified(),
            )
            .await;
        }
    }

    /// Generates `count` codes now, even while background generation is stopped.
    pub async fn refill_shared(&'static self, count: u64) -> Result<()> {
        self.check_room(count).await?;
        let _turn = self.turn.read().await;
        self.generate(count, Duration::MAX).await
    }

    /// The demand is that since the pool was cleared for the `clears`th time.
    async fn check_level(
        &'static self,
        (clears, demand): &mut (u64, Demand),
        now: Duration,
    ) -> Result<()> {
        let _turn = self.turn.read().await;
        let state = self.shared.refresh().await?;
        if self.shared.was_cleared.swap(false, Relaxed) {
            self.clear_locals();
        }
        if std::mem::replace(clears, state.clears) != state.clears {
            *demand = Demand::default();
        }
        demand.observe(state.generated.saturating_sub(state.codes), now);
        let most = PoolSettings::MOST_CODES.min(self.ids.capacity / 100);
        self.shared_target.store(
            demand
                .over(DEMAND_HELD)
                .min(most)
                .max(self.settings.shared_size),
            Relaxed,
        );
        if self.shortfall(&state) == 0 && !self.shared.is_list_stale() {
            return Ok(());
        }

        let (store, job) = (self.store, format!("generator of {}", self.shared.key));
        if !store
            .hold_lease(&job, 2 * self.settings.max_generate_time)
            .await?
        {
            return Ok(());
        }
        let result = self.top_up().await;
        store.release_lease(&job).await?;
        result
    }

    async fn top_up(&'static self) -> Result<()> {
        // The last holder of the lease may just have done the work.
        let state = self.shared.refresh().await?;
        if self.shared.is_list_stale() {
            self.shared.relist().await?;
        }
        self.generate(self.shortfall(&state), self.settings.max_generate_time)
            .await?;
        self.shared.refresh().await?;
        Ok(())
    }

    fn shortfall(&self, state: &PoolState) -> u64 {
        let target = self.shared_target();
        let is_low = state.codes < self.settings.threshold_of(target);
        if is_low && !state.is_stopped {
            target - state.codes
        } else {
            0
        }
    }

    /// Adds `left` new codes to the shared tier, or as many as the time allows.
    pub async fn generate(&'static self, mut left: u64, time_limit: Duration) -> Result<()> {
        let began = Instant::now();
        while left > 0 && began.elapsed() < time_limit {
            let (round, mut blocks, mut spent) = (Instant::now(), Vec::new(), Ok(()));
            let floor = left.saturating_sub(CODES_A_WRITE);
            while left > floor && spent.is_ok() {
                spent = self
                    .generate_block(left.min(self.settings.batch_size), true)
                    .await
                    .map(|block| {
                        left -= block.len() as u64;
                        blocks.push(block);
                    });
            }
            // What was made before the code space ran out is still good.
            self.shared.add(blocks, Some(round.elapsed())).await?;
            self.was_filled.notify_one();
            spent?;
            sleep(GAP).await;
        }
        Ok(())
    }
}
