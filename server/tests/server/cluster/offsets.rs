//! The offsets that the consumer of clicks commits.

use std::time::Duration;

use hopwire_rigs::wait_until;
use hopwire_store::kafka::Offsets;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::events::KAFKA;

const TOPIC: &str = "offsets";
const ROUNDS: i64 = 20;

#[test]
fn a_commit_leaves_out_what_is_polled_just_after_it() {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", KAFKA.brokers());
    let producer: BaseProducer = config.create().unwrap();
    for _ in 0..2 * ROUNDS {
        let record = BaseRecord::<(), _>::to(TOPIC).partition(0).payload("click");
        producer.send(record).unwrap();
    }
    producer.flush(Duration::from_secs(90)).unwrap();

    config
        .set("group.id", TOPIC)
        .set("enable.auto.commit", "false");
    let consumer: BaseConsumer = config.create().unwrap();
    let mut partition = TopicPartitionList::new();
    partition
        .add_partition_offset(TOPIC, 0, Offset::Beginning)
        .unwrap();
    consumer.assign(&partition).unwrap();
    let next = || {
        let mut message = None;
        wait_until("a message comes", || {
            message = consumer
                .poll(Duration::from_millis(100))
                .and_then(Result::ok);
            message.is_some()
        });
        message.unwrap()
    };
    let committed = || {
        let found = consumer.committed(Duration::from_secs(5)).ok()?;
        found.find_partition(TOPIC, 0)?.offset().to_raw()
    };

    let mut offsets = Offsets::default();
    for _ in 0..ROUNDS {
        let stored = next();
        offsets.note(&stored);
        offsets.commit(&consumer).unwrap();
        let not_stored = next().offset();
        wait_until("the commit arrives", || {
            let found = committed();
            // It fails while the brokers have yet to choose a coordinator.
            if found < Some(not_stored) {
                offsets.note(&stored);
                offsets.commit(&consumer).unwrap();
            }
            assert!(found <= Some(not_stored), "{found:?} covers {not_stored}");
            found == Some(not_stored)
        });
    }
}
