//! Hosts that no link may lead to.

use std::sync::Arc;

use hopwire_core::link::Bounded;
use hopwire_core::{Action, Caller, Error, ErrorKind, Result, hosts};
use hopwire_engine::Registry;
use hopwire_engine::feed::Feed;
pub use hopwire_store::BlockedHost;
use hopwire_store::{Count, Listing, Store};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::checks::{check_host, check_label, text_of};
use crate::links::Counter;

const PAGE_HOSTS: usize = 1_000;
/// Every node holds them all, and reads them again at each change.
const MOST_HOSTS: usize = 500_000;
pub const MOST_AT_ONCE: usize = 10_000;

pub struct BlockService {
    pub(crate) store: &'static Store,
    pub(crate) registry: &'static Registry,
    pub(crate) feed: &'static Feed,
    pub(crate) counter: Counter,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewBlock {
    #[schema(example = "phishing.example")]
    pub host: Option<String>,
    /// Up to 10,000, beside or in place of `host`.
    #[schema(value_type = Option<Vec<String>>)]
    pub hosts: Option<Bounded<String, MOST_AT_ONCE>>,
    /// It replaces that of a host which is blocked already.
    pub reason: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct BlockedHosts {
    pub blocked_hosts: Vec<BlockedHost>,
    /// `null` on the last page.
    pub next_cursor: Option<String>,
    #[serde(skip)]
    pub all: Arc<hosts::Blocked>,
}

#[derive(Serialize, ToSchema)]
pub struct Blocked {
    pub hosts: Vec<String>,
    /// How many were not on the list before.
    #[serde(skip)]
    pub new: usize,
}

/// What a block would do.
pub struct Preview {
    pub hosts: Vec<String>,
    pub stopped: Count,
}

pub struct Unblocked {
    pub host: String,
    pub was_listed: bool,
    /// A domain above it that is on the list.
    pub parent: Option<String>,
    /// Those of its own that are on the list.
    pub subdomains: usize,
}

impl NewBlock {
    /// The hosts as they are understood, and the reason.
    fn checked(&self) -> Result<(Vec<String>, Option<&str>)> {
        let lone = self.host.iter().map(|host| check_host("host", host));
        let listed = self
            .hosts
            .iter()
            .flat_map(|hosts| hosts.0.iter().enumerate());
        let listed = listed.map(|(index, host)| {
            check_host("", host)
                .map_err(|error| error.kind.because(error.message).in_item("hosts", index))
        });
        let mut hosts: Vec<_> = lone.chain(listed).collect::<Result<_>>()?;
        if hosts.is_empty() {
            return Err(Error::invalid(
                "host",
                "give a host to block, or a list of them in `hosts`",
            ));
        }
        // Nodes that lock rows in the same order do not deadlock.
        hosts.sort();
        hosts.dedup();
        Ok((
            hosts,
            self.reason
                .as_deref()
                .map(|text| check_label("reason", text))
                .transpose()?,
        ))
    }
}

impl BlockService {
    pub async fn list(&self, caller: &Caller, cursor: &Option<String>) -> Result<BlockedHosts> {
        caller.authorize(Action::ListBlockedHosts)?;
        let after = text_of("cursor", cursor)?.unwrap_or_default();
        let mut blocked_hosts = self.store.list_blocked_hosts(after, PAGE_HOSTS + 1).await?;

        let next_cursor =
            (blocked_hosts.len() > PAGE_HOSTS).then(|| blocked_hosts[PAGE_HOSTS - 1].host.clone());
        blocked_hosts.truncate(PAGE_HOSTS);
        Ok(BlockedHosts {
            blocked_hosts,
            next_cursor,
            all: self.registry.now().blocked.clone(),
        })
    }

    pub async fn preview(&self, caller: &Caller, block: &NewBlock) -> Result<Preview> {
        caller.authorize(Action::BlockHosts)?;
        let (hosts, _) = block.checked()?;
        let listing = Listing {
            target_hosts: hosts.clone(),
            ..Listing::default()
        };
        Ok(Preview {
            hosts,
            stopped: self.counter.count(listing).await?,
        })
    }

    /// Within a second, every link that could lead to one of them, or to a subdomain, stops on every node.
    pub async fn block(&self, caller: &Caller, block: &NewBlock) -> Result<Blocked> {
        caller.authorize(Action::BlockHosts)?;
        let (hosts, reason) = block.checked()?;
        self.feed.catch_up_with_others().await?;
        let list = self.registry.now().blocked.clone();
        let new = hosts.iter().filter(|host| !list.lists(host)).count();
        if list.len() + new > MOST_HOSTS {
            return Err(
                ErrorKind::Conflict.because(format!("at most {MOST_HOSTS} hosts can be blocked"))
            );
        }
        self.feed
            .after_change(
                self.store
                    .block_hosts(&hosts, reason, Timestamp::now())
                    .await,
            )
            .await?;
        Ok(Blocked { hosts, new })
    }

    pub async fn unblock(&self, caller: &Caller, host: &str) -> Result<Unblocked> {
        caller.authorize(Action::UnblockHost)?;
        let host = hosts::parse(host)
            .ok_or_else(|| ErrorKind::NotFound.because("this host is not on the list"))?;
        self.feed.catch_up_with_others().await?;
        let is_listed = self.registry.now().blocked.lists(&host);
        let was_listed = is_listed
            && self
                .feed
                .after_change(self.store.unblock_host(&host).await)
                .await?;
        let list = &self.registry.now().blocked;
        let parent = list.parent_of(&host).map(String::from);
        let subdomains = list.count_below(&host);
        Ok(Unblocked {
            host,
            was_listed,
            parent,
            subdomains,
        })
    }
}
