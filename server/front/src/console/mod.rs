//! The web console. Its pages call the service, so no rule lives here.
//!
//! Pages are in `templates/`, and what browsers load beside them is in `assets/`.

mod assets;
mod blocked;
mod bulk;
mod chart;
mod confirm;
mod cookie;
mod domains;
mod field;
mod form;
mod guard;
mod history;
mod import;
mod keys;
mod link;
mod link_edit;
mod link_form;
mod list;
mod operations;
mod range;
mod reference;
mod rule_form;

mod sign_in;
mod statistics;
mod tags;
mod text;
mod transfer;
mod unsent;
mod user;

use askama::Template;
use axum::routing::{any, get, post};
use axum::{Router, middleware};
pub(crate) use guard::check_session;
use hopwire_base::leak;
use hopwire_core::{Error, ErrorKind};
use hopwire_service::Service;
use http::header::{CONTENT_DISPOSITION, LOCATION, SET_COOKIE};
use http::{HeaderValue, StatusCode};
use url::{Position, Url};
use utoipa::openapi::OpenApi;

use crate::http::Reply;
use crate::problem::Problem;

type State = axum::extract::State<&'static Service>;
type Answer = Result<Reply, Problem>;

const HOME: &str = "/admin";
const HTML: &str = "text/html; charset=utf-8";

pub fn router(service: &'static Service, document: &OpenApi) -> Router<&'static Service> {
    let document = leak(document.clone());
    Router::new()
        .route(HOME, get(list::show).post(list::create))
        .route("/admin/", get(async || go_to(HOME)))
        .route("/admin/links", post(bulk::change))
        .route("/admin/link", get(link::show))
        .route(
            "/admin/link/edit",
            get(link_edit::show).post(link_edit::save),
        )
        .route("/admin/link/history", get(history::show))
        .route("/admin/link/qr", get(link::qr_code))
        .route("/admin/overview", get(statistics::overview))
        .route("/admin/transfer", get(transfer::show))
        .route(import::PATH, post(import::send))
        .route("/admin/export", get(transfer::export))
        .route(keys::PATH, get(keys::show).post(keys::change))
        .route("/admin/domains", get(domains::show).post(domains::change))
        .route("/admin/blocked", get(blocked::show).post(blocked::change))
        .route(
            "/admin/operations",
            get(operations::show).post(operations::steer_pool),
        )
        .route(
            "/admin/api",
            get(move |service, user| reference::show(service, user, document)),
        )
        .route(
            "/admin/{*rest}",
            any(async || {
                Problem::from(ErrorKind::NotFound.because("the console has no such page"))
            }),
        )
        .layer(middleware::from_fn_with_state(service, guard::signed_in))
        .route(sign_in::PATH, get(sign_in::show).post(sign_in::sign_in))
        .route(sign_in::SIGN_OUT, post(sign_in::sign_out))
        .route("/admin/assets/{name}", get(assets::serve))
        .route("/admin/visitor.css", get(assets::visitor_style))
        .layer(middleware::from_fn_with_state(service, guard::same_origin))
}

fn render(status: StatusCode, page: &impl Template) -> Answer {
    let html = page.render().map_err(|_| Error::internal())?;
    Ok(Reply::new(status, HTML, html.into_bytes()))
}

/// An address in the console, without the parameters that are empty.
fn address(path: &str, parameters: &[(&str, &str)]) -> String {
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(parameters.iter().filter(|(_, value)| !value.is_empty()));
    let query = query.finish();
    format!("{path}{}{query}", if query.is_empty() { "" } else { "?" })
}

/// Anything but a page of the console leads home, so a crafted link cannot send a user elsewhere.
fn inside(address: &str) -> String {
    // Joining resolves `..`, as the browser would. The host is dropped.
    let url = Url::parse("http://console")
        .and_then(|base| base.join(address))
        .ok();
    let url = url.filter(|url| url.path() == HOME || url.path().starts_with("/admin/"));
    url.map_or(HOME.into(), |url| url[Position::BeforePath..].into())
}

fn go_to(address: &str) -> Reply {
    let location = HeaderValue::try_from(inside(address));
    Reply::new(StatusCode::SEE_OTHER, HTML, Vec::new())
        .with_header(LOCATION, location.unwrap_or(HeaderValue::from_static(HOME)))
}

/// Ends a post. The next page shows the notice, once.
fn done(address: &str, notice: &str) -> Answer {
    Ok(go_to(address).with_header(SET_COOKIE, cookie::set(user::NOTICE, notice, 60, false)))
}

fn download(reply: Reply, file_name: &str) -> Answer {
    let name = percent_encoding::utf8_percent_encode(file_name, percent_encoding::NON_ALPHANUMERIC);
    let value = HeaderValue::try_from(format!("attachment; filename*=UTF-8''{name}"));
    Ok(reply.with_header(CONTENT_DISPOSITION, value.map_err(|_| Error::internal())?))
}
