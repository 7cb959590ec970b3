//! Trading a key for a session.

use std::net::IpAddr;

use askama::Template;
use axum::Extension;
use hopwire_service::sessions::Session;
use http::header::{ORIGIN, SET_COOKIE};
use http::{HeaderMap, StatusCode};

use super::form::Form;
use super::{Answer, State, assets, cookie, go_to, render, unsent};

pub const PATH: &str = "/admin/sign-in";
pub const SIGN_OUT: &str = "/admin/sign-out";
/// The fields after this one are those of a form that was sent after its session had ended.
const KEPT: &str = "kept";

#[derive(Template)]
#[template(path = "sign_in.html")]
struct Page {
    form: Form,
    kept: Option<Form>,
}

pub async fn show(form: Form) -> Answer {
    // A form is never taken from the address, or a crafted link could slip one in.
    render(StatusCode::OK, &Page { form, kept: None })
}

/// Asks for the key, and holds on to a form that was posted to `next`.
pub fn keeping(next: &str, kept: Form) -> Answer {
    let mut form = Form::default();
    form.push("next", next);
    let kept = Some(kept);
    render(StatusCode::UNAUTHORIZED, &Page { form, kept })
}

pub async fn sign_in(
    service: State,
    Extension(client): Extension<IpAddr>,
    headers: HeaderMap,
    mut form: Form,
) -> Answer {
    let kept = form.split_off(KEPT);
    let old = cookie::session_in(&service, cookie::all_in(&headers));
    let session = match service
        .sessions
        .sign_in(client, form.get("key").trim(), old)
        .await
    {
        Ok(session) => session,
        Err(problem) => {
            let form = form.refused(problem);
            return render(form.status(), &Page { form, kept });
        }
    };
    // Only the browser knows whether there is TLS in front of this server.
    let is_secure = headers
        .get(ORIGIN)
        .is_none_or(|origin| !origin.as_bytes().starts_with(b"http://"));
    let cookie = cookie::set(
        cookie::SESSION,
        &session.cookie(),
        Session::LIFE.as_secs(),
        is_secure,
    );
    let reply = match kept {
        Some(_) => unsent::page(None, form.get("next"), kept)?,
        None => go_to(form.get("next")),
    };
    Ok(reply.with_header(SET_COOKIE, cookie))
}

/// It is outside the guard, so that no rate limit can keep someone signed in.
pub async fn sign_out(service: State, headers: HeaderMap) -> Answer {
    match service
        .sessions
        .sign_out(cookie::session_in(&service, cookie::all_in(&headers)))
        .await
    {
        Ok(()) => Ok(go_to(PATH).with_header(SET_COOKIE, cookie::clear(cookie::SESSION))),
        // The cookie stays, since without it the session could not be ended later.
        Err(error) => unsent::page(Some(error.into()), SIGN_OUT, Some(Form::default())),
    }
}
