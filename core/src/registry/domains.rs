//! The hosts that links answer on.

use std::sync::Arc;

use ahash::HashMap;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use crate::{Domain, Error, Link, Result, hosts};

const ESCAPED_IN_CODES: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~')
    .remove(b'+')
    .remove(b'/');

/// Where visitors go when there is no link to follow.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Fallbacks {
    /// For the bare host.
    pub home_url: Option<String>,
    /// For a browser, in place of a 404.
    pub not_found_url: Option<String>,
    /// For a browser, in place of a 410.
    pub expired_url: Option<String>,
}

impl Fallbacks {
    pub const NAMES: [&str; 3] = ["home_url", "not_found_url", "expired_url"];

    /// In the order of [`Self::NAMES`].
    pub fn urls(&self) -> [Option<&str>; 3] {
        [&self.home_url, &self.not_found_url, &self.expired_url].map(Option::as_deref)
    }
}

#[derive(Clone)]
pub struct Site {
    pub domain: Domain,
    pub host: Arc<str>,
    pub fallbacks: Fallbacks,
    /// Its row stays, so that registering it again brings back its deleted codes as deleted.
    pub is_removed: bool,
}

pub struct Domains {
    /// In order of number, so the default one is first. Each has what its short URLs start with.
    sites: Vec<(Site, String)>,
    /// Places in `sites`, for each host that does not mean the default one, with or without `www.`.
    by_host: HashMap<Box<[u8]>, usize>,
}

impl Domains {
    /// `stored` is in order of number. The default domain's host always comes from the base URL.
    pub fn new(base_url: &Url, mut stored: Vec<Site>) -> Self {
        let own = stored
            .extract_if(.., |site| site.domain == Domain::DEFAULT)
            .next();
        let host = base_url.host_str().unwrap_or_default().into();
        let fallbacks = own.map(|site| site.fallbacks).unwrap_or_default();
        stored.insert(
            0,
            Site {
                domain: Domain::DEFAULT,
                host,
                fallbacks,
                is_removed: false,
            },
        );

        let port = base_url
            .port()
            .map(|port| format!(":{port}"))
            .unwrap_or_default();
        let (mut by_host, default) = (HashMap::<Box<[u8]>, _>::default(), &stored[0].host);
        let others = || stored.iter().enumerate().skip(1);
        for (place, site) in others() {
            by_host.insert(twin_of(&site.host).into_bytes().into(), place);
        }
        by_host.remove(twin_of(default).as_bytes());
        // A site's own host comes before another's twin.
        for (place, site) in others() {
            by_host.insert(site.host.as_bytes().into(), place);
        }
        // A removed host may since have become the base URL's.
        by_host.remove(default.as_bytes());
        let with_base = |site: Site| {
            let base = format!("{}://{}{port}/", base_url.scheme(), site.host);
            (site, base)
        };
        Self {
            sites: stored.into_iter().map(with_base).collect(),
            by_host,
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Site> {
        self.sites
            .iter()
            .map(|(site, _)| site)
            .filter(|site| !site.is_removed)
    }

    pub fn is_registered(&self, host: &[u8]) -> bool {
        let site = self.by_host.get(host).map(|&place| &self.sites[place].0);
        site.is_some_and(|site| !site.is_removed && site.host.as_bytes() == host)
    }

    /// Whether the base URL's host is also that of a registered domain.
    pub fn hides_default(&self) -> bool {
        self.all()
            .skip(1)
            .any(|site| site.host == self.sites[0].0.host)
    }

    /// The site that a `Host` header asks for. It may be a removed one. A host that
    /// was never registered means the default.
    #[inline]
    pub fn of_request(&self, header: &[u8]) -> &Site {
        let find = || {
            hosts::in_lower_case(hosts::of_authority(header), |host| {
                self.by_host.get(host).copied()
            })
        };
        &self.sites[if self.by_host.is_empty() {
            0
        } else {
            find().unwrap_or(0)
        }]
        .0
    }

    pub fn find(&self, name: &str) -> Option<&Site> {
        let host = hosts::parse(name)?;
        Some(self.of_request(host.as_bytes())).filter(|site| !site.is_removed && *site.host == host)
    }

    /// The domain that a `domain` field names; with no name, the default one.
    pub fn named(&self, name: Option<&str>) -> Result<Domain> {
        let Some(name) = name.filter(|name| !name.is_empty()) else {
            return Ok(Domain::DEFAULT);
        };
        let fix = || {
            format!(
                "is not registered; add it at /api/v1/domains, or leave it out to use {}",
                self.sites[0].0.host
            )
        };
        self.find(name)
            .map(|site| site.domain)
            .ok_or_else(|| Error::invalid("domain", fix()))
    }

    pub fn host_of(&self, domain: Domain) -> Arc<str> {
        self.entry(domain).0.host.clone()
    }

    /// What its short URLs start with, up to the slash.
    pub fn base_of(&self, domain: Domain) -> &str {
        &self.entry(domain).1
    }

    pub fn short_url(&self, link: &Link) -> String {
        let (base, code) = (self.base_of(link.id.domain()), link.code.as_str());
        let mut url = String::with_capacity(base.len() + code.len());
        url.push_str(base);
        url.extend(utf8_percent_encode(code, ESCAPED_IN_CODES));
        url
    }

    fn entry(&self, domain: Domain) -> &(Site, String) {
        // Only a domain registered elsewhere in the last instant is unknown.
        &self.sites[self
            .sites
            .binary_search_by_key(&domain, |(site, _)| site.domain)
            .unwrap_or(0)]
    }
}

/// The host that people type in place of this one: with `www.`, or without it.
fn twin_of(host: &str) -> String {
    (host.strip_prefix("www.")).map_or_else(|| format!("www.{host}"), String::from)
}
