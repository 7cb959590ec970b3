//! A visit to a short URL, from the link that was found to the bytes of the answer.

use hopwire_core::clicks::{Country, Subject};

use hopwire_core::steering::{Choice, USUAL_STATUS, Visitor};
use http::{HeaderValue, StatusCode};
use jiff::Timestamp;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Worker;
use super::gates::{Gates, Pass};
use super::route::Request;
use crate::http::{Head, Reply, pages};

use crate::problem::Problem;
use crate::redirect::{self, Answer, Scratch};
use crate::registry::{Site, Tables};

impl Worker {
    /// Answers from memory, with no allocation. False if the visit needs more than that.
    #[inline]
    pub(super) fn visit_at_once(&self, request: &Request<'_>, out: &mut Vec<u8>) -> bool {
        let (view, scratch) = (
            &mut *self.tables.borrow_mut(),
            &mut *self.scratch.borrow_mut(),
        );
        let tables = view.load();
        let domain = tables.domains.of_request(request.head.host).domain;
        request.last_domain.set(domain);
        redirect::at_once(self.node, domain, &request.head.path[1..], scratch)
            .is_some_and(|answer| self.answer_visit(&answer, scratch, None, tables, request, out))
    }

    pub(super) async fn visit_in_full(
        &self,
        request: &Request<'_>,
        body: &[u8],
        out: &mut Vec<u8>,
    ) {
        let (head, registry, scratch) =
            (&request.head, &self.node.registry, &mut Scratch::default());
        self.traffic.count_slow_visit();
        let visit = async {
            let answer = redirect::in_full(self.node, head.host, &head.path[1..], scratch).await?;
            if !self.answer_visit(&answer, scratch, None, &registry.now(), request, out) {
                match self.pass_gates(scratch.record(), request, body).await? {
                    Gates::Open(pass) => drop(self.answer_visit(
                        &answer,
                        scratch,
                        Some(&pass),
                        &registry.now(),
                        request,
                        out,
                    )),
                    Gates::UsedUp => self.refuse(&Answer::Gone, &registry.now(), request, out),
                    Gates::Ask(page) => self.reply(&page, &request.manner, out),
                }
            }
            Ok(())
        };
        if let Err(problem) = visit.await {
            self.reply(
                &pages::failure(problem, head.wants_html()),
                &request.manner,
                out,
            );
        }
    }

    /// False, with nothing written, if the link has gates that the visit has not passed.
    #[inline]
    fn answer_visit(
        &self,
        answer: &Answer<'_>,
        scratch: &Scratch,
        pass: Option<&Pass>,
        tables: &Tables,
        request: &Request<'_>,
        out: &mut Vec<u8>,
    ) -> bool {
        let Request { head, manner, .. } = request;
        let Answer::Live { rest } = answer else {
            self.refuse(answer, tables, request, out);
            return true;
        };
        let record = scratch.record();
        let (steering, subject, target) = (record.steering(), record.subject(), record.target());
        if record
            .site_file_creator()
            .is_some_and(|key| !tables.keys.is_admin(key))
        {
            self.refuse(&Answer::NotFound, tables, request, out);
            return true;
        }
        // The whole link stops, or a rule could show checkers one target and victims another.
        if !tables.blocked.is_empty()
            && steering
                .rule_targets()
                .chain([target])
                .any(|target| tables.blocked.covers(target))
        {
            self.refuse(&Answer::Gone, tables, request, out);
            return true;
        }
        let status = match (steering.is_gated(), head.method == "POST") {
            (true, _) if pass.is_none() => return false,
            (_, false) => steering.status(),
            // Any other status could make the browser post the password on to the target.
            (true, true) => 303,
            // The link lost its password or its limit while the browser showed the form.
            (false, true) if head.wants_html() => 303,
            (false, true) => {
                self.reply(&only_visits(), manner, out);
                return true;
            }
        };
        let chosen = steering.choose(
            &Guest {
                worker: self,
                request,
                subject,
            },
            Timestamp::now,
        );
        let Choice { target, variant } = chosen.unwrap_or(Choice { target, variant: 0 });
        self.redirect(
            status,
            |out| steering.write_location(target, rest, head.query.unwrap_or_default(), out),
            request,
            out,
        );
        if let Some(clicks) = self
            .clicks
            .as_ref()
            .filter(|_| !manner.is_head && !head.is_prefetch)
        {
            let record = |head: &Head<'_>| {
                clicks.record(subject, variant, head, request.bytes, request.peer)
            };
            match pass {
                Some(Pass {
                    is_repeat: true, ..
                }) => {}
                Some(Pass {
                    referrer: Some(site),
                    ..
                }) => record(&Head {
                    referrer: site.as_bytes(),
                    ..*head
                }),
                _ => record(head),
            }
        }
        true
    }

    /// There is no link to follow: the domain's fall-back, a page, or a problem.
    fn refuse(
        &self,
        answer: &Answer<'_>,
        tables: &Tables,
        request: &Request<'_>,
        out: &mut Vec<u8>,
    ) {
        let (head, wants_html) = (&request.head, request.head.wants_html());
        let Site {
            fallbacks,
            is_removed,
            ..
        } = tables.domains.of_request(head.host);
        if *is_removed {
            return self.reply(pages::gone(wants_html), &request.manner, out);
        }
        let (fallback, reply) = match answer {
            Answer::Gone => (&fallbacks.expired_url, pages::gone(wants_html)),
            _ => (&fallbacks.not_found_url, pages::not_found(wants_html)),
        };
        let home = fallbacks.home_url.as_ref().filter(|_| head.path == "/");
        match home
            .or(fallback.as_ref().filter(|_| wants_html))
            .map(String::as_bytes)
        {
            Some(url) if !tables.blocked.covers(url) => {
                self.redirect(USUAL_STATUS, |out| out.extend_from_slice(url), request, out)
            }
            _ => self.reply(reply, &request.manner, out),
        }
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
        request.manner.write_redirect(status, write_location, out);
    }
}

struct Guest<'a> {
    worker: &'a Worker,
    request: &'a Request<'a>,
    subject: Subject,
}

impl Visitor for Guest<'_> {
    fn user_agent(&self) -> &[u8] {
        self.request.head.user_agent
    }

    fn accept_language(&self) -> &[u8] {
        self.request.head.accept_language
    }

    fn query(&self) -> &str {
        self.request.head.query.unwrap_or_default()
    }

    fn country(&self) -> Option<Country> {
        let Request {
            head, bytes, peer, ..
        } = self.request;
        let in_header =
            crate::client::country_header(self.worker.node.settings(), *peer, &bytes[..head.len]);
        let in_file = || {
            self.worker
                .countries
                .borrow_mut()
                .as_mut()?
                .locate(self.worker.client_of(self.request))
        };
        Country::parse(in_header).or_else(in_file)
    }

    fn identity(&self) -> u64 {
        let seed = self.worker.split_seed ^ self.subject.link.0;
        let network = crate::client::subscriber(self.worker.client_of(self.request));
        xxh3_64_with_seed(
            self.user_agent(),
            xxh3_64_with_seed(&network.to_le_bytes(), seed),
        )
    }
}

#[cold]
pub(super) fn only_visits() -> Reply {
    let problem = Problem::new(
        StatusCode::METHOD_NOT_ALLOWED,
        "a short URL takes GET and HEAD; links are made at /api/v1/links",
    );
    Reply::from(problem).with_header(http::header::ALLOW, HeaderValue::from_static("GET, HEAD"))
}
