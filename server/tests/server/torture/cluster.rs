//! Three nodes on Postgres, Redis and Kafka, with a relay on every path between them.

use std::time::{Duration, Instant};
use std::{array, fs, thread};

use hopwire_rigs::{Kafka, Node, Options, Postgres, Redis, Relay, wait_until};
use tempfile::NamedTempFile;

use super::client::{Client, number_after, text};
use super::history::{Answer, Delivered, Sample};
use crate::cluster::events::Reader;
use crate::cluster::rig::installation;
use crate::support::*;

pub const NODES: usize = 3;
/// The cache holds every link of a run, so that only an edit or a reset takes one out.
const CACHE_BYTES: u64 = 32 << 20;
/// Shorter than many faults, so that calls time out and nodes fall behind the retained feed. The
/// pools are so small that codes keep moving through every tier.
const SETTINGS: &str = "
base_url = 'https://s.example'
workers = 2
database_timeout = '1s'
feed_retention = '2s'
[pool]
local_size = 100
shared_size = 2000
batch_size = 50
";

pub struct Cluster {
    pub nodes: [Node; NODES],
    pub to_postgres: [Relay; NODES],
    pub to_redis: [Relay; NODES],
    pub postgres: Postgres,
    pub redis: Redis,
    pub kafka: Kafka,
    options: [Options; NODES],
    _settings: NamedTempFile,
}

impl Cluster {
    pub fn start(binary: &str) -> Self {
        let (kafka, postgres, redis) = thread::scope(|scope| {
            let kafka = scope.spawn(Kafka::start);
            // With this, a kill loses what a power cut would: all that a node did not ask to flush.
            let careless = Options::new().args(["-c", "synchronous_commit=off"]);
            let (postgres, redis) = (Postgres::start_with(&careless), Redis::start());
            (kafka.join().unwrap(), postgres, redis)
        });
        let to_postgres = array::from_fn(|_| Relay::to(postgres.address()));
        let to_redis = array::from_fn(|_| Relay::to(redis.address()));
        let settings = NamedTempFile::new().unwrap();
        fs::write(&settings, SETTINGS).unwrap();
        let options = array::from_fn(|node| {
            Options::new().args([
                format!("--config={}", settings.path().display()),
                format!("--cache-size={CACHE_BYTES}B"),
                format!(
                    "--database-url={}",
                    postgres.url_through(&to_postgres[node])
                ),
                format!("--redis-url={}", redis.url_through(&to_redis[node])),
                format!("--kafka-brokers={}", kafka.relay().address()),
            ])
        });
        let cluster = Self {
            nodes: array::from_fn(|node| Node::spawn(binary, &options[node])),
            to_postgres,
            to_redis,
            postgres,
            redis,
            kafka,
            options,
            _settings: settings,
        };
        for (number, node) in cluster.nodes.iter().enumerate() {
            let mut client = Client::new(number, node, Instant::now());
            wait_until("a node starts", || {
                if node.exit_status().is_some() {
                    cluster.start_node(number);
                }
                client.send("GET", "/readyz", &[], &Value::Null).answer == Answer::Status(200)
            });
        }
        cluster
    }

    /// A start fails while Postgres is out of reach, so this tries again as a supervisor would.
    pub fn start_node(&self, node: usize) {
        wait_until("a node starts again", || {
            let started = self.nodes[node].try_start_again_with(&self.options[node]);
            started
                .inspect_err(|_| thread::sleep(Duration::from_millis(250)))
                .is_ok()
        });
    }

    /// None unless the client's node is running.
    pub fn sample(&self, client: &mut Client) -> Option<Sample> {
        let reply = client.api("GET", "/metrics", &Value::Null);
        let pid = *self.nodes[client.node].pids().first()?;
        let status = fs::read(format!("/proc/{pid}/status")).ok()?;
        let metric = |name| number_after(&format!("hopwire_{name} "), &reply.body).expect(name);
        (reply.answer == Answer::Status(200)).then_some(())?;
        Some(Sample {
            node: client.node,
            span: reply.span,
            feed_resets: metric("feed_resets_total"),
            clicks_lost: metric("clicks_lost_total"),
            resident_bytes: number_after("VmRSS:", &status)? << 10,
        })
    }

    pub fn events(&self) -> Reader {
        Reader::new(&self.kafka, &installation(&self.postgres), "read_committed")
    }

    /// Adds the events that have come since the last call, and reads the rest anew.
    pub fn catch_up(&self, delivered: &mut Delivered, events: &Reader) {
        let rows = self.postgres.sql("SELECT code, revision + 1 FROM links");
        let rows = rows.lines().map(|row| row.split_once('|').unwrap());
        delivered.changes = (rows.map(|(code, n)| (code.into(), n.parse().unwrap()))).collect();
        delivered.events.extend(events.arrived());

        let mut client = Client::new(0, &self.nodes[0], Instant::now());
        let clicks = |of: &Value| of["clicks"].as_u64().unwrap() as usize;
        delivered.all_clicks = clicks(&client.read("/api/v1/stats"));
        let links = client.list();
        let links = links
            .iter()
            .map(|link| (text(&link["code"]).into(), clicks(link)));
        delivered.clicks = links.collect();
    }
}
