//! Trading a key for a session.

use std::net::IpAddr;

use askama::Template;
use axum::Extension;
use http::HeaderMap;
use http::header::{ORIGIN, SET_COOKIE};

use super::form::Form;
use super::{Answer, State, assets, go_to, render, session};
use crate::api::{self, Right};
use crate::http::Reply;
use crate::node::Node;
use crate::problem::Problem;
use crate::registry::{Caller, Secret};

pub const PATH: &str = "/admin/sign-in";

#[derive(Template)]
#[template(path = "sign_in.html")]
struct Page {
    form: Form,
}

pub async fn show(form: Form) -> Answer {
    render(form.status(), &Page { form })
}

pub async fn sign_in(
    node: State,
    Extension(client): Extension<IpAddr>,
    headers: HeaderMap,
    form: Form,
) -> Answer {
    match check_key(&node, client, &form).await {
        Ok((caller, secret)) => {
            // Only the browser knows whether there is TLS in front of this server.
            let is_secure = headers
                .get(ORIGIN)
                .is_none_or(|origin| !origin.as_bytes().starts_with(b"http://"));
            Ok(go_to(form.get("next"))
                .with_header(SET_COOKIE, session::start(&node, caller, secret, is_secure)))
        }
        Err(problem) => show(form.refused(problem)).await,
    }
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

pub async fn sign_out() -> Reply {
    go_to(PATH).with_header(SET_COOKIE, session::cookie(session::COOKIE, "", 0, false))
}
