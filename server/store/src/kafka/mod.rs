//! Kafka: the topics, their messages, and the clients that send and read them.

mod cause;
mod consumer;
mod offsets;
mod probe;
mod producers;

use std::time::Duration;

use anyhow::Context;
use cause::Cause;
pub use consumer::{Consumer, Received};
pub use offsets::Offsets;
pub use probe::Probe;
pub use producers::{ClickProducer, EventProducer, is_fenced};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::BaseProducer;
use rdkafka::{ClientConfig, ClientContext};

use crate::{KafkaSettings, Store};

const CLICKS_TOPIC: &str = "hopwire.clicks";
const LINKS_TOPIC: &str = "hopwire.links";
/// The deadline of each call to the brokers.
pub const DEADLINE: Duration = Duration::from_secs(10);

/// The brokers, as one installation uses them.
#[derive(Clone, Copy)]
pub struct Kafka {
    settings: &'static KafkaSettings,
    installation: &'static str,
}

impl Kafka {
    /// None if no brokers are given.
    pub fn new(
        settings: &'static KafkaSettings,
        store: &'static Store,
    ) -> anyhow::Result<Option<Self>> {
        if settings.kafka_brokers.is_empty() {
            return Ok(None);
        }
        let kafka = Self {
            settings,
            installation: &store.name,
        };
        // A certificate that cannot be read should stop the start, not fail later in the log.
        let client = kafka
            .client_config()
            .create_with_context::<_, BaseProducer<Cause>>(Cause::default());
        client.context("the Kafka settings are not usable")?;
        Ok(Some(kafka))
    }

    fn client_config(self) -> ClientConfig {
        let settings = self.settings;
        let protocol = match (settings.kafka_username.is_some(), settings.kafka_tls) {
            (false, false) => "plaintext",
            (false, true) => "ssl",
            (true, false) => "sasl_plaintext",
            (true, true) => "sasl_ssl",
        };
        // Unless told to probe for the system's roots, a built-in OpenSSL looks only in /usr/local/ssl.
        let roots = settings.kafka_ca_file.as_deref().unwrap_or("probe");
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", settings.kafka_brokers.join(","))
            .set("client.id", "hopwire")
            .set("security.protocol", protocol)
            .set("ssl.ca.location", roots)
            .set("socket.keepalive.enable", "true")
            .set("reconnect.backoff.max.ms", "1000")
            .set_log_level(RDKafkaLogLevel::Error);
        let mechanism = settings
            .kafka_username
            .as_ref()
            .map(|_| &settings.kafka_sasl_mechanism);
        for (key, value) in [
            (
                "ssl.certificate.location",
                settings.kafka_cert_file.as_ref(),
            ),
            ("ssl.key.location", settings.kafka_key_file.as_ref()),
            ("sasl.mechanism", mechanism),
            ("sasl.username", settings.kafka_username.as_ref()),
            ("sasl.password", settings.kafka_password.as_ref()),
        ] {
            value.map(|value| config.set(key, value));
        }
        config
    }

    /// Makes a topic with the brokers' default replication, unless it exists or that is not allowed.
    async fn ensure_topic(self, topic: &str) -> anyhow::Result<()> {
        use RDKafkaErrorCode::{
            ClusterAuthorizationFailed, TopicAlreadyExists, TopicAuthorizationFailed,
        };
        let admin: AdminClient<Logs> = self.client_config().create_with_context(Logs)?;
        let topics = [NewTopic::new(
            topic,
            self.settings.kafka_partitions.into(),
            TopicReplication::Fixed(-1),
        )];
        match admin
            .create_topics(
                &topics,
                &AdminOptions::new().request_timeout(Some(DEADLINE)),
            )
            .await?
            .pop()
        {
            Some(Err((
                _,
                TopicAlreadyExists | TopicAuthorizationFailed | ClusterAuthorizationFailed,
            ))) => Ok(()),
            Some(Err((_, code))) => anyhow::bail!("cannot create the topic {topic}: {code}"),
            _ => Ok(()),
        }
    }
}

/// The library reports each attempt to reconnect, which would flood the log.
struct Logs;

impl ClientContext for Logs {
    fn log(&self, _: RDKafkaLogLevel, _: &str, message: &str) {
        tracing::warn!("kafka: {message}");
    }

    fn error(&self, _: KafkaError, reason: &str) {
        tracing::warn!("kafka: {reason}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_every_compression_that_a_broker_can_choose() {
        let config = ClientConfig::new().create_native_config().unwrap();
        let features = config.get("builtin.features").unwrap();
        for codec in ["gzip", "snappy", "lz4", "zstd"] {
            assert!(features.contains(codec), "{features}");
        }
    }
}
