//! The HTTP API. Handlers turn requests into operations and results into JSON; no rule lives here.

pub mod create;
mod extract;
mod health;
mod keys;
mod links;
mod openapi;
pub mod pool;
mod stats;
mod view;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use keys::{Caller, Keys};
pub use view::{LinkView, Urls};

use crate::http::Reply;
use crate::node::Node;
use crate::problem::Problem;

type State = axum::extract::State<&'static Node>;
type Answer = Result<Reply, Problem>;

/// Who may call a path that is not a short URL.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Anyone, and no rate limit applies: a load balancer must always get an answer.
    Probe,
    Open,
    Keyed,
}

impl Access {
    /// None for a short URL. Keys are checked by path, so a new route cannot be left open by mistake.
    #[inline]
    pub fn of(path: &str) -> Option<Self> {
        match path {
            "/healthz" | "/readyz" => Some(Self::Probe),
            "/metrics" => Some(Self::Keyed),
            openapi::PATH => Some(Self::Open),
            _ => path.starts_with("/api/").then_some(Self::Keyed),
        }
    }
}

/// Checks a request's key, and counts the request against that key's limit.
pub fn admit(node: &Node, key: Option<&[u8]>) -> Result<Caller, Problem> {
    let caller = node.keys.check(key)?;
    node.limits.admit_key(caller.key)?;
    Ok(caller)
}

pub fn router(node: &'static Node) -> Router {
    let (router, document) = OpenApiRouter::with_openapi(openapi::outline())
        .routes(routes!(create::create_link, links::list_links))
        .routes(routes!(create::create_links))
        .routes(routes!(
            links::get_link,
            links::edit_link,
            links::delete_link
        ))
        .routes(routes!(stats::link_stats))
        .routes(routes!(stats::instance_stats))
        .routes(routes!(pool::pool_status))
        .routes(routes!(pool::pool_health))
        .routes(routes!(pool::acquire_codes, pool::acquire_codes_by_get))
        .routes(routes!(pool::offer_codes))
        .routes(routes!(pool::refill_pool))
        .routes(routes!(pool::clear_pool))
        .routes(routes!(pool::start_generation))
        .routes(routes!(pool::stop_generation))
        .routes(routes!(pool::generation_stats))
        .routes(routes!(health::liveness))
        .routes(routes!(health::readiness))
        .routes(routes!(health::metrics))
        .split_for_parts();
    router
        .route(openapi::PATH, openapi::route(document))
        .fallback(async || {
            Problem::not_found("there is no such route; /api/openapi.json lists them")
        })
        .method_not_allowed_fallback(async || {
            Problem::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "this route does not take this method; see the Allow header",
            )
        })
        // The worker has applied the operator's limit already.
        .layer(DefaultBodyLimit::disable())
        .with_state(node)
}
