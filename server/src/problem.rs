//! Errors as clients see them: RFC 9457 problems.

use std::borrow::Cow;
use std::fmt::Display;
use std::time::Duration;

use http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

use crate::store::StoreError;

/// What went wrong with a request, and how to fix it.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Problem {
    /// Always `about:blank`: the status tells the kind.
    r#type: &'static str,
    title: &'static str,
    status: u16,
    /// Names the field at fault, and the fix.
    #[schema(value_type = String)]
    pub detail: Cow<'static, str>,
    #[serde(skip)]
    pub retry_after_seconds: Option<u64>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<Cow<'static, str>>) -> Self {
        Self {
            r#type: "about:blank",
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            detail: detail.into(),
            retry_after_seconds: None,
        }
    }

    pub fn bad_request(detail: impl Into<Cow<'static, str>>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub fn bad_field(field: &str, cause: impl Display) -> Self {
        Self::bad_request(format!("{field}: {cause}"))
    }

    pub fn not_found(detail: impl Into<Cow<'static, str>>) -> Self {
        Self::new(StatusCode::NOT_FOUND, detail)
    }

    pub fn forbidden(detail: impl Into<Cow<'static, str>>) -> Self {
        Self::new(StatusCode::FORBIDDEN, detail)
    }

    pub fn conflict(detail: impl Into<Cow<'static, str>>) -> Self {
        Self::new(StatusCode::CONFLICT, detail)
    }

    pub fn no_such_link() -> Self {
        Self::not_found("there is no link with this code")
    }

    pub fn unavailable(detail: impl Into<Cow<'static, str>>) -> Self {
        Self {
            retry_after_seconds: Some(1),
            ..Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
        }
    }

    pub fn overloaded() -> Self {
        Self::unavailable("the server has more work than it can take; try again shortly")
    }

    pub fn too_many_requests(subject: &str, wait: Duration) -> Self {
        let seconds = wait.as_secs_f64().ceil() as u64;
        let detail = format!("this {subject} is over its rate limit; try again in {seconds} s");
        Self {
            retry_after_seconds: Some(seconds),
            ..Self::new(StatusCode::TOO_MANY_REQUESTS, detail)
        }
    }

    pub fn internal() -> Self {
        Self::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            "the server failed; its log has the cause",
        )
    }

    pub fn status(&self) -> StatusCode {
        StatusCode::from_u16(self.status).expect("it was made from one")
    }
}

/// The cause stays in the log: it may name hosts and files.
impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        tracing::warn!("a request failed in the store: {error}");
        Self::unavailable("the database is not available; try again shortly")
    }
}

impl From<tokio::task::JoinError> for Problem {
    fn from(_: tokio::task::JoinError) -> Self {
        Self::internal()
    }
}

impl From<hopwire_core::link::DetailsError> for Problem {
    fn from(error: hopwire_core::link::DetailsError) -> Self {
        Self::bad_request(error.to_string())
    }
}
