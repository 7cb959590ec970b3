//! Sending: link events in transactions, and batches of clicks.

use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use hopwire_core::clicks::Batch;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, FutureProducer, FutureRecord, Producer};

use super::{CLICKS_TOPIC, Cause, DEADLINE, Kafka, LINKS_TOPIC, Logs};
use crate::clicks::Delivery;
use crate::{OutboxRow, events};

/// All of an installation's use one transactional id. So once a new one has started, the brokers
/// refuse whatever an old one still sends.
pub struct EventProducer {
    kafka: Kafka,
    producer: BaseProducer<Cause>,
}

impl EventProducer {
    pub fn new(kafka: Kafka) -> anyhow::Result<Self> {
        let producer = kafka
            .client_config()
            .set(
                "transactional.id",
                format!("hopwire-{}", kafka.installation),
            )
            .set("enable.idempotence", "true")
            .set(
                "transaction.timeout.ms",
                (3 * DEADLINE).as_millis().to_string(),
            )
            .set("delivery.report.only.error", "true")
            .set("queue.buffering.max.kbytes", "32768")
            .set("compression.type", "lz4")
            // The same partition for a key as Java clients pick.
            .set("partitioner", "murmur2_random")
            .create_with_context(Cause::default())?;
        Ok(Self { kafka, producer })
    }

    /// Shuts out every earlier producer.
    pub async fn take_over(&self) -> anyhow::Result<()> {
        // Only a poll tells why the brokers could not be reached.
        let learn_cause = |_: &_| self.producer.poll(Duration::from_millis(50));
        self.producer
            .init_transactions(DEADLINE)
            .inspect_err(learn_cause)?;
        self.kafka.ensure_topic(LINKS_TOPIC).await
    }

    /// Returns the number of events in these rows, once the brokers have them all.
    pub fn send(&self, rows: &[OutboxRow]) -> anyhow::Result<u64> {
        let (producer, mut sent) = (&self.producer, 0);
        let mut send_one = |key: &str, json: &[u8]| {
            sent += 1;
            let record = || BaseRecord::to(LINKS_TOPIC).key(key).payload(json);
            match producer.send(record()) {
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), _)) => {
                    self.flush()?;
                    producer.send(record()).map_err(|(error, _)| error)
                }
                queued => queued.map_err(|(error, _)| error),
            }
        };
        producer.begin_transaction()?;
        for row in rows {
            events::read(
                &row.data,
                self.kafka.installation,
                row.version,
                &mut send_one,
            )?;
        }
        self.flush()?;
        producer.commit_transaction(DEADLINE)?;
        Ok(sent)
    }

    /// Call it while there is nothing to send.
    pub fn poll(&self) {
        self.producer.poll(Duration::ZERO);
    }

    /// The error, with the last failure of its connections.
    pub fn explain(&self, error: &anyhow::Error) -> String {
        self.producer.context().explain(error)
    }

    /// The library's own flush, which a commit calls too, looks only every 100 ms.
    fn flush(&self) -> Result<(), KafkaError> {
        let deadline = Instant::now() + DEADLINE;
        while self.producer.in_flight_count() > 0 && Instant::now() < deadline {
            self.producer.poll(Duration::from_millis(2));
        }
        self.producer.flush(Duration::ZERO)
    }
}

/// Whether a newer [`EventProducer`] has taken over, which is no fault of the brokers.
pub fn is_fenced(error: &anyhow::Error) -> bool {
    use RDKafkaErrorCode::{Fenced, InvalidProducerEpoch, ProducerFenced};
    let code = error
        .downcast_ref()
        .and_then(KafkaError::rdkafka_error_code);
    matches!(code, Some(Fenced | ProducerFenced | InvalidProducerEpoch))
}

pub struct ClickProducer {
    installation: &'static str,
    producer: FutureProducer<Logs>,
}

impl ClickProducer {
    pub async fn connect(kafka: Kafka) -> anyhow::Result<Self> {
        kafka.ensure_topic(CLICKS_TOPIC).await?;
        let producer = kafka
            .client_config()
            .set("enable.idempotence", "true")
            .set("message.timeout.ms", DEADLINE.as_millis().to_string())
            // The brokers' limit applies after compression, and this one before.
            .set("message.max.bytes", "4000000")
            .set("compression.type", "lz4")
            .create_with_context(Logs)?;
        Ok(Self {
            installation: kafka.installation,
            producer,
        })
    }

    pub async fn send(&self, batches: &[Batch]) -> anyhow::Result<Vec<Delivery>> {
        let send = async |batch: &Batch| {
            // A stream keeps to one partition, and so to its order.
            let key = format!("{}/{:016x}", self.installation, batch.id.stream);
            let lines = batch.to_json_lines();
            let record = FutureRecord::to(CLICKS_TOPIC).key(&key).payload(&lines);
            let place = self
                .producer
                .send(record, DEADLINE)
                .await
                .map_err(|(error, _)| error)?;
            let clicks = batch.clicks.list.len();
            anyhow::Ok(Delivery {
                batch: batch.id,
                clicks,
                partition: place.partition,
                offset: place.offset,
            })
        };
        try_join_all(batches.iter().map(send)).await
    }
}
