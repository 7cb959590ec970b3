//! Sends the outbox to Kafka, in order and at least once.
//!
//! A lease picks the node that does it. The fence is Kafka's: every flusher uses one transactional
//! id, so once a new one has started, the brokers refuse whatever an old one still sends.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Context;
use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::{DEADLINE, LINKS_TOPIC, Logs};
use crate::breaker::Breaker;
use crate::feed::{Feed, events};
use crate::node::Base;
use crate::store::OutboxRow;

const JOB: &str = "kafka flusher";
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
            .create_with_context::<_, BaseProducer<Logs>>(Logs)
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

    async fn run(&self) {
        while !self.wants_stop.load(Relaxed) {
            if let Ok(true) = self.base.store.hold_lease(JOB, LEASE).await {
                self.is_active.store(true, Relaxed);
                let result = self.lead().await;
                // Another node may have better luck with the brokers.
                let _ = self.base.store.release_lease(JOB).await;
                self.is_active.store(false, Relaxed);
                match result {
                    Ok(()) => {}
                    Err(error) if error.is::<crate::store::StoreError>() => {
                        tracing::debug!("the flusher paused: {error}")
                    }
                    Err(error) => self.breaker.failed(&error),
                }
            } else if self
                .feed
                .state()
                .backlog
                .is_none_or(|backlog| backlog.bytes == 0)
            {
                // Whichever node has the job is getting through.
                self.breaker.succeeded();
            }
            if !self.wants_stop.load(Relaxed) {
                sleep(RETRY).await;
            }
        }
        self.stopped.notify_one();
    }

    /// Flushes for as long as this node holds the lease.
    async fn lead(&self) -> anyhow::Result<()> {
        let store = &self.base.store;
        let connect = async {
            super::ensure_topic(self.base.settings(), LINKS_TOPIC).await?;
            let producer: BaseProducer<Logs> = self.config.create_with_context(Logs)?;
            producer.init_transactions(DEADLINE)?;
            anyhow::Ok(producer)
        };
        let producer = connect.await?;
        self.breaker.succeeded();

        // Read only now that earlier flushers are fenced, so none can send past this point.
        let mut flushed = store
            .feed_state()
            .await?
            .backlog
            .context("Kafka was detached")?
            .flushed;
        let mut renew_at = Instant::now();
        loop {
            let is_last_round = self.wants_stop.load(Relaxed);
            if Instant::now() >= renew_at {
                renew_at = Instant::now() + LEASE / 3;
                if !store.hold_lease(JOB, LEASE).await? {
                    return Ok(());
                }
            }
            let head = self.base.memory.stamp();
            let rows = if head > flushed {
                store.events_after(flushed).await?
            } else {
                Vec::new()
            };
            if let Some(last) = rows.last() {
                self.send(&producer, &rows)?;
                store.mark_flushed(last).await?;
                flushed = last.version;
            }
            if is_last_round {
                return Ok(());
            }
            if rows.is_empty() || flushed >= head {
                producer.poll(Duration::ZERO);
                sleep(LINGER).await;
            }
        }
    }

    /// Returns once the brokers have every event of these rows.
    fn send(&self, producer: &BaseProducer<Logs>, rows: &[OutboxRow]) -> Result<(), KafkaError> {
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
                            producer.flush(DEADLINE)?;
                            producer.send(record()).map_err(|(error, _)| error)
                        }
                        queued => queued.map_err(|(error, _)| error),
                    }
                },
            )?;
        }
        producer.commit_transaction(DEADLINE)?;
        self.events.fetch_add(sent, Relaxed);
        Ok(())
    }
}

impl ProducerContext for Logs {
    type DeliveryOpaque = ();

    /// A message that fails also fails its transaction, which is where that is handled.
    fn delivery(&self, _: &DeliveryResult<'_>, (): ()) {}
}
