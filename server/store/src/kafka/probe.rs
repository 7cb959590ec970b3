//! Asks the brokers what a topic holds. Each question gets a client of its own, since one that
//! lives on may keep to what it knew of a topic that has since been deleted and made anew.

use std::collections::HashMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaResult, RDKafkaErrorCode};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::consumer::new_consumer;
use super::{CLICKS_TOPIC, Kafka};
use crate::kafka::Cause;

const ASK_WITHIN: Duration = Duration::from_secs(2);
const WATCH_EVERY: Duration = Duration::from_secs(5);

/// It never joins the group.
pub struct Probe(BaseConsumer<Cause>);

impl Probe {
    pub fn new(kafka: Kafka) -> anyhow::Result<Self> {
        new_consumer(kafka).map(Self)
    }

    /// None if there is no such topic or partition.
    fn offsets(&self, topic: &str, partition: i32) -> KafkaResult<Option<Range<i64>>> {
        use RDKafkaErrorCode::{UnknownPartition, UnknownTopic, UnknownTopicOrPartition};
        match self.0.fetch_watermarks(topic, partition, ASK_WITHIN) {
            Ok((first, end)) => Ok(Some(first..end)),
            Err(error) => match error.rdkafka_error_code() {
                Some(UnknownPartition | UnknownTopic | UnknownTopicOrPartition) => Ok(None),
                _ => Err(error),
            },
        }
    }

    /// The offsets of clicks that the partition still has, and the group has not passed.
    pub fn unread_offsets(&self, partition: i32) -> KafkaResult<Range<i64>> {
        let topic = CLICKS_TOPIC;
        let mut wanted = TopicPartitionList::new();
        wanted.add_partition(topic, partition);
        let committed = self.0.committed_offsets(wanted, ASK_WITHIN)?;
        let held = self.offsets(topic, partition)?.unwrap_or_default();
        Ok(
            match committed
                .find_partition(topic, partition)
                .map(|place| place.offset())
            {
                Some(Offset::Offset(passed)) if passed <= held.end => {
                    passed.max(held.start)..held.end
                }
                _ => held,
            },
        )
    }
}

type Partition = (String, i32);

/// Notices a consumer that gets nothing from a partition which has more for it.
pub struct StallWatch {
    look_at: Instant,
    partitions: HashMap<Partition, Progress>,
}

/// Each message starts it afresh.
#[derive(Default)]
struct Progress {
    /// The offset after the last message.
    next: Option<i64>,
    /// Where the partition ended at the last look.
    end: Option<i64>,
    is_awaited: bool,
}

impl StallWatch {
    pub fn new() -> Self {
        Self {
            look_at: Instant::now() + WATCH_EVERY,
            partitions: HashMap::new(),
        }
    }

    pub fn note(&mut self, message: &impl Message) {
        let progress = Progress {
            next: Some(message.offset() + 1),
            ..Progress::default()
        };
        self.partitions
            .insert((message.topic().into(), message.partition()), progress);
    }

    /// Call it often. Brokers that cannot be reached are no stall.
    pub fn is_stalled(&mut self, consumer: &BaseConsumer<Cause>, kafka: Kafka) -> bool {
        if Instant::now() < self.look_at {
            return false;
        }
        let is_stalled = Probe::new(kafka).and_then(|probe| Ok(self.look(consumer, &probe)?));
        self.look_at = Instant::now() + WATCH_EVERY;
        is_stalled.unwrap_or(false)
    }

    fn look(&mut self, consumer: &BaseConsumer<Cause>, probe: &Probe) -> KafkaResult<bool> {
        let mut before = std::mem::take(&mut self.partitions);
        for assigned in consumer.assignment()?.elements() {
            let (topic, number) = (assigned.topic(), assigned.partition());
            let mut progress = before.remove(&(topic.into(), number)).unwrap_or_default();
            let held = probe.offsets(topic, number)?;
            if progress.is_awaited {
                return Ok(true);
            }
            progress.is_awaited = match (held, progress.next) {
                (None, _) => true,
                // The marks of transactions take offsets too, so there only growth tells.
                (Some(held), _) if topic != CLICKS_TOPIC => progress
                    .end
                    .replace(held.end)
                    .is_some_and(|end| end != held.end),
                (Some(held), Some(next)) => next != held.end,
                (Some(_), None) => !probe.unread_offsets(number)?.is_empty(),
            };
            self.partitions.insert((topic.into(), number), progress);
        }
        Ok(false)
    }
}
