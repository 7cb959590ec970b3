//! Creates with a pool, beside the usual way: make a code, ask whether it is taken, insert.
//! Hopwire also commits in groups, so it runs without its pool too, to tell the two gains apart.

use std::fs;

use anyhow::Result;

use super::Bench;
use super::cluster::wait_for_outbox;
use super::pgbench::{self, Outcome, Pgbench, Way};
use super::stack::{Stack, Work};
use crate::api::plain_link;
use crate::engine::Latencies;
use crate::figure::{Better, Figure, prefixed};
use crate::traffic::{Kind, Traffic};

/// Latency is compared at one rate, which every way can keep up.
const PACE: f64 = 2_000.0;
/// Each way's name, and the pool that Hopwire draws from for it.
const WAYS: [(&str, Option<&str>); 3] = [
    ("pooled", Some("default")),
    ("pool off", Some("off")),
    ("the usual way", None),
];

pub fn measure(bench: &mut Bench, stack: &Stack) -> Result<()> {
    let config = bench.path("pools.toml");
    fs::write(&config, "[pools.off]\nenabled = false\n")?;
    let database = stack.postgres.create_database("creates");
    let config = ["--config", &config.to_string_lossy()];
    let node = stack.node(bench, "creates", &database, true, &config)?;
    bench.note_driver(&node)?;
    node.api.seed(bench.options.links, plain_link)?;
    wait_for_outbox(&node)?;
    let pgbench = Pgbench::prepare(bench, stack);
    let create = |pool: Option<&str>, pace: Option<f64>| {
        let Some(pool) = pool else {
            return pgbench.run(Way::Usual, pace);
        };
        let mut case = bench.case(&node, Traffic::of(Kind::Create));
        (case.traffic.pool, case.load.rate) = (Some(pool.into()), pace);
        let round = case.connections(pgbench::CLIENTS).run()?;
        wait_for_outbox(&node)?;
        Ok(Outcome {
            rate: round.tally.rate(),
            latencies: round.tally.latencies(),
            cpu: round.server_cpu,
        })
    };
    let mut samples = WAYS.map(|_| (Vec::new(), Vec::new()));
    for _ in 0..bench.options.rounds {
        for ((_, pool), (full, paced)) in WAYS.iter().zip(&mut samples) {
            full.push(stack.during(|| create(*pool, None))?);
            paced.push(stack.during(|| create(*pool, Some(PACE)))?.0.latencies);
        }
    }
    for ((name, pool), (full, paced)) in WAYS.iter().zip(&samples) {
        let per_link = |total: fn(&Outcome, &Work) -> f64| {
            full.iter()
                .map(move |(made, work)| total(made, work) / made.latencies.count().max(1) as f64)
        };
        let cpu = per_link(|made, work| (made.cpu + work.cpu).as_secs_f64() * 1e6);
        let micros = |percentile| paced.iter().map(move |round| round.micros(percentile));
        let mut figures = [
            Figure::new("links", "/s", full.iter().map(|(made, _)| made.rate)),
            Figure::new("CPU a link", "µs", cpu).note("services included"),
            Figure::new("queries a link", "", per_link(|_, work| work.queries)),
            Figure::new("p50 at 2,000/s", "µs", micros(50.0)),
            Figure::new("p99 at 2,000/s", "µs", micros(99.0)),
        ];
        if pool.is_some() {
            figures = figures.map(|figure| figure.better(Better::Lower));
            figures[0].better = Better::Higher;
        }
        let figures = prefixed(&format!("create, {name}"), figures);
        bench.results.figures.extend(figures);
        let mut all = Latencies::default();
        paced.iter().for_each(|round| all.add(round));
        bench.results.plot("Creates at 2,000/s", name, &all);
    }
    Ok(())
}
