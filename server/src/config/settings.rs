//! Every setting of the server. Each is declared once, by the layer that reads it, with its flag,
//! variable, TOML key, default and help.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use hopwire_base::log::LogSettings;
use hopwire_base::{memory, values};
use hopwire_core::memory::Cache;
use hopwire_core::{Target, reuse};
use hopwire_engine::clicks::ClickSettings;
use hopwire_front::FrontSettings;
use hopwire_service::ServiceSettings;
use hopwire_store::{KafkaSettings, PostgresSettings, RedisSettings};
use url::Url;

#[derive(Args, Clone)]
pub struct Settings {
    /// A TOML file of settings, named like these flags. Flags and the environment come first
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// What short URLs start with [default: from --tls-listen or --listen]
    #[arg(long, value_name = "URL", value_parser = values::base_url)]
    pub base_url: Option<Url>,
    /// The folder for the admin key and, without Postgres, the links
    #[arg(long, default_value = "hopwire-data", value_name = "FOLDER")]
    pub data_dir: PathBuf,
    #[command(flatten)]
    pub front: FrontSettings,
    /// The most memory that cached links may take. The default is at most a quarter of all there is
    #[arg(long, default_value = cache_size(), value_name = "SIZE", value_parser = values::size(Cache::FEWEST_BYTES, 1 << 42))]
    pub cache_size: usize,
    /// After SIGTERM, how long to serve on while /readyz fails, if a load balancer has been asking it
    #[arg(long, default_value = "5s", value_name = "DURATION", value_parser = values::duration_or_zero)]
    pub drain_time: Duration,
    #[command(flatten)]
    pub log: LogSettings,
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
        default_value = memory::scaled(200_000).to_string(),
        value_name = "COUNT"
    )]
    pub reuse_links: usize,
    /// The longest target
    #[arg(long, help_heading = "Limits", default_value = "16KiB", value_name = "SIZE", value_parser = values::size(64, Target::MOST_BYTES))]
    pub max_url_size: usize,
    #[command(flatten)]
    pub service: ServiceSettings,
    #[command(flatten)]
    pub clicks: ClickSettings,
    #[command(flatten)]
    pub postgres: PostgresSettings,
    #[command(flatten)]
    pub redis: RedisSettings,
    #[command(flatten)]
    pub kafka: KafkaSettings,
}

/// The default of `--cache-size`.
fn cache_size() -> String {
    let bytes = memory::scaled(512 << 20).max(Cache::FEWEST_BYTES);
    format!("{}MiB", bytes.div_ceil(1 << 20))
}

impl Settings {
    /// The checks that span several settings.
    pub(super) fn check(&self) -> Result<(), &'static str> {
        let Self {
            front,
            clicks,
            postgres,
            redis,
            kafka,
            ..
        } = self;
        let has_tls_file = kafka.kafka_ca_file.is_some() || kafka.kafka_cert_file.is_some();
        let is_base_plain = (self.base_url.as_ref()).is_some_and(|url| url.scheme() == "http");
        let faults = [
            (
                front.tls_listen.is_some() != front.tls_dir.is_some(),
                "--tls-listen and --tls-dir go together",
            ),
            (
                front.tls_listen.is_some() && is_base_plain,
                "with --tls-listen, --base-url must start with https://",
            ),
            (
                front.acme_webroot.is_some() && front.tls_listen.is_none(),
                "--acme-webroot needs --tls-listen",
            ),
            (
                front.country_header.is_some() && front.trusted_proxies.is_empty(),
                "--country-header needs --trusted-proxies: anyone else could send that header",
            ),
            (
                !clicks.fold_clicks
                    && (kafka.kafka_brokers.is_empty() || postgres.database_url.is_none()),
                "--fold-clicks false needs --kafka-brokers and --database-url, so that another process can fold them",
            ),
            (
                redis.redis_url.is_some() && postgres.database_url.is_none(),
                "--redis-url needs --database-url: Redis is shared by nodes, and SQLite serves one",
            ),
            (
                !kafka.kafka_brokers.is_empty() && !cfg!(feature = "kafka"),
                "--kafka-brokers needs a build with the `kafka` feature",
            ),
            (
                kafka.kafka_username.is_some() != kafka.kafka_password.is_some(),
                "--kafka-username and --kafka-password go together",
            ),
            (
                kafka.kafka_cert_file.is_some() != kafka.kafka_key_file.is_some(),
                "--kafka-cert-file and --kafka-key-file go together",
            ),
            (
                has_tls_file && !kafka.kafka_tls,
                "--kafka-ca-file and --kafka-cert-file need --kafka-tls",
            ),
        ];
        faults
            .into_iter()
            .find(|(is_fault, _)| *is_fault)
            .map_or(Ok(()), |(_, message)| Err(message))
    }
}
