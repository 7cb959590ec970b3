//! Routes for load balancers and monitoring.

use std::collections::BTreeMap;

use axum::Extension;
use hopwire_core::ErrorKind;
use http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Answer, By, State};
use crate::Front;
use crate::http::Reply;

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
pub(super) async fn readiness(service: State, front: Extension<&'static Front>) -> Answer {
    if !front.readiness.ask() {
        return Err(ErrorKind::Unavailable
            .because("this node is stopping")
            .into());
    }
    let dependencies = BTreeMap::from_iter(
        service
            .operations
            .dependencies()
            .iter()
            .map(|one| (one.name, one.is_up)),
    );
    let status = if dependencies.values().all(|&is_up| is_up) {
        "ok"
    } else {
        "degraded"
    };
    Ok(Reply::ok(&Ready {
        status,
        warm: service.operations.is_warm(),
        dependencies,
    }))
}

/// This node's figures, for Prometheus
#[utoipa::path(
    get, path = "/metrics", tag = "operations",
    responses((status = 200, description = "OpenMetrics text", body = String, content_type = "application/openmetrics-text")),
)]
pub(super) async fn metrics(front: Extension<&'static Front>, caller: By) -> Answer {
    let content_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    let text = crate::metrics::render(&front, &caller).await?;
    Ok(Reply::new(StatusCode::OK, content_type, text.into_bytes()))
}
