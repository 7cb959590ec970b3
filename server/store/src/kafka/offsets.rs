//! How far a consumer has got, to be committed once what it has read is stored.
//!
//! The library can keep these itself, but reads them only when its own thread gets to the commit.
//! By then they may cover messages that were polled since, which a stop or a crash would then lose.

use std::collections::HashMap;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::KafkaResult;
use rdkafka::{Message, Offset, TopicPartitionList};

#[derive(Default)]
pub struct Offsets(HashMap<(String, i32), Offset>);

impl Offsets {
    pub fn note(&mut self, message: &impl Message) {
        let place = (message.topic().to_owned(), message.partition());
        self.0.insert(place, Offset::Offset(message.offset() + 1));
    }

    /// Covers the messages noted so far and no later one. It does not wait for the brokers.
    pub fn commit(&mut self, consumer: &BaseConsumer<impl ConsumerContext>) -> KafkaResult<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let offsets = TopicPartitionList::from_topic_map(&std::mem::take(&mut self.0))?;
        consumer.commit(&offsets, CommitMode::Async)
    }
}
