//! Sends each request down the shortest path that can answer it.

use std::cell::Cell;
use std::net::IpAddr;
use std::path::Path;

use axum::body::Body;
use hopwire_core::Domain;
use http::StatusCode;

use tower::ServiceExt;

use super::Worker;

use super::listeners::Serves;
use crate::api::{self, Access};
use crate::budget::SMALL_BODY_BYTES;
use crate::http::{Head, Manner, Reply, pages, to_request};
use crate::metrics::Timer;
use crate::pool::Slot;
use crate::problem::Problem;

pub struct Request<'a> {
    pub head: Head<'a>,
    /// What the head was parsed from.
    pub bytes: &'a [u8],
    pub peer: IpAddr,
    pub serves: Serves,
    pub manner: Manner,
    /// The connection's guess at the domain of its next visit.
    pub last_domain: &'a Cell<Domain>,
}

/// A request that has to wait for something.
pub enum Slow {
    Visit(Option<Timer>),
    Api(Access),
    Challenge(&'static Path),
}

impl Worker {
    /// Answers a visit from memory, or says what else the request needs.
    #[inline]
    pub(super) fn answer_at_once(&self, request: &Request<'_>, out: &mut Vec<u8>) -> Option<Slow> {
        let Request { head, manner, .. } = request;
        let access = Access::of(head.method, head.path);
        if access != Some(Access::Probe)
            && let Err(problem) = self.node.limits.admit_address(|| self.client_of(request))
        {
            self.reply(&pages::failure(problem, head.wants_html()), manner, out);
            return None;
        }
        match (access, head.method) {
            (Some(Access::Probe), _) => Some(Slow::Api(Access::Probe)),
            _ if request.serves == Serves::WayToHttps => {
                self.show_way_to_https(access, request, out)
            }
            (Some(_), _) if request.serves == Serves::Visits && head.path != pages::STYLESHEET => {
                self.reply(pages::not_found(head.wants_html()), manner, out);
                None
            }
            (Some(access), _) => Some(Slow::Api(access)),
            (None, "GET" | "HEAD" | "POST") => {
                let timer = self.traffic.start_visit();
                if !self.visit_at_once(request, out) {
                    return Some(Slow::Visit(timer));
                }
                self.traffic.end_visit(timer);
                None
            }
            (None, _) => {
                self.reply(&super::visit::only_visits(), manner, out);
                None
            }
        }
    }

    pub(super) async fn answer_in_full(
        &self,
        slow: Slow,
        request: &Request<'_>,
        body: &[u8],
        out: &mut Vec<u8>,
    ) {
        let reply = match slow {
            Slow::Visit(timer) => {
                self.visit_in_full(request, body, out).await;
                return self.traffic.end_visit(timer);
            }
            Slow::Api(access) => self.call_api(access, request, body).await,
            Slow::Challenge(webroot) => self.show_challenge(webroot, request.head.path).await,
        };
        self.reply(&reply.unwrap_or_else(Reply::from), &request.manner, out);
    }

    pub(super) fn reply(&self, reply: &Reply, manner: &Manner, out: &mut Vec<u8>) {
        self.traffic.count(reply.status);
        reply.write(manner, out);
    }

    /// Only someone who is known may make the server hold a large body.
    pub(super) async fn admit_large_body(
        &self,
        bytes: &[u8],
        serves: Serves,
    ) -> Result<(), Problem> {
        let head = Head::parse(bytes)?.ok_or_else(Problem::internal)?;
        let caller = match Access::of(head.method, head.path) {
            _ if serves != Serves::Everything => Err(Problem::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                "this port does not serve the API, and takes no large body",
            )),
            Some(Access::Console) => {
                let cookies = crate::client::last_header(bytes, "cookie");
                crate::console::session::check(self.node, cookies.unwrap_or_default()).await
            }
            _ => api::identify(self.node, head.api_key).await,
        };
        caller.map(drop)
    }

    /// Creates and acquires stay on the worker; all else goes to the router on the runtime.
    async fn call_api(
        &self,
        access: Access,
        request: &Request<'_>,
        body: &[u8],
    ) -> Result<Reply, Problem> {
        let (head, node, slot) = (&request.head, self.node, Slot::Worker(self.index));
        let is_create = (head.method, head.path) == ("POST", api::create::PATH);
        let caller = match access {
            Access::Probe | Access::Open | Access::Console => None,
            Access::Keyed(_)
                if is_create && head.api_key.is_none() && node.settings().allow_anonymous =>
            {
                Some(api::admit_anonymous(node, self.client_of(request))?)
            }
            Access::Keyed(right) => Some(api::admit(node, head.api_key, right).await?),
        };
        match caller {
            Some(caller) if is_create && body.len() <= SMALL_BODY_BYTES && head.query.is_none() => {
                api::create::one(node, slot, caller, head.idempotency_key, body).await
            }
            Some(_)
                if head.path == api::pool::ACQUIRE_PATH
                    && matches!(head.method, "GET" | "POST") =>
            {
                api::pool::acquire_from(node, slot, head.query).await
            }
            _ => {
                let _turn = match node.budget.call(caller.is_some()) {
                    Err(problem) if access != Access::Probe => return Err(problem),
                    turn => turn,
                };
                let _share = node.budget.work_on(body).await;
                let mut call = to_request(head, request.bytes, Body::from(body.to_vec()))?;
                caller.map(|caller| call.extensions_mut().insert(caller));
                call.extensions_mut().insert(self.client_of(request));
                let router = self.router.clone();
                let answer = async {
                    let Ok(response) = router.oneshot(call).await;
                    Reply::from_response(response).await
                };
                node.tasks.run(answer).await
            }
        }
    }

    #[inline]
    pub(super) fn client_of(&self, request: &Request<'_>) -> IpAddr {
        crate::client::address(
            request.peer,
            &request.head.forwarded_for,
            &self.node.settings().trusted_proxies,
        )
    }
}
