//! The run itself. `scripts/torture` sets its variables.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, thread};

use super::check::{assert_kept, violations};
use super::client::Client;
use super::cluster::{Cluster, NODES};
use super::faults::{self, DECK};
use super::history::{Answer, Delivered, History, Kind, Op, Sample};
use crate::cluster::traffic::Traffic;
use crate::support::*;

/// A longer run is split into rounds, each with a new cluster and the next seed. That bounds the
/// history, and the time that it takes to repeat a violation.
const ROUND: usize = 5 * DECK;
const SAMPLE_EVERY: Duration = Duration::from_secs(1);
/// For events and clicks to arrive once all is mended. Kafka may first wait out a dead client.
const PATIENCE: Duration = Duration::from_secs(180);

#[test]
fn three_nodes_keep_their_promises_through_random_faults() {
    let number = |name, usual| env::var(name).map_or(usual, |text| text.parse().expect(name));
    let (first_seed, faults) = (
        number("TORTURE_SEED", 1),
        number("TORTURE_FAULTS", DECK as u64),
    );
    let binary = env::var("TORTURE_BINARY").unwrap_or(BINARY.into());
    for (seed, done) in (first_seed..).zip((0..faults as usize).step_by(ROUND)) {
        let count = ROUND.min(faults as usize - done);
        println!("seed {seed}: {count} faults");
        round(&Cluster::start(&binary), seed, count);
    }
}

fn round(cluster: &Cluster, seed: u64, count: usize) {
    let (start, mut history) = (Instant::now(), History::default());
    history.ops = Traffic::record(&cluster.nodes.each_ref(), seed, start, |_| {
        (history.faults, history.samples) = watching(cluster, start, || {
            faults::inflict(cluster, seed, count, start)
        });
    });
    assert_kept(&history, seed);
    let is_sampled = |node| history.samples.iter().any(|sample| sample.node == node);
    assert!((0..NODES).all(is_sampled), "a node never gave its metrics");

    // What is still on its way looks lost, so only the last verdict counts. It takes two clean ones
    // in a row, since a batch that is counted twice would come late.
    let mut was_clean = false;
    let (events, give_up_at) = (cluster.events(), Instant::now() + PATIENCE);
    loop {
        cluster.catch_up(
            history.delivered.get_or_insert_with(Delivered::default),
            &events,
        );
        let is_clean = violations(&history).is_empty();
        if std::mem::replace(&mut was_clean, is_clean) && is_clean || Instant::now() > give_up_at {
            break;
        }
        thread::sleep(Duration::from_secs(2));
    }
    assert_kept(&history, seed);
    println!("{}, in {:.0?}", summary(&history), start.elapsed());
}

/// Samples every node for as long as `job` runs.
fn watching<T>(
    cluster: &Cluster,
    start: Instant,
    job: impl FnOnce() -> T + Send,
) -> (T, Vec<Sample>)
where
    T: Send,
{
    let is_done = &AtomicBool::new(false);
    thread::scope(|scope| {
        let samples = scope.spawn(|| {
            at_once(NODES, |node| {
                let (mut client, mut samples) =
                    (Client::new(node, &cluster.nodes[node], start), Vec::new());
                while !is_done.load(Relaxed) {
                    samples.extend(cluster.sample(&mut client));
                    thread::sleep(SAMPLE_EVERY);
                }
                samples
            })
        });
        let result = scope.spawn(job).join();
        is_done.store(true, Relaxed);
        if result.is_err() {
            // Or its sampler would wait for a node that is left frozen.
            cluster.nodes.iter().for_each(|node| node.kill());
        }
        (result.unwrap(), samples.join().unwrap().concat())
    })
}

fn summary(history: &History) -> String {
    let count = |is_it: fn(&Op) -> bool| history.ops.iter().filter(|op| is_it(op)).count();
    let delivered = history.delivered.as_ref().unwrap();
    format!(
        "  all kept: {} writes acknowledged and {} in doubt, {} codes acquired, {} visits, \
         {} answers of 503, {} events, {} clicks counted for {} redirects",
        count(|op| op.is_write() && op.succeeded()),
        count(|op| op.is_write() && op.is_in_doubt()),
        count(|op| op.kind == Kind::Acquire && op.succeeded()),
        count(|op| op.kind == Kind::Visit && !op.failed()),
        count(|op| matches!(op.answer, Answer::Unavailable { .. })),
        delivered.events.len(),
        delivered.all_clicks,
        count(|op| op.kind == Kind::Visit && op.succeeded()),
    )
}
