//! The options that `run` and `capacity` share, and the load and traffic that they describe.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::Serialize;

use crate::api::{Api, plain_link};
use crate::engine::{Driver, Load};
use crate::figure::number;
use crate::options::{Span, count_to};
use crate::traffic::{Keys, Kind, Links, Traffic, list};

/// Made up, but of a usual shape: a hundred visits to each new link, and a few mistakes.
const MIXED: [(Kind, f64); 3] = [
    (Kind::Redirect, 97.0),
    (Kind::Unknown, 2.0),
    (Kind::Create, 1.0),
];

#[derive(Clone, clap::Args, Serialize)]
pub struct Workload {
    /// redirect, cold, unknown, create, batch, acquire, mixed, or a .toml file
    #[arg(default_value = "redirect", value_parser = scenario)]
    pub scenario: String,
    /// The server, at http:// or https://. Several share the connections
    #[arg(
        long,
        env = "HOPWIRE_URL",
        default_value = "http://127.0.0.1:8080",
        value_delimiter = ','
    )]
    url: Vec<String>,
    /// The API, where --admin-listen has moved it off --url; one for each server
    #[arg(
        long,
        env = "HOPWIRE_API_URL",
        value_name = "URL",
        value_delimiter = ','
    )]
    api_url: Vec<String>,
    /// Trust the certificates in this file, and not the system's
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    ca_file: Option<PathBuf>,
    /// Links to make on the server first, where they stay
    #[arg(long, default_value = "10000", value_name = "N", value_parser = count_to(1_000_000_000))]
    links: usize,
    /// Visit the links in this file instead: an export, or a code on each line
    #[arg(long, value_name = "FILE", conflicts_with_all = ["links", "save_links"])]
    links_file: Option<PathBuf>,
    /// Write the links that were made to this file, for --links-file
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    save_links: Option<PathBuf>,
    /// How links are picked
    #[arg(long, default_value = "zipf")]
    keys: Keys,
    /// Repeats a run's sequence of requests [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u32>,
    /// The weights of `mixed` [default: redirect=97,unknown=2,create=1]
    #[arg(long, value_name = "KIND=WEIGHT,...", value_delimiter = ',', value_parser = weight)]
    mix: Vec<(Kind, f64)>,
    /// Links in each batch
    #[arg(long, default_value = "1000", value_name = "N", value_parser = count_to(10_000))]
    batch_size: usize,
    /// Codes in each acquire
    #[arg(long, default_value = "1", value_name = "N", value_parser = count_to(10_000))]
    acquire_count: usize,
    /// The pool for creates and acquires
    #[arg(long, value_name = "NAME")]
    pool: Option<String>,
    /// Connections in all
    #[arg(long, default_value = "128", value_name = "N", value_parser = count_to(1_000_000))]
    connections: usize,
    /// Threads that share the connections
    #[arg(long, default_value = "1", value_name = "N", value_parser = count_to(1024))]
    threads: usize,
    /// Requests that a connection may send at once
    #[arg(long, default_value = "1", value_name = "N", value_parser = count_to(1024))]
    pipeline: usize,
    /// Open a new connection for each request
    #[arg(long)]
    no_keep_alive: bool,
    /// Load that is sent first and not measured [default: 1s; none with cold links]
    #[arg(long, value_name = "TIME")]
    warm_up: Option<Span>,
    /// When a request counts as failed, from the moment it was due
    #[arg(long, default_value = "10s", value_name = "TIME", value_parser = Span::positive)]
    timeout: Span,
    /// How the generator waits for sockets
    #[arg(long, default_value = "auto")]
    io_driver: Driver,
}

fn scenario(text: &str) -> Result<String, String> {
    match text == "mixed" || text.ends_with(".toml") || Kind::from_str(text, false).is_ok() {
        true => Ok(text.into()),
        false => Err(
            "give redirect, cold, unknown, create, batch, acquire, mixed or a .toml file".into(),
        ),
    }
}

fn weight(text: &str) -> Result<(Kind, f64), String> {
    let parsed = text
        .split_once('=')
        .and_then(|(kind, weight)| Some((Kind::from_str(kind, false).ok()?, weight.parse().ok()?)));
    parsed
        .filter(|(_, weight)| (0.0..=1e9).contains(weight))
        .ok_or_else(|| {
            "give redirect, cold, unknown, create, batch or acquire, and a weight: create=5".into()
        })
}

impl Workload {
    fn weights(&self) -> Result<Vec<(Kind, f64)>> {
        if let Ok(kind) = Kind::from_str(&self.scenario, false) {
            ensure!(
                self.mix.is_empty(),
                "--mix is only for the scenario `mixed`"
            );
            return Ok(vec![(kind, 1.0)]);
        }
        let mut mix = if self.mix.is_empty() {
            MIXED.into()
        } else {
            self.mix.clone()
        };
        mix.retain(|&(_, weight)| weight > 0.0);
        ensure!(!mix.is_empty(), "--mix needs a weight above zero");
        Ok(mix)
    }

    /// Checks the options, the servers and the key, then makes or reads the links. What was
    /// left to chance is filled in, so that the results record it.
    pub fn prepare(&mut self, duration: Span) -> Result<(Load, Traffic)> {
        let mix = self.weights()?;
        ensure!(
            self.connections >= self.threads.max(self.url.len()),
            "--connections must be enough for every thread and every server"
        );
        ensure!(
            self.pipeline == 1 || !self.no_keep_alive,
            "--pipeline and --no-keep-alive rule each other out"
        );
        ensure!(
            self.api_url.is_empty() || self.api_url.len() == self.url.len(),
            "give one --api-url for each --url"
        );
        let mut traffic = Traffic {
            mix,
            links: Links::default(),
            keys: self.keys,
            seed: (*self.seed.get_or_insert_with(rand::random)).into(),
            batch_size: self.batch_size,
            acquire_count: self.acquire_count,
            pool: self.pool.clone(),
        };
        let key = env::var("HOPWIRE_API_KEY").ok();
        let reach = |urls: &[String]| -> Result<Vec<_>> {
            let reach = |url: &String| Api::reach(url, key.as_deref(), self.ca_file.as_deref());
            urls.iter().map(reach).collect()
        };
        let (servers, admin) = (reach(&self.url)?, reach(&self.api_url)?);
        let apis = if admin.is_empty() { &servers } else { &admin };
        if traffic.kinds().any(Kind::is_api_call) {
            apis.iter().try_for_each(Api::check_key)?;
        }
        if traffic.share(&[Kind::Redirect, Kind::Cold]) > 0.0 {
            traffic.links = self.links(apis.first().context("give --url")?)?;
        }
        // A warm-up would use up the very links that are to be cold.
        let has_cold = traffic.share(&[Kind::Cold]) > 0.0;
        let warm_up = Span(Duration::from_secs(if has_cold { 0 } else { 1 }));
        let load = Load {
            servers,
            admin,
            connections: self.connections,
            threads: self.threads,
            rate: None,
            pipeline: self.pipeline,
            keep_alive: !self.no_keep_alive,
            warm_up: self.warm_up.get_or_insert(warm_up).0,
            duration: duration.0,
            timeout: self.timeout.0,
            driver: self.io_driver,
        };
        Ok((load, traffic))
    }

    fn links(&mut self, server: &Api) -> Result<Links> {
        if let Some(path) = &self.links_file {
            let links = list::read(path)?;
            self.links = links.all().len();
            return Ok(links);
        }
        let seeded = server.seed(self.links, plain_link)?;
        eprintln!("seeded {} links on {server:?}", number(self.links as f64));
        if let Some(path) = &self.save_links {
            list::write(path, &seeded)?;
        }
        Ok(Links::of(&seeded))
    }
}
