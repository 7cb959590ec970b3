//! The plain port of a server that has HTTPS.

use std::path::Path;

use hopwire_core::{ErrorKind, Result};
use http::StatusCode;

use super::Worker;
use super::route::{Request, Slow};
use crate::api::Area;
use crate::http::Reply;
use crate::tls::acme;

impl Worker {
    pub(super) fn show_way_to_https(
        &self,
        area: Option<Area>,
        request: &Request<'_>,
        out: &mut Vec<u8>,
    ) -> Option<Slow> {
        let (Request { head, style, .. }, front) = (request, self.front);
        if let Some(webroot) = &front.settings.acme_webroot
            && acme::is_challenge(head.path)
        {
            return Some(Slow::Challenge(webroot));
        }
        // A redirect would hide from a program that it sends its key in the clear.
        if area == Some(Area::Keyed) {
            let detail = match front.settings.admin_listen {
                Some(_) => "the API is on the admin port".into(),
                None => format!(
                    "the API needs HTTPS: use {}",
                    front.service.domains.base_url()
                ),
            };
            self.reply(&ErrorKind::Forbidden.because(detail).into(), style, out);
            return None;
        }
        let status = match head.method {
            "GET" | "HEAD" => StatusCode::MOVED_PERMANENTLY,
            _ => StatusCode::PERMANENT_REDIRECT,
        };
        // The host is always one of ours, whatever the request names.
        let base = front.service.visits.base_url_of(head.host);
        let mark = head.query.map_or("", |_| "?");
        let parts = [&base, &head.path[1..], mark, head.query.unwrap_or_default()];
        let write = |out: &mut Vec<u8>| out.extend(parts.into_iter().flat_map(str::bytes));
        self.redirect(status.as_u16(), write, request, out);
        None
    }

    pub(super) async fn show_challenge(&self, webroot: &'static Path, path: &str) -> Result<Reply> {
        let _turn = self.front.budget.call(false)?;
        let path = path.to_owned();
        let answer = async move { acme::answer(webroot, &path).await };
        self.front.tasks.run(answer).await
    }
}
