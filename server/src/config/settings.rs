//! Every setting of the server, declared once: its flag, variable, TOML key, default and help.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum, value_parser};
use hopwire_core::limit::Rate;
use hopwire_core::memory::Cache;
use hopwire_core::{Target, reuse};
use ipnet::IpNet;
use url::Url;

use super::service_url::{Schemes, ServiceUrl};
use super::values;
use crate::store::Partitions;

#[derive(Args, Clone)]
pub struct Settings {
    /// A TOML file of settings, named like these flags. Flags and the environment come first
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1:8080", value_name = "ADDRESS")]
    pub listen: SocketAddr,
    /// An address for the API, the console and the metrics, which then leave the others. It has no TLS
    #[arg(long, value_name = "ADDRESS")]
    pub admin_listen: Option<SocketAddr>,
    /// An address for the gRPC interface, which has no TLS [default: off]
    #[arg(long, value_name = "ADDRESS")]
    pub grpc_listen: Option<SocketAddr>,
    /// What short URLs start with [default: from --tls-listen or --listen]
    #[arg(long, value_name = "URL", value_parser = values::base_url)]
    pub base_url: Option<Url>,
    /// The folder for the admin key and, without Postgres, the links
    #[arg(long, default_value = "hopwire-data", value_name = "FOLDER")]
    pub data_dir: PathBuf,
    /// Threads that serve requests [default: one for each core]
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u16).range(1..=1024))]
    pub workers: Option<u16>,
    /// How workers wait for sockets
    #[arg(long, default_value = "auto")]
    pub io_driver: IoDriver,
    /// The most memory that cached links may take. The default is at most a quarter of all there is
    #[arg(long, default_value = crate::budget::cache_size(), value_name = "SIZE", value_parser = values::size(Cache::FEWEST_BYTES, 1 << 42))]
    pub cache_size: usize,
    /// Addresses or networks whose X-Forwarded-For is believed
    #[arg(long, value_delimiter = ',', value_name = "NETWORKS", value_parser = values::network)]
    pub trusted_proxies: Vec<IpNet>,
    /// After SIGTERM, how long to serve on while /readyz fails, if a load balancer has been asking it
    #[arg(long, default_value = "5s", value_name = "DURATION", value_parser = values::duration_or_zero)]
    pub drain_time: Duration,
    /// What to log: error, warn, info or debug, or a `tracing` filter
    #[arg(long, default_value = "info", value_name = "FILTER", value_parser = values::log_filter)]
    pub log: String,
    /// How to write the log
    #[arg(long, default_value = "text")]
    pub log_format: LogFormat,

    /// An address for HTTPS. --listen then only redirects to it
    #[arg(long, help_heading = "HTTPS", value_name = "ADDRESS")]
    pub tls_listen: Option<SocketAddr>,
    /// Certificates, read again when they change: NAME.crt with NAME.key, or as in certbot's live folder
    #[arg(long, help_heading = "HTTPS", value_name = "FOLDER")]
    pub tls_dir: Option<PathBuf>,
    /// The folder of certbot's --webroot, whose challenges --listen then serves
    #[arg(long, help_heading = "HTTPS", value_name = "FOLDER")]
    pub acme_webroot: Option<PathBuf>,

    /// Schemes that targets may have beside http and https, such as mailto
    #[arg(long, help_heading = "Links", value_delimiter = ',', value_name = "SCHEMES", value_parser = values::scheme)]
    pub allowed_schemes: Vec<String>,
    /// How long a plain create returns the link made before: off, a duration, or forever
    #[arg(long, help_heading = "Links", default_value = "6h", value_name = "WINDOW", value_parser = values::window)]
    pub reuse_window: reuse::Window,
    /// How many of the latest links are remembered for reuse, at about 45 bytes each
    #[arg(
        long,
        help_heading = "Links",
        default_value = crate::budget::scaled(200_000).to_string(),
        value_name = "COUNT"
    )]
    pub reuse_links: usize,
    /// Whether anyone may make plain links without a key, within --anonymous-rate-limit
    #[arg(long, help_heading = "Links", default_value = "false", default_missing_value = "true", num_args = 0..=1, action = clap::ArgAction::Set, value_name = "BOOL")]
    pub allow_anonymous: bool,

    /// The longest target
    #[arg(long, help_heading = "Limits", default_value = "16KiB", value_name = "SIZE", value_parser = values::size(64, Target::MOST_BYTES))]
    pub max_url_size: usize,
    /// The longest request line and headers
    #[arg(long, help_heading = "Limits", default_value = "32KiB", value_name = "SIZE", value_parser = values::size(1 << 10, 1 << 20))]
    pub max_head_size: usize,
    /// The longest request body
    #[arg(long, help_heading = "Limits", default_value = "16MiB", value_name = "SIZE", value_parser = values::size(1 << 10, 64 << 20))]
    pub max_body_size: usize,
    /// The most open connections. The limit on open files may lower it
    #[arg(long, help_heading = "Limits", default_value = crate::budget::scaled(100_000).to_string(), value_name = "COUNT", value_parser = value_parser!(u32).range(1..))]
    pub max_connections: u32,
    /// The time for a request's head to arrive
    #[arg(long, help_heading = "Limits", default_value = "10s", value_name = "DURATION", value_parser = values::duration)]
    pub head_timeout: Duration,
    /// The time for a request's body to arrive, and for an answer to be read
    #[arg(long, help_heading = "Limits", default_value = "60s", value_name = "DURATION", value_parser = values::duration)]
    pub body_timeout: Duration,
    /// How long a connection may sit between requests. Keep it above your load balancer's
    #[arg(long, help_heading = "Limits", default_value = "75s", value_name = "DURATION", value_parser = values::duration)]
    pub idle_timeout: Duration,
    /// How long a page of a list may search, before it answers with what it has and a cursor
    #[arg(long, help_heading = "Limits", default_value = "1s", value_name = "DURATION", value_parser = values::duration)]
    pub search_time: Duration,
    /// Requests that one key may make, such as 600/1m [default: no limit]
    #[arg(long, help_heading = "Limits", value_name = "RATE", value_parser = values::rate)]
    pub key_rate_limit: Option<Rate>,
    /// Requests that one client address may make, redirects too [default: no limit]
    #[arg(long, help_heading = "Limits", value_name = "RATE", value_parser = values::rate)]
    pub address_rate_limit: Option<Rate>,
    /// Links that one client address may make without a key
    #[arg(long, help_heading = "Limits", default_value = "20/1h", value_name = "RATE", value_parser = values::rate)]
    pub anonymous_rate_limit: Rate,

    /// Whether this node counts clicks. What was counted before stays readable
    #[arg(long, help_heading = "Statistics", default_value = "true", default_missing_value = "true", num_args = 0..=1, action = clap::ArgAction::Set, value_name = "BOOL")]
    pub statistics: bool,
    /// Older clicks count only in their link's total [default: they are kept]
    #[arg(long, help_heading = "Statistics", value_name = "DURATION", value_parser = values::duration)]
    pub click_retention: Option<Duration>,
    /// After this, a busy link's breakdowns and visitors are kept only by the day
    #[arg(long, help_heading = "Statistics", default_value = "400d", value_name = "DURATION", value_parser = values::duration)]
    pub click_detail: Duration,
    /// The most disk for clicks that wait for the store or Kafka, at about 12 bytes each
    #[arg(long, help_heading = "Statistics", default_value = "2GiB", value_name = "SIZE", value_parser = values::size(4 << 10, 1 << 40))]
    pub click_spool_size: usize,
    /// A MaxMind-format file (.mmdb) that gives each address a country
    #[arg(long, help_heading = "Statistics", value_name = "FILE")]
    pub country_file: Option<PathBuf>,
    /// A header in which a trusted proxy names the country, such as CF-IPCountry
    #[arg(long, help_heading = "Statistics", value_name = "NAME")]
    pub country_header: Option<http::HeaderName>,
    /// With Kafka: whether this node folds clicks. If none does, run `hopwire analytics`
    #[arg(long, help_heading = "Statistics", default_value = "true", default_missing_value = "true", num_args = 0..=1, action = clap::ArgAction::Set, value_name = "BOOL")]
    pub fold_clicks: bool,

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

    /// redis://host, redis+cluster://host,host or redis+sentinel://host,host/name; rediss for TLS. It needs Postgres
    #[arg(long, help_heading = "Redis", value_name = "URL", value_parser = Schemes(&["redis", "rediss", "redis+unix", "redis+cluster", "rediss+cluster", "redis+sentinel", "rediss+sentinel"]))]
    pub redis_url: Option<ServiceUrl>,
    /// The deadline of each call
    #[arg(long, help_heading = "Redis", default_value = "250ms", value_name = "DURATION", value_parser = values::duration)]
    pub redis_timeout: Duration,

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

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum IoDriver {
    /// io_uring where the kernel allows it, else epoll
    Auto,
    Uring,
    Epoll,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum PartitionBy {
    Modulo,
    Range,
}

impl Settings {
    pub fn worker_count(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        self.workers.map_or_else(cores, usize::from)
    }

    pub fn partitions(&self) -> Partitions {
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

    /// The checks that span several settings.
    pub(super) fn check(&self) -> Result<(), &'static str> {
        let has_tls_file = self.kafka_ca_file.is_some() || self.kafka_cert_file.is_some();
        let is_base_plain = (self.base_url.as_ref()).is_some_and(|url| url.scheme() == "http");
        let faults = [
            (
                self.tls_listen.is_some() != self.tls_dir.is_some(),
                "--tls-listen and --tls-dir go together",
            ),
            (
                self.tls_listen.is_some() && is_base_plain,
                "with --tls-listen, --base-url must start with https://",
            ),
            (
                self.acme_webroot.is_some() && self.tls_listen.is_none(),
                "--acme-webroot needs --tls-listen",
            ),
            (
                self.country_header.is_some() && self.trusted_proxies.is_empty(),
                "--country-header needs --trusted-proxies: anyone else could send that header",
            ),
            (
                !self.fold_clicks && (self.kafka_brokers.is_empty() || self.database_url.is_none()),
                "--fold-clicks false needs --kafka-brokers and --database-url, so that another process can fold them",
            ),
            (
                self.redis_url.is_some() && self.database_url.is_none(),
                "--redis-url needs --database-url: Redis is shared by nodes, and SQLite serves one",
            ),
            (
                !self.kafka_brokers.is_empty() && !cfg!(feature = "kafka"),
                "--kafka-brokers needs a build with the `kafka` feature",
            ),
            (
                self.kafka_username.is_some() != self.kafka_password.is_some(),
                "--kafka-username and --kafka-password go together",
            ),
            (
                self.kafka_cert_file.is_some() != self.kafka_key_file.is_some(),
                "--kafka-cert-file and --kafka-key-file go together",
            ),
            (
                has_tls_file && !self.kafka_tls,
                "--kafka-ca-file and --kafka-cert-file need --kafka-tls",
            ),
        ];
        faults
            .into_iter()
            .find(|(is_fault, _)| *is_fault)
            .map_or(Ok(()), |(_, message)| Err(message))
    }
}
