//! Whether every redirect at full load is counted, how soon, and in how much memory.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::process::Server;
use super::rig::{POLL, Rig};
use super::turns::Entrant;
use crate::api::Api;
use crate::figure::{Better, Figure, number};
use crate::interrupt;
use crate::traffic::{Keys, Links, Traffic};

/// A count that is short, and has not moved for this long, is final.
const PATIENCE: Duration = Duration::from_secs(60);
/// How long a right count is watched for more. Clicks are promised within 2 s.
const SETTLED: Duration = Duration::from_secs(4);

pub fn measure(rig: &Rig, server: &Server, links: &Links) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    let mut counted = count_until(&server.api, server.visits.get(), PATIENCE)?.0;
    for (name, keys) in [("zipf", Keys::Zipf), ("even", Keys::Even)] {
        let mut entrant = Entrant::new(rig, server, Traffic::visits(links, keys));
        entrant.load.duration = rig.options.soak.0;
        server.forget_peak_memory()?;
        let tally = entrant.turn()?.tally;
        let expected = counted + tally.right;
        let lag;
        (counted, lag) = count_until(&server.api, expected, PATIENCE)?;
        let label = |what| format!("clicks, {name}: {what}");
        let served = format!("of {} served", number(tally.right as f64));
        figures.extend([
            Figure::new(&label("redirects"), "/s", [tally.rate()]).better(Better::Higher),
            Figure::new(
                &label("miscounted"),
                "",
                [counted.abs_diff(expected) as f64],
            )
            .at_most(0.0)
            .note(served),
            Figure::new(&label("all counted after"), "s", [lag.as_secs_f64()]).at_most(2.0),
            Figure::new(&label("peak memory"), "MiB", [server.peak_mib()?])
                .at_most(200.0)
                .aim(130.0),
        ]);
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
