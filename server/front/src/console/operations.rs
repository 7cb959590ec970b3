//! How this node is doing. The script fetches the page again every two seconds.

use std::time::Duration;

use askama::Template;
use axum::Extension;
use bytesize::ByteSize;
use hopwire_core::{Action, Error};
use hopwire_service::operations::{Dependency, OutboxLag, Overview};
use hopwire_service::pools::{PoolReport, PoolStatus, Tier};

use super::chart::Chart;
use super::form::Form;
use super::user::User;
use super::{Answer, State, assets, done, render, text};
use crate::Front;
use crate::metrics::{Period, Traffic};

#[derive(Template)]
#[template(path = "operations.html")]
struct Page<'a> {
    user: &'a User,
    figures: [(&'static str, String, String); 4],
    charts: [(&'static str, Chart); 2],
    parts: Vec<Part>,
    pools: Vec<PoolReport>,
}

/// The node, or a service that it uses.
struct Part {
    name: &'static str,
    is_up: bool,
    figures: Vec<(&'static str, String)>,
}

fn tiers(status: &PoolStatus) -> Vec<(&'static str, &Tier)> {
    let tiers = [
        ("In the workers", Some(&status.local)),
        ("In Redis", status.redis.as_ref()),
        ("In the database", Some(&status.store)),
    ];
    tiers
        .into_iter()
        .filter_map(|(name, tier)| Some((name, tier?)))
        .collect()
}

pub async fn show(service: State, user: User, front: Extension<&'static Front>) -> Answer {
    let overview = service.operations.overview(&user.caller).await?;
    let services = service
        .operations
        .dependencies()
        .into_iter()
        .map(|one| dependency(one, &overview));
    let parts = std::iter::once(this_node(&front, &overview))
        .chain(services)
        .collect();
    let now = front.recent.last(3);
    let minute = front.recent.last(60);
    let seconds = front.recent.seconds();
    let or_dash =
        |figure: Option<f64>, words: fn(&f64) -> String| figure.as_ref().map_or("–".into(), words);
    let rate = |rate: f64| text::count(&(rate.round() as u64));
    let times = Vec::from_iter(seconds.iter().map(|second| user.format(&second.end, "%T")));
    let chart = |unit, series: [(_, Reader); 2]| Chart {
        kind: "lines",
        unit,
        ticks: times.clone(),
        labels: times.clone(),
        series: series
            .map(|(name, of)| (name, seconds.iter().map(of).collect()))
            .into(),
    };
    let page = Page {
        user: &user,
        figures: [
            (
                "Requests a second",
                rate(now.requests_a_second),
                format!("{} of them visits", rate(now.visits_a_second)),
            ),
            (
                "Median latency",
                or_dash(minute.median_us, text::micros),
                "last minute".into(),
            ),
            (
                "99th percentile",
                or_dash(minute.p99_us, text::micros),
                "last minute".into(),
            ),
            (
                "Cache hit rate",
                or_dash(minute.hit_rate, text::percent),
                "last minute".into(),
            ),
        ],
        charts: [
            (
                "Requests a second",
                chart(
                    "count",
                    [
                        ("All", |second| Some(second.requests_a_second)),
                        ("Visits", |second| Some(second.visits_a_second)),
                    ],
                ),
            ),
            (
                "Latency of visits",
                chart(
                    "micros",
                    [
                        ("Median", |second| second.median_us),
                        ("99th percentile", |second| second.p99_us),
                    ],
                ),
            ),
        ],
        parts,
        pools: overview.pools,
    };
    render(http::StatusCode::OK, &page)
}

type Reader = fn(&Period) -> Option<f64>;

fn size(bytes: u64) -> String {
    ByteSize(bytes).to_string()
}

fn this_node(front: &Front, overview: &Overview) -> Part {
    let cache = &overview.cache;
    let connections = front.traffic.iter().map(Traffic::connections).sum();
    let warm_up = if front.service.operations.is_warm() {
        "Done"
    } else {
        "Under way"
    };
    let figures = vec![
        ("Version", env!("CARGO_PKG_VERSION").into()),
        ("Workers", front.traffic.len().to_string()),
        ("Connections", text::count(&connections)),
        (
            "Cache",
            format!(
                "{}, {}",
                text::count_of(cache.links, "link"),
                size(cache.bytes as u64)
            ),
        ),
        ("Warm-up", warm_up.into()),
        ("Clicks waiting", size(overview.spool_bytes)),
    ];
    Part {
        name: "This node",
        is_up: true,
        figures,
    }
}

fn dependency(Dependency { name, is_up }: Dependency, overview: &Overview) -> Part {
    let time = |time: Duration| text::micros(&(time.as_secs_f64() * 1e6));
    let round_trip = |trip: Option<Duration>| ("Round trip", trip.map_or("No answer".into(), time));
    let (name, figures) = match name {
        "redis" => {
            let hits = ("Codes answered", text::count(&overview.redis_hits));
            ("Redis", vec![round_trip(overview.redis_round_trip), hits])
        }
        "kafka" => {
            let OutboxLag { batches, bytes } = overview.outbox;
            let limit = overview.outbox_limit as u64;
            let outbox = ("Outbox", format!("{} of {}", size(bytes), size(limit)));
            (
                "Kafka",
                vec![("Batches behind", text::count(&batches)), outbox],
            )
        }
        "sqlite" | "postgres" => {
            let links = ("Links, with deleted ones", text::count(&overview.links));
            let mut figures = vec![round_trip(overview.store_round_trip), links];
            figures.extend(overview.store_bytes.map(|bytes| ("On disk", size(bytes))));
            figures.extend(overview.feed_lag.map(|lag| ("Lag of this node", time(lag))));
            (
                if name == "sqlite" {
                    "SQLite"
                } else {
                    "Postgres"
                },
                figures,
            )
        }
        file => (file, Vec::new()),
    };
    Part {
        name,
        is_up,
        figures,
    }
}

pub async fn steer_pool(service: State, user: User, form: Form) -> Answer {
    let (pools, caller, pool) = (&service.pools, &user.caller, Some(form.get("pool")));
    let notice = match form.get("action") {
        "start" => pools
            .set_generating(caller, pool, true)
            .await
            .map(|_| "Generation is running.".into()),
        "stop" => pools
            .set_generating(caller, pool, false)
            .await
            .map(|_| "Generation is stopped. Links can still be made.".into()),
        "refill" => pools.fill_up(caller, pool).await.map(|count| match count {
            0 => "The pool is full already.".into(),
            count => format!("Added {}.", text::count_of(count, "code")),
        }),
        _ => Err(Error::invalid("action", "must be start, stop or refill")),
    };
    done("/admin/operations", &notice?)
}
