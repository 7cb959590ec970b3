//! Errors as HTTP clients see them: RFC 9457 problems.

use hopwire_core::{Error, ErrorKind};
use http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

/// An error with its status.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    status: StatusCode,
    pub error: Error,
}

/// What went wrong with a request, and how to fix it.
#[derive(Serialize, ToSchema)]
#[schema(as = Problem)]
pub struct ProblemBody {
    /// Always `about:blank`: the status tells the kind.
    r#type: &'static str,
    title: &'static str,
    status: u16,
    /// Names the field at fault, and the fix.
    detail: String,
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error.kind {
            ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            ErrorKind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            ErrorKind::Unidentified => StatusCode::UNAUTHORIZED,
            ErrorKind::Forbidden => StatusCode::FORBIDDEN,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Gone => StatusCode::GONE,
            ErrorKind::Conflict | ErrorKind::Stale => StatusCode::CONFLICT,
            ErrorKind::MisusedKey => StatusCode::UNPROCESSABLE_ENTITY,
            ErrorKind::RateLimited { .. } => StatusCode::TOO_MANY_REQUESTS,
            ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::CodesSpent => StatusCode::INSUFFICIENT_STORAGE,
            ErrorKind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self { status, error }
    }
}

impl Problem {
    /// For a fault in the use of HTTP itself.
    pub fn new(status: StatusCode, detail: impl Into<std::borrow::Cow<'static, str>>) -> Self {
        Self {
            status,
            error: ErrorKind::Invalid.because(detail),
        }
    }

    pub fn status(&self) -> StatusCode {
        self.status
    }

    pub fn kind(&self) -> ErrorKind {
        self.error.kind
    }

    pub fn detail(&self) -> String {
        self.error.to_string()
    }

    pub fn retry_after_seconds(&self) -> Option<u64> {
        match self.kind() {
            ErrorKind::RateLimited { wait } => Some(wait.as_secs_f64().ceil() as u64),
            kind => (kind == ErrorKind::Unavailable).then_some(1),
        }
    }

    pub fn body(&self) -> ProblemBody {
        let title = self.status.canonical_reason().unwrap_or_default();
        ProblemBody {
            r#type: "about:blank",
            title,
            status: self.status.as_u16(),
            detail: self.detail(),
        }
    }
}
