//! This node's copy of the keys, domains and blocked hosts.
//!
//! A change commits with an outbox row that names its table, and each node's follower then reads
//! that table again. Only the follower reads, so an older copy never replaces a newer one.

use std::sync::Arc;

use arc_swap::{ArcSwap, Cache, Guard};
use hopwire_base::leak;
use hopwire_core::feed::Table;
use hopwire_core::hosts::Blocked;
use hopwire_core::link::TargetPolicy;
use hopwire_core::registry::{Domains, KeyHash, Keys, Tables};
use hopwire_store::{Store, StoreError};

pub struct Registry {
    store: &'static Store,
    admin_key: KeyHash,
    /// One swap for all three, so that a redirect pays for one load.
    tables: ArcSwap<Tables>,
}

pub type TablesView = Cache<&'static ArcSwap<Tables>, Arc<Tables>>;

impl Registry {
    pub async fn load(
        store: &'static Store,
        policy: TargetPolicy,
        admin_key: &str,
    ) -> Result<&'static Self, StoreError> {
        let admin_key = KeyHash::of(admin_key.as_bytes());
        let tables = ArcSwap::from_pointee(Tables::new(policy, admin_key));
        let registry = leak(Self {
            store,
            admin_key,
            tables,
        });
        registry.reload(&Table::ALL).await?;
        Ok(registry)
    }

    /// For a moment's use. Clone what must outlive an `.await`.
    #[inline]
    pub fn now(&self) -> Guard<Arc<Tables>> {
        self.tables.load()
    }

    /// For one thread, which then reads the current tables with no locked instruction.
    pub fn view(&'static self) -> TablesView {
        Cache::new(&self.tables)
    }

    pub async fn reload(&self, changed: &[Table]) -> Result<(), StoreError> {
        let store = self.store;
        for table in changed {
            let mut tables = Tables::clone(&self.now());
            match table {
                Table::Keys => {
                    tables.keys =
                        Keys::new(self.admin_key, store.keys().await?, store.owners().await?).into()
                }
                Table::Domains => {
                    tables.domains =
                        Domains::new(&tables.policy.base_url, store.domains().await?).into()
                }
                Table::BlockedHosts => {
                    tables.blocked = Blocked::from_iter(store.blocked_hosts().await?).into()
                }
            }
            self.tables.store(tables.into());
        }
        Ok(())
    }
}
