//! Rate limits for keys and client addresses. Each request is decided in memory; Redis adds up
//! the nodes' counts in the background.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use hopwire_base::{Tasks, leak};
use hopwire_core::code::Secret;
use hopwire_core::limit::{Limiter, Rate, subscriber};
use hopwire_core::{Error, ErrorKind, LinkId, Result};
use hopwire_store::redis::Redis;
use xxhash_rust::xxh3::xxh3_128_with_seed;

/// For this long a client may get ahead of its limit on other nodes. It then waits that off.
const SHARE_EVERY: Duration = Duration::from_millis(100);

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
    fn refusal(self, wait: Duration) -> Error {
        let name = match self {
            Self::Key => "key",
            Self::Guessed => "link",
            Self::Address | Self::Anonymous | Self::Guesser | Self::SignIn => "address",
        };
        let seconds = wait.as_secs_f64().ceil();
        ErrorKind::RateLimited { wait }.because(format!(
            "this {name} is over its rate limit; try again in {seconds} s"
        ))
    }
}

/// A try at a secret. Only a wrong one counts, so that an office behind one address is let in.
pub struct Guess<'a> {
    limits: &'a RateLimits,
    tallies: Vec<(Kind, u128, Rate)>,
}

impl Guess<'_> {
    pub fn admit(&self) -> Result<()> {
        let RateLimits {
            limiters, started, ..
        } = self.limits;
        self.tallies.iter().try_for_each(|&(kind, subject, rate)| {
            let checked = limiters[kind as usize].check(subject, rate, started.elapsed());
            checked.map_err(|wait| kind.refusal(wait))
        })
    }

    pub fn was_wrong(&self) {
        let RateLimits {
            limiters, started, ..
        } = self.limits;
        for &(kind, subject, rate) in &self.tallies {
            limiters[kind as usize].charge(subject, rate, started.elapsed());
        }
    }
}

pub struct RateLimits {
    limiters: [Limiter<u128>; KINDS.len()],
    started: Instant,
}

impl RateLimits {
    pub fn start(
        tasks: &'static Tasks,
        redis: Option<&'static Redis>,
        secret: &'static Secret,
    ) -> &'static Self {
        let limits = leak(Self {
            limiters: Default::default(),
            started: Instant::now(),
        });
        tasks.every("rate limiter", SHARE_EVERY, move || async move {
            for kind in KINDS {
                limits.share(kind, redis, secret).await;
            }
        });
        limits
    }

    pub fn admit_key(&self, key: u32, rate: Rate) -> Result<()> {
        self.admit(Kind::Key, key.into(), rate)
    }

    pub fn admit_address(&self, address: IpAddr, rate: Rate) -> Result<()> {
        self.admit(Kind::Address, subscriber(address), rate)
    }

    pub fn admit_anonymous(&self, address: IpAddr, rate: Rate) -> Result<()> {
        self.admit(Kind::Anonymous, subscriber(address), rate)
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

    fn admit(&self, kind: Kind, subject: u128, rate: Rate) -> Result<()> {
        self.limiters[kind as usize]
            .admit(subject, rate, self.started.elapsed())
            .map_err(|wait| kind.refusal(wait))
    }

    async fn share(&self, kind: Kind, redis: Option<&Redis>, secret: &Secret) {
        let limiter = &self.limiters[kind as usize];
        let spent = limiter.settle(self.started.elapsed());
        if let Some(redis) = redis {
            let hidden = Vec::from_iter(
                spent
                    .iter()
                    .map(|&(subject, time)| (hide(subject, secret), time)),
            );
            let learn =
                |place: usize, debt| limiter.learn(&spent[place].0, debt, self.started.elapsed());
            redis.add_debts(&format!("{kind:?}"), &hidden, learn).await;
        }
    }
}

/// Redis may write its keys to disk, where no address may be.
fn hide(bits: u128, secret: &Secret) -> u64 {
    // Whoever picks the address must not be able to pick another purpose's secret.
    let mask = secret.derive(b"limited address ");
    secret.derive(&(bits ^ u128::from(mask)).to_be_bytes())
}
