//! `pools`: the time to acquire a code on each path, and pooled creation beside the usual way.

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use serde::Serialize;

use super::stack::Stack;
use super::{Bench, BenchOptions, POLL, Server, usual_way};
use crate::engine::KEPT_UP;
use crate::figure::{Figure, prefixed};
use crate::options;
use crate::results::Results;
use crate::traffic::{Keys, Kind, Link, Traffic};

const TARGET_MICROS: f64 = 1_000.0;
/// Where a local pool's codes come from, and the counter of each.
const SOURCES: [&str; 3] = ["Redis", "the table", "the spot"];
const COUNTERS: [&str; 3] = [
    "hopwire_pool_served_codes_total{tier=\"redis\"}",
    "hopwire_pool_served_codes_total{tier=\"store\"}",
    "hopwire_pool_spot_codes_total",
];

#[derive(clap::Args, Serialize)]
pub struct Pools {
    /// Rows to measure [default: all]
    #[arg(long, value_name = "ROW,...", value_delimiter = ',')]
    only: Vec<Row>,
    /// Acquires a second
    #[arg(long, default_value = "100000", value_name = "N", value_parser = options::rate)]
    rate: f64,
    #[command(flatten)]
    #[serde(flatten)]
    bench: BenchOptions,
}

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Row {
    /// The canned-reply server at the same rate: the machine's own p99
    Floor,
    /// A local pool so large that it needs no refill
    Local,
    /// Everything up: local pools lease from Redis
    Redis,
    /// No Redis configured: they lease from the table of blocks
    Table,
    /// Redis flushed every 5 ms
    RedisEmpty,
    /// Redis killed
    RedisDown,
    /// Generation stopped and the pool cleared: codes are made on the spot
    Spot,
    /// Creates with a pool, without one, and the usual way
    Create,
}

impl Pools {
    pub fn run(&self) -> Result<ExitCode> {
        let mut bench = Bench::new(&self.bench, Results::new("Pools", self))?;
        let stack = Stack::start(&bench);
        for row in super::chosen(&self.only) {
            let name = super::announce(&row);
            match row {
                Row::Floor => self.floor(&mut bench, &stack)?,
                Row::Create => usual_way::measure(&mut bench, &stack)?,
                path => self.acquire(&mut bench, &stack, path, &name)?,
            }
        }
        bench.finish()
    }

    fn floor(&self, bench: &mut Bench, stack: &Stack) -> Result<()> {
        let target = "https://example.com/";
        let floor = bench.floor(target)?;
        let links = [Link::new("floor", Some(target))].into_iter().collect();
        let floor = bench.visits(&floor, &links, Keys::Even).at_rate(self.rate);
        stack.settle();
        floor.warm_up()?;
        let (rounds, results) = (floor.rounds(bench)?, &mut bench.results);
        results.figures.push(rounds.percentile("floor: p99", 99.0));
        results.plot("Acquire", "floor", &rounds.total().latencies());
        Ok(())
    }

    fn acquire(&self, bench: &mut Bench, stack: &Stack, path: Row, name: &str) -> Result<()> {
        let node = self.node_for(bench, stack, path, name)?;
        stack.settle();
        let sources = || {
            let metrics = node.api.metrics()?;
            // A node without Redis has no counter for it.
            anyhow::Ok(COUNTERS.map(|counter| metrics.sum(counter).unwrap_or(0.0)))
        };
        let case = bench.case(&node, Traffic::of(Kind::Acquire));
        let case = case.at_rate(self.rate);
        // From before the warm-up, which may lease all that short rounds go on to use.
        let before = sources()?;
        let held = node.api.metric("hopwire_pool_size{tier=\"local\"}")?;
        let measure = || case.warm_up().and_then(|()| case.rounds(bench));
        let rounds = match path {
            Row::RedisEmpty => while_flushing(stack.redis.address(), measure)?,
            _ => measure()?,
        };
        let asked = rounds.total().right as f64;
        if path != Row::Spot && asked > held {
            // No acquire waits for a lease, so on a busy machine the first may still be under way.
            node.wait_until("lease codes", POLL, |_| Ok(sources()?[..2] != before[..2]))?;
        }
        let after = sources()?;
        let taken = [0, 1, 2].map(|source| after[source] - before[source]);
        let all = taken.iter().sum::<f64>();
        let shares = taken.map(|codes| 100.0 * codes / all.max(1.0));
        let split = [0, 1, 2].map(|source| format!("{:.0}% {}", shares[source], SOURCES[source]));
        let (this_way, split) = match path {
            Row::Local => (100.0 * (1.0 - all / asked).max(0.0), String::new()),
            Row::Redis => (shares[0], String::new()),
            Row::Spot => (shares[2], String::new()),
            _ => (shares[1], split.join(", ")),
        };
        // Between two flushes Redis is refilled, and serves some leases.
        let least = if path == Row::RedisEmpty { 25.0 } else { 50.0 };
        let mut figures = vec![
            rounds.percentile("p99", 99.0).at_most(TARGET_MICROS),
            Figure::new("acquires", "/s", rounds.rates()).at_least(KEPT_UP * self.rate),
            // Without this, a row could pass by never taking its path.
            Figure::new("codes by this path", "%", [this_way])
                .at_least(least)
                .note(split),
        ];
        if path == Row::Redis {
            let p99 = "hopwire_pool_take_p99_seconds{tier=\"redis\"}";
            let lease = Figure::new("p99 of a lease", "µs", [node.api.metric(p99)? * 1e6]);
            figures.push(lease.at_most(TARGET_MICROS).note("by the node's own clock"));
        }
        if path == Row::RedisDown {
            stack.redis.start_again();
        }
        let results = &mut bench.results;
        results.figures.extend(prefixed(name, figures));
        results.plot("Acquire", name, &rounds.total().latencies());
        Ok(())
    }

    /// A node of a new installation, with its pools filled and then its path forced.
    fn node_for(&self, bench: &mut Bench, stack: &Stack, path: Row, name: &str) -> Result<Server> {
        let config = bench.path("pool.toml");
        let seconds = self.bench.duration.0.as_secs_f64() * (self.bench.rounds + 1) as f64 * 1.25;
        let enough = (self.rate * seconds).clamp(2e3, 1e7) as u64;
        let large = format!("[pool]\nlocal_size = {enough}\nmin_threshold = 1\n");
        fs::write(&config, if path == Row::Local { &large } else { "" })?;
        let database = stack.postgres.create_database(name);
        let config = ["--config", &config.to_string_lossy()];
        let node = stack.node(bench, name, &database, path != Row::Table, &config)?;
        bench.note_driver(&node)?;
        node.wait_until("fill its pools", POLL, |api| {
            let metrics = api.metrics()?;
            let local = |name| metrics.sum(&format!("hopwire_pool_{name}{{tier=\"local\"}}"));
            Ok(local("size")? >= local("capacity")?)
        })?;
        match path {
            Row::RedisDown => stack.redis.kill(),
            Row::Spot => {
                node.api.call("POST", "/api/v1/pool/shorturl/stop", None)?;
                node.api
                    .call("DELETE", "/api/v1/pool/shorturl/clear", None)?;
            }
            _ => {}
        }
        Ok(node)
    }
}

/// The generator of codes refills a flushed Redis at once, so it must be flushed again and again.
fn while_flushing<T>(redis: SocketAddr, job: impl FnOnce() -> Result<T>) -> Result<T> {
    let mut redis = TcpStream::connect(redis)?;
    let (running, ended) = mpsc::channel::<()>();
    let flusher = thread::spawn(move || {
        while ended.recv_timeout(Duration::from_millis(5)) == Err(RecvTimeoutError::Timeout) {
            redis.write_all(b"FLUSHALL\r\n")?;
            redis.read_exact(&mut [0; "+OK\r\n".len()])?;
        }
        anyhow::Ok(())
    });
    let outcome = job();
    drop(running);
    flusher.join().expect("it cannot panic").and(outcome)
}
