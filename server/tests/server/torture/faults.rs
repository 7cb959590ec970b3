//! The faults of a run: drawn from its seed, and done several at a time.

use std::collections::HashMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use hopwire_rigs::{Relay, Service};
use parking_lot::Mutex;

use super::cluster::{Cluster, NODES};
use super::history::{Fault, Harm, Part, Span};
use crate::support::at_once;

const AT_ONCE: usize = 3;
/// Faults are dealt as from a deck of cards, so that a run of this many has every kind.
pub const DECK: usize = 40;
const LONGEST_PAUSE_MS: u64 = 1_500;
/// From a blink, through the deadline of a call, to more than a lease and the feed's retention.
const LENGTHS_MS: [u64; 8] = [20, 100, 250, 500, 900, 1_300, 2_000, 4_500];

#[derive(Debug, PartialEq)]
struct Plan {
    part: Part,
    harm: Harm,
    pause: Duration,
    length: Duration,
    delay: Duration,
}

/// How many of each harm a deck has, for one kind of part.
type Suit = (fn(usize) -> Part, &'static [(Harm, usize)]);

const SUITS: [Suit; 7] = {
    use Harm::*;
    [
        (Part::Node, &[(Kill, 5), (Freeze, 4), (Stop, 2)]),
        (|_| Part::Postgres, &[(Kill, 2), (Freeze, 1)]),
        (
            |_| Part::Redis,
            &[(Kill, 1), (Freeze, 1), (RollBack, 3), (Flush, 1)],
        ),
        (|_| Part::Kafka, &[(Kill, 1), (Freeze, 1)]),
        (
            Part::WayToPostgres,
            &[(Cut, 2), (Hold, 2), (LoseReplies, 3), (Slow, 2)],
        ),
        (
            Part::WayToRedis,
            &[(Cut, 2), (Hold, 1), (LoseReplies, 1), (Slow, 1)],
        ),
        (
            |_| Part::WayToKafka,
            &[(Cut, 1), (Hold, 1), (LoseReplies, 1), (Slow, 1)],
        ),
    ]
};

fn plans(seed: u64) -> impl Iterator<Item = Plan> {
    let mut rng = Rng::with_seed(seed);
    let decks = std::iter::repeat_with(move || {
        let mut deck = Vec::new();
        for (part, harms) in SUITS {
            for &(harm, count) in harms {
                deck.extend((0..count).map(|_| Plan {
                    part: part(rng.usize(..NODES)),
                    harm,
                    pause: Duration::from_millis(rng.u64(..LONGEST_PAUSE_MS)),
                    length: Duration::from_millis(rng.choice(LENGTHS_MS).unwrap()),
                    delay: Duration::from_millis(rng.u64(5..200)),
                }));
            }
        }
        rng.shuffle(&mut deck);
        deck
    });
    decks.flatten()
}

/// Does so many faults, and leaves all mended.
pub fn inflict(cluster: &Cluster, seed: u64, count: usize, start: Instant) -> Vec<Fault> {
    let plans = Vec::from_iter(plans(seed).take(count));
    // One fault at a time has a part.
    let turns: HashMap<_, _> = (plans.iter())
        .map(|plan| (plan.part, Mutex::new(())))
        .collect();
    let queue = Mutex::new(plans.iter());
    let done = at_once(AT_ONCE, |_| {
        let inflict = |plan: &Plan| {
            sleep(plan.pause);
            let (_turn, began) = (turns[&plan.part].lock(), start.elapsed());
            plan.carry_out(cluster);
            Fault {
                span: Span::new(began, start.elapsed()),
                part: plan.part,
                harm: plan.harm,
            }
        };
        Vec::from_iter(std::iter::from_fn(|| queue.lock().next()).map(inflict))
    });
    done.concat()
}

impl Plan {
    fn carry_out(&self, cluster: &Cluster) {
        let Cluster {
            postgres,
            redis,
            kafka,
            ..
        } = cluster;
        match (self.part, self.harm) {
            (Part::Redis, Harm::Flush) => drop(redis.command(&["FLUSHALL"])),
            (Part::Redis, Harm::RollBack) => {
                let snapshot = redis.snapshot();
                sleep(self.length);
                redis.restore(&snapshot);
            }
            (Part::Node(node), _) => self.harm(&cluster.nodes[node], || cluster.start_node(node)),
            (Part::Postgres, _) => self.harm(postgres, || postgres.start_again()),
            (Part::Redis, _) => self.harm(redis, || redis.start_again()),
            (Part::Kafka, _) => self.harm(kafka, || kafka.start_again()),
            (Part::WayToPostgres(node), _) => self.block(&cluster.to_postgres[node]),
            (Part::WayToRedis(node), _) => self.block(&cluster.to_redis[node]),
            (Part::WayToKafka, _) => self.block(kafka.relay()),
            (Part::Anything, _) => unreachable!("no suit has it"),
        }
    }

    fn harm(&self, service: &Service, start_again: impl FnOnce()) {
        assert_eq!(
            service.exit_status(),
            None,
            "{:?} ended by itself",
            self.part
        );
        match self.harm {
            Harm::Freeze => service.freeze(),
            Harm::Stop => assert!(service.stop().success(), "{:?} failed to stop", self.part),
            _ => service.kill(),
        }
        sleep(self.length);
        match self.harm {
            Harm::Freeze => service.thaw(),
            _ => start_again(),
        }
    }

    fn block(&self, relay: &Relay) {
        match self.harm {
            Harm::Cut => relay.cut(),
            Harm::Hold => relay.hold(),
            Harm::LoseReplies => relay.hold_replies(),
            _ => relay.delay(self.delay),
        }
        sleep(self.length);
        if self.harm == Harm::LoseReplies {
            relay.cut();
        }
        relay.restore();
    }
}

#[test]
fn a_seed_decides_the_faults_and_one_deck_has_every_kind() {
    let deal = |seed| Vec::from_iter(plans(seed).take(DECK));
    assert_eq!(deal(1), deal(1));
    assert_ne!(deal(1), deal(2));
    let cards = SUITS.iter().flat_map(|(_, harms)| *harms);
    assert_eq!(cards.map(|(_, count)| count).sum::<usize>(), DECK);
}
