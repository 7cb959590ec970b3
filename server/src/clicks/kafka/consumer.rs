//! From both topics to the fold.

use std::mem::ManuallyDrop;
use std::time::{Duration, Instant};

use anyhow::Context;
use futures_util::future::try_join_all;
use hopwire_core::clicks::{Batch, Quarter};
use jiff::Timestamp;
use rdkafka::Message;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::BorrowedMessage;
use serde::Deserialize;
use tokio::runtime::Handle;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::probe::{Probe, StallWatch};
use super::{LOOK_EVERY, Offsets, RETRY, TOPIC};
use crate::clicks::Counters;
use crate::clicks::folder::Source;
use crate::clicks::pending::{LinksMade, Pending};
use crate::clicks::thread::Stop;
use crate::config::Settings;
use crate::kafka::{Cause, LINKS_TOPIC, client_config, ensure_topic};
use crate::store::Store;

const LEAVE_WITHIN: Duration = Duration::from_millis(500);
/// Bits of an event's place that count the events of one version.
const EVENT_BITS: u32 = 20;

pub(super) fn new_consumer(
    settings: &Settings,
    installation: &str,
) -> anyhow::Result<BaseConsumer<Cause>> {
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
        .create_with_context(Cause::default())
        .context("the Kafka settings are not usable")
}

/// A member of the installation's consumer group.
pub struct FromKafka {
    /// Its own drop may wait for the brokers without limit.
    consumer: ManuallyDrop<BaseConsumer<Cause>>,
    stalls: StallWatch,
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
        Ok(Self {
            consumer: ManuallyDrop::new(new_consumer(settings, &store.name)?),
            stalls: StallWatch::new(),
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

    /// A client that has known a topic does not take to one that is made anew under that name.
    fn start_over(&mut self) -> anyhow::Result<()> {
        tracing::warn!(
            "nothing comes from Kafka's topics, which may have been deleted; joining them anew"
        );
        let old = std::mem::replace(
            &mut *self.consumer,
            new_consumer(self.settings, self.installation)?,
        );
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
                    self.stalls.note(&message);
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
        if pending.is_full() {
            // It is behind, and quiet partitions are only waiting their turn.
            self.stalls = StallWatch::new();
        } else if !stop.is_asked()
            && self.stalls.is_stalled(&self.consumer, || {
                Probe::new(self.settings, self.installation)
            })
            && let Err(error) = self.start_over()
        {
            self.warn(&error);
        }
    }

    fn acknowledge(&mut self) {
        // If this fails, the messages come again and count for nothing.
        let _ = self.offsets.commit(&self.consumer);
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
