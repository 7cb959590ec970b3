//! Loads links that memory lacks: one load a code, and many codes a query.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ahash::HashMap;
use hopwire_core::LinkKey;
use hopwire_core::memory::{Flights, Loaded, Record};
use jiff::Timestamp;
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};

use super::redis_links::{Claim, RedisLinks};
use crate::node::Base;
use crate::problem::Problem;

const MOST_QUEUED: usize = 16_384;
const BATCH_CODES: usize = 512;
/// While these are under way, further codes gather into larger batches.
const BATCHES_AT_ONCE: usize = 2;
/// How long to let another node's read finish, before each look at Redis.
const WAITS_FOR_OTHER_NODE: [u64; 7] = [1, 2, 4, 8, 16, 32, 64];

type Flight = hopwire_core::memory::Flight<'static, Result<Loaded, Problem>>;

pub struct Loader {
    base: &'static Base,
    redis: Option<&'static RedisLinks>,
    flights: Flights<Result<Loaded, Problem>>,
    queue: mpsc::Sender<Flight>,
    turns: Semaphore,
    pub redis_hits: AtomicU64,
}

impl Loader {
    pub fn start(base: &'static Base, redis: Option<&'static RedisLinks>) -> &'static Self {
        let (queue, mut queued) = mpsc::channel(MOST_QUEUED);
        let turns = Semaphore::new(BATCHES_AT_ONCE.max(base.settings().worker_count() / 4));
        let loader = crate::forever(Self {
            base,
            redis,
            flights: Flights::default(),
            queue,
            turns,
            redis_hits: 0.into(),
        });
        base.tasks.spawn("loader", async move {
            while let Ok(turn) = loader.turns.acquire().await {
                let mut batch = Vec::new();
                queued.recv_many(&mut batch, BATCH_CODES).await;
                tokio::spawn(loader.load_batch(batch, turn));
            }
        });
        loader
    }

    /// The result may be outdated by the time it arrives; memory checks that when it is used.
    pub async fn load(&'static self, key: &LinkKey) -> Result<Loaded, Problem> {
        let (result, flight) = self.flights.join(key);
        if let Some(flight) = flight {
            // On a full queue the flight is dropped, which fails everyone who waits for it.
            let _ = self.queue.try_send(flight);
        }
        result.await.unwrap_or_else(|_| Err(Problem::overloaded()))
    }

    async fn load_batch(&self, flights: Vec<Flight>, turn: SemaphorePermit<'_>) {
        // A load may have landed between a request's look at memory and its joining here.
        let now = Timestamp::now();
        let recalled = Vec::from_iter(
            flights
                .iter()
                .map(|flight| self.base.memory.recall(flight.key(), now)),
        );
        let flights = self.land(flights, recalled, |_| ());
        let Some(redis) = self.redis else {
            return self.read_store(flights).await;
        };

        let flights = self.read_redis(redis, flights).await;
        let claims = redis.claim(&keys_of(&flights)).await;
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for (flight, claim) in flights.into_iter().zip(claims) {
            match claim {
                Claim::Won => ours.push(flight),
                Claim::Lost => theirs.push(flight),
                Claim::Filled(loaded) => {
                    self.base.memory.keep_loaded(&loaded, now);
                    flight.land(Ok(loaded));
                }
            }
        }
        self.read_store(ours).await;
        drop(turn);

        for wait in WAITS_FOR_OTHER_NODE {
            if !theirs.is_empty() {
                tokio::time::sleep(Duration::from_millis(wait)).await;
                theirs = self.read_redis(redis, theirs).await;
            }
        }
        self.read_store(theirs).await;
    }

    /// Returns the flights that Redis had nothing current for.
    async fn read_redis(&self, redis: &RedisLinks, flights: Vec<Flight>) -> Vec<Flight> {
        let (found, now) = (redis.get(&keys_of(&flights)).await, Timestamp::now());
        self.redis_hits
            .fetch_add(found.iter().flatten().count() as u64, Relaxed);
        self.land(flights, found, |loaded| {
            self.base.memory.keep_loaded(loaded, now)
        })
    }

    async fn read_store(&self, flights: Vec<Flight>) {
        if flights.is_empty() {
            return;
        }
        let Base { store, memory, .. } = self.base;
        store.lookups.fetch_add(flights.len() as u64, Relaxed);
        let stamp = memory.stamp();
        let links = match store.links_by_key(&keys_of(&flights)).await {
            Ok(links) => links,
            Err(error) => {
                let problem = Problem::from(error);
                return flights
                    .into_iter()
                    .for_each(|flight| flight.land(Err(problem.clone())));
            }
        };
        let links: HashMap<_, _> = links.iter().map(|link| (link.key(), link)).collect();
        let loaded = flights.iter().map(|flight| {
            let mut record = Vec::new();
            links
                .get(flight.key())
                .map(|link| Record::write(link, &mut record));
            Loaded {
                key: flight.key().clone(),
                stamp,
                record,
            }
        });
        let (loaded, now) = (Vec::from_iter(loaded), Timestamp::now());
        if let Some(redis) = self.redis {
            redis.fill_and_unlock(&loaded);
        }
        self.land(flights, loaded.into_iter().map(Some), |loaded| {
            memory.keep_loaded(loaded, now)
        });
    }

    /// Lands each flight that has a result, after `keep` has seen it, and returns the others.
    fn land(
        &self,
        flights: Vec<Flight>,
        results: impl IntoIterator<Item = Option<Loaded>>,
        keep: impl Fn(&Loaded),
    ) -> Vec<Flight> {
        let mut left = Vec::new();
        for (flight, result) in flights.into_iter().zip(results) {
            match result {
                Some(loaded) => {
                    keep(&loaded);
                    flight.land(Ok(loaded));
                }
                None => left.push(flight),
            }
        }
        left
    }
}

fn keys_of(flights: &[Flight]) -> Vec<&LinkKey> {
    flights.iter().map(Flight::key).collect()
}
