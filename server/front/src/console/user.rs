//! Who is looking at a page, and from where.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use hopwire_core::{Action, Caller, Error};
use hopwire_service::Service;
use hopwire_service::sessions::Session;
use http::Uri;
use http::request::Parts;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::guard::purpose_of;
use super::{cookie, text};
use crate::problem::Problem;

pub const NOTICE: &str = "hopwire_notice";
/// The script sets it, from the sign-in page on.
const ZONE: &str = "hopwire_zone";

#[derive(Clone)]
pub struct User {
    pub caller: Caller,
    pub(super) session: Session,
    pub name: Arc<str>,
    pub zone: TimeZone,
    /// What their last post did.
    pub notice: Option<String>,
    pub uri: Uri,
}

pub struct MenuItem {
    pub path: &'static str,
    pub label: &'static str,
    pub icon: &'static str,
    pub is_current: bool,
}

impl User {
    pub(super) fn new(
        service: &Service,
        session: Session,
        caller: Caller,
        uri: &Uri,
        cookies: &[u8],
    ) -> Self {
        Self {
            caller,
            session,
            name: service
                .keys
                .me(&caller)
                .map(|me| me.name)
                .unwrap_or_default(),
            zone: zone_named(&cookie::get(cookies, ZONE).unwrap_or_default()),
            notice: cookie::get(cookies, NOTICE).filter(|notice| !notice.is_empty()),
            uri: uri.clone(),
        }
    }

    pub fn may(&self, action: Action) -> bool {
        self.caller.may(action)
    }

    pub fn may_change(&self) -> bool {
        self.may(Action::EditLink)
    }

    pub fn role(&self) -> String {
        text::name_of(&self.caller.role)
    }

    pub fn menu(&self) -> Vec<MenuItem> {
        let items = [
            ("/admin", "Links", "link"),
            ("/admin/overview", "Overview", "chart"),
            ("/admin/transfer", "Import & export", "transfer"),
            ("/admin/domains", "Domains", "globe"),
            ("/admin/keys", "Keys", "key"),
            ("/admin/blocked", "Blocked hosts", "blocked"),
            ("/admin/operations", "Operations", "pulse"),
            ("/admin/api", "API reference", "code"),
        ];
        let here = Some(self.uri.path()).filter(|path| !path.starts_with("/admin/link"));
        items
            .into_iter()
            .filter(|(path, ..)| self.may(purpose_of(path, true)))
            .map(|(path, label, icon)| MenuItem {
                path,
                label,
                icon,
                is_current: path == here.unwrap_or("/admin"),
            })
            .collect()
    }

    pub fn zone_name(&self) -> &str {
        self.zone.iana_name().unwrap_or("UTC")
    }

    pub fn format(&self, time: &Timestamp, pattern: &str) -> String {
        self.zone.to_datetime(*time).strftime(pattern).to_string()
    }

    pub fn date(&self, time: &Timestamp) -> String {
        self.format(time, "%-d %b %Y")
    }

    pub fn time(&self, time: &Timestamp) -> String {
        self.format(time, "%-d %b %Y, %H:%M")
    }
}

pub fn zone_named(name: &str) -> TimeZone {
    TimeZone::get(name)
        .ok()
        .filter(|zone| !zone.is_unknown())
        .unwrap_or(TimeZone::UTC)
}

impl<S: Sync> FromRequestParts<S> for User {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        Ok(parts
            .extensions
            .get()
            .cloned()
            .ok_or_else(Error::internal)?)
    }
}
