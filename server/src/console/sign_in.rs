//! Trading a key for a session.

use std::net::IpAddr;

use askama::Template;
use axum::Extension;
use http::header::{ORIGIN, SET_COOKIE};
use http::{HeaderMap, StatusCode};

use super::form::Form;
use super::session::{self, Session};
use super::{Answer, State, assets, cookie, go_to, render, unsent};
use crate::api::{self, Right};
use crate::node::Node;
use crate::problem::Problem;
use crate::registry::{Caller, Secret};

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
    node: State,
    Extension(client): Extension<IpAddr>,
    headers: HeaderMap,
    mut form: Form,
) -> Answer {
    let kept = form.split_off(KEPT);
    let started = async {
        let (caller, secret) = check_key(&node, client, &form).await?;
        // The browser is about to forget that cookie, and could then never sign it out.
        end_session(&node, &headers).await?;
        // Only the browser knows whether there is TLS in front of this server.
        let is_secure = headers
            .get(ORIGIN)
            .is_none_or(|origin| !origin.as_bytes().starts_with(b"http://"));
        Session::start(&node, caller, secret, is_secure).await
    };
    let cookie = match started.await {
        Ok(cookie) => cookie,
        Err(problem) => {
            let form = form.refused(problem);
            return render(form.status(), &Page { form, kept });
        }
    };
    let reply = match kept {
        Some(_) => unsent::page(None, form.get("next"), kept)?,
        None => go_to(form.get("next")),
    };
    Ok(reply.with_header(SET_COOKIE, cookie))
}

/// Whose key is in the form's field `key`.
pub async fn check_key(
    node: &Node,
    client: IpAddr,
    form: &Form,
) -> Result<(Caller, Secret), Problem> {
    let guess = node.limits.sign_in(client);
    guess.admit()?;
    let key = form.get("key").trim().as_bytes();
    match api::admit(node, Some(key), Right::AnyKey).await {
        Ok(caller) => Ok((caller, Secret::of(key))),
        Err(problem) if problem.status() == 401 => {
            guess.was_wrong();
            Err(Problem::forbidden(format!("key: {}", problem.detail)))
        }
        Err(problem) => Err(problem),
    }
}

/// It is outside the guard, so that no rate limit can keep someone signed in.
pub async fn sign_out(node: State, headers: HeaderMap) -> Answer {
    match end_session(&node, &headers).await {
        Ok(()) => Ok(go_to(PATH).with_header(SET_COOKIE, cookie::clear(session::COOKIE))),
        // The cookie stays, since without it the session could not be ended later.
        Err(problem) => unsent::page(Some(problem), SIGN_OUT, Some(Form::default())),
    }
}

async fn end_session(node: &Node, headers: &HeaderMap) -> Result<(), Problem> {
    match Session::in_cookies(cookie::all_in(headers)) {
        Some(session) => session.end(node).await,
        None => Ok(()),
    }
}
