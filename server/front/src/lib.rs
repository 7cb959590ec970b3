//! Bytes in and out: the workers, the HTTP API, gRPC and the console.
//! Each front end only translates between its protocol and [`Service`].
//!
//! It cannot reach the engine or the store, so it cannot forget a check. It alone knows status codes.

pub mod api;
mod budget;
mod client;
mod console;

pub mod grpc;
pub mod http;
mod metrics;
mod problem;
mod readiness;
mod settings;
mod tls;
pub mod worker;

use budget::Budget;
use hopwire_base::{Tasks, leak};
use hopwire_service::Service;
use metrics::{RecentTraffic, Traffic};
pub use problem::Problem;
use readiness::Readiness;
pub use settings::FrontSettings;
use tls::Tls;

/// What the front ends of one process share.
pub struct Front {
    service: &'static Service,
    settings: &'static FrontSettings,
    tasks: &'static Tasks,
    pub readiness: Readiness,
    pub tls: Option<&'static Tls>,
    budget: Budget,
    /// One for each worker.
    traffic: &'static [Traffic],
    recent: &'static RecentTraffic,
}

impl Front {
    /// It opens no port.
    pub fn start(
        tasks: &'static Tasks,
        service: &'static Service,
        settings: &'static FrontSettings,
    ) -> anyhow::Result<&'static Self> {
        let base_url = service.domains.base_url();
        let tls = Tls::load(settings, base_url.host_str().unwrap_or_default())?.map(leak);
        tls.inspect(|tls| tls.keep_fresh(tasks));
        let traffic =
            Vec::from_iter((0..settings.worker_count()).map(|_| Traffic::default())).leak();
        let readiness = Readiness::default();
        let budget = Budget::new(settings);
        let recent = RecentTraffic::start(tasks, traffic);
        Ok(leak(Self {
            service,
            settings,
            tasks,
            readiness,
            tls,
            budget,
            traffic,
            recent,
        }))
    }
}

/// Seeded, so that a failure repeats.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        rng_seed,
        failure_persistence: None,
        ..proptest::test_runner::Config::with_cases(1_000)
    }
}
