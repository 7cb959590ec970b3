//! Keys, domains and blocked hosts: small tables that every node holds whole.

mod domains;
mod keys;

use std::sync::Arc;

pub use domains::{Domains, Fallbacks, Site};
pub use keys::{Key, KeyHash, Keys};

use crate::hosts::{self, Blocked};
use crate::link::TargetPolicy;
use crate::{ErrorKind, Result, Target};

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

    /// The checks that every target passes, whether it is a link's, a rule's or a fall-back's.
    pub fn check_target(&self, field: &'static str, url: &str) -> Result<Target> {
        self.check_target_beside(url, None)
            .map_err(|error| error.in_field(field))
    }

    /// Counts `new_host` among our own.
    pub fn check_target_beside(&self, url: &str, new_host: Option<&str>) -> Result<Target> {
        let is_ours =
            |host: &str| new_host == Some(host) || self.domains.is_registered(host.as_bytes());
        let target = Target::parse(url, &self.policy, is_ours)
            .map_err(|error| ErrorKind::Invalid.because(error.to_string()))?;
        if self.blocked.covers(target.as_str().as_bytes()) {
            let host = String::from_utf8_lossy(hosts::of_target(target.as_str().as_bytes()));
            return Err(ErrorKind::Invalid.because(format!("{host} is blocked")));
        }
        Ok(target)
    }
}
