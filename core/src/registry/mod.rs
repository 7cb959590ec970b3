//! Keys, domains and blocked hosts: small tables that every node holds whole.

mod domains;
mod keys;

use std::sync::Arc;

pub use domains::{Domains, Fallbacks, Site};
pub use keys::{Key, KeyHash, Keys};

use crate::hosts::{self, Blocked};
use crate::link::TargetPolicy;
use crate::{Domain, ErrorKind, Result, Target};

#[derive(Clone)]
pub struct Tables {
    pub keys: Arc<Keys>,
    pub domains: Arc<Domains>,
    pub blocked: Arc<Blocked>,
    pub policy: Arc<TargetPolicy>,
}

impl Tables {
    /// With only the admin key and the default domain.
    pub fn new(policy: TargetPolicy, admin_key: KeyHash) -> Self {
        Self {
            keys: Keys::new(admin_key, Vec::new(), Vec::new()).into(),
            domains: Domains::new(&policy.base_url, Vec::new()).into(),
            blocked: Arc::default(),
            policy: policy.into(),
        }
    }

    /// The domain and the path, without its first slash, of a target that is one of our own URLs.
    #[inline]
    pub fn own_path(&self, target: &str) -> Option<(Domain, String)> {
        let url = self
            .policy
            .on_own_site(target, |host| self.domains.is_registered(host))?;
        let site = self.domains.of_request(url.host_str()?.as_bytes());
        Some((site.domain, url.path()[1..].into()))
    }

    /// For the domain `host`, which may not be registered yet.
    pub fn check_fallback(&self, url: &str, host: &str) -> Result<Target> {
        let target = self.check_target(url)?;
        let is_ours = |other: &[u8]| other == host.as_bytes() || self.domains.is_registered(other);
        match self.policy.on_own_site(target.as_str(), is_ours) {
            Some(_) => {
                Err(ErrorKind::Invalid.because("points at this shortener, so it could loop"))
            }
            None => Ok(target),
        }
    }

    /// The checks that every target passes, whether it is a link's, a rule's or a fall-back's.
    pub fn check_url(&self, url: &str) -> Result<Target> {
        self.check_target(url)
            .map_err(|error| error.in_field("url"))
    }

    fn check_target(&self, url: &str) -> Result<Target> {
        let target = Target::parse(url, &self.policy)
            .map_err(|error| ErrorKind::Invalid.because(error.to_string()))?;
        if self.blocked.covers(target.as_str().as_bytes()) {
            let host = String::from_utf8_lossy(hosts::of_target(target.as_str().as_bytes()));
            return Err(ErrorKind::Invalid.because(format!("{host} is blocked")));
        }
        Ok(target)
    }
}
