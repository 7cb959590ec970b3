//! Reads both topics, for the statistics.

use std::mem::ManuallyDrop;
use std::time::{Duration, Instant};

use anyhow::Context;
use futures_util::future::try_join_all;
use hopwire_core::clicks::Batch;
use jiff::Timestamp;
use rdkafka::Message;
use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::message::BorrowedMessage;
use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::probe::StallWatch;
use super::{CLICKS_TOPIC, Cause, Kafka, LINKS_TOPIC, Offsets};

const LEAVE_WITHIN: Duration = Duration::from_millis(500);
/// Bits of an event's place that count the events of one version.
const EVENT_BITS: u32 = 20;

pub(super) fn new_consumer(kafka: Kafka) -> anyhow::Result<BaseConsumer<Cause>> {
    let mut config = kafka.client_config();
    config
        .set("group.id", format!("hopwire-{}", kafka.installation))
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
        .create_with_context(Cause::default())
        .context("the Kafka settings are not usable")
}

/// A member of the installation's consumer group.
pub struct Consumer {
    /// Its own drop may wait for the brokers without limit.
    consumer: ManuallyDrop<BaseConsumer<Cause>>,
    stalls: StallWatch,
    kafka: Kafka,
    is_subscribed: bool,
    offsets: Offsets,
}

pub enum Received {
    Clicks(Batch),
    /// One link, at a place in a stream whose places only rise.
    LinkMade {
        at: Timestamp,
        stream: u64,
        place: u64,
    },
    /// Another installation's, another kind of event, or an error that has been logged.
    Other,
    Malformed {
        what: String,
        cause: anyhow::Error,
    },
}

#[derive(Deserialize)]
struct Event<'a> {
    event_id: &'a str,
    r#type: &'a str,
    at: Timestamp,
}

impl Consumer {
    pub fn new(kafka: Kafka) -> anyhow::Result<Self> {
        Ok(Self {
            consumer: ManuallyDrop::new(new_consumer(kafka)?),
            stalls: StallWatch::new(),
            kafka,
            is_subscribed: false,
            offsets: Offsets::default(),
        })
    }

    /// Joins the group, unless it has. False after a failure, which it logs.
    pub async fn join(&mut self) -> bool {
        if !self.is_subscribed {
            let topics = [CLICKS_TOPIC, LINKS_TOPIC];
            let made = try_join_all(topics.map(|topic| self.kafka.ensure_topic(topic))).await;
            let joined = made.and_then(|_| Ok(self.consumer.subscribe(&topics)?));
            self.is_subscribed = joined.is_ok();
            if let Err(error) = joined {
                // Polling is what hands the consumer's own failures to its context.
                while self.consumer.poll(Duration::ZERO).is_some() {}
                self.warn(&error);
            }
        }
        self.is_subscribed
    }

    /// None if nothing comes in time.
    pub fn poll(&mut self, patience: Duration) -> Option<Received> {
        let message = self
            .consumer
            .poll(patience)?
            .map_err(|error| self.warn(&error.into()));
        let Ok(message) = message else {
            return Some(Received::Other);
        };
        self.offsets.note(&message);
        self.stalls.note(&message);
        Some(self.read(&message).unwrap_or_else(|cause| {
            let (topic, partition, offset) =
                (message.topic(), message.partition(), message.offset());
            Received::Malformed {
                what: format!("message {offset} of {topic}, partition {partition}"),
                cause,
            }
        }))
    }

    /// Everything that it has received is stored.
    pub fn commit(&mut self) {
        // If this fails, the messages come again and count for nothing.
        let _ = self.offsets.commit(&self.consumer);
    }

    /// Call it often. While it `is_behind`, quiet partitions are only waiting their turn.
    pub fn recover_from_stall(&mut self, is_behind: bool) {
        if is_behind {
            self.stalls = StallWatch::new();
        } else if self.stalls.is_stalled(&self.consumer, self.kafka)
            && let Err(error) = self.start_over()
        {
            self.warn(&error);
        }
    }

    /// A client that has known a topic does not take to one that is made anew under that name.
    fn start_over(&mut self) -> anyhow::Result<()> {
        tracing::warn!(
            "nothing comes from Kafka's topics, which may have been deleted; joining them anew"
        );
        let old = std::mem::replace(&mut *self.consumer, new_consumer(self.kafka)?);
        std::thread::spawn(move || drop(old));
        // The offsets are of the old topic. What they cover counts for nothing if it comes again.
        (self.is_subscribed, self.offsets, self.stalls) =
            (false, Offsets::default(), StallWatch::new());
        Ok(())
    }

    fn warn(&self, error: &anyhow::Error) {
        let cause = self.consumer.context().explain(error);
        tracing::warn!("cannot read clicks from Kafka: {cause}");
    }

    fn read(&self, message: &BorrowedMessage<'_>) -> anyhow::Result<Received> {
        let payload = message.payload().unwrap_or_default();
        if message.topic() == CLICKS_TOPIC {
            let batch = Batch::from_json_lines(payload)?;
            let key = str::from_utf8(message.key().unwrap_or_default())?;
            let (installation, _) = key
                .split_once('/')
                .context("the key names no installation")?;
            let is_ours = installation == self.kafka.installation;
            return Ok(if is_ours {
                Received::Clicks(batch)
            } else {
                Received::Other
            });
        }
        let event: Event<'_> = serde_json::from_slice(payload)?;
        let parts = Vec::from_iter(event.event_id.split('-'));
        let [installation, version, index] = parts[..] else {
            anyhow::bail!("event_id does not have three parts");
        };
        if installation != self.kafka.installation || event.r#type != "link.created" {
            return Ok(Received::Other);
        }
        // A partition gets events in order, and a resend starts over from an earlier one.
        Ok(Received::LinkMade {
            at: event.at,
            stream: xxh3_64_with_seed(LINKS_TOPIC.as_bytes(), message.partition() as u64),
            place: version.parse::<u64>()? << EVENT_BITS | index.parse::<u64>()?,
        })
    }
}

impl Drop for Consumer {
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
