//! The HTTP API. Each handler reads a request, calls one function of the service, and writes its answer.

mod blocked;
pub mod create;
mod domains;
pub mod extract;
mod health;
mod keys;
mod links;
mod list;
mod openapi;
pub(crate) mod pool;
pub(crate) mod qr;
pub(crate) mod stats;
mod transfer;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use hopwire_core::{Caller, ErrorKind};
use hopwire_service::Service;
use http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Front;
use crate::http::Reply;
use crate::problem::Problem;

type State = axum::extract::State<&'static Service>;
/// The caller, as the worker has identified them.
type By = axum::Extension<Caller>;
type Answer = Result<Reply, Problem>;

/// What a path that is no short URL belongs to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Area {
    /// Anyone may ask, and no rate limit applies: a load balancer must always get an answer.
    Probe,
    Open,
    /// It checks a session of its own.
    Console,
    Keyed,
}

impl Area {
    #[inline]
    pub fn of(path: &str) -> Option<Self> {
        match path {
            "/healthz" | "/readyz" => Some(Self::Probe),
            "/metrics" => Some(Self::Keyed),
            openapi::PATH => Some(Self::Open),
            "/admin" => Some(Self::Console),
            _ if path.starts_with("/admin/") => Some(Self::Console),
            _ => path.starts_with("/api/").then_some(Self::Keyed),
        }
    }
}

pub fn router(front: &'static Front) -> Router {
    let (router, document) = OpenApiRouter::with_openapi(openapi::outline())
        .routes(routes!(
            create::create_link,
            list::list_links,
            list::edit_links,
            list::delete_links
        ))
        .routes(routes!(create::create_links))
        .routes(routes!(
            links::get_link,
            links::edit_link,
            links::delete_link
        ))
        .routes(routes!(links::link_history))
        .routes(routes!(qr::link_qr))
        .routes(routes!(transfer::import_links))
        .routes(routes!(transfer::export_links))
        .routes(routes!(keys::list_keys, keys::create_key))
        .routes(routes!(keys::revoke_key))
        .routes(routes!(keys::rotate_key))
        .routes(routes!(keys::who_am_i))
        .routes(routes!(domains::list_domains, domains::create_domain))
        .routes(routes!(domains::edit_domain, domains::remove_domain))
        .routes(routes!(blocked::list_blocked_hosts, blocked::block_hosts))
        .routes(routes!(blocked::unblock_host))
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
    let document = openapi::with_own_parameters(document);
    router
        .merge(crate::console::router(front.service, &document))
        .route(openapi::PATH, openapi::route(document))
        .fallback(async || {
            Problem::from(
                ErrorKind::NotFound.because("there is no such route; /api/openapi.json lists them"),
            )
        })
        .method_not_allowed_fallback(async || {
            Problem::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "this route does not take this method; see the Allow header",
            )
        })
        // The worker has applied the operator's limit already.
        .layer(DefaultBodyLimit::disable())
        .layer(axum::Extension(front))
        .with_state(front.service)
}
