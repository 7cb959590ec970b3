//! The hosts that links answer on, and their fall-backs.

use std::sync::Arc;

use hopwire_core::link::present;
use hopwire_core::registry::{Fallbacks, Site};
use hopwire_core::{Action, Caller, Domain, Error, ErrorKind, Result};
use hopwire_engine::Registry;
use hopwire_engine::feed::Feed;
use hopwire_store::{Count, Listing, Store};
use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use crate::checks::check_host;
use crate::links::Counter;

#[derive(Clone, Copy)]
pub struct DomainService {
    pub(crate) store: &'static Store,
    pub(crate) registry: &'static Registry,
    pub(crate) feed: &'static Feed,
    pub(crate) counter: Counter,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Domain)]
pub struct DomainView {
    pub host: Arc<str>,
    /// Whether it is the host of the base URL, which also answers for any host not registered.
    pub default: bool,
    #[serde(flatten)]
    pub fallbacks: Fallbacks,
}

impl From<&Site> for DomainView {
    fn from(site: &Site) -> Self {
        let Site {
            host,
            domain,
            fallbacks,
            ..
        } = site.clone();
        Self {
            host,
            default: domain == Domain::DEFAULT,
            fallbacks,
        }
    }
}

/// Fields that are left out stay as they are, and `null` clears one.
#[derive(Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DomainFields {
    /// Needed to register a domain, and cannot be changed.
    #[schema(example = "go.example.com")]
    pub host: Option<String>,
    /// Where the bare host leads.
    #[serde(default, deserialize_with = "present")]
    pub home_url: Option<Option<String>>,
    /// Where a browser goes in place of a 404.
    #[serde(default, deserialize_with = "present")]
    pub not_found_url: Option<Option<String>>,
    /// Where a browser goes in place of a 410.
    #[serde(default, deserialize_with = "present")]
    pub expired_url: Option<Option<String>>,
}

impl DomainService {
    /// It is no secret, since every short URL shows it.
    pub fn base_url(&self) -> Url {
        self.registry.now().policy.base_url.clone()
    }

    /// The default one first.
    pub async fn list(&self, caller: &Caller) -> Result<Vec<DomainView>> {
        self.feed.catch_up_with_others().await?;
        self.last_known(caller)
    }

    /// The same, without asking the store, which may be down.
    pub fn last_known(&self, caller: &Caller) -> Result<Vec<DomainView>> {
        caller.authorize(Action::ListDomains)?;
        Ok(self
            .registry
            .now()
            .domains
            .all()
            .map(DomainView::from)
            .collect())
    }

    pub async fn add(&self, caller: &Caller, fields: DomainFields) -> Result<DomainView> {
        caller.authorize(Action::AddDomain)?;
        let (host, fallbacks) = self.checked_new(fields)?;
        let taken = || {
            ErrorKind::Conflict
                .because(format!("{host} is registered already"))
                .in_field("host")
        };
        if self.registry.now().domains.find(&host).is_some() {
            return Err(taken());
        }
        let number = 1 + self.store.reserve("domains", 1).await?.start;
        let spent = || {
            ErrorKind::Conflict.because("32,767 domains have been registered, which is the most")
        };
        let domain = Domain::numbered(number).ok_or_else(spent)?;
        let site = Site {
            domain,
            host: host.as_str().into(),
            fallbacks,
            is_removed: false,
        };
        let is_added = self
            .feed
            .after_change(self.store.add_domain(&site).await)
            .await?;
        is_added.then(|| (&site).into()).ok_or_else(taken)
    }

    /// The registered domain that is just as [`Self::add`] would make it.
    pub async fn find_same(
        &self,
        caller: &Caller,
        fields: DomainFields,
    ) -> Result<Option<DomainView>> {
        caller.authorize(Action::ListDomains)?;
        let (host, fallbacks) = self.checked_new(fields)?;
        self.feed.catch_up().await?;
        let domains = &self.registry.now().domains;
        Ok(domains
            .find(&host)
            .filter(|site| site.fallbacks.urls() == fallbacks.urls())
            .map(DomainView::from))
    }

    /// `seen` has the three URLs as the caller saw them, each empty if it was not set. Changing one
    /// that someone else has changed since is refused.
    pub async fn edit(
        &self,
        caller: &Caller,
        host: &str,
        fields: DomainFields,
        seen: Option<[&str; 3]>,
    ) -> Result<DomainView> {
        caller.authorize(Action::EditDomain)?;
        if fields.host.is_some() {
            return Err(Error::invalid(
                "host",
                "cannot be changed; register another domain",
            ));
        }
        let site = self.find(host).await?;
        let asked = self.checked_urls(fields, &site.host)?;
        let is_saved = self
            .feed
            .after_change(self.store.edit_domain(site.domain, &asked, seen).await)
            .await?;
        let site = self.find(host).await?;
        if is_saved {
            return Ok((&site).into());
        }
        let (now, seen) = (site.fallbacks.urls(), seen.unwrap_or_default());
        let clashes = (0..now.len()).filter_map(|place| {
            let is_clash = asked[place].as_ref()?.as_deref() != now[place]
                && now[place].unwrap_or_default() != seen[place];
            is_clash.then(|| now[place].unwrap_or("nothing"))
        });
        let urls = Vec::from_iter(clashes).join(" and ");
        Err(ErrorKind::Stale.because(format!(
            "someone else has changed the same fall-back meanwhile, to {urls}"
        )))
    }

    /// With `dry_run`, it only tells whether the domain could be removed.
    pub async fn remove(&self, caller: &Caller, host: &str, dry_run: bool) -> Result<()> {
        caller.authorize(Action::RemoveDomain)?;
        let domain = self.find(host).await?.domain;
        if domain == Domain::DEFAULT {
            return Err(ErrorKind::Conflict
                .because("this is the host of --base-url, which cannot be removed"));
        }
        let count = match self
            .counter
            .count(Listing {
                domain: Some(domain),
                ..Listing::default()
            })
            .await?
        {
            Count { links: 0, .. } if dry_run => return Ok(()),
            Count { links: 0, .. } => match self
                .feed
                .after_change(self.store.remove_domain(domain).await)
                .await?
            {
                true => return Ok(()),
                false => String::new(),
            },
            Count {
                links,
                is_complete: true,
            } => format!(" ({links})"),
            Count { links, .. } => format!(" (at least {links})"),
        };
        Err(ErrorKind::Conflict.because(format!(
            "this domain still has links{count}; delete them first"
        )))
    }

    async fn find(&self, host: &str) -> Result<Site> {
        self.feed.catch_up_with_others().await?;
        let site = self.registry.now().domains.find(host).cloned();
        site.ok_or_else(|| ErrorKind::NotFound.because("this domain is not registered"))
    }

    fn checked_new(&self, fields: DomainFields) -> Result<(String, Fallbacks)> {
        let host = check_host("host", fields.host.as_deref().unwrap_or_default())?;
        let [home_url, not_found_url, expired_url] =
            self.checked_urls(fields, &host)?.map(Option::flatten);
        Ok((
            host,
            Fallbacks {
                home_url,
                not_found_url,
                expired_url,
            },
        ))
    }

    fn checked_urls(
        &self,
        fields: DomainFields,
        host: &str,
    ) -> Result<[Option<Option<String>>; 3]> {
        let mut urls = [fields.home_url, fields.not_found_url, fields.expired_url];
        for (field, url) in Fallbacks::NAMES.into_iter().zip(&mut urls) {
            if let Some(Some(url)) = url {
                let target = self.registry.now().check_fallback(url, host);
                *url = target
                    .map_err(|error| error.in_field(field))?
                    .as_str()
                    .into();
            }
        }
        Ok(urls)
    }
}
