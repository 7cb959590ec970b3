//! Sends each request down the shortest path that can answer it.

use std::net::IpAddr;

use axum::body::Body;
use hopwire_core::Domain;
use hopwire_core::memory::decode_path;
use http::{HeaderValue, StatusCode};
use tower::ServiceExt;

use super::Worker;
use super::connection::SMALL_BODY_BYTES;
use crate::api::{self, Access};
use crate::http::{Head, Manner, Reply, pages, to_request};
use crate::pool::Slot;
use crate::problem::Problem;
use crate::redirect::{self, Answer};

pub struct Request<'a> {
    pub head: &'a Head<'a>,
    /// What the head was parsed from.
    pub bytes: &'a [u8],
    pub body: &'a [u8],
    pub peer: IpAddr,
    pub manner: Manner,
}

/// A request that has to wait for something.
pub enum Slow {
    Visit,
    Api(Access),
}

impl Worker {
    /// Answers a visit from memory, with no allocation, or says what else the request needs.
    #[inline]
    pub(super) fn answer_at_once(
        &self,
        request: &Request<'_>,
        scratch: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) -> Option<Slow> {
        let (Request { head, manner, .. }, node) = (request, self.node);
        let access = Access::of(head.path);
        if access != Some(Access::Probe)
            && let Err(problem) = node.limits.admit_address(|| self.client_of(request))
        {
            self.reply(&pages::try_again(problem, head.wants_html()), manner, out);
            return None;
        }
        if let Some(access) = access {
            return Some(Slow::Api(access));
        }
        if head.method != "GET" && !manner.is_head {
            self.reply(&only_visits(), manner, out);
            return None;
        }
        let start = out.len();
        let answer = match decode_path(&head.path[1..], scratch) {
            Some(code) => redirect::at_once(node, Domain::DEFAULT, code, |target| {
                manner.write_redirect(target, out)
            }),
            None => Some(Answer::NotFound),
        };
        let Some(answer) = answer else {
            out.truncate(start);
            return Some(Slow::Visit);
        };
        self.finish_visit(answer, request, out);
        None
    }

    pub(super) async fn answer_in_full(
        &self,
        slow: Slow,
        request: &Request<'_>,
        scratch: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) {
        let Request { head, manner, .. } = request;
        match slow {
            Slow::Api(access) => self.reply(
                &self
                    .call_api(access, request)
                    .await
                    .unwrap_or_else(Reply::from),
                manner,
                out,
            ),
            Slow::Visit => {
                self.traffic.count_slow_visit();
                let (code, mut target) = (
                    decode_path(&head.path[1..], scratch).unwrap_or_default(),
                    Vec::new(),
                );
                match redirect::in_full(self.node, Domain::DEFAULT, code, &mut target).await {
                    Ok(answer) => {
                        if let Answer::Redirect(_) = answer {
                            manner.write_redirect(&target, out);
                        }
                        self.finish_visit(answer, request, out);
                    }
                    Err(problem) => {
                        self.reply(&pages::try_again(problem, head.wants_html()), manner, out)
                    }
                }
            }
        }
    }

    pub(super) fn reply(&self, reply: &Reply, manner: &Manner, out: &mut Vec<u8>) {
        self.traffic.count(reply.status);
        reply.write(manner, out);
    }

    /// A redirect is already in `out`.
    #[inline]
    fn finish_visit(&self, answer: Answer, request: &Request<'_>, out: &mut Vec<u8>) {
        let Request { head, manner, .. } = request;
        match answer {
            Answer::Redirect(link) => {
                self.traffic.count(StatusCode::FOUND);
                if let Some(clicks) = self.clicks.as_ref().filter(|_| !manner.is_head) {
                    clicks.record(link, head, request.bytes, request.peer);
                }
            }
            Answer::Gone => self.reply(pages::gone(head.wants_html()), manner, out),
            Answer::NotFound => self.reply(pages::not_found(head.wants_html()), manner, out),
        }
    }

    /// Creates and acquires stay on the worker; all else goes to the router on the runtime.
    async fn call_api(&self, access: Access, request: &Request<'_>) -> Result<Reply, Problem> {
        let (Request { head, body, .. }, node, slot) =
            (request, self.node, Slot::Worker(self.index));
        let caller = (access == Access::Keyed)
            .then(|| api::admit(node, head.api_key))
            .transpose()?;
        match (head.method, head.path, caller) {
            ("POST", api::create::PATH, Some(caller))
                if body.len() <= SMALL_BODY_BYTES && head.query.is_none() =>
            {
                api::create::one(node, slot, caller, head.idempotency_key, body).await
            }
            ("GET" | "POST", api::pool::ACQUIRE_PATH, Some(_)) => {
                api::pool::acquire_from(node, slot, head.query).await
            }
            _ => {
                let mut call = to_request(head, request.bytes, Body::from(body.to_vec()))?;
                caller.map(|caller| call.extensions_mut().insert(caller));
                let router = self.router.clone();
                node.tasks
                    .run(async {
                        let Ok(response) = router.oneshot(call).await;
                        Reply::from_response(response).await
                    })
                    .await
            }
        }
    }

    #[inline]
    fn client_of(&self, request: &Request<'_>) -> IpAddr {
        crate::client::address(
            request.peer,
            &request.head.forwarded_for,
            &self.node.settings().trusted_proxies,
        )
    }
}

#[cold]
fn only_visits() -> Reply {
    let problem = Problem::new(
        StatusCode::METHOD_NOT_ALLOWED,
        "a short URL takes GET and HEAD; links are made at /api/v1/links",
    );
    Reply::from(problem).with_header(http::header::ALLOW, HeaderValue::from_static("GET, HEAD"))
}
