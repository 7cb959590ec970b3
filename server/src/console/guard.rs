//! What every request to the console passes before it reaches a page.

use askama::Template;
use axum::extract::Request;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::header::{self, COOKIE, HOST, ORIGIN, SET_COOKIE};
use http::{HeaderMap, HeaderValue, StatusCode};

use super::user::{NOTICE, User};
use super::{HOME, State, address, assets, go_to, render, session, sign_in, text};
use crate::api::Right;
use crate::node::Node;
use crate::problem::Problem;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// As in the API, a path that is not named here is for admins alone.
pub(super) fn right_for(path: &str, is_read: bool) -> Right {
    match (path.trim_start_matches(HOME), is_read) {
        ("" | "/" | "/api" | "/link/qr", true) | ("/sign-out", false) => Right::AnyKey,
        ("", false) => Right::Create,
        ("/link" | "/link/history", true) => Right::Read,
        ("/link/edit" | "/links", _) => Right::Change,
        ("/overview" | "/operations", true) => Right::Oversee,
        _ => Right::Administer,
    }
}

/// Refuses posts from other sites, and tells the browser to run nothing but our own files.
pub async fn same_origin(node: State, request: Request, next: Next) -> Response {
    let mut response = if request.method().is_safe() || is_from_our_page(&node, request.headers()) {
        next.run(request).await
    } else {
        Problem::forbidden("this form was not sent from a page of the console").into_response()
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
    ] {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

/// No page can set either header. Browsers send the first only over HTTPS and to localhost.
fn is_from_our_page(node: &Node, headers: &HeaderMap) -> bool {
    if let Some(site) = headers.get("sec-fetch-site") {
        return site == "same-origin";
    }
    let Some(origin) = headers.get(ORIGIN).and_then(|origin| origin.to_str().ok()) else {
        return false;
    };
    let is_of_host = |(_, host): (_, &str)| headers.get(HOST).is_some_and(|asked| asked == host);
    // A proxy may have changed `Host`.
    origin.split_once("://").is_some_and(is_of_host)
        || node.registry.base_url().origin().ascii_serialization() == origin
}

/// Checks the session and the role, and turns a problem into a page.
pub async fn signed_in(node: State, mut request: Request, next: Next) -> Response {
    let cookies = request
        .headers()
        .get(COOKIE)
        .map_or(&[][..], HeaderValue::as_bytes);
    let mut caller = session::check(*node, cookies).await;
    // Another node may have made or rotated the key a moment ago.
    if caller.is_err()
        && session::cookie_in(cookies, session::COOKIE).is_some()
        && node.catch_up().await.is_ok()
    {
        caller = session::check(*node, cookies).await;
    }
    let (uri, is_read) = (request.uri(), request.method().is_safe());
    let Ok(caller) = caller else {
        let here = uri.path_and_query().filter(|here| is_read && *here != HOME);
        return go_to(&address(
            sign_in::PATH,
            &[("next", here.map_or("", |here| here.as_str()))],
        ))
        .into_response();
    };

    let user = User::new(&node, caller, uri, cookies);
    let admitted = right_for(uri.path(), is_read).check(&caller);
    let admitted = admitted.and_then(|()| {
        if is_read {
            Ok(())
        } else {
            node.limits.admit_key(&caller)
        }
    });
    request.extensions_mut().insert(user.clone());
    let mut response = match admitted {
        Ok(()) => next.run(request).await,
        Err(problem) => problem.into_response(),
    };
    if let Some(problem) = response.extensions_mut().remove::<Problem>() {
        response = render(
            problem.status(),
            &ProblemPage {
                user: &user,
                problem,
            },
        )
        .into_response();
    }
    if user.notice.is_some() && response.status() != StatusCode::SEE_OTHER {
        response
            .headers_mut()
            .append(SET_COOKIE, session::cookie(NOTICE, "", 0, false));
    }
    response
}

#[derive(Template)]
#[template(path = "problem.html")]
struct ProblemPage<'a> {
    user: &'a User,
    problem: Problem,
}
