//! What a visitor sees when there is no redirect: a small page, or a problem for a program.

use std::sync::LazyLock;

use hopwire_core::{Error, ErrorKind};
use hopwire_service::visits::GateForm;
use http::StatusCode;

use super::Reply;
use crate::problem::Problem;

/// The one file of the console that visitors need.
pub const STYLESHEET: &str = "/admin/visitor.css";
const HTML: &str = "text/html; charset=utf-8";

/// Small, since a flood of unknown codes is answered with it. A stylesheet that browsers keep has
/// the looks, and the page reads well without it.
macro_rules! page {
    ($title:literal, $($text:literal),+) => {
        concat!(
            "<!doctype html><html lang=en><meta name=viewport content=\"width=device-width\"><title>",
            $title,
            "</title><link rel=stylesheet href=/admin/visitor.css><main><h1>",
            $title,
            "</h1><p>",
            $($text),+
        )
        .as_bytes()
    };
}

struct Refusal {
    page: Reply,
    problem: Reply,
}

impl Refusal {
    fn new(error: Error, page: &'static [u8]) -> Self {
        let problem = Problem::from(error);
        Self {
            page: Reply::new(problem.status(), HTML, page),
            problem: problem.into(),
        }
    }

    fn reply(&self, wants_html: bool) -> &Reply {
        if wants_html {
            &self.page
        } else {
            &self.problem
        }
    }
}

pub fn not_found(wants_html: bool) -> &'static Reply {
    static REFUSAL: LazyLock<Refusal> = LazyLock::new(|| {
        Refusal::new(
            Error::no_such_link(),
            page!("Link not found", "Check the address: capitals matter."),
        )
    });
    REFUSAL.reply(wants_html)
}

pub fn gone(wants_html: bool) -> &'static Reply {
    static REFUSAL: LazyLock<Refusal> = LazyLock::new(|| {
        let problem = ErrorKind::Gone.because("this link has expired or been removed");
        Refusal::new(
            problem,
            page!("This link is gone", "It has expired or been removed."),
        )
    });
    REFUSAL.reply(wants_html)
}

/// Any other reason why a visit got no redirect.
pub fn failure(problem: Problem, wants_html: bool) -> Reply {
    if !wants_html {
        return problem.into();
    }
    let page = page!(
        "Try again in a moment",
        "This link cannot be opened just now."
    );
    let reply = Reply::new(problem.status(), HTML, page);
    match problem.retry_after_seconds() {
        Some(seconds) => reply.with_header(http::header::RETRY_AFTER, seconds.into()),
        None => reply,
    }
}

/// For a link with a click limit, when the request may not be a person's.
pub fn open_button(form: &GateForm) -> Reply {
    let page = page!(
        "Open this link",
        "It can be opened only a limited number of times.",
        "<form method=post><button>Open</button>"
    );
    gate(StatusCode::OK, page, form)
}

pub fn password_form(form: &GateForm, was_wrong: bool) -> Reply {
    macro_rules! form {
        ($text:literal) => {
            page!(
                "This link needs a password",
                $text,
                "<form method=post><input type=password name=password maxlength=1024 aria-label=Password placeholder=Password required autofocus> ",
                "<button>Open</button>"
            )
        };
    }
    let (status, page) = match was_wrong {
        true => (
            StatusCode::FORBIDDEN,
            form!("<strong role=alert>That password is wrong. Try again.</strong>"),
        ),
        false => (
            StatusCode::OK,
            form!("Whoever sent you the link should have it."),
        ),
    };
    gate(status, page, form)
}

/// Another site must not frame the page and trick a visitor into pressing its button.
fn gate(status: StatusCode, start: &[u8], form: &GateForm) -> Reply {
    let page = [
        start,
        super::gate_form::hidden_fields(form).as_bytes(),
        b"</form>",
    ]
    .concat();
    Reply::new(status, HTML, page).with_header(
        http::header::X_FRAME_OPTIONS,
        http::HeaderValue::from_static("DENY"),
    )
}
