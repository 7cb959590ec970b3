//! A plain consumer of `hopwire.links`.

use std::sync::LazyLock;
use std::time::Duration;

use hopwire_rigs::{Kafka, Options, Postgres, wait_until};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::rig::installation;
use crate::support::*;
pub use crate::torture::check::Events;

const TOPIC: &str = "hopwire.links";
/// The server's default.
const PARTITIONS: i32 = 6;

/// For tests that do it no harm. An event's id tells whose it is.
pub static KAFKA: LazyLock<Kafka> = LazyLock::new(|| Kafka::start_sasl_ssl(&Options::new()));

pub fn brokers_setting(brokers: impl std::fmt::Display) -> String {
    format!("kafka_brokers = '{brokers}'\n")
}

/// Reads one installation's events, from the first.
pub struct Reader {
    consumer: BaseConsumer,
    installation: String,
}

impl Reader {
    pub fn new(kafka: &Kafka, installation: &str, isolation: &str) -> Self {
        let consumer: BaseConsumer = ClientConfig::new()
            .set("bootstrap.servers", kafka.brokers())
            .set("group.id", "unused")
            .set("enable.auto.commit", "false")
            .set("isolation.level", isolation)
            .set("fetch.wait.max.ms", "20")
            .create()
            .unwrap();
        wait_until("the topic has its partitions", || {
            let metadata = consumer.fetch_metadata(Some(TOPIC), Duration::from_secs(5));
            metadata.is_ok_and(|found| found.topics()[0].partitions().len() == PARTITIONS as usize)
        });
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_range(TOPIC, 0, PARTITIONS - 1);
        partitions.set_all_offsets(Offset::Beginning).unwrap();
        consumer.assign(&partitions).unwrap();
        Self {
            consumer,
            installation: installation.into(),
        }
    }

    /// Those that have come since the last call. It checks their keys.
    pub fn arrived(&self) -> impl Iterator<Item = Value> {
        let messages = std::iter::from_fn(|| self.consumer.poll(Duration::from_millis(50))?.ok());
        messages.filter_map(|message| {
            let event: Value = serde_json::from_slice(message.payload().unwrap()).unwrap();
            let key = format!("s.example/{}", code_of(&event["link"]));
            assert_eq!(message.key(), Some(key.as_bytes()));
            let id = event["event_id"].as_str().unwrap();
            id.starts_with(&self.installation).then_some(event)
        })
    }
}

impl Events {
    /// Reads one installation's events until `is_enough`, and checks their keys, ids and order.
    pub fn read(kafka: &Kafka, installation: &str, is_enough: impl Fn(&Self) -> bool) -> Self {
        // It reads aborted transactions too, as a Java consumer does unless told otherwise.
        let reader = Reader::new(kafka, installation, "read_uncommitted");
        let mut events = Self::default();
        wait_until("every event is read", || {
            reader
                .arrived()
                .for_each(|event| events.add(&event).unwrap());
            is_enough(&events)
        });
        events
    }

    /// Reads an event for every revision of every link, ending in the state that the store has.
    pub fn read_all(kafka: &Kafka, postgres: &Postgres) -> Self {
        let rows = postgres.sql("SELECT code, revision, url FROM links");
        let links = Vec::from_iter(rows.lines().map(|row| {
            let columns = Vec::from_iter(row.splitn(3, '|'));
            (columns[0], columns[1].parse::<usize>().unwrap(), columns[2])
        }));
        assert!(!links.is_empty());
        let events = Self::read(kafka, &installation(postgres), |events| {
            let count = |code| events.by_code.get(code).map_or(0, Vec::len);
            links.iter().all(|&(code, edits, _)| count(code) > edits)
        });
        assert_eq!(events.by_code.len(), links.len());
        for (code, edits, url) in links {
            let history = &events.by_code[code];
            assert_eq!(history.len(), edits + 1, "{history:?}");
            assert_eq!(history[0]["type"], "link.created");
            assert_eq!(history[edits]["link"]["url"], url);
        }
        events
    }
}
