//! Answers, written straight into a connection's buffer.

use core::fmt::NumBuffer;
use std::borrow::Cow;

use axum::response::{IntoResponse, Response};
use hopwire_base::json;
use hopwire_core::{Error, Result};
use http::header::{CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use serde::Serialize;

use super::Head;
use crate::problem::Problem;

/// What the request and the connection decide about an answer.
#[derive(Clone, Copy)]
pub struct ReplyStyle {
    pub date: [u8; 29],
    pub is_head: bool,
    pub is_http_10: bool,
    pub keep_alive: bool,
}

impl ReplyStyle {
    #[inline]
    pub fn of(head: &Head<'_>, date: [u8; 29]) -> Self {
        Self {
            date,
            is_head: head.method == "HEAD",
            is_http_10: head.is_http_10,
            keep_alive: head.keep_alive,
        }
    }

    /// For a request that could not be read.
    pub fn closing(date: [u8; 29]) -> Self {
        Self {
            date,
            is_head: false,
            is_http_10: false,
            keep_alive: false,
        }
    }

    #[inline]
    pub fn write_redirect(
        &self,
        status: StatusCode,
        write_location: impl FnOnce(&mut Vec<u8>),
        out: &mut Vec<u8>,
    ) {
        match status {
            StatusCode::FOUND => out.extend_from_slice(b"HTTP/1.1 302 Found\r\nLocation: "),
            _ => put(
                out,
                [
                    "HTTP/1.1 ",
                    status.as_str(),
                    " ",
                    status.canonical_reason().unwrap_or_default(),
                    "\r\nLocation: ",
                ],
            ),
        }
        write_location(out);
        out.extend_from_slice(b"\r\nCache-Control: no-store\r\nContent-Length: 0\r\nDate: ");
        self.end_head(out);
    }

    /// Writes the date's value and whatever follows it.
    #[inline]
    fn end_head(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.date);
        match (self.keep_alive, self.is_http_10) {
            (true, false) => out.extend_from_slice(b"\r\n\r\n"),
            (true, true) => out.extend_from_slice(b"\r\nConnection: keep-alive\r\n\r\n"),
            (false, _) => out.extend_from_slice(b"\r\nConnection: close\r\n\r\n"),
        }
    }
}

/// Any answer but a redirect.
pub struct Reply {
    pub status: StatusCode,
    content_type: Option<&'static str>,
    /// Seldom any, and an empty map allocates nothing.
    headers: HeaderMap,
    body: Cow<'static, [u8]>,
}

impl Reply {
    pub fn new(
        status: StatusCode,
        content_type: &'static str,
        body: impl Into<Cow<'static, [u8]>>,
    ) -> Self {
        Self {
            status,
            content_type: Some(content_type),
            headers: HeaderMap::new(),
            body: body.into(),
        }
    }

    pub fn json(status: StatusCode, value: &impl Serialize) -> Self {
        let mut body = Vec::with_capacity(512);
        json::write(&mut body, value);
        Self::new(status, "application/json", body)
    }

    pub fn ok(value: &impl Serialize) -> Self {
        Self::json(StatusCode::OK, value)
    }

    pub fn with_header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.append(name, value);
        self
    }

    pub async fn from_response(response: Response) -> Result<Self> {
        let (mut parts, body) = response.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX)
            .await
            .map_err(|_| Error::internal())?;
        parts.headers.remove(CONTENT_LENGTH);
        Ok(Self {
            status: parts.status,
            content_type: None,
            headers: parts.headers,
            body: Vec::from(body).into(),
        })
    }

    pub fn write(&self, style: &ReplyStyle, out: &mut Vec<u8>) {
        put(
            out,
            [
                "HTTP/1.1 ",
                self.status.as_str(),
                " ",
                self.status.canonical_reason().unwrap_or_default(),
            ],
        );
        if let Some(content_type) = self.content_type {
            put(out, ["\r\nContent-Type: ", content_type]);
        }
        for (name, value) in &self.headers {
            put(out, ["\r\n", name.as_str(), ": "]);
            out.extend_from_slice(value.as_bytes());
        }
        if self.headers.is_empty() || !self.headers.contains_key(CACHE_CONTROL) {
            put(out, ["\r\nCache-Control: no-store"]);
        }
        if self.status != StatusCode::NO_CONTENT {
            put(
                out,
                [
                    "\r\nContent-Length: ",
                    self.body.len().format_into(&mut NumBuffer::new()),
                ],
            );
        }
        put(out, ["\r\nDate: "]);
        style.end_head(out);
        if !style.is_head {
            out.extend_from_slice(&self.body);
        }
    }
}

fn put<const N: usize>(out: &mut Vec<u8>, parts: [&str; N]) {
    parts
        .iter()
        .for_each(|part| out.extend_from_slice(part.as_bytes()));
}

impl From<Problem> for Reply {
    fn from(problem: Problem) -> Self {
        let reply = Self {
            content_type: Some("application/problem+json"),
            ..Self::json(problem.status(), &problem.body())
        };
        match problem.retry_after_seconds() {
            Some(seconds) => reply.with_header(RETRY_AFTER, seconds.into()),
            None if reply.status == StatusCode::UNAUTHORIZED => {
                reply.with_header(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
            }
            None => reply,
        }
    }
}

impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        Problem::from(error).into()
    }
}

impl IntoResponse for Reply {
    fn into_response(mut self) -> Response {
        self.headers.extend(
            self.content_type
                .map(|value| (CONTENT_TYPE, HeaderValue::from_static(value))),
        );
        (self.status, self.headers, axum::body::Body::from(self.body)).into_response()
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        // The console shows it as a page instead.
        (axum::Extension(self.clone()), Reply::from(self)).into_response()
    }
}
