//! Rate limits for keys and client addresses. Each request is decided in memory; Redis adds up
//! the nodes' counts in the background.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use hopwire_core::LinkId;
use hopwire_core::code::Secret;
use hopwire_core::limit::{Limiter, Rate};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::client::subscriber;
use crate::node::Base;
use crate::problem::Problem;
use crate::registry::Caller;

/// For this long a client may get ahead of its limit on other nodes. It then waits that off.
const SHARE_EVERY: Duration = Duration::from_millis(100);
/// Enough to spread the counts over a Redis Cluster's shards, and few enough to batch them.
const SHARD_GROUPS: u64 = 256;

/// Adds microseconds to each key's debt, by Redis's clock, and returns the debts.
const ADD_DEBTS: &str = "
    local time = redis.call('TIME')
    local now, debts = time[1] * 1000000 + time[2], {}
    for i, key in ipairs(KEYS) do
        debts[i] = math.max(0, (redis.call('GET', key) or 0) - now) + ARGV[i]
        redis.call('SET', key, string.format('%.0f', now + debts[i]), 'PX', math.floor(debts[i] / 1000) + 1)
    end
    return debts";

/// A visitor's wrong tries at one link's password, and everyone's together.
const GUESSES: Rate = Rate {
    requests: 10,
    period: Duration::from_secs(300),
};
const GUESSES_A_LINK: Rate = Rate {
    requests: 600,
    period: Duration::from_secs(60),
};
/// An address's wrong tries at the console's sign-in.
const SIGN_INS: Rate = Rate {
    requests: 20,
    period: Duration::from_secs(60),
};

/// Each has a limiter of its own, so that a flood of one kind cannot crowd out another.
#[derive(Clone, Copy, Debug)]
enum Kind {
    Key,
    Address,
    Anonymous,
    Guesser,
    Guessed,
    SignIn,
}

const KINDS: [Kind; 6] = [
    Kind::Key,
    Kind::Address,
    Kind::Anonymous,
    Kind::Guesser,
    Kind::Guessed,
    Kind::SignIn,
];

impl Kind {
    fn refusal(self, wait: Duration) -> Problem {
        let name = match self {
            Self::Key => "key",
            Self::Guessed => "link",
            Self::Address | Self::Anonymous | Self::Guesser | Self::SignIn => "address",
        };
        Problem::too_many_requests(name, wait)
    }
}

/// A try at a secret. Only a wrong one counts, so that an office behind one address is let in.
pub struct Guess<'a> {
    limits: &'a Limits,
    tallies: Vec<(Kind, u128, Rate)>,
}

impl Guess<'_> {
    pub fn admit(&self) -> Result<(), Problem> {
        let Limits {
            limiters, started, ..
        } = self.limits;
        self.tallies.iter().try_for_each(|&(kind, subject, rate)| {
            let checked = limiters[kind as usize].check(subject, rate, started.elapsed());
            checked.map_err(|wait| kind.refusal(wait))
        })
    }

    pub fn was_wrong(&self) {
        let Limits {
            limiters, started, ..
        } = self.limits;
        for &(kind, subject, rate) in &self.tallies {
            limiters[kind as usize].charge(subject, rate, started.elapsed());
        }
    }
}

pub struct Limits {
    base: &'static Base,
    limiters: [Limiter<u128>; KINDS.len()],
    started: Instant,
}

impl Limits {
    pub fn start(base: &'static Base) -> &'static Self {
        let limits = crate::forever(Self {
            base,
            limiters: Default::default(),
            started: Instant::now(),
        });
        base.tasks
            .every("rate limiter", SHARE_EVERY, move || async move {
                for kind in KINDS {
                    limits.share(kind).await;
                }
            });
        limits
    }

    pub fn admit_key(&self, caller: &Caller) -> Result<(), Problem> {
        let rate = caller.rate.or(self.base.settings().key_rate_limit);
        rate.map_or(Ok(()), |rate| {
            self.admit(Kind::Key, caller.key.into(), rate)
        })
    }

    #[inline]
    pub fn admit_address(&self, address: impl FnOnce() -> IpAddr) -> Result<(), Problem> {
        let rate = self.base.settings().address_rate_limit;
        rate.map_or(Ok(()), |rate| {
            self.admit(Kind::Address, subscriber(address()), rate)
        })
    }

    pub fn admit_anonymous(&self, address: IpAddr) -> Result<(), Problem> {
        self.admit(
            Kind::Anonymous,
            subscriber(address),
            self.base.settings().anonymous_rate_limit,
        )
    }

    pub fn sign_in(&self, address: IpAddr) -> Guess<'_> {
        let tallies = vec![(Kind::SignIn, subscriber(address), SIGN_INS)];
        Guess {
            limits: self,
            tallies,
        }
    }

    /// A try at a link's password.
    pub fn guess(&self, link: LinkId, address: IpAddr) -> Guess<'_> {
        let guesser = xxh3_128_with_seed(&subscriber(address).to_le_bytes(), link.0);
        let tallies = vec![
            (Kind::Guesser, guesser, GUESSES),
            (Kind::Guessed, link.0.into(), GUESSES_A_LINK),
        ];
        Guess {
            limits: self,
            tallies,
        }
    }

    fn admit(&self, kind: Kind, subject: u128, rate: Rate) -> Result<(), Problem> {
        self.limiters[kind as usize]
            .admit(subject, rate, self.started.elapsed())
            .map_err(|wait| kind.refusal(wait))
    }

    async fn share(&self, kind: Kind) {
        let limiter = &self.limiters[kind as usize];
        let spent = limiter.settle(self.started.elapsed());
        let Some(redis) = &self.base.redis else {
            return;
        };
        // A script's keys must be on one shard, so on a cluster each group gets a script of its own.
        let groups = if redis.is_cluster() { SHARD_GROUPS } else { 1 };
        let mut spent = Vec::from_iter(spent.into_iter().map(|(subject, time)| {
            let hidden = hide(subject, &self.base.store.secret);
            (hidden % groups, hidden, subject, time)
        }));
        spent.sort_unstable_by_key(|&(group, ..)| group);
        for chunk in spent.chunks(1_000) {
            let mut scripts = redis::pipe();
            for members in chunk.chunk_by(|one, next| one.0 == next.0) {
                scripts.cmd("EVAL").arg(ADD_DEBTS).arg(members.len());
                for (group, hidden, ..) in members {
                    let prefix = &redis.prefix;
                    scripts.arg(format!("{prefix}:limit:{kind:?}:{{{group}}}:{hidden:x}"));
                }
                for (.., time) in members {
                    scripts.arg(time.as_micros() as u64);
                }
            }
            let Some(debts) = redis.run::<Vec<Vec<u64>>>(&scripts).await else {
                return;
            };
            for ((.., subject, _), debt) in chunk.iter().zip(debts.into_iter().flatten()) {
                limiter.learn(subject, Duration::from_micros(debt), self.started.elapsed());
            }
        }
    }
}

/// Redis may write its keys to disk, where no address may be.
fn hide(bits: u128, secret: &Secret) -> u64 {
    // Whoever picks the address must not be able to pick another purpose's secret.
    let mask = secret.derive(b"limited address ");
    secret.derive(&(bits ^ u128::from(mask)).to_be_bytes())
}
