//! `cluster`: a node on Postgres, Redis and Kafka, all on one machine.

use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::ValueEnum;
use serde::Serialize;
use serde_json::json;

use super::clicks;
use super::pgbench::{Pgbench, Way};
use super::process::Server;
use super::rig::{self, Rig, RigOptions};
use super::stack::Stack;
use super::turns::Entrant;
use crate::engine::Latencies;
use crate::figure::{Better, Figure, median, number};
use crate::options::name_of;
use crate::results::{Curve, Results};
use crate::traffic::{Keys, Kind, Links, Traffic};

/// A request that waits for a database needs many others beside it to fill a batch.
const WAITING_CONNECTIONS: usize = 1_024;
const EDITS_A_ROUND: usize = 40;

#[derive(clap::Args, Serialize)]
pub struct Cluster {
    /// Rows to measure [default: all]
    #[arg(long, value_name = "ROW,...", value_delimiter = ',')]
    only: Vec<Row>,
    #[command(flatten)]
    #[serde(flatten)]
    rig: RigOptions,
}

/// In the order in which they run: those that add links come last.
#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
enum Row {
    /// Redirects that miss memory and are found in Redis
    Redis,
    /// Redirects that miss memory, on a node without Redis
    Postgres,
    /// Cached redirects, beside a single machine's
    Cached,
    /// A flood of codes that do not exist
    Unknown,
    /// Clicks counted against redirects served, through Kafka
    Clicks,
    /// Time until another node follows an edit
    Edit,
    /// Durable creates, beside pgbench
    Create,
    /// How fast the outbox drains, against how fast creates fill it
    Outbox,
}

impl Cluster {
    pub fn run(&self) -> Result<ExitCode> {
        let mut rig = Rig::new(&self.rig, Results::new("The cluster", self))?;
        let stack = Stack::start(&rig);
        let node = stack.node(&rig, "node", &stack.postgres.url(), true, &[])?;
        rig.note_driver(&node)?;
        let links = Links::of(&rig.seed(&node)?);
        wait_for_outbox(&node)?;
        // Or both would come in the middle of whichever row is first.
        stack.postgres.sql("VACUUM ANALYZE");
        stack.postgres.sql("CHECKPOINT");
        let mut field = Field {
            node,
            links,
            stack,
            rig,
        };
        field.restart(true, &[])?;
        for row in rig::chosen(&self.only) {
            let name = name_of(&row);
            eprintln!("measuring {name}");
            let figures = match row {
                Row::Redis => field.misses(&name, true, "hopwire_redis_hits_total"),
                Row::Postgres => field.misses(&name, false, "hopwire_store_lookups_total"),
                Row::Cached => field.cached(&name),
                Row::Unknown => field.unknown(&name),
                Row::Clicks => clicks::measure(&field.rig, &field.node, &field.links),
                Row::Edit => field.edits(),
                Row::Create => field.creates(&name),
                Row::Outbox => field.outbox(),
            }?;
            field.rig.results.figures.extend(figures);
        }
        field.rig.finish()
    }
}

struct Field {
    node: Server,
    links: Links,
    stack: Stack,
    rig: Rig,
}

impl Field {
    fn restart(&mut self, redis: bool, extra: &[&str]) -> Result<()> {
        self.node.stop()?;
        let database = self.stack.postgres.url();
        let next = self.stack.node(&self.rig, "node", &database, redis, extra);
        self.node.give_way_to(next?);
        Ok(())
    }

    fn entrant(&self, traffic: Traffic) -> Entrant<'_> {
        Entrant::new(&self.rig, &self.node, traffic)
    }

    fn misses(&mut self, row: &str, redis: bool, counter: &str) -> Result<Vec<Figure>> {
        self.restart(redis, &["--cache-size", "1MiB"])?;
        let visits = Traffic::visits(&self.links, Keys::Even);
        if redis {
            // A visit to each link leaves them all in Redis.
            let mut each_once = self.entrant(Traffic {
                mix: vec![(Kind::Cold, 1.0)],
                ..visits.clone()
            });
            each_once.load.duration = Duration::from_secs(120);
            each_once.connections(WAITING_CONNECTIONS).turn()?;
        }
        let entrant = self.entrant(visits).connections(WAITING_CONNECTIONS);
        entrant.warm_up()?;
        let before = self.node.api.metrics()?.sum(counter)?;
        let turns = entrant.rounds(&self.rig)?;
        let share = (self.node.api.metrics()?.sum(counter)? - before) / turns.total().right as f64;
        self.restart(true, &[])?;
        let rates = turns.rates().map(|rate| rate * share);
        let figure = Figure::new(&format!("{row}: redirects found there"), "/s", rates);
        let note = format!("{:.0}% of all; {}", share * 100.0, turns.rate(row).note);
        Ok(vec![figure.at_least(50_000.0).note(note)])
    }

    fn cached(&self, row: &str) -> Result<Vec<Figure>> {
        let single = self.rig.hopwire("single", &[])?;
        let its_links = Links::of(&self.rig.seed(&single)?);
        single.stop()?;
        let single = self.rig.hopwire("single", &[])?;
        rig::warm(&single)?;
        let [node, single] = self.rig.take_turns([
            self.entrant(Traffic::visits(&self.links, Keys::Zipf))
                .named("cluster"),
            Entrant::new(&self.rig, &single, Traffic::visits(&its_links, Keys::Zipf))
                .named("one machine"),
        ])?;
        self.node.thaw()?;
        let mut figures = [node.ours(row), single.ours(row)].concat();
        figures.push(node.rate_against(row, &single).at_least(0.97));
        Ok(figures)
    }

    fn unknown(&self, row: &str) -> Result<Vec<Figure>> {
        let flood = self
            .entrant(Traffic::of(Kind::Unknown))
            .connections(WAITING_CONNECTIONS);
        flood.warm_up()?;
        let (turns, work) = self.stack.during(|| flood.rounds(&self.rig))?;
        let seconds: f64 = turns
            .turns
            .iter()
            .map(|turn| turn.tally.elapsed.as_secs_f64())
            .sum();
        Ok(vec![
            turns.rate(row).at_least(50_000.0),
            Figure::new(
                "unknown: queries to Postgres",
                "/s",
                [work.queries / seconds],
            )
            .at_most(500.0),
        ])
    }

    fn edits(&mut self) -> Result<Vec<Figure>> {
        let other = self
            .stack
            .node(&self.rig, "other", &self.stack.postgres.url(), true, &[])?;
        let link = json!({ "url": "https://example.com/0", "code": "often-edited" });
        self.node.api.call("POST", "/api/v1/links", Some(&link))?;
        let mut delays = Latencies::default();
        for edit in 1..=EDITS_A_ROUND * self.rig.options.rounds {
            // Uneven pauses keep the edits from falling in step with the other node's polls.
            thread::sleep(Duration::from_micros(rand::random_range(0..30_000)));
            other.api.request("HEAD", "/often-edited", None)?;
            let url = format!("https://example.com/{edit}");
            self.node.api.call(
                "PATCH",
                "/api/v1/links/often-edited",
                Some(&json!({ "url": url })),
            )?;
            let acknowledged = Instant::now();
            other.wait_until("follow an edit", Duration::from_micros(500), |api| {
                Ok(api
                    .request("HEAD", "/often-edited", None)?
                    .location
                    .as_ref()
                    == Some(&url))
            })?;
            delays.record(acknowledged.elapsed().as_nanos() as u64);
        }
        other.stop()?;
        let curve = Curve::of_percentiles("An edit, on another node", "edit", &delays);
        self.rig.results.percentiles.push(curve);
        Ok(vec![
            Figure::new("edit: p50 on another node", "µs", [delays.micros(50.0)]),
            Figure::new("edit: p99 on another node", "µs", [delays.micros(99.0)])
                .at_most(100_000.0),
        ])
    }

    fn creating(&self) -> Entrant<'_> {
        self.entrant(Traffic::of(Kind::Create)).connections(256)
    }

    fn creates(&self, row: &str) -> Result<Vec<Figure>> {
        let pgbench = Pgbench::prepare(&self.rig, &self.stack);
        self.creating().warm_up()?;
        let mut rounds = Vec::new();
        for _ in 0..self.rig.options.rounds {
            let ours = self.creating().turn()?.tally.rate();
            wait_for_outbox(&self.node)?;
            rounds.push((ours, pgbench.run(Way::WithOutbox, None)?.rate));
        }
        let figure = |what, unit, of: fn(&(f64, f64)) -> f64| {
            Figure::new(&format!("{row}: {what}"), unit, rounds.iter().map(of))
        };
        Ok(vec![
            figure("Hopwire", "/s", |round| round.0).better(Better::Higher),
            figure("pgbench", "/s", |round| round.1),
            figure("against pgbench", "×", |round| round.0 / round.1).at_least(3.0),
        ])
    }

    /// Fills the outbox while Kafka is frozen, and times its draining.
    fn outbox(&self) -> Result<Vec<Figure>> {
        let mut rounds = Vec::new();
        for _ in 0..self.rig.options.rounds {
            self.stack.kafka.freeze();
            let filled = self.creating().turn()?.tally;
            self.node
                .wait_until("show its outbox's lag", rig::POLL, |_| {
                    Ok(outbox_lag(&self.node)? > 0.0)
                })?;
            self.stack.kafka.thaw();
            let thawed = Instant::now();
            wait_for_outbox(&self.node)?;
            rounds.push((
                filled.right as f64 / thawed.elapsed().as_secs_f64(),
                filled.rate(),
            ));
        }
        let filling = number(median(rounds.iter().map(|round| round.1)));
        Ok(vec![
            Figure::new("outbox: drains", "/s", rounds.iter().map(|round| round.0))
                .better(Better::Higher),
            Figure::new(
                "outbox: against creates",
                "×",
                rounds.iter().map(|round| round.0 / round.1),
            )
            .at_least(1.0)
            .note(format!("which filled it at {filling}/s")),
        ])
    }
}

fn outbox_lag(node: &Server) -> Result<f64> {
    node.api.metrics()?.sum("hopwire_outbox_lag_batches")
}

pub fn wait_for_outbox(node: &Server) -> Result<()> {
    node.wait_until("empty its outbox", Duration::from_millis(20), |_| {
        Ok(outbox_lag(node)? == 0.0)
    })
}
