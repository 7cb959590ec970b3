//! Clients that keep some nodes busy, and record all that they are told.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::sync_channel;
use std::thread;
use std::time::Instant;

use fastrand::Rng;
use hopwire_rigs::{Node, wait_until};

use crate::support::*;
use crate::torture::check::assert_kept;
use crate::torture::client::{Client, text};
use crate::torture::history::{Answer, Fault, Harm, History, Kind, Op, Part, Span, Time};
use crate::torture::mix::Mix;

/// Each node has clients of its own, so that one which is frozen holds up no other's.
const WRITERS: usize = 2;
const VISITORS: usize = 2;
/// Of each, for a node to count as serving.
const SUCCESSES: usize = 10;

pub struct Traffic {
    /// For each node, the rounds of its writers and of its visitors that went well.
    successes: Vec<[AtomicUsize; 2]>,
    is_over: AtomicBool,
}

impl Traffic {
    /// Runs `faults` under traffic, and holds the nodes to their promises. It must leave the
    /// services working.
    pub fn during(nodes: &[Server], faults: impl FnOnce(&Self)) {
        let (nodes, seed) = (Vec::from_iter(nodes.iter().map(|node| &**node)), 1);
        let history = History {
            ops: Self::record(&nodes, seed, Instant::now(), faults),
            faults: vec![Fault {
                span: Span::new(Time::ZERO, Time::MAX),
                part: Part::Anything,
                harm: Harm::Kill,
            }],
            ..History::default()
        };
        assert_kept(&history, seed);
    }

    /// Every operation during `faults`, and then a look at every link, in the store and on each node.
    pub fn record(
        nodes: &[&Node],
        seed: u64,
        start: Instant,
        faults: impl FnOnce(&Self),
    ) -> Vec<Op> {
        /// A panic in any thread must end the others.
        struct Ending<'a>(&'a AtomicBool);
        impl Drop for Ending<'_> {
            fn drop(&mut self) {
                self.0.store(true, Relaxed);
            }
        }

        let traffic = &Self {
            successes: nodes.iter().map(|_| Default::default()).collect(),
            is_over: false.into(),
        };
        let (senders, receivers): (_, Vec<_>) = nodes.iter().map(|_| sync_channel(4)).unzip();
        let (mix, mut rng) = (&Mix::new(start, senders), Rng::with_seed(seed));
        let mut ops = thread::scope(|scope| {
            let mut clients = Vec::new();
            for (node, news) in receivers.into_iter().enumerate() {
                let mut news = Some(news);
                for number in 0..WRITERS + VISITORS {
                    let (mut client, mut rng) = (Client::new(node, nodes[node], start), rng.fork());
                    let is_visitor = number >= WRITERS;
                    let news = news.take_if(|_| is_visitor);
                    clients.push(scope.spawn(move || {
                        let _ending = Ending(&traffic.is_over);
                        while !traffic.is_over.load(Relaxed) {
                            let before = client.ops.len();
                            if is_visitor {
                                mix.visit(&mut client, &mut rng, news.as_ref());
                            } else {
                                mix.write(&mut client, &mut rng);
                            }
                            let round = &client.ops[before..];
                            if !round.iter().any(Op::failed)
                                && (round.iter())
                                    .any(|op| op.succeeded() && (is_visitor || op.is_write()))
                            {
                                traffic.successes[node][usize::from(is_visitor)]
                                    .fetch_add(1, Relaxed);
                            }
                        }
                        client.ops
                    }));
                }
            }
            let ending = Ending(&traffic.is_over);
            traffic.wait_served();
            faults(traffic);
            traffic.wait_served();
            drop(ending);
            Vec::from_iter(
                clients
                    .into_iter()
                    .flat_map(|client| client.join().unwrap()),
            )
        });
        ops.extend(look_at_all(nodes, start, &mix.name, &ops));
        ops
    }

    /// Waits until every node has taken some more writes and served some more visits.
    pub fn wait_served(&self) {
        let counts = self.successes.iter().flatten();
        for (count, goal) in
            Vec::from_iter(counts.map(|count| (count, count.load(Relaxed) + SUCCESSES)))
        {
            wait_until("every node serves", || {
                assert!(!self.is_over.load(Relaxed), "a client failed");
                count.load(Relaxed) >= goal
            });
        }
    }
}

/// `run` is in the target of each link of this run.
fn look_at_all(nodes: &[&Node], start: Instant, run: &str, ops: &[Op]) -> Vec<Op> {
    let began = start.elapsed();
    let links = Client::new(0, nodes[0], start).list();
    let span = Span::new(began, start.elapsed());
    let stored = links
        .iter()
        .map(|link| (text(&link["code"]), text(&link["url"])));
    let stored = BTreeMap::from_iter(stored.filter(|(_, url)| url.contains(run)));
    let made = ops
        .iter()
        .filter(|op| op.is_create() && !op.name.is_empty());
    let codes = BTreeSet::from_iter(made.map(|op| &*op.name).chain(stored.keys().copied()));

    let visits = at_once(nodes.len(), |node| {
        let mut client = Client::new(node, nodes[node], start);
        // A 404 is given only once the node has every change.
        for code in [&"no-such-code"].into_iter().chain(&codes) {
            wait_until("a node can tell", || client.visit(code));
        }
        client.ops
    });
    let in_store = codes.iter().map(|&code| Op {
        node: 0,
        span,
        kind: Kind::Stored,
        name: code.into(),
        target: stored.get(code).copied().unwrap_or_default().into(),
        answer: Answer::Status(if stored.contains_key(code) { 200 } else { 404 }),
    });
    in_store.chain(visits.into_iter().flatten()).collect()
}
