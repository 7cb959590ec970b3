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

use super::process::Server;
use super::rig::{self, POLL, Rig, RigOptions};
use super::stack::Stack;
use super::turns::{Entrant, Turns};
use super::usual_way;
use crate::engine::KEPT_UP;
use crate::figure::Figure;
use crate::options::{self, name_of};
use crate::results::{Curve, Results};
use crate::traffic::{Keys, Kind, Link, Traffic};

const TARGET_MICROS: f64 = 1_000.0;
/// Where a local pool's codes come from, and the counter of each.
const SOURCES: [(&str, &str); 3] = [
    ("Redis", "hopwire_pool_served_codes_total{tier=\"redis\"}"),
    (
        "the table",
        "hopwire_pool_served_codes_total{tier=\"store\"}",
    ),
    ("the spot", "hopwire_pool_spot_codes_total"),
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
    rig: RigOptions,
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
        let mut rig = Rig::new(&self.rig, Results::new("Pools", self))?;
        let stack = Stack::start(&rig);
        for row in rig::chosen(&self.only) {
            let name = name_of(&row);
            eprintln!("measuring {name}");
            match row {
                Row::Floor => self.floor(&mut rig, &stack)?,
                Row::Create => usual_way::measure(&mut rig, &stack)?,
                path => self.acquire(&mut rig, &stack, path, &name)?,
            }
        }
        rig.finish()
    }

    fn paced<'a>(&self, rig: &Rig, server: &'a Server, traffic: Traffic) -> Entrant<'a> {
        Entrant::new(rig, server, traffic).at_rate(self.rate)
    }

    fn floor(&self, rig: &mut Rig, stack: &Stack) -> Result<()> {
        let target = "https://example.com/";
        let floor = rig.floor(target)?;
        let links = [Link::new("floor", Some(target))].into_iter().collect();
        let floor = self.paced(rig, &floor, Traffic::visits(&links, Keys::Even));
        stack.settle();
        floor.warm_up()?;
        let turns = floor.rounds(rig)?;
        rig.results
            .figures
            .push(turns.percentile("floor: p99", 99.0));
        add_curve(rig, "floor", &turns);
        Ok(())
    }

    fn acquire(&self, rig: &mut Rig, stack: &Stack, path: Row, name: &str) -> Result<()> {
        let node = self.node_for(rig, stack, path, name)?;
        stack.settle();
        let sources = || -> Result<Vec<f64>> {
            let metrics = node.api.metrics()?;
            // A node without Redis has no counter for it.
            Ok(SOURCES
                .iter()
                .map(|source| metrics.sum(source.1).unwrap_or(0.0))
                .collect())
        };
        let entrant = self.paced(rig, &node, Traffic::of(Kind::Acquire));
        // From before the warm-up, which may lease all that short rounds go on to use.
        let before = sources()?;
        let held = (node.api.metrics()?).sum("hopwire_pool_size{tier=\"local\"}")?;
        let measure = || {
            entrant.warm_up()?;
            entrant.rounds(rig)
        };
        let turns = match path {
            Row::RedisEmpty => while_flushing(stack.redis.address(), measure)?,
            _ => measure()?,
        };
        let asked = turns.total().right as f64;
        if path != Row::Spot && asked > held {
            // No acquire waits for a lease, so on a busy machine the first may still be under way.
            node.wait_until("lease codes", POLL, |_| Ok(sources()?[..2] != before[..2]))?;
        }
        let taken: Vec<_> = sources()?
            .iter()
            .zip(before)
            .map(|(now, then)| now - then)
            .collect();
        let all = taken.iter().sum::<f64>();
        let shares: Vec<_> = taken
            .iter()
            .map(|codes| 100.0 * codes / all.max(1.0))
            .collect();
        let split = SOURCES
            .iter()
            .zip(&shares)
            .map(|(source, share)| format!("{share:.0}% {}", source.0));
        let (this_way, split) = match path {
            Row::Local => (100.0 * (1.0 - all / asked).max(0.0), String::new()),
            Row::Redis => (shares[0], String::new()),
            Row::Spot => (shares[2], String::new()),
            _ => (shares[1], split.collect::<Vec<_>>().join(", ")),
        };
        // Between two flushes Redis is refilled, and serves some leases.
        let least = if path == Row::RedisEmpty { 25.0 } else { 50.0 };
        let label = |what: &str| format!("{name}: {what}");
        rig.results.figures.extend([
            turns.percentile(&label("p99"), 99.0).at_most(TARGET_MICROS),
            Figure::new(&label("acquires"), "/s", turns.rates()).at_least(KEPT_UP * self.rate),
            // Without this, a row could pass by never taking its path.
            Figure::new(&label("codes by this path"), "%", [this_way])
                .at_least(least)
                .note(split),
        ]);
        if path == Row::Redis {
            let lease = node
                .api
                .metrics()?
                .sum("hopwire_pool_take_p99_seconds{tier=\"redis\"}")?;
            let lease = Figure::new(&label("p99 of a lease"), "µs", [lease * 1e6]);
            rig.results
                .figures
                .push(lease.at_most(TARGET_MICROS).note("by the node's own clock"));
        }
        if path == Row::RedisDown {
            stack.redis.start_again();
        }
        add_curve(rig, name, &turns);
        Ok(())
    }

    /// A node of a new installation, with its pools filled and then its path forced.
    fn node_for(&self, rig: &mut Rig, stack: &Stack, path: Row, name: &str) -> Result<Server> {
        let config = rig.path("pool.toml");
        let seconds = self.rig.duration.0.as_secs_f64() * (self.rig.rounds + 1) as f64 * 1.25;
        let enough = (self.rate * seconds).clamp(2e3, 1e7) as u64;
        let large = format!("[pool]\nlocal_size = {enough}\nmin_threshold = 1\n");
        fs::write(&config, if path == Row::Local { &large } else { "" })?;
        let database = stack.postgres.create_database(name);
        let config = ["--config", &config.to_string_lossy()];
        let node = stack.node(rig, name, &database, path != Row::Table, &config)?;
        rig.note_driver(&node)?;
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

fn add_curve(rig: &mut Rig, name: &str, turns: &Turns) {
    let curve = Curve::of_percentiles("Acquire", name, &turns.total().latencies());
    rig.results.percentiles.push(curve);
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
