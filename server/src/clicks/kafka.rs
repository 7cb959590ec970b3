//! The route through Kafka: from the spool to `hopwire.clicks`, and from both topics to the fold.

use std::time::{Duration, Instant};

use anyhow::Context;
use futures_util::future::try_join_all;
use hopwire_core::clicks::{Batch, Quarter};
use jiff::Timestamp;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::BorrowedMessage;
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, Message};
use serde::Deserialize;
use tokio::runtime::Handle;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Counters;
use super::deliveries::{Deliveries, Delivery};
use super::folder::Source;
use super::offsets::Offsets;
use super::pending::{LinksMade, Pending};
use super::spool::Spool;
use super::tables::Tables;
use super::thread::{Stop, Thread};
use crate::config::Settings;
use crate::kafka::{Cause, DEADLINE, LINKS_TOPIC, Logs, client_config, ensure_topic};
use crate::node::Base;
use crate::store::Store;

pub(super) const TOPIC: &str = "hopwire.clicks";
const LOOK_EVERY: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_millis(500);
const LEAVE_WITHIN: Duration = Duration::from_millis(500);
/// Each is under 1 MB.
const BATCHES_AT_ONCE: usize = 8;
/// Bits of an event's place that count the events of one version.
const EVENT_BITS: u32 = 20;

pub fn start_sender(
    base: &'static Base,
    spool: &'static Spool,
    tables: Tables,
    counters: &'static Counters,
) -> Thread {
    let runtime = Handle::current();
    Thread::start(&base.tasks, "click sender", move |stop| {
        let mut deliveries = Deliveries::new(base, tables, counters);
        while let Err(error) = send(base, spool, &mut deliveries, counters, &runtime, stop)
            && !stop.is_asked()
        {
            tracing::warn!("clicks are waiting for Kafka: {error:#}");
            stop.sleep_until(Instant::now() + RETRY);
        }
    })
}

/// Returns when it is asked to stop and the spool is empty. After an error, a new producer sends
/// the same batches again.
fn send(
    base: &Base,
    spool: &Spool,
    deliveries: &mut Deliveries,
    counters: &Counters,
    runtime: &Handle,
    stop: &Stop,
) -> anyhow::Result<()> {
    let mut config = client_config(base.settings());
    config
        .set("enable.idempotence", "true")
        .set("message.timeout.ms", DEADLINE.as_millis().to_string())
        // The brokers' limit applies after compression, and this one before.
        .set("message.max.bytes", "4000000")
        .set("compression.type", "lz4");
    let mut producer: Option<FutureProducer<Logs>> = None;
    loop {
        let (is_stopping, mut taken) = (stop.is_asked(), 0);
        let batches = std::iter::from_fn(|| spool.next(&mut taken, counters));
        let batches = Vec::from_iter(batches.take(BATCHES_AT_ONCE));
        // A stream keeps to one partition, and so to its order.
        let message = |batch: &Batch| {
            (
                format!("{}/{:016x}", base.store.name, batch.id.stream),
                batch.to_json_lines(),
            )
        };
        let messages = Vec::from_iter(batches.iter().map(message));
        if !messages.is_empty() {
            let producer = match &mut producer {
                Some(producer) => producer,
                none => {
                    runtime.block_on(ensure_topic(base.settings(), TOPIC))?;
                    none.insert(config.create_with_context(Logs)?)
                }
            };
            let sent = messages.iter().map(|(key, lines)| {
                producer.send(FutureRecord::to(TOPIC).key(key).payload(lines), DEADLINE)
            });
            let places = runtime
                .block_on(try_join_all(sent))
                .map_err(|(error, _)| error)?;
            for (batch, place) in batches.iter().zip(places) {
                deliveries.note(Delivery {
                    batch: batch.id,
                    clicks: batch.clicks.list.len(),
                    partition: place.partition,
                    offset: place.offset,
                });
            }
        }
        spool.remove(taken);
        deliveries.keep_account(is_stopping);
        if messages.len() < BATCHES_AT_ONCE {
            if is_stopping {
                return Ok(());
            }
            stop.sleep_until(Instant::now() + LOOK_EVERY);
        }
    }
}

pub(super) fn consumer_config(settings: &Settings, installation: &str) -> ClientConfig {
    let mut config = client_config(settings);
    config
        .set("group.id", format!("hopwire-{}", installation))
        .set("auto.offset.reset", "earliest")
        .set("enable.auto.commit", "false")
        // How long a dead consumer's partitions wait: the least that brokers allow by default.
        .set("session.timeout.ms", "6000")
        .set("heartbeat.interval.ms", "500")
        .set("topic.metadata.refresh.interval.ms", "10000")
        // The defaults would fetch over 100 MB ahead, and then rest for a second.
        .set("queued.max.messages.kbytes", "4096")
        .set("fetch.max.bytes", "2000000")
        .set("fetch.queue.backoff.ms", "10");
    config
}

/// A member of the installation's consumer group.
pub struct FromKafka {
    consumer: &'static BaseConsumer<Cause>,
    settings: &'static Settings,
    installation: &'static str,
    counters: &'static Counters,
    runtime: Handle,
    is_subscribed: bool,
    offsets: Offsets,
}

#[derive(Deserialize)]
struct Event<'a> {
    event_id: &'a str,
    r#type: &'a str,
    at: Timestamp,
}

impl FromKafka {
    pub fn new(
        settings: &'static Settings,
        store: &'static Store,
        counters: &'static Counters,
    ) -> anyhow::Result<Self> {
        let config = consumer_config(settings, &store.name);
        Ok(Self {
            consumer: crate::forever(
                config
                    .create_with_context(Cause::default())
                    .context("the Kafka settings are not usable")?,
            ),
            settings,
            installation: &store.name,
            counters,
            runtime: Handle::current(),
            is_subscribed: false,
            offsets: Offsets::default(),
        })
    }

    fn subscribe(&mut self) -> anyhow::Result<()> {
        let topics = [TOPIC, LINKS_TOPIC];
        self.runtime.block_on(try_join_all(
            topics.map(|topic| ensure_topic(self.settings, topic)),
        ))?;
        self.consumer.subscribe(&topics)?;
        self.is_subscribed = true;
        Ok(())
    }

    fn warn(&self, error: &anyhow::Error) {
        let cause = self.consumer.context().explain(error);
        tracing::warn!("cannot read clicks from Kafka: {cause}");
    }

    /// Passes over what belongs to another installation on the same brokers.
    fn take(&self, message: &BorrowedMessage<'_>, pending: &mut Pending) -> anyhow::Result<()> {
        let payload = message.payload().unwrap_or_default();
        if message.topic() == TOPIC {
            let batch = Batch::from_json_lines(payload)?;
            let key = str::from_utf8(message.key().unwrap_or_default())?;
            if key
                .split_once('/')
                .context("the key names no installation")?
                .0
                == self.installation
            {
                pending.add(&batch);
            }
            return Ok(());
        }
        let event: Event<'_> = serde_json::from_slice(payload)?;
        let parts = Vec::from_iter(event.event_id.split('-'));
        let [installation, version, index] = parts[..] else {
            anyhow::bail!("event_id does not have three parts");
        };
        if installation == self.installation && event.r#type == "link.created" {
            // A partition gets events in order, and a resend starts over from an earlier one.
            let stream = xxh3_64_with_seed(LINKS_TOPIC.as_bytes(), message.partition() as u64);
            let place = version.parse::<u64>()? << EVENT_BITS | index.parse::<u64>()?;
            pending.add_links(
                Quarter::at(event.at.as_second()),
                LinksMade::Event { stream, place },
            );
        }
        Ok(())
    }
}

impl Source for FromKafka {
    fn fill(&mut self, pending: &mut Pending, deadline: Instant, stop: &Stop) {
        if !self.is_subscribed
            && !stop.is_asked()
            && let Err(error) = self.subscribe()
        {
            // Polling is what hands the consumer's own failures to its context.
            while self.consumer.poll(Duration::ZERO).is_some() {}
            self.warn(&error);
            return stop.sleep_until(Instant::now() + RETRY);
        }
        // Past the deadline it still takes what has been fetched, or it could not catch up.
        let end = deadline.max(Instant::now() + LOOK_EVERY);
        while !pending.is_full() && !stop.is_asked() && Instant::now() < end {
            match self.consumer.poll(LOOK_EVERY) {
                Some(Ok(message)) => {
                    self.offsets.note(&message);
                    if let Err(error) = self.take(&message, pending) {
                        let (topic, partition, offset) =
                            (message.topic(), message.partition(), message.offset());
                        self.counters.skip(
                            &format!("message {offset} of {topic}, partition {partition}"),
                            error,
                        );
                    }
                }
                Some(Err(error)) => self.warn(&error.into()),
                None if Instant::now() >= deadline => break,
                None => {}
            }
        }
    }

    fn acknowledge(&mut self) {
        // If this fails, the messages come again and count for nothing.
        let _ = self.offsets.commit(self.consumer);
    }
}

impl Drop for FromKafka {
    /// Leaving the group hands the partitions on at once. The library would wait for that without
    /// limit, which takes seconds while the group waits for a member that has died.
    fn drop(&mut self) {
        let give_up_at = Instant::now() + LEAVE_WITHIN;
        if self.consumer.close_queue().is_ok() {
            while !self.consumer.closed() && Instant::now() < give_up_at {
                self.consumer.poll(LEAVE_WITHIN / 50);
            }
        }
    }
}
