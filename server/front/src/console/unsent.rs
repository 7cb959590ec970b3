//! A form that could not be acted on. The page carries it, so that nothing has to be typed again.

use askama::Template;
use http::StatusCode;
use http::header::RETRY_AFTER;

use super::form::Form;
use super::{Answer, assets, inside, render};
use crate::problem::Problem;

#[derive(Template)]
#[template(path = "unsent.html")]
struct Page {
    problem: Option<Problem>,
    address: String,
    form: Option<Form>,
}

/// Offers to send the form to `address` again. With no problem, the user has just signed in.
pub fn page(problem: Option<Problem>, address: &str, form: Option<Form>) -> Answer {
    let status = problem.as_ref().map_or(StatusCode::OK, Problem::status);
    let wait = problem.as_ref().and_then(|it| it.retry_after_seconds());
    let page = Page {
        problem,
        address: inside(address),
        form,
    };
    let reply = render(status, &page)?;
    Ok(match wait {
        Some(seconds) => reply.with_header(RETRY_AFTER, seconds.into()),
        None => reply,
    })
}
