//! Keys, domains and blocked hosts: small tables that every node holds whole.
//!
//! A change commits with an outbox row that names its table, and each node's follower then reads
//! that table again. Only the follower reads, so an older copy never replaces a newer one.

mod domains;
mod keys;

use std::sync::Arc;

use arc_swap::{ArcSwap, Cache, Guard};
use hopwire_core::Target;
use hopwire_core::feed::{Change, Table};
use hopwire_core::hosts::{self, Blocked};
use hopwire_core::link::TargetPolicy;
use url::Url;

pub use domains::{Domains, Fallbacks, Site};
pub use keys::{Caller, Key, Keys, Role, Secret};

use crate::config::Settings;
use crate::node::Node;
use crate::problem::Problem;
use crate::store::{Sql, Store, StoreError, WriteError};

pub struct Registry {
    policy: TargetPolicy,
    admin_key: Secret,
    /// One swap for all three, so that a redirect pays for one load.
    tables: ArcSwap<Tables>,
}

#[derive(Clone)]
pub struct Tables {
    pub keys: Arc<Keys>,
    pub domains: Arc<Domains>,
    pub blocked: Arc<Blocked>,
}

pub type TablesView = Cache<&'static ArcSwap<Tables>, Arc<Tables>>;

impl Registry {
    pub async fn load(
        store: &Store,
        settings: &Settings,
        base_url: Url,
        admin_key: &str,
    ) -> Result<Self, StoreError> {
        let admin_key = Secret::of(admin_key.as_bytes());
        let tables = Tables {
            keys: Keys::new(admin_key, Vec::new(), Vec::new()).into(),
            domains: Domains::new(&base_url, Vec::new()).into(),
            blocked: Arc::default(),
        };
        let policy = TargetPolicy {
            max_bytes: settings.max_url_size,
            schemes: settings.allowed_schemes.clone(),
            base_url,
        };
        let registry = Self {
            policy,
            admin_key,
            tables: ArcSwap::from_pointee(tables),
        };
        registry.reload(store, &Table::ALL).await?;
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

    pub fn base_url(&self) -> &Url {
        &self.policy.base_url
    }

    pub async fn reload(&self, store: &Store, changed: &[Table]) -> Result<(), StoreError> {
        for table in changed {
            let mut tables = Tables::clone(&self.now());
            match table {
                Table::Keys => {
                    tables.keys =
                        Keys::new(self.admin_key, store.keys().await?, store.owners().await?).into()
                }
                Table::Domains => {
                    tables.domains =
                        Domains::new(&self.policy.base_url, store.domains().await?).into()
                }
                Table::BlockedHosts => {
                    tables.blocked = Blocked::from_iter(store.blocked_hosts().await?).into()
                }
            }
            self.tables.store(tables.into());
        }
        Ok(())
    }

    /// The checks that every target passes, whether it is a link's, a rule's or a fall-back's.
    pub fn check_target(&self, url: &str) -> Result<Target, String> {
        self.check_target_beside(url, None)
    }

    /// Counts `new_host` among our own.
    pub fn check_target_beside(&self, url: &str, new_host: Option<&str>) -> Result<Target, String> {
        let tables = self.now();
        let is_ours =
            |host: &str| new_host == Some(host) || tables.domains.is_registered(host.as_bytes());
        let target =
            Target::parse(url, &self.policy, is_ours).map_err(|error| error.to_string())?;
        if tables.blocked.covers(target.as_str().as_bytes()) {
            return Err(format!(
                "{} is blocked",
                String::from_utf8_lossy(hosts::of_target(target.as_str().as_bytes()))
            ));
        }
        Ok(target)
    }

    pub fn target_in(&self, field: &str, url: &str) -> Result<Target, Problem> {
        self.check_target(url)
            .map_err(|cause| Problem::bad_field(field, cause))
    }
}

/// Commits a change to one of the tables, and waits until this node has taken it in. False if a
/// constraint refused it.
pub async fn change(node: &Node, table: Table, steps: Vec<Sql<'_>>) -> Result<bool, Problem> {
    match node
        .store
        .commit_steps(steps, &Change::encode_all(&[Change::Table(table)]))
        .await
    {
        Ok(_) => node.feed.catch_up().await.map(|()| true),
        Err(WriteError::Conflict) => Ok(false),
        Err(error) => Err(StoreError::from(error).into()),
    }
}
