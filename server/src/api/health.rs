//! Routes for load balancers and monitoring.

use std::collections::BTreeMap;

use http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Answer, State};
use crate::http::Reply;
use crate::problem::Problem;

#[derive(Serialize, ToSchema)]
struct Alive {
    status: &'static str,
}

/// Whether the process is answering
#[utoipa::path(get, path = "/healthz", tag = "operations", security(), responses((status = 200, description = "It is", body = Alive)))]
pub(super) async fn liveness() -> Reply {
    Reply::ok(&Alive { status: "ok" })
}

#[derive(Serialize, ToSchema)]
struct Ready {
    /// `ok`, or `degraded` while a dependency is down.
    status: &'static str,
    /// Whether warm-up has finished. Answers are right before that too.
    warm: bool,
    /// Whether each one is up.
    dependencies: BTreeMap<&'static str, bool>,
}

/// Whether this node should get traffic
///
/// It stays ready while a dependency is down, because cached links still redirect, and every other
/// node would fail the check at the same moment. It answers 503 once it is stopping.
#[utoipa::path(get, path = "/readyz", tag = "operations", security(), responses((status = 200, description = "It should", body = Ready)))]
pub(super) async fn readiness(node: State) -> Answer {
    if !node.readiness.ask() {
        return Err(Problem::unavailable("this node is stopping"));
    }
    let dependencies = BTreeMap::from_iter(node.dependencies());
    let status = if dependencies.values().all(|&is_up| is_up) {
        "ok"
    } else {
        "degraded"
    };
    Ok(Reply::ok(&Ready {
        status,
        warm: node.memory.filter.is_complete(),
        dependencies,
    }))
}

/// This node's figures, for Prometheus
#[utoipa::path(
    get, path = "/metrics", tag = "operations",
    responses((status = 200, description = "OpenMetrics text", body = String, content_type = "application/openmetrics-text")),
)]
pub(super) async fn metrics(node: State) -> Reply {
    let content_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Reply::new(
        StatusCode::OK,
        content_type,
        crate::metrics::render(node.0).await.into_bytes(),
    )
}
