//! One function for each thing that a user can do. It takes the caller and a typed request, checks
//! rights and limits, and returns a typed answer or an [`Error`](hopwire_core::Error).
//!
//! It may touch the engine and the store, and hands neither out. It knows of no protocol.

mod access;
pub mod blocks;
pub mod checks;
pub mod domains;
pub mod keys;
pub mod links;
pub mod metrics;
pub mod operations;
pub mod pools;
pub mod sessions;
mod settings;
pub mod statistics;
pub mod transfer;
pub mod visits;

pub use access::AccessService;
use hopwire_base::Tasks;
use hopwire_engine::clicks::Clicks;
use hopwire_engine::lookup::Finder;
use hopwire_engine::pool::Pools;
use hopwire_engine::write::Writer;
use hopwire_engine::{ClickLimits, RateLimits};
use hopwire_store::Store;
use hopwire_store::redis::Redis;
pub use settings::ServiceSettings;

pub struct Service {
    pub access: AccessService,
    pub blocks: blocks::BlockService,
    pub domains: domains::DomainService,
    pub keys: keys::KeyService,
    pub links: links::LinkService,
    pub operations: operations::OperationsService,
    pub pools: pools::PoolService,
    pub sessions: sessions::SessionService,
    pub statistics: statistics::StatisticsService,
    pub transfer: transfer::TransferService,
    pub visits: visits::VisitService,
}

/// What the services are made from. Each keeps only the parts that it uses.
#[derive(Clone, Copy)]
pub struct Parts {
    pub settings: &'static ServiceSettings,
    pub tasks: &'static Tasks,
    pub store: &'static Store,
    pub redis: Option<&'static Redis>,
    pub finder: Finder,
    pub writer: &'static Writer,
    pub pools: &'static Pools,
    pub clicks: &'static Clicks,
    pub click_limits: &'static ClickLimits,
    pub rate_limits: &'static RateLimits,
    #[cfg(feature = "kafka")]
    pub flusher: Option<&'static hopwire_engine::Flusher>,
}

impl Service {
    pub fn new(parts: Parts) -> Self {
        let Parts {
            settings,
            tasks,
            store,
            finder,
            writer,
            pools,
            clicks,
            click_limits,
            rate_limits,
            ..
        } = parts;
        let (Finder { registry, feed, .. }, reports) = (finder, &clicks.reports);
        let access = AccessService {
            settings,
            registry,
            feed,
            rate_limits,
        };
        let counter = links::Counter {
            store,
            time: settings.search_time,
        };
        let keys = keys::KeyService {
            store,
            registry,
            feed,
            counter,
        };
        let domains = domains::DomainService {
            store,
            registry,
            feed,
            counter,
        };
        let links = links::LinkService {
            settings,
            tasks,
            store,
            registry,
            feed,
            writer,
            pools,
            reports,
            rate_limits,
        };
        Self {
            access,
            blocks: blocks::BlockService {
                store,
                registry,
                feed,
                counter,
            },
            domains,
            keys,
            links,
            operations: operations::OperationsService(parts),
            pools: pools::PoolService(pools),
            sessions: sessions::SessionService { store, access },
            statistics: statistics::StatisticsService(links),
            transfer: transfer::TransferService {
                links,
                keys,
                domains,
            },
            visits: visits::VisitService {
                tasks,
                finder,
                clicks,
                click_limits,
                rate_limits,
                split_seed: store.secret.derive(b"variant of split"),
            },
        }
    }
}
