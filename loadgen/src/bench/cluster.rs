//! `cluster`: a node on Postgres, Redis and Kafka, all on one machine.

use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::ValueEnum;
use serde::Serialize;
use serde_json::json;

use super::pgbench::{Pgbench, Way};
use super::stack::Stack;
use super::{Bench, BenchOptions, Case, POLL, Server, clicks};
use crate::api::Api;
use crate::engine::Latencies;
use crate::figure::{Better, Figure, median, number, prefixed};
use crate::results::Results;
use crate::traffic::{Keys, Kind, Links, Traffic};

/// A request that waits for a database needs many others beside it to fill a batch.
const WAITING_CONNECTIONS: usize = 1_024;
const CREATING_CONNECTIONS: usize = 256;
const EDITS_A_ROUND: usize = 40;
const OUTBOX_LAG: &str = "hopwire_outbox_lag_batches";

#[derive(clap::Args, Serialize)]
pub struct Cluster {
    /// Rows to measure [default: all]
    #[arg(long, value_name = "ROW,...", value_delimiter = ',')]
    only: Vec<Row>,
    #[command(flatten)]
    #[serde(flatten)]
    bench: BenchOptions,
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
        let mut bench = Bench::new(&self.bench, Results::new("The cluster", self))?;
        let stack = Stack::start(&bench);
        let node = stack.node(&bench, "node", &stack.postgres.url(), true, &[])?;
        bench.note_driver(&node)?;
        let links = Links::of(&bench.seed(&node)?);
        wait_for_outbox(&node)?;
        // Or both would come in the middle of whichever row is first.
        stack.postgres.sql("VACUUM ANALYZE");
        stack.postgres.sql("CHECKPOINT");
        let mut setup = Setup {
            node,
            links,
            stack,
            bench,
        };
        setup.restart(true, &[])?;
        for row in super::chosen(&self.only) {
            let figures = setup.measure(row)?;
            setup.bench.results.figures.extend(figures);
        }
        setup.bench.finish()
    }
}

/// The node under test, its links and its services.
struct Setup {
    node: Server,
    links: Links,
    stack: Stack,
    bench: Bench,
}

impl Setup {
    fn measure(&mut self, row: Row) -> Result<Vec<Figure>> {
        let name = super::announce(&row);
        let figures = match row {
            Row::Redis => self.misses(true, "hopwire_redis_hits_total"),
            Row::Postgres => self.misses(false, "hopwire_store_lookups_total"),
            Row::Cached => self.cached(),
            Row::Unknown => self.unknown(),
            Row::Clicks => return clicks::measure(&self.bench, &self.node, &self.links),
            Row::Edit => self.edits(),
            Row::Create => self.creates(),
            Row::Outbox => self.outbox(),
        };
        Ok(prefixed(&name, figures?))
    }

    fn restart(&mut self, redis: bool, extra: &[&str]) -> Result<()> {
        let database = self.stack.postgres.url();
        let start = || {
            self.stack
                .node(&self.bench, "node", &database, redis, extra)
        };
        self.node.restart(start)
    }

    fn case(&self, kind: Kind, connections: usize) -> Case<'_> {
        let case = self.bench.case(&self.node, Traffic::of(kind));
        case.connections(connections)
    }

    fn misses(&mut self, redis: bool, counter: &str) -> Result<Vec<Figure>> {
        self.restart(redis, &["--cache-size", "1MiB"])?;
        if redis {
            // A visit to each link leaves them all in Redis.
            let mut each_once = self.case(Kind::Cold, WAITING_CONNECTIONS);
            each_once.traffic.links = self.links.clone();
            each_once.lasting(Duration::from_secs(120)).run()?;
        }
        let visits = self.bench.visits(&self.node, &self.links, Keys::Even);
        let visits = visits.connections(WAITING_CONNECTIONS);
        visits.warm_up()?;
        let before = self.node.api.metric(counter)?;
        let rounds = visits.rounds(&self.bench)?;
        let share = (self.node.api.metric(counter)? - before) / rounds.total().right as f64;
        self.restart(true, &[])?;
        let rates = rounds.each(|round| round.tally.rate() * share);
        let figure = Figure::new("redirects found there", "/s", rates);
        let note = format!("{:.0}% of all; {}", share * 100.0, rounds.rate().note);
        Ok(vec![figure.at_least(50_000.0).note(note)])
    }

    fn cached(&self) -> Result<Vec<Figure>> {
        let single = self.bench.hopwire("single", &[])?;
        let its_links = Links::of(&self.bench.seed(&single)?);
        single.stop()?;
        let single = self.bench.hopwire("single", &[])?;
        single.wait_warm()?;
        let visits = |server, links| self.bench.visits(server, links, Keys::Zipf);
        let [node, single] = self.bench.interleave([
            visits(&self.node, &self.links).named("cluster"),
            visits(&single, &its_links).named("one machine"),
        ])?;
        self.node.thaw()?;
        let mut figures = [node.ours(), single.ours()].concat();
        figures.push(node.rate_against(&single).at_least(0.97));
        Ok(figures)
    }

    fn unknown(&self) -> Result<Vec<Figure>> {
        let flood = self.case(Kind::Unknown, WAITING_CONNECTIONS);
        flood.warm_up()?;
        let (rounds, work) = self.stack.during(|| flood.rounds(&self.bench))?;
        let seconds = rounds.each(|round| round.tally.elapsed.as_secs_f64());
        let queries = work.queries / seconds.iter().sum::<f64>();
        Ok(vec![
            rounds.rate().at_least(50_000.0),
            Figure::new("queries to Postgres", "/s", [queries]).at_most(500.0),
        ])
    }

    fn edits(&mut self) -> Result<Vec<Figure>> {
        let (api, stack) = (&self.node.api, &self.stack);
        let other = stack.node(&self.bench, "other", &stack.postgres.url(), true, &[])?;
        let link = json!({ "url": "https://example.com/0", "code": "often-edited" });
        api.post("/api/v1/links", &link)?;
        let visit = || other.api.request("HEAD", "/often-edited", None);
        let mut delays = Latencies::default();
        for edit in 1..=EDITS_A_ROUND * self.bench.options.rounds {
            // Uneven pauses keep the edits from falling in step with the other node's polls.
            thread::sleep(Duration::from_micros(rand::random_range(0..30_000)));
            visit()?;
            let url = format!("https://example.com/{edit}");
            let change = json!({ "url": url });
            api.call("PATCH", "/api/v1/links/often-edited", Some(&change))?;
            let acknowledged = Instant::now();
            other.wait_until("follow an edit", Duration::from_micros(500), |_| {
                Ok(visit()?.location.as_ref() == Some(&url))
            })?;
            delays.record(acknowledged.elapsed().as_nanos() as u64);
        }
        other.stop()?;
        let results = &mut self.bench.results;
        results.plot("An edit, on another node", "edit", &delays);
        Ok(vec![
            Figure::new("p50 on another node", "µs", [delays.micros(50.0)]),
            Figure::new("p99 on another node", "µs", [delays.micros(99.0)]).at_most(100_000.0),
        ])
    }

    fn creates(&self) -> Result<Vec<Figure>> {
        let pgbench = Pgbench::prepare(&self.bench, &self.stack);
        let creates = self.case(Kind::Create, CREATING_CONNECTIONS);
        creates.warm_up()?;
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..self.bench.options.rounds {
            ours.push(creates.run()?.tally.rate());
            wait_for_outbox(&self.node)?;
            theirs.push(pgbench.run(Way::WithOutbox, None)?.rate);
        }
        let against = Figure::ratio("against pgbench", &ours, &theirs);
        Ok(vec![
            Figure::new("Hopwire", "/s", ours).better(Better::Higher),
            Figure::new("pgbench", "/s", theirs),
            against.at_least(3.0),
        ])
    }

    /// Fills the outbox while Kafka is frozen, and times its draining.
    fn outbox(&self) -> Result<Vec<Figure>> {
        let (mut draining, mut filling) = (Vec::new(), Vec::new());
        for _ in 0..self.bench.options.rounds {
            self.stack.kafka.freeze();
            let filled = self.case(Kind::Create, CREATING_CONNECTIONS).run()?.tally;
            let lags = |api: &Api| Ok(api.metric(OUTBOX_LAG)? > 0.0);
            self.node.wait_until("show its outbox's lag", POLL, lags)?;
            self.stack.kafka.thaw();
            let thawed = Instant::now();
            wait_for_outbox(&self.node)?;
            draining.push(filled.right as f64 / thawed.elapsed().as_secs_f64());
            filling.push(filled.rate());
        }
        let against = Figure::ratio("against creates", &draining, &filling);
        let note = format!("which filled it at {}/s", number(median(filling)));
        let drains = Figure::new("drains", "/s", draining).better(Better::Higher);
        Ok(vec![drains, against.at_least(1.0).note(note)])
    }
}

pub fn wait_for_outbox(node: &Server) -> Result<()> {
    let is_empty = |api: &Api| Ok(api.metric(OUTBOX_LAG)? == 0.0);
    node.wait_until("empty its outbox", Duration::from_millis(20), is_empty)
}
