//! Links: making, reading, listing and changing them.

mod chains;
mod create;
mod edit;
mod history;
mod idempotency;
mod list;

use std::sync::Arc;

pub use create::{MOST_LINKS, MOST_PASSWORDS};
pub use edit::{BulkChange, Changed, Failure};
pub use history::{History, HistoryEntry};
use hopwire_base::Tasks;
use hopwire_core::link::LinkView;
use hopwire_core::registry::{KeyHash, Tables};
use hopwire_core::{Action, Caller, Code, Domain, Error, Link, LinkKey, Result};
use hopwire_engine::clicks::Reports;
use hopwire_engine::feed::Feed;
use hopwire_engine::pool::Pools;
use hopwire_engine::write::Writer;
use hopwire_engine::{RateLimits, Registry};
use hopwire_store::Store;
pub use hopwire_store::{Count, LinkState};
pub use idempotency::Repeatable;
pub(crate) use list::Counter;
pub use list::{LARGEST_PAGE, LinkPage, ListQuery};

use crate::ServiceSettings;
use crate::sessions::Session;

#[derive(Clone, Copy)]
pub struct LinkService {
    pub(crate) settings: &'static ServiceSettings,
    pub(crate) tasks: &'static Tasks,
    pub(crate) store: &'static Store,
    pub(crate) registry: &'static Registry,
    pub(crate) feed: &'static Feed,
    pub(crate) writer: &'static Writer,
    pub(crate) pools: &'static Pools,
    pub(crate) reports: &'static Reports,
    pub(crate) rate_limits: &'static RateLimits,
}

/// A link, as someone names it.
#[derive(Clone, Copy)]
pub struct LinkName<'a> {
    /// None for the default one.
    pub domain: Option<&'a str>,
    pub code: &'a str,
}

/// A link that the caller may see, with the figures that were read for it.
pub struct ShownLink {
    pub link: Arc<Link>,
    /// Whether this very request made it.
    pub is_new: bool,
    pub(crate) clicks: Option<u64>,
    clicks_left: Option<u64>,
    tables: Arc<Tables>,
}

impl ShownLink {
    pub fn view(&self) -> LinkView<'_> {
        LinkView {
            clicks: self.clicks,
            clicks_left: self.clicks_left,
            ..LinkView::new(&self.link, &self.tables)
        }
    }
}

impl LinkService {
    pub async fn get(&self, caller: &Caller, name: LinkName<'_>) -> Result<ShownLink> {
        Ok(self.counted(self.get_uncounted(caller, name).await?).await)
    }

    /// Without its clicks.
    pub async fn get_uncounted(&self, caller: &Caller, name: LinkName<'_>) -> Result<ShownLink> {
        caller.authorize(Action::ReadLink)?;
        Ok(self.shown(self.find(caller, name).await?))
    }

    /// The same, also for a key that only makes links, if `proof` is the session's that it made this one.
    pub async fn get_made(
        &self,
        caller: &Caller,
        name: LinkName<'_>,
        session: Session,
        proof: &str,
    ) -> Result<ShownLink> {
        // Comparing hashes tells nothing by its timing.
        match KeyHash::of(proof.as_bytes()) == KeyHash::of(session.proof(name).as_bytes()) {
            true => Ok(self.shown(self.find(caller, name).await?)),
            false => self.get_uncounted(caller, name).await,
        }
    }

    /// The domain that a `domain` field names, even if another node has only just added it.
    async fn domain_named(&self, name: Option<&str>) -> Result<Domain> {
        let find = || self.registry.now().domains.named(name);
        match find() {
            Err(_) => self.feed.catch_up_with_others().await.and_then(|()| find()),
            found => found,
        }
    }

    /// A code that no link could have is not found.
    async fn key_of(&self, name: LinkName<'_>) -> Result<LinkKey> {
        Ok(LinkKey {
            domain: self.domain_named(name.domain).await?,
            code: Code::wanted(name.code).ok_or_else(Error::no_such_link)?,
        })
    }

    /// A link that the caller can reach, even if it is deleted.
    async fn find_row(&self, caller: &Caller, name: LinkName<'_>) -> Result<Link> {
        let link = self
            .store
            .links_by_key(&[&self.key_of(name).await?])
            .await?
            .pop();
        let link = link.ok_or_else(Error::no_such_link)?;
        caller.check_reach(&link).map(|()| link)
    }

    pub(crate) async fn find(&self, caller: &Caller, name: LinkName<'_>) -> Result<Link> {
        let link = self.find_row(caller, name).await?;
        (!link.is_deleted)
            .then_some(link)
            .ok_or_else(Error::no_such_link)
    }

    pub(crate) fn shown(&self, link: impl Into<Arc<Link>>) -> ShownLink {
        let (link, tables) = (link.into(), Arc::clone(&self.registry.now()));
        ShownLink {
            link,
            is_new: false,
            clicks: None,
            clicks_left: None,
            tables,
        }
    }

    async fn counted(&self, mut link: ShownLink) -> ShownLink {
        self.count_clicks(vec![&mut link]).await;
        link
    }

    /// A figure that cannot be read is left out, and the links still show.
    async fn count_clicks(&self, links: Vec<&mut ShownLink>) {
        let all = Vec::from_iter(links.iter().map(|shown| &*shown.link));
        let totals = self.reports.totals(&all).await;
        let spent = self.spent_clicks(&all).await;
        for (place, (shown, clicks)) in links.into_iter().zip(totals).enumerate() {
            let limit = shown.link.details.max_clicks.zip(spent.as_ref().ok());
            shown.clicks_left = limit.map(|(limit, spent)| limit.saturating_sub(spent[place]));
            shown.clicks = clicks;
        }
    }

    /// What each link has spent of its limit.
    pub(crate) async fn spent_clicks(&self, links: &[&Link]) -> Result<Vec<u64>> {
        let limited = links
            .iter()
            .filter(|link| link.details.max_clicks.is_some());
        let store = self.store;
        let limited = Vec::from_iter(limited.map(|link| link.subject()));
        if limited.is_empty() {
            return Ok(vec![0; links.len()]);
        }
        let spent = self
            .tasks
            .run(async move { Ok(store.spent_clicks(&limited).await?) })
            .await?;
        Ok(Vec::from_iter(links.iter().map(|link| {
            spent.get(&link.subject()).copied().unwrap_or(0)
        })))
    }
}
