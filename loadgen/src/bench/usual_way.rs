//! Creates with a pool, beside the usual way: make a code, ask whether it is taken, insert.
//! Hopwire also commits in groups, so it runs without its pool too, to tell the two gains apart.

use std::fs;
use std::time::Duration;

use anyhow::Result;

use super::cluster::wait_for_outbox;
use super::pgbench::{self, Pgbench, Way};
use super::rig::Rig;
use super::stack::{Stack, Work};
use super::turns::Entrant;
use crate::engine::Latencies;
use crate::figure::{Better, Figure};
use crate::results::Curve;
use crate::traffic::{Kind, Traffic};

/// Latency is compared at one rate, which every way can keep up.
const PACE: f64 = 2_000.0;
/// Each way's name, and the pool that Hopwire draws from for it.
const WAYS: [(&str, Option<&str>); 3] = [
    ("pooled", Some("default")),
    ("pool off", Some("off")),
    ("the usual way", None),
];

struct Sample {
    rate: f64,
    latencies: Latencies,
    /// Of Hopwire or pgbench.
    cpu: Duration,
    services: Work,
}

pub fn measure(rig: &mut Rig, stack: &Stack) -> Result<()> {
    let config = rig.path("pools.toml");
    fs::write(&config, "[pools.off]\nenabled = false\n")?;
    let database = stack.postgres.create_database("creates");
    let node = stack.node(
        rig,
        "creates",
        &database,
        true,
        &["--config", &config.to_string_lossy()],
    )?;
    rig.note_driver(&node)?;
    node.api.seed(rig.options.links, crate::api::plain_link)?;
    wait_for_outbox(&node)?;
    let pgbench = Pgbench::prepare(rig, stack);
    let sample = |pool: Option<&str>, pace: Option<f64>| {
        let ((rate, latencies, cpu), services) = stack.during(|| {
            let Some(pool) = pool else {
                let outcome = pgbench.run(Way::Usual, pace)?;
                return Ok((outcome.rate, outcome.latencies, outcome.cpu));
            };
            let traffic = Traffic {
                pool: Some(pool.into()),
                ..Traffic::of(Kind::Create)
            };
            let mut entrant = Entrant::new(rig, &node, traffic).connections(pgbench::CLIENTS);
            entrant.load.rate = pace;
            let turn = entrant.turn()?;
            wait_for_outbox(&node)?;
            Ok((turn.tally.rate(), turn.tally.latencies(), turn.server_cpu))
        })?;
        anyhow::Ok(Sample {
            rate,
            latencies,
            cpu,
            services,
        })
    };
    let mut samples = WAYS.map(|_| (Vec::new(), Vec::new()));
    for _ in 0..rig.options.rounds {
        for ((_, pool), (full, paced)) in WAYS.iter().zip(&mut samples) {
            full.push(sample(*pool, None)?);
            paced.push(sample(*pool, Some(PACE))?);
        }
    }
    for ((name, pool), (full, paced)) in WAYS.iter().zip(&samples) {
        let judged = |better| {
            if pool.is_some() {
                better
            } else {
                Better::Neither
            }
        };
        let figure = |what: &str, unit, samples: &[Sample], of: &dyn Fn(&Sample) -> f64| {
            Figure::new(
                &format!("create, {name}: {what}"),
                unit,
                samples.iter().map(of),
            )
            .better(judged(Better::Lower))
        };
        let each = |total: f64, sample: &Sample| total / sample.latencies.count().max(1) as f64;
        rig.results.figures.extend([
            figure("links", "/s", full, &|s| s.rate).better(judged(Better::Higher)),
            figure("CPU a link", "µs", full, &|s| {
                each((s.cpu + s.services.cpu).as_secs_f64() * 1e6, s)
            })
            .note("services included"),
            figure("queries a link", "", full, &|s| each(s.services.queries, s)),
            figure("p50 at 2,000/s", "µs", paced, &|s| {
                s.latencies.micros(50.0)
            }),
            figure("p99 at 2,000/s", "µs", paced, &|s| {
                s.latencies.micros(99.0)
            }),
        ]);
        let mut all = Latencies::default();
        paced.iter().for_each(|sample| all.add(&sample.latencies));
        rig.results
            .percentiles
            .push(Curve::of_percentiles("Creates at 2,000/s", name, &all));
    }
    Ok(())
}
