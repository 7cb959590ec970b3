//! Who is asking, and whether they have asked too often. What they may do is checked by each action.

use std::net::IpAddr;

use hopwire_core::registry::KeyHash;
use hopwire_core::{Caller, Result};
use hopwire_engine::feed::Feed;
use hopwire_engine::{RateLimits, Registry};
use jiff::Timestamp;

use crate::ServiceSettings;

#[derive(Clone, Copy)]
pub struct AccessService {
    pub(crate) settings: &'static ServiceSettings,
    pub(crate) registry: &'static Registry,
    pub(crate) feed: &'static Feed,
    pub(crate) rate_limits: &'static RateLimits,
}

impl AccessService {
    /// Whose key this is, even if another node has only just made it.
    pub async fn identify(&self, key: Option<&[u8]>) -> Result<Caller> {
        let check = || self.registry.now().keys.check(key, Timestamp::now);
        match check() {
            Err(_) if key.is_some_and(KeyHash::could_be_generated) => {
                self.feed.catch_up_with_others().await?;
                check()
            }
            checked => checked,
        }
    }

    /// The same, and counts a request against that key's limit.
    pub async fn admit(&self, key: Option<&[u8]>) -> Result<Caller> {
        let caller = self.identify(key).await?;
        self.count_request(&caller).map(|()| caller)
    }

    pub fn count_request(&self, caller: &Caller) -> Result<()> {
        let rate = caller.rate.or(self.settings.key_rate_limit);
        rate.map_or(Ok(()), |rate| self.rate_limits.admit_key(caller.key, rate))
    }

    /// For a request to make one link, which has no key. None unless `--allow-anonymous` is on.
    pub fn admit_anonymous(&self, client: IpAddr) -> Option<Result<Caller>> {
        let admit = || {
            self.rate_limits
                .admit_anonymous(client, self.settings.anonymous_rate_limit)
        };
        (self.settings.allow_anonymous).then(|| admit().map(|()| Caller::ANONYMOUS))
    }

    /// For every request, visits too.
    #[inline]
    pub fn admit_address(&self, client: impl FnOnce() -> IpAddr) -> Result<()> {
        let rate = self.settings.address_rate_limit;
        rate.map_or(Ok(()), |rate| {
            self.rate_limits.admit_address(client(), rate)
        })
    }
}
