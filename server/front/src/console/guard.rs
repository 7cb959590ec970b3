//! What every request to the console passes before it reaches a page.

use askama::Template;
use axum::extract::{FromRequest, Request};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use hopwire_core::{Action, Error, ErrorKind, Result};
use hopwire_service::Service;
use hopwire_service::sessions::Session;
use http::header::{self, HOST, ORIGIN, SET_COOKIE};
use http::{HeaderMap, HeaderValue, StatusCode};

use super::form::Form;
use super::user::{NOTICE, User};
use super::{
    Answer, HOME, State, address, assets, cookie, go_to, import, keys, render, sign_in, unsent,
};
use crate::problem::Problem;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// What a page is for. A role that may not do that is not shown the page; the service checks all
/// that the page then does. One that is not named here is for those who manage keys.
pub(super) fn purpose_of(path: &str, is_read: bool) -> Action {
    match (path.trim_start_matches(HOME), is_read) {
        ("" | "/" | "/api" | "/link/qr", true) => Action::ReadOwnKey,
        ("", false) => Action::CreateLink,
        ("/link" | "/link/history", true) => Action::ReadLink,
        ("/link/edit" | "/links", _) => Action::EditLink,
        ("/overview", true) => Action::ReadAllStatistics,
        ("/operations", true) => Action::WatchNode,
        _ => Action::ListKeys,
    }
}

/// Whether a `Cookie` header names a session that holds.
pub fn check_session(
    service: &'static Service,
    cookies: &[u8],
) -> impl Future<Output = Result<()>> + use<> {
    let session = cookie::session_in(service, cookies);
    let fix = "your session has ended; sign in again in another tab, then reload this one";
    async move {
        let caller = match session {
            Some(session) => service.sessions.caller_of(session).await?,
            None => None,
        };
        caller
            .map(drop)
            .ok_or_else(|| ErrorKind::Unidentified.because(fix))
    }
}

/// Refuses posts from other sites, and tells the browser to run nothing but our own files.
pub async fn same_origin(service: State, request: Request, next: Next) -> Response {
    let mut response =
        if request.method().is_safe() || is_from_our_page(&service, request.headers()) {
            next.run(request).await
        } else {
            Problem::from(
                ErrorKind::Forbidden.because("this form was not sent from a page of the console"),
            )
            .into_response()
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
fn is_from_our_page(service: &Service, headers: &HeaderMap) -> bool {
    if let Some(site) = headers.get("sec-fetch-site") {
        return site == "same-origin";
    }
    let Some(origin) = headers.get(ORIGIN).and_then(|origin| origin.to_str().ok()) else {
        return false;
    };
    let is_of_host = |(_, host): (_, &str)| headers.get(HOST).is_some_and(|asked| asked == host);
    // A proxy may have changed `Host`.
    origin.split_once("://").is_some_and(is_of_host)
        || service.domains.base_url().origin().ascii_serialization() == origin
}

/// Checks the session and the role, and turns a problem into a page.
pub async fn signed_in(service: State, mut request: Request, next: Next) -> Response {
    let cookies = cookie::all_in(request.headers());
    let Some(session) = cookie::session_in(&service, cookies) else {
        return ask_to_sign_in(&service, None, request)
            .await
            .into_response();
    };
    let caller = match service.sessions.caller_of(session).await {
        Ok(Some(caller)) => caller,
        Ok(None) => {
            return ask_to_sign_in(&service, Some(session), request)
                .await
                .into_response();
        }
        Err(problem) => return put_off(problem, request).await.into_response(),
    };

    let (uri, is_read) = (request.uri(), request.method().is_safe());
    let user = User::new(&service, session, caller, uri, cookies);
    let allowed = caller.authorize(purpose_of(uri.path(), is_read));
    if allowed.is_ok()
        && !is_read
        && let Err(problem) = service.access.count_request(&caller)
    {
        return put_off(problem, request).await.into_response();
    }
    request.extensions_mut().insert(user.clone());
    let mut response = match allowed {
        Ok(()) => next.run(request).await,
        Err(error) => Problem::from(error).into_response(),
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
    if request.method().is_safe() || uri.path() == import::PATH {
        return Ok((here, None));
    }
    Ok((here, Some(Form::from_request(request, &()).await?)))
}

async fn put_off(error: Error, request: Request) -> Answer {
    let (here, form) = take_apart(request).await?;
    unsent::page(Some(error.into()), &here, form)
}

async fn ask_to_sign_in(service: &Service, ended: Option<Session>, request: Request) -> Answer {
    let (here, form) = take_apart(request).await?;
    let Some(form) = form else {
        let next = if here == HOME { "" } else { &here };
        return Ok(go_to(&address(sign_in::PATH, &[("next", next)])));
    };
    if here == keys::PATH
        && let Some(session) = ended
        && let Some(page) = keys::repeat_own_rotation(service, session, &form).await?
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
