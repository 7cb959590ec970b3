//! Taking codes from the pools, and watching and steering them. A pool that is not named is the
//! default one.

use hopwire_core::pool::Slot;
use hopwire_core::{Action, Caller, Code, Result};
pub use hopwire_engine::pool::{GenerationStats, PoolHealth, PoolStatus, Tier};
use hopwire_engine::pool::{Pool, Pools};
use serde::Serialize;
use utoipa::ToSchema;

use crate::checks::within;

pub const MOST_CODES: usize = 10_000;
const MOST_REFILL: usize = 1_000_000;

pub struct PoolService(pub(crate) &'static Pools);

pub struct PoolReport {
    pub status: PoolStatus,
    pub health: PoolHealth,
    pub generation: GenerationStats,
}

impl From<&Pool> for PoolReport {
    fn from(pool: &Pool) -> Self {
        Self {
            status: pool.status(),
            health: pool.health(),
            generation: pool.generation_stats(),
        }
    }
}

async fn fresh_report(pool: &Pool) -> Result<PoolReport> {
    pool.refresh().await;
    Ok(pool.into())
}

#[derive(Serialize, ToSchema)]
pub struct OfferResult {
    accepted: usize,
    refused: Vec<RefusedCode>,
}

#[derive(Serialize, ToSchema)]
struct RefusedCode {
    code: String,
    reason: String,
}

impl PoolService {
    fn authorized(
        &self,
        caller: &Caller,
        action: Action,
        pool: Option<&str>,
    ) -> Result<&'static Pool> {
        caller.authorize(action).and_then(|()| self.0.get(pool))
    }

    /// Codes that no one else will be given: by default, one.
    pub async fn acquire(
        &self,
        caller: &Caller,
        slot: Slot,
        pool: Option<&str>,
        count: Option<usize>,
    ) -> Result<Vec<Code>> {
        let pool = self.authorized(caller, Action::AcquireCodes, pool)?;
        let count = within("count", count.unwrap_or(1), 1..=MOST_CODES)?;
        let mut codes = Vec::with_capacity(count);
        pool.acquire(slot, count, &mut codes).await.map(|()| codes)
    }

    pub async fn report(&self, caller: &Caller, pool: Option<&str>) -> Result<PoolReport> {
        fresh_report(self.authorized(caller, Action::WatchPools, pool)?).await
    }

    /// They are handed out after those already in the pool.
    pub async fn offer(
        &self,
        caller: &Caller,
        pool: Option<&str>,
        offered: Vec<String>,
    ) -> Result<OfferResult> {
        let pool = self.authorized(caller, Action::OfferCodes, pool)?;
        let (count, mut seen) = (offered.len(), ahash::HashSet::default());
        let check = |text: &String| match Code::parse(text) {
            Ok(code) if seen.insert(code.clone()) => Ok(code),
            Ok(_) => Err("is in the list twice".to_owned()),
            Err(error) => Err(error.to_string()),
        };
        let checked = Vec::from_iter(offered.iter().map(check));
        let in_use = pool
            .offer(checked.iter().flatten().cloned().collect())
            .await?;
        let refused = Vec::from_iter(offered.into_iter().zip(checked).filter_map(
            |(code, checked)| {
                let reason = checked.map_or_else(Some, |code| {
                    in_use.contains(&code).then(|| "is in use".into())
                })?;
                Some(RefusedCode { code, reason })
            },
        ));
        Ok(OfferResult {
            accepted: count - refused.len(),
            refused,
        })
    }

    /// Generates codes now, even while background generation is stopped.
    pub async fn refill(
        &self,
        caller: &Caller,
        pool: Option<&str>,
        count: usize,
    ) -> Result<PoolReport> {
        let pool = self.authorized(caller, Action::RefillPool, pool)?;
        pool.refill_shared(within("count", count, 1..=MOST_REFILL)? as u64)
            .await?;
        fresh_report(pool).await
    }

    /// Generates what the shared tier lacks, and says how many codes that was.
    pub async fn fill_up(&self, caller: &Caller, pool: Option<&str>) -> Result<usize> {
        let pool = self.authorized(caller, Action::RefillPool, pool)?;
        let Tier { size, capacity, .. } = fresh_report(pool).await?.status.store;
        let count = capacity.saturating_sub(size).min(MOST_REFILL as u64);
        if count > 0 {
            pool.refill_shared(count).await?;
        }
        Ok(count as usize)
    }

    /// The dropped codes are never handed out.
    pub async fn clear(&self, caller: &Caller, pool: Option<&str>) -> Result<PoolReport> {
        let pool = self.authorized(caller, Action::ClearPool, pool)?;
        pool.clear().await.map(|()| pool.into())
    }

    /// Starts or stops background generation, for the whole cluster.
    pub async fn set_generating(
        &self,
        caller: &Caller,
        pool: Option<&str>,
        is_on: bool,
    ) -> Result<PoolReport> {
        let pool = self.authorized(caller, Action::SwitchGeneration, pool)?;
        pool.set_stopped(!is_on).await?;
        fresh_report(pool).await
    }
}
