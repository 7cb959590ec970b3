//! Sends the outbox to Kafka, in order and at least once.
//!
//! A lease picks the node that does it. The fence is Kafka's: every flusher uses one transactional
//! id, so once a new one has started, the brokers refuse whatever an old one still sends.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Context;
use hopwire_core::Version;
use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::cause::Cause;
use super::{DEADLINE, LINKS_TOPIC};
use crate::breaker::Breaker;
use crate::feed::{Feed, events};
use crate::node::Base;
use crate::store::{FLUSHER_JOB, FeedState, OutboxRow, StoreError};

/// How long events wait after the flusher's node dies.
const LEASE: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(500);
/// Lets events gather, since a transaction costs the brokers the same for few as for many.
const LINGER: Duration = Duration::from_millis(50);

pub struct Flusher {
    base: &'static Base,
    feed: &'static Feed,
    config: ClientConfig,
    breaker: Breaker,
    wants_stop: AtomicBool,
    stopped: Notify,
    pub is_active: AtomicBool,
    pub events: AtomicU64,
}

impl Flusher {
    pub fn start(
        base: &'static Base,
        feed: &'static Feed,
    ) -> anyhow::Result<Option<&'static Self>> {
        if base.settings().kafka_brokers.is_empty() {
            return Ok(None);
        }
        let mut config = super::client_config(base.settings());
        // A certificate that cannot be read should stop the start, not fail later in the log.
        config
            .create_with_context::<_, BaseProducer<Cause>>(Cause::default())
            .context("the Kafka settings are not usable")?;
        config
            .set("transactional.id", format!("hopwire-{}", base.store.name))
            .set("enable.idempotence", "true")
            .set(
                "transaction.timeout.ms",
                (3 * DEADLINE).as_millis().to_string(),
            )
            .set("delivery.report.only.error", "true")
            .set("queue.buffering.max.kbytes", "32768")
            .set("compression.type", "lz4")
            // The same partition for a key as Java clients pick.
            .set("partitioner", "murmur2_random");
        let flusher = crate::forever(Self {
            base,
            feed,
            config,
            breaker: Breaker::new("kafka"),
            wants_stop: false.into(),
            stopped: Notify::new(),
            is_active: false.into(),
            events: AtomicU64::new(0),
        });
        base.tasks.spawn_thread("flusher", flusher.run());
        Ok(Some(flusher))
    }

    pub fn is_up(&self) -> bool {
        self.breaker.is_closed()
    }

    /// Sends one last round, and hands the job on.
    pub async fn stop(&self) {
        self.wants_stop.store(true, Relaxed);
        if self.is_active.load(Relaxed) {
            self.stopped.notified().await;
        }
    }

    async fn run(&'static self) {
        let (store, mut cursor) = (&self.base.store, None);
        while !self.wants_stop.load(Relaxed) {
            if let Ok(true) = store.hold_lease(FLUSHER_JOB, LEASE).await {
                self.is_active.store(true, Relaxed);
                let lease = tokio::spawn(self.keep_lease());
                let cause = Cause::default();
                let result = self.lead(&lease, cause.clone()).await;
                lease.abort();
                // Another node may have better luck with the brokers.
                let _ = store.release_lease(FLUSHER_JOB).await;
                self.is_active.store(false, Relaxed);
                match result {
                    Ok(()) => {}
                    Err(error) if error.is::<StoreError>() || is_fenced(&error) => {
                        tracing::debug!("the flusher paused: {error}")
                    }
                    Err(error) => self.breaker.open(&cause.explain(&error)),
                }
            } else if self
                .feed
                .state()
                .backlog
                .is_some_and(|backlog| backlog.bytes == 0 || Some(backlog.flushed) > cursor)
            {
                // Whichever node has the job is getting through.
                self.breaker.succeeded();
            }
            cursor = cursor_of(self.feed.state()).ok();
            if !self.wants_stop.load(Relaxed) {
                sleep(RETRY).await;
            }
        }
        self.stopped.notify_one();
    }

    /// Ends once the lease is lost. It runs apart because one call to the brokers may outlast
    /// the lease, and nodes would then take turns to fence each other and never send.
    async fn keep_lease(&self) {
        loop {
            sleep(LEASE / 3).await;
            if !matches!(
                self.base.store.hold_lease(FLUSHER_JOB, LEASE).await,
                Ok(true)
            ) {
                return;
            }
        }
    }

    /// Flushes for as long as this node holds the lease.
    async fn lead(&self, lease: &JoinHandle<()>, cause: Cause) -> anyhow::Result<()> {
        let store = &self.base.store;
        let producer: BaseProducer<Cause> = self.config.create_with_context(cause)?;
        // Only a poll tells why the brokers could not be reached.
        producer
            .init_transactions(DEADLINE)
            .inspect_err(|_| producer.poll(LINGER))?;
        super::ensure_topic(self.base.settings(), LINKS_TOPIC).await?;
        self.breaker.succeeded();

        // Read only now that earlier flushers are fenced, so none can send past this point.
        let mut flushed = cursor_of(store.feed_state().await?)?;
        while !lease.is_finished() {
            let (is_last_round, head) = (self.wants_stop.load(Relaxed), self.base.memory.stamp());
            let mut has_more = false;
            if head > flushed {
                let (state, rows) = store.events_after(flushed).await?;
                let cursor = cursor_of(state)?;
                if cursor < flushed {
                    // The database has lost commits, and may have given their numbers again.
                    flushed = cursor;
                    continue;
                }
                if let Some(last) = rows.last() {
                    self.send(&producer, &rows)?;
                    store.mark_flushed(last).await?;
                    (flushed, has_more) = (last.version, last.version < state.head);
                }
            }
            if is_last_round {
                break;
            }
            if !has_more {
                producer.poll(Duration::ZERO);
                sleep(LINGER).await;
            }
        }
        Ok(())
    }

    /// Returns once the brokers have every event of these rows.
    fn send(&self, producer: &BaseProducer<Cause>, rows: &[OutboxRow]) -> Result<(), KafkaError> {
        let mut sent = 0;
        producer.begin_transaction()?;
        for row in rows {
            events::read(
                &row.data,
                &self.base.store.name,
                row.version,
                |key, json| {
                    sent += 1;
                    let record = || BaseRecord::to(LINKS_TOPIC).key(key).payload(json);
                    match producer.send(record()) {
                        Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), _)) => {
                            flush(producer)?;
                            producer.send(record()).map_err(|(error, _)| error)
                        }
                        queued => queued.map_err(|(error, _)| error),
                    }
                },
            )?;
        }
        flush(producer)?;
        producer.commit_transaction(DEADLINE)?;
        self.events.fetch_add(sent, Relaxed);
        Ok(())
    }
}

/// The library's own flush, which a commit calls too, looks only every 100 ms.
fn flush(producer: &BaseProducer<Cause>) -> Result<(), KafkaError> {
    let deadline = Instant::now() + DEADLINE;
    while producer.in_flight_count() > 0 && Instant::now() < deadline {
        producer.poll(Duration::from_millis(2));
    }
    producer.flush(Duration::ZERO)
}

fn cursor_of(state: FeedState) -> anyhow::Result<Version> {
    let detached = "it was detached; start this node again, or without --kafka-brokers";
    Ok(state.backlog.context(detached)?.flushed)
}

/// Whether a newer flusher has started, which is no fault of the brokers.
fn is_fenced(error: &anyhow::Error) -> bool {
    use RDKafkaErrorCode::{Fenced, InvalidProducerEpoch, ProducerFenced};
    let code = error
        .downcast_ref()
        .and_then(KafkaError::rdkafka_error_code);
    matches!(code, Some(Fenced | ProducerFenced | InvalidProducerEpoch))
}
