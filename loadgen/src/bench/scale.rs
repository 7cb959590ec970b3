//! `scale`: many links on SQLite, behind a cache that holds a tenth of them.

use std::fs;
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use serde::Serialize;

use super::{Bench, BenchOptions, DATA, Server};
use crate::api::plain_link;
use crate::figure::{Better, Figure, median, number, prefixed};
use crate::files;
use crate::machine::{self, MIB};
use crate::options::name_of;
use crate::results::Results;
use crate::traffic::{Keys, Link, Links};

/// What a seeded link takes in the cache. The figures show what share of them it came to hold.
const CACHED_LINK_BYTES: usize = 112;
const SMALLEST_CACHE_BYTES: usize = 1 << 20;

#[derive(clap::Args, Serialize)]
#[command(mut_arg("links", |links| links.default_value("20000000")))]
#[command(mut_arg("soak", |soak| soak.help("Load that each kind of traffic gets first, to settle the cache")))]
pub struct Scale {
    #[command(flatten)]
    #[serde(flatten)]
    bench: BenchOptions,
}

impl Scale {
    pub fn run(&self) -> Result<ExitCode> {
        let title = "Many links, a tenth of them cached";
        let mut bench = Bench::new(&self.bench, Results::new(title, self))?;
        let bytes = SMALLEST_CACHE_BYTES.max(self.bench.links * CACHED_LINK_BYTES / 10);
        let cache = format!("--cache-size={bytes}B");
        let links = seed(&mut bench, &cache)?;
        let server = start(&mut bench, &cache)?;
        for keys in [Keys::Zipf, Keys::Even] {
            redirects(&mut bench, &server, &links, keys)?;
        }
        bench.finish()
    }
}

/// Shows them at once too, since the whole takes minutes.
fn add(bench: &mut Bench, figures: impl IntoIterator<Item = Figure>) {
    for figure in figures {
        eprintln!("{}: {}", figure.name, figure.show(figure.value));
        bench.results.figures.push(figure);
    }
}

fn cost(name: &str, unit: &str, value: f64) -> Figure {
    Figure::new(name, unit, [value]).better(Better::Lower)
}

fn seed(bench: &mut Bench, cache: &str) -> Result<Links> {
    let (server, count) = (bench.hopwire(DATA, &[cache])?, bench.options.links);
    server.wait_warm()?;
    bench.note_driver(&server)?;
    eprintln!("seeding {} links", number(count as f64));
    let (mut links, began) = (Vec::with_capacity(count), Instant::now());
    // How many links there were, and when, after each batch.
    let mut marks = vec![(0, 0.0)];
    server.api.seed_in_batches(count, plain_link, |batch| {
        links.extend(batch.iter().map(|it| Link::new(&it.code, Some(&it.url))));
        marks.push((links.len(), began.elapsed().as_secs_f64()));
    })?;
    let seconds = began.elapsed().as_secs_f64();
    let cpu = machine::process_cpu(server.pid())?.as_secs_f64();
    let peak = server.peak_mib()?;
    server.stop()?;

    let (last, tenth) = (marks.len() - 1, (marks.len() - 1).div_ceil(10));
    let rate = |name, from: usize| {
        let (start, end) = (marks[from], marks[from + tenth]);
        let rate = (end.0 - start.0) as f64 / (end.1 - start.1);
        Figure::new(name, "/s", [rate]).better(Better::Higher)
    };
    let bytes = bytes_in(&bench.path(DATA))? as f64;
    let figures = [
        cost("seed: time", "s", seconds).note(format!("server {:.0}% busy", 100.0 * cpu / seconds)),
        rate("seed: the first tenth", 0),
        rate("seed: the last tenth", last - tenth),
        cost("seed: peak memory", "MiB", peak),
        cost("disk: all links", "MiB", bytes / MIB).note("with the events of the last minutes"),
        cost("disk: a link", "bytes", bytes / count as f64),
    ];
    add(bench, figures);
    Ok(links.into_iter().collect())
}

fn start(bench: &mut Bench, cache: &str) -> Result<Server> {
    let server = bench.hopwire(DATA, &[cache])?;
    server.wait_ready()?;
    let ready = server.started.elapsed().as_secs_f64();
    server.wait_warm()?;
    let figures = [
        cost("start: ready", "ms", ready * 1e3),
        cost("start: warm", "s", server.started.elapsed().as_secs_f64()),
        cost("start: memory", "MiB", server.resident_mib()?),
    ];
    add(bench, figures);
    Ok(server)
}

fn redirects(bench: &mut Bench, server: &Server, links: &Links, keys: Keys) -> Result<()> {
    let row = name_of(&keys);
    let metric = |name| server.api.metric(name);
    let case = || bench.visits(server, links, keys);
    server.forget_peak_memory()?;
    case().lasting(bench.options.soak.0).run()?;

    let slow_before = metric("hopwire_slow_visits_total")?;
    let full = case().rounds(bench)?;
    let slow = metric("hopwire_slow_visits_total")? - slow_before;
    let hits = 100.0 * (1.0 - slow / full.total().right as f64);
    let half = case().at_rate(median(full.rates()) / 2.0).rounds(bench)?;
    let cached = 100.0 * metric("hopwire_cache_links")? / links.all().len() as f64;
    let waiting = metric("hopwire_clicks_spooled_total")? - metric("hopwire_clicks_folded_total")?;

    add(bench, prefixed(&row, full.ours()));
    let p99 = half.percentile("p99 at half that rate", 99.0);
    let disk = bytes_in(&bench.path(DATA))? as f64 / MIB;
    let served = format!("of {} so far", number(server.visits.get() as f64));
    let figures = [
        p99.better(Better::Lower),
        Figure::new("answered from memory", "%", [hits]).better(Better::Higher),
        Figure::new("links cached", "%", [cached]),
        cost("peak memory", "MiB", server.peak_mib()?),
        Figure::new("clicks not yet counted", "", [waiting]).note(served),
        Figure::new("disk, with clicks", "MiB", [disk]),
    ];
    add(bench, prefixed(&row, figures));
    let plot = "Many links, at half of full load";
    bench.results.plot(plot, &row, &half.total().latencies());
    Ok(())
}

fn bytes_in(folder: &Path) -> Result<u64> {
    // A running server removes spool files.
    let size = |path| fs::metadata(path).map_or(0, |file| file.len());
    Ok(files::under(folder)?.into_iter().map(size).sum())
}
