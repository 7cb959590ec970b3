//! The plain port of a server that has HTTPS.

use std::path::Path;

use http::StatusCode;

use super::Worker;
use super::route::{Request, Slow};
use crate::api::Access;
use crate::http::Reply;
use crate::problem::Problem;
use crate::tls::acme;

impl Worker {
    pub(super) fn show_way_to_https(
        &self,
        access: Option<Access>,
        request: &Request<'_>,
        out: &mut Vec<u8>,
    ) -> Option<Slow> {
        let (Request { head, manner, .. }, node) = (request, self.node);
        if let Some(webroot) = &node.settings().acme_webroot
            && acme::is_challenge(head.path)
        {
            return Some(Slow::Challenge(webroot));
        }
        // A redirect would hide from a program that it sends its key in the clear.
        if matches!(access, Some(Access::Keyed(_))) {
            let detail = match node.settings().admin_listen {
                Some(_) => "the API is on the admin port".into(),
                None => format!("the API needs HTTPS: use {}", node.registry.base_url()),
            };
            self.reply(&Problem::forbidden(detail).into(), manner, out);
            return None;
        }
        let status = match head.method {
            "GET" | "HEAD" => StatusCode::MOVED_PERMANENTLY,
            _ => StatusCode::PERMANENT_REDIRECT,
        };
        // The host is always one of ours, whatever the request names.
        let domains = &node.registry.now().domains;
        let base = domains.base_of(domains.of_request(head.host).domain);
        let mark = head.query.map_or("", |_| "?");
        let parts = [base, &head.path[1..], mark, head.query.unwrap_or_default()];
        let write = |out: &mut Vec<u8>| out.extend(parts.into_iter().flat_map(str::bytes));
        self.redirect(status.as_u16(), write, request, out);
        None
    }

    pub(super) async fn show_challenge(
        &self,
        webroot: &'static Path,
        path: &str,
    ) -> Result<Reply, Problem> {
        let _turn = self.node.budget.call(false)?;
        let path = path.to_owned();
        let answer = async move { acme::answer(webroot, &path).await };
        self.node.tasks.run(answer).await
    }
}
