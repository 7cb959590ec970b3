//! Rate limits for keys and client addresses. Each request is decided in memory; Redis adds up
//! the nodes' counts in the background.

use std::hash::Hash;
use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

use hopwire_core::code::Secret;
use hopwire_core::limit::Limiter;

use crate::node::Base;
use crate::problem::Problem;
use crate::redis::Redis;

/// For this long a client may get ahead of its limit on other nodes. It then waits that off.
const SHARE_EVERY: Duration = Duration::from_millis(100);

/// Adds microseconds to each key's debt, by Redis's clock, and returns the debts.
const ADD_DEBTS: &str = "
    local time = redis.call('TIME')
    local now, debts = time[1] * 1000000 + time[2], {}
    for i, key in ipairs(KEYS) do
        debts[i] = math.max(0, (redis.call('GET', key) or 0) - now) + ARGV[i]
        redis.call('SET', key, string.format('%.0f', now + debts[i]), 'PX', math.floor(debts[i] / 1000) + 1)
    end
    return debts";

pub struct Limits {
    keys: Option<Limiter<u32>>,
    addresses: Option<Limiter<IpAddr>>,
    started: Instant,
}

impl Limits {
    pub fn start(base: &'static Base) -> &'static Self {
        let limits = crate::forever(Self {
            keys: base.settings().key_rate_limit.map(Limiter::new),
            addresses: base.settings().address_rate_limit.map(Limiter::new),
            started: Instant::now(),
        });
        if limits.keys.is_some() || limits.addresses.is_some() {
            base.tasks
                .every("rate limiter", SHARE_EVERY, move || async move {
                    let (redis, secret) = (base.redis.as_ref(), &base.store.secret);
                    let of_key = |key: &u32| format!("key:{key}");
                    let of_address =
                        |address: &IpAddr| format!("address:{:x}", hide(address, secret));
                    limits.share(redis, limits.keys.as_ref(), of_key).await;
                    limits
                        .share(redis, limits.addresses.as_ref(), of_address)
                        .await;
                });
        }
        limits
    }

    pub fn admit_key(&self, key: u32) -> Result<(), Problem> {
        let Some(limiter) = &self.keys else {
            return Ok(());
        };
        limiter
            .admit(key, self.started.elapsed())
            .map_err(|wait| Problem::too_many_requests("key", wait))
    }

    #[inline]
    pub fn admit_address(&self, address: impl FnOnce() -> IpAddr) -> Result<(), Problem> {
        let Some(limiter) = &self.addresses else {
            return Ok(());
        };
        // One IPv6 subscriber has a whole /64.
        let subject = match address() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        };
        limiter
            .admit(subject, self.started.elapsed())
            .map_err(|wait| Problem::too_many_requests("address", wait))
    }

    async fn share<S: Hash + Eq + Clone>(
        &self,
        redis: Option<&Redis>,
        limiter: Option<&Limiter<S>>,
        name_of: impl Fn(&S) -> String,
    ) {
        let Some(limiter) = limiter else { return };
        let spent = limiter.settle(self.started.elapsed());
        let Some(redis) = redis else { return };
        for chunk in spent.chunks(1_000) {
            let mut script = redis::pipe();
            script.cmd("EVAL").arg(ADD_DEBTS).arg(chunk.len());
            for (subject, _) in chunk {
                script.arg(format!("{}:limit:{}", redis.prefix, name_of(subject)));
            }
            for (_, time) in chunk {
                script.arg(time.as_micros() as u64);
            }
            let Some((debts,)) = redis.run::<(Vec<u64>,)>(&script).await else {
                return;
            };
            for ((subject, _), debt) in chunk.iter().zip(debts) {
                limiter.learn(subject, Duration::from_micros(debt), self.started.elapsed());
            }
        }
    }
}

/// Redis may write its keys to disk, where no address may be.
fn hide(address: &IpAddr, secret: &Secret) -> u64 {
    let bits = match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().to_bits(),
        IpAddr::V6(address) => address.to_bits(),
    };
    // Whoever picks the address must not be able to pick another purpose's secret.
    let mask = secret.derive(b"limited address ");
    secret.derive(&(bits ^ u128::from(mask)).to_be_bytes())
}
