//! A pool's figures. Local pools and counts are this node's; the shared tier is the cluster's.

use std::sync::atomic::Ordering::Relaxed;

use hopwire_core::pool::Usage;
use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::Pool;
use super::sequence::NEARLY_FULL;

#[derive(Serialize, ToSchema)]

pub struct PoolStatus {
    pub pool: &'static str,
    pub enabled: bool,
    /// Whether background generation is running.
    pub generating: bool,
    /// This node's workers, added up.
    pub local: Tier,
    /// Copies of the store's blocks; `null` without Redis.
    pub redis: Option<Tier>,
    pub store: Tier,
    pub acquires: u64,
    /// Leases that refilled a local pool.
    pub refills: u64,
    /// Acquires that found too few codes in the local pool.
    pub fallbacks: u64,
    pub failures: u64,
    pub codes_made_on_the_spot: u64,
    pub success_rate: f64,
    pub mean_acquire_us: f64,
    pub p99_acquire_us: f64,
    /// The share of all codes of this length that is spent, from 0 to 1.
    pub code_space_used: f64,
}

#[derive(Serialize, ToSchema)]
pub struct Tier {
    /// Codes in it now.
    pub size: u64,
    /// The size that it refills to, which follows demand.
    pub capacity: u64,
    /// `size` over `capacity`.
    pub utilization: f64,
    /// Codes that this node has taken from it.
    pub codes_served: u64,
    /// Acquires or leases that it served, and their time.
    pub takes: u64,
    pub mean_us: f64,
    pub p99_us: f64,
}

impl Tier {
    fn new(size: u64, capacity: u64, usage: &Usage) -> Self {
        Self {
            size,
            capacity,
            utilization: size as f64 / capacity as f64,
            codes_served: usage.pooled_codes,
            takes: usage.acquires - usage.fallbacks,
            mean_us: usage.nanoseconds.mean() / 1e3,
            p99_us: usage.nanoseconds.value_at_quantile(0.99) as f64 / 1e3,
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct PoolHealth {
    pub status: HealthStatus,
    /// Why it is not healthy.
    pub reasons: Vec<&'static str>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum HealthStatus {
    Healthy,
    Warning,
    Critical,
}

/// For the whole cluster.
#[derive(Serialize, ToSchema)]
pub struct GenerationStats {
    pub running: bool,
    pub generated: u64,
    pub batches: u64,
    /// The rate while generating.
    pub codes_per_second: f64,
    pub last_generated_at: Option<Timestamp>,
}

impl Pool {
    /// Reads the shared tier again. If it cannot be reached, the figures stay as last seen.
    pub async fn refresh(&self) {
        let _ = self.shared.refresh().await;
    }

    pub fn status(&self) -> PoolStatus {
        let (mut size, mut capacity, mut usage) = (0, 0, Usage::default());
        for local in &self.locals {
            let local = local.0.lock();
            (size, capacity) = (size + local.codes.len() as u64, capacity + local.target);
            usage.add(&local.usage);
        }
        let (state, target) = (*self.shared.state.lock(), self.shared_target());
        let listed = self.shared.listed_blocks.load(Relaxed) * state.codes / state.blocks.max(1);
        let local = Tier::new(size, capacity, &usage);
        let redis = self
            .shared
            .list
            .as_ref()
            .map(|_| Tier::new(listed, target, &self.shared.from_redis.lock()));
        let store = Tier::new(state.codes, target, &self.shared.from_table.lock());
        PoolStatus {
            pool: self.name,
            enabled: self.settings.enabled,
            generating: self.settings.enabled && !state.is_stopped,
            acquires: usage.acquires,
            refills: store.takes + redis.as_ref().map_or(0, |tier| tier.takes),
            fallbacks: usage.fallbacks,
            failures: usage.failures,
            codes_made_on_the_spot: usage.spot_codes,
            success_rate: 1.0 - usage.failures as f64 / usage.acquires.max(1) as f64,
            mean_acquire_us: local.mean_us,
            p99_acquire_us: local.p99_us,
            code_space_used: self.ids.share_used(),
            local,
            redis,
            store,
        }
    }

    pub fn health(&self) -> PoolHealth {
        use HealthStatus::{Critical, Healthy, Warning};
        let state = *self.shared.state.lock();
        let settings = self.settings;
        let used = self.ids.share_used();
        let is_store_up = self.store.db.is_up();
        let is_dry = (state.codes == 0 || !is_store_up)
            && self
                .locals
                .iter()
                .any(|local| local.0.lock().codes.is_empty());
        let is_low = state.codes < settings.threshold_of(settings.shared_size);
        let checks = [
            (used >= 1.0, Critical, "the code space is spent"),
            (
                (NEARLY_FULL..1.0).contains(&used),
                Warning,
                "the code space is nearly spent",
            ),
            (
                settings.enabled && is_dry,
                Critical,
                "the pool is empty, so codes are made on the spot",
            ),
            (
                settings.enabled && is_low && !is_dry,
                Warning,
                "the shared tier is below its threshold",
            ),
            (!is_store_up, Warning, "the store cannot be reached"),
            (
                self.shared.list.as_ref().is_some_and(|list| !list.is_up()),
                Warning,
                "Redis cannot be reached",
            ),
        ];
        let failed = checks.into_iter().filter(|(has_failed, ..)| *has_failed);
        PoolHealth {
            status: failed
                .clone()
                .map(|(_, status, _)| status)
                .max()
                .unwrap_or(Healthy),
            reasons: failed.map(|(.., reason)| reason).collect(),
        }
    }

    pub fn generation_stats(&self) -> GenerationStats {
        let state = *self.shared.state.lock();
        GenerationStats {
            running: self.settings.enabled && !state.is_stopped,
            generated: state.generated,
            batches: state.batches,
            codes_per_second: state.generated as f64 / state.busy.as_secs_f64().max(1e-6),
            last_generated_at: state.generated_at,
        }
    }
}
