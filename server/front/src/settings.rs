//! The ports, and what a connection may take.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum, value_parser};
use hopwire_base::{memory, values};
use ipnet::IpNet;

#[derive(Args, Clone)]
#[group(skip)]
pub struct FrontSettings {
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1:8080", value_name = "ADDRESS")]
    pub listen: SocketAddr,
    /// An address for the API, the console and the metrics, which then leave the others. It has no TLS
    #[arg(long, value_name = "ADDRESS")]
    pub admin_listen: Option<SocketAddr>,
    /// An address for the gRPC interface, which has no TLS [default: off]
    #[arg(long, value_name = "ADDRESS")]
    pub grpc_listen: Option<SocketAddr>,
    /// Threads that serve requests [default: one for each core]
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u16).range(1..=1024))]
    pub workers: Option<u16>,
    /// How workers wait for sockets
    #[arg(long, default_value = "auto")]
    pub io_driver: IoDriver,
    /// Addresses or networks whose X-Forwarded-For is believed
    #[arg(long, value_delimiter = ',', value_name = "NETWORKS", value_parser = values::network)]
    pub trusted_proxies: Vec<IpNet>,
    /// An address for HTTPS. --listen then only redirects to it
    #[arg(long, help_heading = "HTTPS", value_name = "ADDRESS")]
    pub tls_listen: Option<SocketAddr>,
    /// Certificates, read again when they change: NAME.crt with NAME.key, or as in certbot's live folder
    #[arg(long, help_heading = "HTTPS", value_name = "FOLDER")]
    pub tls_dir: Option<PathBuf>,
    /// The folder of certbot's --webroot, whose challenges --listen then serves
    #[arg(long, help_heading = "HTTPS", value_name = "FOLDER")]
    pub acme_webroot: Option<PathBuf>,
    /// The longest request line and headers
    #[arg(long, help_heading = "Limits", default_value = "32KiB", value_name = "SIZE", value_parser = values::size(1 << 10, 1 << 20))]
    pub max_head_size: usize,
    /// The longest request body
    #[arg(long, help_heading = "Limits", default_value = "16MiB", value_name = "SIZE", value_parser = values::size(1 << 10, 64 << 20))]
    pub max_body_size: usize,
    /// The most open connections. The limit on open files may lower it
    #[arg(long, help_heading = "Limits", default_value = memory::scaled(100_000).to_string(), value_name = "COUNT", value_parser = value_parser!(u32).range(1..))]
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
    /// A header in which a trusted proxy names the country, such as CF-IPCountry
    #[arg(long, help_heading = "Statistics", value_name = "NAME")]
    pub country_header: Option<http::HeaderName>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum IoDriver {
    /// io_uring where the kernel allows it, else epoll
    Auto,
    Uring,
    Epoll,
}

impl FrontSettings {
    pub fn worker_count(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        self.workers.map_or_else(cores, usize::from)
    }
}
