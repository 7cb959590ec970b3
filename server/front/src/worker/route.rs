//! Sends each request down the shortest path that can answer it.

use std::cell::Cell;
use std::net::IpAddr;
use std::path::Path;

use axum::body::Body;
use hopwire_core::pool::Slot;
use hopwire_core::{Domain, Error, ErrorKind, Result};
use tower::ServiceExt;

use super::Worker;
use super::listeners::Serves;
use crate::Front;
use crate::api::{self, Area};
use crate::budget::SMALL_BODY_BYTES;
use crate::http::{Head, Reply, ReplyStyle, pages, to_request};
use crate::metrics::Timer;
use crate::problem::Problem;

pub struct Request<'a> {
    pub head: Head<'a>,
    /// What the head was parsed from.
    pub bytes: &'a [u8],
    pub peer: IpAddr,
    pub serves: Serves,
    pub style: ReplyStyle,
    /// The connection's guess at the domain of its next visit.
    pub last_domain: &'a Cell<Domain>,
}

/// A request that has to wait for something.
pub enum Slow {
    Visit(Option<Timer>),
    Api(Area),
    Challenge(&'static Path),
}

impl Worker {
    /// Answers a visit from memory, or says what else the request needs.
    #[inline]
    pub(super) fn answer_at_once(&self, request: &Request<'_>, out: &mut Vec<u8>) -> Option<Slow> {
        let Request { head, style, .. } = request;
        let area = Area::of(head.path);
        if area != Some(Area::Probe)
            && let Err(error) = self
                .front
                .service
                .access
                .admit_address(|| self.client_of(request))
        {
            self.reply(&pages::failure(error.into(), head.wants_html()), style, out);
            return None;
        }
        match (area, head.method) {
            (Some(Area::Probe), _) => Some(Slow::Api(Area::Probe)),
            _ if request.serves == Serves::WayToHttps => self.show_way_to_https(area, request, out),
            (Some(_), _) if request.serves == Serves::Visits && head.path != pages::STYLESHEET => {
                self.reply(pages::not_found(head.wants_html()), style, out);
                None
            }
            (Some(area), _) => Some(Slow::Api(area)),
            (None, "GET" | "HEAD" | "POST" | "PUT" | "PATCH" | "DELETE") => {
                let timer = self.traffic.start_visit();
                if !self.visit_at_once(request, out) {
                    return Some(Slow::Visit(timer));
                }
                self.traffic.end_visit(timer);
                None
            }
            (None, _) => {
                self.reply(&super::visit::only_visits(), style, out);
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
            Slow::Api(area) => self.call_api(area, request, body).await,
            Slow::Challenge(webroot) => self
                .show_challenge(webroot, request.head.path)
                .await
                .map_err(Problem::from),
        };
        self.reply(&reply.unwrap_or_else(Reply::from), &request.style, out);
    }

    pub(super) fn reply(&self, reply: &Reply, style: &ReplyStyle, out: &mut Vec<u8>) {
        self.traffic.count(reply.status);
        reply.write(style, out);
    }

    /// Only someone who is known may make the server hold a large body.
    pub(super) async fn admit_large_body(&self, bytes: &[u8], serves: Serves) -> Result<()> {
        let (head, Front { service, tasks, .. }) = (Head::parse(bytes).ok().flatten(), self.front);
        let head = head.ok_or_else(Error::internal)?;
        match Area::of(head.path) {
            _ if serves != Serves::Everything => Err(ErrorKind::TooLarge
                .because("this port does not serve the API, and takes no large body")),
            Some(Area::Console) => {
                let cookies = crate::client::last_header(bytes, "cookie").unwrap_or_default();
                tasks
                    .run(crate::console::check_session(service, cookies))
                    .await
            }
            _ => service.access.identify(head.api_key).await.map(drop),
        }
    }

    /// Creates and acquires stay on the worker; all else goes to the router on the runtime.
    async fn call_api(
        &self,
        area: Area,
        request: &Request<'_>,
        body: &[u8],
    ) -> Result<Reply, Problem> {
        let (head, front, slot) = (&request.head, self.front, Slot::Worker(self.index));
        let is_create = (head.method, head.path) == ("POST", api::create::PATH);
        let (service, may_be_anonymous) = (front.service, is_create && head.api_key.is_none());
        let anonymous =
            may_be_anonymous.then(|| service.access.admit_anonymous(self.client_of(request)));
        let caller = match anonymous.flatten() {
            Some(admitted) => Some(admitted?),
            None if area == Area::Keyed => Some(service.access.admit(head.api_key).await?),
            None => None,
        };
        match caller {
            Some(caller) if is_create && body.len() <= SMALL_BODY_BYTES && head.query.is_none() => {
                api::create::one(service, &caller, slot, head.idempotency_key, body).await
            }
            Some(caller)
                if head.path == api::pool::ACQUIRE_PATH
                    && matches!(head.method, "GET" | "POST") =>
            {
                api::pool::acquire_from(service, &caller, slot, head.query).await
            }
            _ => {
                let _turn = match front.budget.call(caller.is_some()) {
                    Err(error) if area != Area::Probe => return Err(error.into()),
                    turn => turn,
                };
                let _share = front.budget.work_on(body).await;
                let mut call = to_request(head, request.bytes, Body::from(body.to_vec()))?;
                caller.map(|caller| call.extensions_mut().insert(caller));
                call.extensions_mut().insert(self.client_of(request));
                let router = self.router.clone();
                let answer = async {
                    let Ok(response) = router.oneshot(call).await;
                    Reply::from_response(response).await
                };
                Ok(front.tasks.run(answer).await?)
            }
        }
    }

    #[inline]
    pub(super) fn client_of(&self, request: &Request<'_>) -> IpAddr {
        crate::client::address(
            request.peer,
            &request.head.forwarded_for,
            &self.front.settings.trusted_proxies,
        )
    }
}
