//! Loads links that memory lacks: one load a code, and many codes a query.
//!
//! Redis and the store each have a queue, so that a slow store holds up no link that Redis has.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ahash::HashMap;
use hopwire_base::{Tasks, leak};
use hopwire_core::memory::{Flights, Loaded, Memory, Record};
use hopwire_core::{Error, LinkKey, Result};
use hopwire_store::redis::{Claim, RedisLinks};
use hopwire_store::{Store, StoreError};
use jiff::Timestamp;
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};

const MOST_QUEUED: usize = 16_384;
const BATCH_CODES: usize = 512;
/// While these are under way, further codes gather into larger batches.
const BATCHES_AT_ONCE: usize = 2;
/// How long to let another node's read finish, before each look at Redis.
const WAITS_FOR_OTHER_NODE: [u64; 7] = [1, 2, 4, 8, 16, 32, 64];

type Flight = hopwire_core::memory::Flight<'static, Result<Loaded>>;
type Turn = SemaphorePermit<'static>;

pub struct Loader {
    store: &'static Store,
    memory: &'static Memory,
    redis: Option<&'static RedisLinks>,
    flights: Flights<Result<Loaded>>,
    for_redis: mpsc::Sender<Flight>,
    for_store: mpsc::Sender<Flight>,
    pub redis_hits: AtomicU64,
}

impl Loader {
    pub fn start(
        tasks: &'static Tasks,
        store: &'static Store,
        memory: &'static Memory,
        redis: Option<&'static RedisLinks>,
        workers: usize,
    ) -> &'static Self {
        let [(for_redis, redis_queue), (for_store, store_queue)] =
            [(); 2].map(|()| mpsc::channel(MOST_QUEUED));
        let loader = leak(Self {
            store,
            memory,
            redis,
            flights: Flights::default(),
            for_redis,
            for_store,
            redis_hits: 0.into(),
        });
        let turns = BATCHES_AT_ONCE.max(workers / 4);
        tasks.spawn(
            "loader",
            loader.serve(store_queue, turns, |batch, turn| {
                loader.ask_store(batch, turn)
            }),
        );
        if let Some(redis) = redis {
            let ask = |batch, turn| loader.ask_redis(redis, batch, turn);
            tasks.spawn("loader", loader.serve(redis_queue, turns, ask));
        }
        loader
    }

    /// The result may be outdated by the time it arrives; memory checks that when it is used.
    pub async fn load(&'static self, key: &LinkKey) -> Result<Loaded> {
        let (result, flight) = self.flights.join(key);
        if let Some(flight) = flight {
            match self.redis {
                Some(_) => enqueue(&self.for_redis, flight),
                None => enqueue(&self.for_store, flight),
            }
        }
        result.await.unwrap_or_else(|_| Err(Error::overloaded()))
    }

    /// Hands what has queued to `load`, so many batches at a time.
    async fn serve<F: Future<Output = ()> + Send + 'static>(
        &'static self,
        mut queue: mpsc::Receiver<Flight>,
        turns: usize,
        load: impl Fn(Vec<Flight>, Turn) -> F + Send + 'static,
    ) {
        let turns = leak(Semaphore::new(turns));

        while let Ok(turn) = turns.acquire().await {
            let mut batch = Vec::new();
            queue.recv_many(&mut batch, BATCH_CODES).await;
            // A load may have landed between a request's look at memory and its joining here.
            let now = Timestamp::now();
            let recall = |flight: &Flight| self.memory.recall(flight.key(), now);
            let recalled = Vec::from_iter(batch.iter().map(recall));
            tokio::spawn(load(self.land(batch, recalled, |_| ()), turn));
        }
    }

    async fn ask_redis(&self, redis: &RedisLinks, flights: Vec<Flight>, turn: Turn) {
        let found = redis.get(&keys_of(&flights)).await;
        let flights = self.land(flights, found, |loaded| self.keep_from_redis(loaded));
        let mut theirs = self.claim(redis, flights).await;
        drop(turn);

        for wait in WAITS_FOR_OTHER_NODE {
            if !theirs.is_empty() {
                tokio::time::sleep(Duration::from_millis(wait)).await;
                // Not just a look, since the other node leaves nothing for an expired link.
                theirs = self.claim(redis, theirs).await;
            }
        }
        for flight in theirs {
            enqueue(&self.for_store, flight);
        }
    }

    /// Returns the flights that another node is reading from the store.
    async fn claim(&self, redis: &RedisLinks, flights: Vec<Flight>) -> Vec<Flight> {
        let (claims, mut theirs) = (redis.claim(&keys_of(&flights)).await, Vec::new());
        for (flight, claim) in flights.into_iter().zip(claims) {
            match claim {
                Claim::Won => enqueue(&self.for_store, flight),
                Claim::Lost => theirs.push(flight),
                Claim::Filled(loaded) => {
                    self.keep_from_redis(&loaded);
                    flight.land(Ok(loaded));
                }
            }
        }
        theirs
    }

    fn keep_from_redis(&self, loaded: &Loaded) {
        self.redis_hits.fetch_add(1, Relaxed);
        self.memory.keep_loaded(loaded, Timestamp::now());
    }

    async fn ask_store(&self, flights: Vec<Flight>, _turn: Turn) {
        if flights.is_empty() {
            return;
        }
        let Self { store, memory, .. } = self;
        store.lookups.fetch_add(flights.len() as u64, Relaxed);
        let stamp = memory.stamp();
        let mut records = match records_of(store, &keys_of(&flights)).await {
            Ok(records) => records,
            Err(error) => {
                let error = Error::from(error);
                return flights
                    .into_iter()
                    .for_each(|flight| flight.land(Err(error.clone())));
            }
        };
        let loaded = flights.iter().map(|flight| Loaded {
            key: flight.key().clone(),
            stamp,
            record: records.remove(flight.key()).unwrap_or_default(),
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

async fn records_of(
    store: &Store,
    keys: &[&LinkKey],
) -> Result<HashMap<LinkKey, Vec<u8>>, StoreError> {
    let (mut outlines, mut records) = (store.outlines_by_key(keys).await?, HashMap::default());
    records.reserve(outlines.len());
    while let Some(links) = outlines.next_links(store).await? {
        for link in links {
            Record::write(&link, records.entry(link.key()).or_default());
        }
    }
    Ok(records)
}

/// On a full queue the flight is dropped, which fails everyone who waits for it.
fn enqueue(queue: &mpsc::Sender<Flight>, flight: Flight) {
    let _ = queue.try_send(flight);
}

fn keys_of(flights: &[Flight]) -> Vec<&LinkKey> {
    flights.iter().map(Flight::key).collect()
}
