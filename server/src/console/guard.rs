//! What every request to the console passes before it reaches a page.

use askama::Template;
use axum::extract::{FromRequest, Request};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::header::{self, HOST, ORIGIN, SET_COOKIE};
use http::{HeaderMap, HeaderValue, StatusCode};

use super::form::Form;
use super::session::Session;
use super::user::{NOTICE, User};
use super::{
    Answer, HOME, State, address, assets, cookie, go_to, keys, render, sign_in, text, transfer,
    unsent,
};
use crate::api::Right;
use crate::node::Node;
use crate::problem::Problem;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// As in the API, a path that is not named here is for admins alone.
pub(super) fn right_for(path: &str, is_read: bool) -> Right {
    match (path.trim_start_matches(HOME), is_read) {
        ("" | "/" | "/api" | "/link/qr", true) => Right::AnyKey,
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
    let cookies = cookie::all_in(request.headers());
    let Some(session) = Session::in_cookies(cookies) else {
        return ask_to_sign_in(&node, None, request).await.into_response();
    };
    let caller = match session.caller(&node).await {
        Ok(Some(caller)) => caller,
        Ok(None) => {
            return ask_to_sign_in(&node, Some(session), request)
                .await
                .into_response();
        }
        Err(problem) => return put_off(problem, request).await.into_response(),
    };

    let (uri, is_read) = (request.uri(), request.method().is_safe());
    let user = User::new(&node, session, caller, uri, cookies);
    let allowed = right_for(uri.path(), is_read).check(&caller);
    if allowed.is_ok()
        && !is_read
        && let Err(problem) = node.limits.admit_key(&caller)
    {
        return put_off(problem, request).await.into_response();
    }
    request.extensions_mut().insert(user.clone());
    let mut response = match allowed {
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
            .append(SET_COOKIE, cookie::clear(NOTICE));
    }
    response
}

/// Where the request was going, and the form that it posts, if any.
async fn take_apart(request: Request) -> Result<(String, Option<Form>), Problem> {
    let uri = request.uri();
    let here = uri
        .path_and_query()
        .map_or(HOME, |here| here.as_str())
        .into();
    // An import posts a file, and its script says what went wrong.
    if request.method().is_safe() || uri.path() == transfer::IMPORT {
        return Ok((here, None));
    }
    Ok((here, Some(Form::from_request(request, &()).await?)))
}

async fn put_off(problem: Problem, request: Request) -> Answer {
    let (here, form) = take_apart(request).await?;
    unsent::page(Some(problem), &here, form)
}

async fn ask_to_sign_in(node: &Node, ended: Option<Session>, request: Request) -> Answer {
    let (here, form) = take_apart(request).await?;
    let Some(form) = form else {
        let next = if here == HOME { "" } else { &here };
        return Ok(go_to(&address(sign_in::PATH, &[("next", next)])));
    };
    if here == keys::PATH
        && let Some(session) = ended
        && let Some(page) = keys::repeat_own_rotation(node, session, &form).await?
    {
        return Ok(page);
    }
    sign_in::keeping(&here, form)
}

#[derive(Template)]
#[template(path = "problem.html")]
struct ProblemPage<'a> {
    user: &'a User,
    problem: Problem,
}
