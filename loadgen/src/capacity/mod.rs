//! `capacity`: the highest rate that holds a p99 and an error rate, and a plan made from it.

mod plan;
mod search;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use self::plan::{Basis, Line, Needs};
use crate::engine::{KEPT_UP, Load, Progress, Tally};
use crate::figure::{Better, Figure, number, time};
use crate::files;
use crate::interrupt;
use crate::options::{self, Span};
use crate::results::{Curve, Output, Results};
use crate::run::{Workload, run_showing_progress};
use crate::traffic::{Kind, Traffic};

#[derive(clap::Args, Serialize)]
pub struct Capacity {
    /// The p99 that must hold
    #[arg(long, visible_alias = "p99", default_value = "10ms", value_name = "TIME", value_parser = Span::positive)]
    max_p99: Span,
    /// The share of requests that may fail
    #[arg(long, default_value = "0.1%", value_name = "PERCENT", value_parser = options::percent)]
    max_errors: f64,
    /// How long each rate is tried
    #[arg(long, default_value = "3s", value_name = "TIME", value_parser = Span::positive)]
    step: Span,
    /// Plan from this earlier result, and send no load
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    from: Option<PathBuf>,
    #[command(flatten)]
    #[serde(flatten)]
    workload: Workload,
    #[command(flatten)]
    #[serde(skip)]
    output: Output,
    #[command(flatten)]
    #[serde(skip)]
    needs: Needs,
}

#[derive(Serialize, Deserialize)]
struct Measurement {
    basis: Basis,
    #[serde(flatten)]
    results: Results,
}

#[derive(Serialize)]
struct Planned<'a> {
    plan: Vec<Line>,
    needs: &'a Needs,
    #[serde(flatten)]
    measurement: &'a Measurement,
}

struct Trial {
    rate: f64,
    held: bool,
    tally: Tally,
}

impl Capacity {
    pub fn run(mut self) -> Result<ExitCode> {
        let measurement = match &self.from {
            Some(path) => files::read(path, "the result of `capacity`")?,
            None => self.measure()?,
        };
        let basis = &measurement.basis;
        let planned = Planned {
            plan: self.needs.plan(basis),
            needs: &self.needs,
            measurement: &measurement,
        };
        self.output.emit(&planned, &self.needs.describe(basis))?;
        Ok(ExitCode::SUCCESS)
    }

    fn measure(&mut self) -> Result<Measurement> {
        let (load, traffic) = self.workload.prepare(self.step)?;
        ensure!(
            traffic.share(&[Kind::Cold]) == 0.0,
            "links are cold only once, so `capacity` cannot try several rates on them"
        );
        let closed = attempt(&load, &traffic, None)?;
        let faults = closed.describe_faults();
        ensure!(closed.right > 0, "no answer was right: {faults}");
        let mut trials = Vec::new();
        let rate = search::highest(closed.rate(), |rate| {
            let tally = attempt(&load, &traffic, Some(rate))?;
            let miss = self.miss(&tally, rate);
            let p99 = time(tally.latencies().micros(99.0));
            let (held, verdict) = (miss.is_none(), miss.as_deref().unwrap_or("holds"));
            eprintln!("{:>12}/s  p99 {p99:>9}  {verdict}", number(rate));
            trials.push(Trial { rate, held, tally });
            Ok(held)
        })?;
        let (p99, errors) = (self.max_p99, self.max_errors);
        let Some(rate) = rate else {
            bail!("no rate holds a p99 of {p99} with {errors}% errors at most");
        };
        // The last trial of a rate is the one that decided it.
        trials.reverse();
        trials.sort_by(|a, b| a.rate.total_cmp(&b.rate));
        trials.dedup_by_key(|trial| trial.rate);
        let generator_limited = match trials.iter().find(|trial| !trial.held) {
            Some(first_miss) => first_miss.tally.generator_limited(Some(first_miss.rate)),
            None => closed.generator_limited(None),
        };
        let scenario = &self.workload.scenario;
        let mut results = Results::new(&format!("Capacity: {scenario}"), self);
        let name = format!("highest rate with p99 within {p99}");
        results.figures = vec![
            Figure::new(&name, "/s", [rate]).better(Better::Higher),
            Figure::new("closed loop", "/s", [closed.rate()]).better(Better::Higher),
        ];
        for (name, percentile) in [("p50", 50.0), ("p99", 99.0)] {
            let micros = |trial: &Trial| trial.tally.latencies().micros(percentile);
            let points = trials
                .iter()
                .map(|it| (it.rate.round(), micros(it)))
                .collect();
            results.rates.push(Curve::new(scenario, name, points));
        }
        if let Some(best) = trials.iter().find(|trial| trial.rate == rate) {
            results.plot("At the highest rate", scenario, &best.tally.latencies());
        }
        results.driver = closed.driver;
        let basis = basis(&load, &traffic, rate, generator_limited);
        Ok(Measurement { basis, results })
    }

    /// Why a trial does not hold, if it does not.
    fn miss(&self, tally: &Tally, rate: f64) -> Option<String> {
        if tally.error_percent() > self.max_errors {
            return Some(format!("too many errors: {}", tally.describe_faults()));
        }
        // A short trial can end before a growing queue breaks the limit on latency. Without a
        // queue, the last answer takes no longer than the first ones did.
        let overrun = Span(tally.elapsed.saturating_sub(tally.planned)).micros();
        if overrun - tally.by_part[0].micros(50.0) > Span(tally.planned).micros() * (1.0 - KEPT_UP)
        {
            let percent = 100.0 * tally.rate() / rate;
            return Some(format!("only {percent:.0}% of the rate"));
        }
        (tally.latencies().micros(99.0) > self.max_p99.micros()).then(|| "too slow".into())
    }
}

fn attempt(load: &Load, traffic: &Traffic, rate: Option<f64>) -> Result<Tally> {
    let (mut load, mut traffic) = (load.clone(), traffic.clone());
    load.rate = rate;
    // The same guesses again would all be in the server's negative cache.
    traffic.seed ^= rate.map_or(0, f64::to_bits);
    let tally = run_showing_progress(&load, &traffic, &Progress::default())?;
    interrupt::check()?;
    Ok(tally)
}

fn basis(load: &Load, traffic: &Traffic, rate: f64, generator_limited: bool) -> Basis {
    let metrics = load.apis()[0].metrics().ok();
    let gauge = |name| metrics.as_ref()?.sum(name).ok().filter(|&sum| sum > 0.0);
    let each = |bytes, links| Some(gauge(bytes)? / gauge(links)?);
    let codes = |kind, each: usize| traffic.share(&[kind]) * each as f64;
    Basis {
        rate,
        nodes: load.servers.len() as f64,
        cores_per_node: gauge("hopwire_workers"),
        links: gauge("hopwire_store_links"),
        cache_bytes_per_link: each("hopwire_cache_bytes", "hopwire_cache_links"),
        disk_bytes_per_link: each("hopwire_store_bytes", "hopwire_store_links"),
        codes_per_request: codes(Kind::Create, 1)
            + codes(Kind::Batch, traffic.batch_size)
            + codes(Kind::Acquire, traffic.acquire_count),
        generator_limited,
    }
}
