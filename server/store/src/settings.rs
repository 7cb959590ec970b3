//! Where the services are, and how to speak to them.

use std::time::Duration;

use clap::{Args, ValueEnum, value_parser};
use hopwire_base::values;

use crate::ServiceUrl;
use crate::postgres::Partitions;
use crate::service_url::Schemes;

#[derive(Args, Clone)]
#[group(skip)]
pub struct PostgresSettings {
    /// postgres://user:password@host/database, with commas between the hosts of a primary and its standbys [default: SQLite in the data folder]
    #[arg(long, help_heading = "Postgres", value_name = "URL", value_parser = Schemes(&["postgres", "postgresql"]))]
    pub database_url: Option<ServiceUrl>,
    /// The most connections that this node opens
    #[arg(long, help_heading = "Postgres", default_value = "16", value_name = "COUNT", value_parser = value_parser!(u16).range(4..))]
    pub database_connections: u16,
    /// The deadline of each call
    #[arg(long, help_heading = "Postgres", default_value = "5s", value_name = "DURATION", value_parser = values::duration)]
    pub database_timeout: Duration,
    /// How links are split into partitions. Read at first start only
    #[arg(long, help_heading = "Postgres", default_value = "modulo")]
    pub partition_by: PartitionBy,
    /// The number of partitions. Read at first start only
    #[arg(long, help_heading = "Postgres", default_value = "8", value_name = "COUNT", value_parser = value_parser!(u16).range(1..=256))]
    pub partitions: u16,
    /// Ids in each range partition. Read at first start only
    #[arg(long, help_heading = "Postgres", default_value = "250000000", value_name = "COUNT", value_parser = value_parser!(u64).range(1..=1 << 47))]
    pub partition_ids: u64,
    /// How long changes are kept for other nodes. One that is away for longer drops its cache
    #[arg(long, help_heading = "Postgres", default_value = "2m", value_name = "DURATION", value_parser = values::duration)]
    pub feed_retention: Duration,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum PartitionBy {
    Modulo,
    Range,
}

impl PostgresSettings {
    pub(crate) fn partitions(&self) -> Partitions {
        match self.partition_by {
            PartitionBy::Modulo => Partitions::Modulo {
                count: self.partitions,
            },
            PartitionBy::Range => Partitions::Range {
                count: self.partitions,
                ids: self.partition_ids,
            },
        }
    }
}

#[derive(Args, Clone)]
#[group(skip)]
pub struct RedisSettings {
    /// redis://host, redis+cluster://host,host or redis+sentinel://host,host/name; rediss for TLS. It needs Postgres
    #[arg(long, help_heading = "Redis", value_name = "URL", value_parser = Schemes(&["redis", "rediss", "redis+unix", "redis+cluster", "rediss+cluster", "redis+sentinel", "rediss+sentinel"]))]
    pub redis_url: Option<ServiceUrl>,
    /// The deadline of each call
    #[arg(long, help_heading = "Redis", default_value = "250ms", value_name = "DURATION", value_parser = values::duration)]
    pub redis_timeout: Duration,
}

#[derive(Args, Clone)]
#[group(skip)]
pub struct KafkaSettings {
    /// host:port of one broker or more
    #[arg(
        long,
        help_heading = "Kafka",
        value_delimiter = ',',
        value_name = "BROKERS"
    )]
    pub kafka_brokers: Vec<String>,
    /// Whether to connect with TLS
    #[arg(long, help_heading = "Kafka", default_value = "false", default_missing_value = "true", num_args = 0..=1, action = clap::ArgAction::Set, value_name = "BOOL")]
    pub kafka_tls: bool,
    /// PEM roots for the brokers' certificates [default: the system's]
    #[arg(long, help_heading = "Kafka", value_name = "FILE")]
    pub kafka_ca_file: Option<String>,
    /// A PEM client certificate
    #[arg(long, help_heading = "Kafka", value_name = "FILE")]
    pub kafka_cert_file: Option<String>,
    /// The client certificate's PEM key
    #[arg(long, help_heading = "Kafka", value_name = "FILE")]
    pub kafka_key_file: Option<String>,
    /// How to sign in
    #[arg(long, help_heading = "Kafka", default_value = "SCRAM-SHA-512", value_parser = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])]
    pub kafka_sasl_mechanism: String,
    /// Turns SASL on
    #[arg(long, help_heading = "Kafka", value_name = "NAME")]
    pub kafka_username: Option<String>,
    /// Better given in the environment, since other users can read flags
    #[arg(long, help_heading = "Kafka", value_name = "PASSWORD")]
    pub kafka_password: Option<String>,
    /// Partitions of a topic that does not exist yet
    #[arg(long, help_heading = "Kafka", default_value = "6", value_name = "COUNT", value_parser = value_parser!(u16).range(1..))]
    pub kafka_partitions: u16,
    /// Creates are refused while Kafka is further behind than this
    #[arg(long, help_heading = "Kafka", default_value = "4GiB", value_name = "SIZE", value_parser = values::size(1, 1 << 50))]
    pub outbox_limit: usize,
}
