//! How this node is doing. The script fetches the page again every two seconds.

use std::time::{Duration, Instant};

use askama::Template;
use axum::Extension;
use bytesize::ByteSize;
use futures_util::future::{join, join_all};
use tokio::time::timeout;

use super::chart::Chart;
use super::form::Form;
use super::user::User;
use super::{Answer, State, assets, done, render, text};
use crate::api::Right;
use crate::api::pool::MOST_REFILL;
use crate::metrics::{Period, Pulse, Traffic};
use crate::node::Node;
use crate::pool::{Health, Status, Tier};
use crate::problem::Problem;

/// The page matters most when a dependency is in trouble, so it does not wait long for one.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Template)]
#[template(path = "operations.html")]
struct Page<'a> {
    user: &'a User,
    figures: [(&'static str, String, String); 4],
    charts: [(&'static str, Chart); 2],
    parts: Vec<Part>,
    pools: Vec<(Status, Health)>,
}

/// The node, or a service that it uses.
struct Part {
    name: &'static str,
    is_up: bool,
    facts: Vec<(&'static str, String)>,
}

fn tiers(status: &Status) -> Vec<(&'static str, &Tier)> {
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

pub async fn show(node: State, user: User, Extension(pulse): Extension<&'static Pulse>) -> Answer {
    let refreshes = timeout(
        PATIENCE,
        join_all(node.pools.all().map(|pool| pool.refresh())),
    );
    let (_, services) = join(
        refreshes,
        join_all(
            node.dependencies()
                .into_iter()
                .map(|(name, is_up)| service(&node, name, is_up)),
        ),
    )
    .await;

    let (now, minute, seconds) = (pulse.last(3), pulse.last(60), pulse.seconds());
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
        parts: std::iter::once(this_node(&node)).chain(services).collect(),
        pools: node
            .pools
            .all()
            .map(|pool| (pool.status(), pool.health()))
            .collect(),
    };
    render(http::StatusCode::OK, &page)
}

type Reader = fn(&Period) -> Option<f64>;

fn size(bytes: u64) -> String {
    ByteSize(bytes).to_string()
}

fn this_node(node: &Node) -> Part {
    let cache = node.memory.cache.size();
    let facts = vec![
        ("Version", env!("CARGO_PKG_VERSION").into()),
        ("Workers", node.traffic.len().to_string()),
        (
            "Connections",
            text::count(&node.traffic.iter().map(Traffic::connections).sum()),
        ),
        (
            "Cache",
            format!(
                "{}, {}",
                text::count_of(cache.links, "link"),
                size(cache.bytes as u64)
            ),
        ),
        (
            "Warm-up",
            if node.memory.filter.is_complete() {
                "Done"
            } else {
                "Under way"
            }
            .into(),
        ),
        ("Clicks waiting", size(node.clicks.spool_bytes())),
    ];
    Part {
        name: "This node",
        is_up: true,
        facts,
    }
}

async fn round_trip(call: impl Future<Output = bool>) -> (&'static str, String) {
    let start = Instant::now();
    let has_answered = timeout(PATIENCE, call).await == Ok(true);
    (
        "Round trip",
        if has_answered {
            text::micros(&(start.elapsed().as_secs_f64() * 1e6))
        } else {
            "No answer".into()
        },
    )
}

async fn service(node: &Node, name: &str, is_up: bool) -> Part {
    let state = node.feed.state();
    let (name, facts) = match (name, &node.redis) {
        ("redis", Some(redis)) => {
            let ping = async {
                redis
                    .run::<(String,)>(redis::pipe().cmd("PING"))
                    .await
                    .is_some()
            };
            let hits = node
                .loader
                .redis_hits
                .load(std::sync::atomic::Ordering::Relaxed);
            (
                "Redis",
                vec![
                    round_trip(ping).await,
                    ("Codes answered", text::count(&hits)),
                ],
            )
        }
        ("kafka", _) => {
            let (batches, bytes) = state.outbox_lag().unwrap_or_default();
            let limit = size(node.settings().outbox_limit as u64);
            (
                "Kafka",
                vec![
                    ("Batches behind", text::count(&batches)),
                    ("Outbox", format!("{} of {limit}", size(bytes))),
                ],
            )
        }
        _ => {
            let query = round_trip(async { node.store.feed_state().await.is_ok() });
            let (trip, bytes) = join(query, timeout(PATIENCE, node.store.bytes_on_disk())).await;
            let mut facts = vec![
                trip,
                ("Links, with deleted ones", text::count(&state.links)),
            ];
            facts.extend(
                bytes
                    .ok()
                    .and_then(Result::ok)
                    .map(|bytes| ("On disk", size(bytes))),
            );
            facts.extend(node.is_shared.then(|| {
                (
                    "Lag of this node",
                    text::micros(&(node.feed.lag().as_secs_f64() * 1e6)),
                )
            }));
            (if node.is_shared { "Postgres" } else { "SQLite" }, facts)
        }
    };
    Part { name, is_up, facts }
}

pub async fn steer_pool(node: State, form: Form) -> Answer {
    let pool = node.pools.get(Some(form.get("pool")))?;
    let notice = match form.get("action") {
        "start" => pool
            .set_stopped(false)
            .await
            .map(|()| "Generation is running.".into()),
        "stop" => pool
            .set_stopped(true)
            .await
            .map(|()| "Generation is stopped. Links can still be made.".into()),
        "refill" => {
            pool.refresh().await;
            let Tier { size, capacity, .. } = pool.status().store;
            match capacity.saturating_sub(size).min(MOST_REFILL as u64) {
                0 => Ok("The pool is full already.".into()),
                count => pool
                    .refill_shared(count)
                    .await
                    .map(|_| format!("Added {}.", text::count_of(count as usize, "code"))),
            }
        }
        _ => Err(Problem::bad_field(
            "action",
            "must be start, stop or refill",
        )),
    };
    done("/admin/operations", &notice?)
}
