//! The API's operations and their HTTP handlers. The console, gRPC and the importer call the same
//! operations.

mod access;
pub mod blocked;
pub mod create;
pub mod domains;
pub mod extract;
pub mod fields;
mod health;
mod idempotency;
pub mod keys;
pub mod links;
pub mod list;
mod openapi;
pub mod pool;
pub mod qr;
pub mod stats;
mod transfer;
mod view;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use access::{Access, Right, admit, admit_anonymous, identify};
pub use idempotency::Repeatable;
pub use view::LinkView;

use crate::http::Reply;
use crate::node::Node;
use crate::problem::Problem;

type State = axum::extract::State<&'static Node>;
type Answer = Result<Reply, Problem>;

pub fn router(node: &'static Node) -> Router {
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
        .merge(crate::console::router(node, &document))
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
