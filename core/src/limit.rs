//! Rate limits that are decided in memory, and shared between nodes after the fact.
//!
//! Each subject has a debt: the time that its requests have used ahead of the clock (the generic
//! cell rate algorithm). Debts add up across nodes, which a library's private counters cannot.

use std::hash::{BuildHasher, Hash};
use std::net::IpAddr;
use std::time::Duration;

use ahash::HashMap;
use parking_lot::Mutex;

const SHARDS: usize = 64;
/// About 16 MiB in all. Past it, newcomers to a shard share one allowance.
const SHARD_SUBJECTS: usize = 3_500;

/// So many requests in a period. All of them may come at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    pub requests: u32,
    pub period: Duration,
}

impl Rate {
    fn cost(self) -> Duration {
        self.period / self.requests
    }
}

/// One number for each client. An IPv6 subscriber has a whole /64.
pub fn subscriber(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().to_bits(),
        IpAddr::V6(address) => address.to_bits() >> 64 << 64,
    }
}

pub struct Limiter<S> {
    hasher: ahash::RandomState,
    shards: [Mutex<Shard<S>>; SHARDS],
}

struct Shard<S> {
    accounts: HashMap<S, Account>,
    overflow: Account,
}

/// Times are measured from any fixed start.
#[derive(Default)]
struct Account {
    paid_off_at: Duration,
    /// What this node has spent since it last told the others.
    unshared: Duration,
}

impl Account {
    fn check(&self, rate: Rate, now: Duration) -> Result<(), Duration> {
        let debt = self.paid_off_at.saturating_sub(now) + rate.cost();
        (debt <= rate.period).ok_or(debt.saturating_sub(rate.period))
    }

    fn charge(&mut self, rate: Rate, now: Duration) {
        self.paid_off_at = self.paid_off_at.max(now) + rate.cost();
        self.unshared += rate.cost();
    }
}

impl<S> Default for Limiter<S> {
    fn default() -> Self {
        let shard = || Shard {
            accounts: HashMap::default(),
            overflow: Account::default(),
        };
        Self {
            hasher: Default::default(),
            shards: std::array::from_fn(|_| shard().into()),
        }
    }
}

impl<S: Hash + Eq + Clone> Limiter<S> {
    /// Counts a request, or says how long to wait.
    pub fn admit(&self, subject: S, rate: Rate, now: Duration) -> Result<(), Duration> {
        self.with_account(subject, |account| {
            account.check(rate, now)?;
            account.charge(rate, now);
            Ok(())
        })
    }

    /// Says how long to wait, and counts nothing. For a limit on what turns out to be a failure.
    pub fn check(&self, subject: S, rate: Rate, now: Duration) -> Result<(), Duration> {
        self.with_account(subject, |account| account.check(rate, now))
    }

    /// Counts a request that [`Limiter::check`] let through.
    pub fn charge(&self, subject: S, rate: Rate, now: Duration) {
        self.with_account(subject, |account| account.charge(rate, now));
    }

    fn with_account<T>(&self, subject: S, work: impl FnOnce(&mut Account) -> T) -> T {
        let Shard { accounts, overflow } = &mut *self.shard(&subject).lock();
        if accounts.len() < SHARD_SUBJECTS || accounts.contains_key(&subject) {
            work(accounts.entry(subject).or_default())
        } else {
            work(overflow)
        }
    }

    /// Forgets subjects that owe nothing, and returns what the others spent since the last call.
    pub fn settle(&self, now: Duration) -> Vec<(S, Duration)> {
        let mut spent = Vec::new();
        for shard in &self.shards {
            shard.lock().accounts.retain(|subject, account| {
                if !account.unshared.is_zero() {
                    spent.push((subject.clone(), std::mem::take(&mut account.unshared)));
                    return true;
                }
                account.paid_off_at > now
            });
        }
        spent
    }

    /// Takes in the debt that `subject` has on all nodes together.
    pub fn learn(&self, subject: &S, debt: Duration, now: Duration) {
        if let Some(account) = self.shard(subject).lock().accounts.get_mut(subject) {
            account.paid_off_at = account.paid_off_at.max(now + debt + account.unshared);
        }
    }

    fn shard(&self, subject: &S) -> &Mutex<Shard<S>> {
        &self.shards[BuildHasher::hash_one(&self.hasher, subject) as usize % SHARDS]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    const RATE: Rate = Rate {
        requests: 6,
        period: seconds(60),
    };

    #[test]
    fn allows_a_burst_and_then_the_rate() {
        let limiter = Limiter::default();
        assert!((0..6).all(|_| limiter.admit('a', RATE, seconds(0)).is_ok()));
        assert_eq!(limiter.admit('a', RATE, seconds(3)), Err(seconds(7)));
        assert_eq!(limiter.admit('b', RATE, seconds(3)), Ok(()));
        assert_eq!(limiter.admit('a', RATE, seconds(10)), Ok(()));
        assert_eq!(limiter.admit('a', RATE, seconds(10)), Err(seconds(10)));
    }

    #[test]
    fn counts_what_other_nodes_let_through() {
        let limiter = Limiter::default();
        limiter.admit('a', RATE, seconds(0)).unwrap();
        assert_eq!(limiter.settle(seconds(0)), [('a', seconds(10))]);
        assert_eq!(limiter.settle(seconds(0)), []);
        limiter.learn(&'a', seconds(90), seconds(0));
        assert_eq!(limiter.admit('a', RATE, seconds(0)), Err(seconds(40)));
    }

    #[test]
    fn a_flood_of_subjects_stays_bounded() {
        let limiter = Limiter::default();
        let admitted = (0..300_000)
            .filter(|&n| limiter.admit(n, RATE, seconds(0)).is_ok())
            .count();
        assert_eq!(admitted, SHARDS * (SHARD_SUBJECTS + 6));
    }
}
