//! Whether every redirect at full load is counted, how soon, and in how much memory.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::{Bench, POLL, Server};
use crate::api::Api;
use crate::figure::{Better, Figure, number, prefixed};
use crate::interrupt;
use crate::traffic::{Keys, Links};

/// A count that is short, and has not moved for this long, is final.
const PATIENCE: Duration = Duration::from_secs(60);
/// How long a right count is watched for more. Clicks are promised within 2 s.
const SETTLED: Duration = Duration::from_secs(4);

pub fn measure(bench: &Bench, server: &Server, links: &Links) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    let mut counted = count_until(&server.api, server.visits.get(), PATIENCE)?.0;
    for (name, keys) in [("zipf", Keys::Zipf), ("even", Keys::Even)] {
        let case = bench.visits(server, links, keys);
        server.forget_peak_memory()?;
        let tally = case.lasting(bench.options.soak.0).run()?.tally;
        let expected = counted + tally.right;
        let lag;
        (counted, lag) = count_until(&server.api, expected, PATIENCE)?;
        let served = format!("of {} served", number(tally.right as f64));
        let miscounted = Figure::new("miscounted", "", [counted.abs_diff(expected) as f64]);
        let peak = Figure::new("peak memory", "MiB", [server.peak_mib()?]);
        let found = [
            Figure::new("redirects", "/s", [tally.rate()]).better(Better::Higher),
            miscounted.at_most(0.0).note(served),
            Figure::new("all counted after", "s", [lag.as_secs_f64()]).at_most(2.0),
            peak.at_most(200.0).aim(130.0),
        ];
        figures.extend(prefixed(&format!("clicks, {name}"), found));
    }
    // A click that is counted twice may come after the total first looked right.
    let late = count_until(&server.api, u64::MAX, SETTLED)?.0 - counted;
    figures.push(Figure::new("clicks: counted later still", "", [late as f64]).at_most(0.0));
    Ok(figures)
}

/// The instance's total once it reaches `goal` or stops moving, and how long it took to get there.
fn count_until(api: &Api, goal: u64, patience: Duration) -> Result<(u64, Duration)> {
    let (began, mut latest) = (Instant::now(), (0, Duration::ZERO));
    while latest.0 < goal && began.elapsed() < latest.1 + patience {
        interrupt::check()?;
        thread::sleep(POLL);
        let total = api.get("/api/v1/stats")?["clicks"].as_u64();
        let total = total.context("/api/v1/stats has no count of clicks")?;
        if total != latest.0 {
            latest = (total, began.elapsed());
        }
    }
    Ok(latest)
}
