//! A visit to a short URL: from its request to the service, and from the outcome to bytes.

use std::net::IpAddr;

use hopwire_core::visit::{self, Method, Outcome};
use hopwire_service::visits::Client;
use http::{HeaderValue, StatusCode};

use super::Worker;
use super::route::Request;
use crate::Problem;
use crate::http::{Reply, gate_form, pages};

impl Worker {
    /// Answers from memory, with no allocation. False if the visit needs more than that.
    #[inline]
    pub(super) fn visit_at_once(&self, request: &Request<'_>, out: &mut Vec<u8>) -> bool {
        let write = |outcome: &Outcome<'_>| self.write_outcome(outcome, request, &[], out);
        (self.visits).at_once(
            &visit_of(request),
            &Sender(self, request),
            request.last_domain,
            write,
        )
    }

    pub(super) async fn visit_in_full(
        &self,
        request: &Request<'_>,
        body: &[u8],
        out: &mut Vec<u8>,
    ) {
        self.traffic.count_slow_visit();
        let write = |outcome: &Outcome<'_>| self.write_outcome(outcome, request, body, out);
        let (visit, sender) = (visit_of(request), Sender(self, request));
        if let Err(error) = self
            .visits
            .in_full(&visit, &sender, gate_form::parse(body), write)
            .await
        {
            self.reply(
                &pages::failure(error.into(), visit.wants_html),
                &request.style,
                out,
            );
        }
    }

    #[inline]
    fn write_outcome(
        &self,
        outcome: &Outcome<'_>,
        request: &Request<'_>,
        body: &[u8],
        out: &mut Vec<u8>,
    ) {
        let head = &request.head;
        let reply = match *outcome {
            Outcome::Redirect(ref to) => {
                return self.redirect(to.status, |out| to.write_location(out), request, out);
            }
            Outcome::NotFound => pages::not_found(head.wants_html()),
            Outcome::Gone => pages::gone(head.wants_html()),
            Outcome::WrongMethod => &only_visits(),
            Outcome::AskPassword { was_wrong: false } => {
                &pages::password_form(&gate_form::blank(head), false)
            }
            Outcome::AskPassword { was_wrong: true } => {
                &pages::password_form(&gate_form::parse(body), true)
            }
            Outcome::AskToOpen => &pages::open_button(&gate_form::blank(head)),
        };
        self.reply(reply, &request.style, out);
    }

    #[inline]
    pub(super) fn redirect(
        &self,
        status: u16,
        write_location: impl FnOnce(&mut Vec<u8>),
        request: &Request<'_>,
        out: &mut Vec<u8>,
    ) {
        let status = StatusCode::from_u16(status).unwrap_or(StatusCode::FOUND);
        self.traffic.count(status);
        request.style.write_redirect(status, write_location, out);
    }
}

#[inline]
fn visit_of<'a>(Request { head, style, .. }: &Request<'a>) -> visit::Request<'a> {
    visit::Request {
        method: match head.method {
            "GET" => Method::Get,
            "POST" => Method::Post,
            _ if style.is_head => Method::Head,
            _ => Method::Other,
        },
        host: head.host,
        path: head.path,
        query: head.query.unwrap_or_default(),
        user_agent: head.user_agent,
        accept_language: head.accept_language,
        referrer: head.referrer,
        wants_html: head.wants_html(),
        is_prefetch: head.is_prefetch,
    }
}

/// Whoever sent a request, as far as the worker's trusted proxies can tell.
struct Sender<'a>(&'a Worker, &'a Request<'a>);

impl Client for Sender<'_> {
    #[inline]
    fn address(&self) -> IpAddr {
        self.0.client_of(self.1)
    }

    #[inline]
    fn country_header(&self) -> &[u8] {
        let Self(
            worker,
            Request {
                head, bytes, peer, ..
            },
        ) = self;
        crate::client::country_header(worker.front.settings, *peer, &bytes[..head.len])
    }
}

#[cold]
pub(super) fn only_visits() -> Reply {
    let detail = "a short URL takes GET and HEAD, and other methods if its status is 307 or 308; links are made at /api/v1/links";
    let problem = Problem::new(StatusCode::METHOD_NOT_ALLOWED, detail);
    Reply::from(problem).with_header(http::header::ALLOW, HeaderValue::from_static("GET, HEAD"))
}
