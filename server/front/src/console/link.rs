//! One link: its clicks and its QR code.

use askama::Template;
use hopwire_core::link::LinkView;
use hopwire_core::{Error, ErrorKind};
use hopwire_service::links::LinkName;
use hopwire_service::statistics::About;
use jiff::Timestamp;

use super::form::Form;
use super::statistics::{self, Statistics};
use super::user::User;
use super::{Answer, State, address, assets, download, history, render, text};
use crate::api::qr::{self, Format};

/// The console names a link as `host/code`.
pub fn name_in(text: &str) -> LinkName<'_> {
    let (host, code) = text.split_once('/').unwrap_or_default();
    LinkName {
        domain: Some(host),
        code,
    }
}

/// What templates ask of a link.
pub trait Shown {
    fn name(&self) -> String;
    /// The host, with the port if there is one.
    fn site(&self) -> &str;
    /// The short URL, for reading.
    fn label(&self) -> String;
    fn state(&self) -> &'static str;

    fn page(&self, part: &str) -> String {
        address(&format!("/admin/link{part}"), &[("link", &self.name())])
    }
}

impl Shown for LinkView<'_> {
    fn name(&self) -> String {
        format!("{}/{}", self.domain, self.code)
    }

    fn site(&self) -> &str {
        self.short_url.split('/').nth(2).unwrap_or_default()
    }

    fn label(&self) -> String {
        format!("{}/{}", self.site(), self.code)
    }

    fn state(&self) -> &'static str {
        let now = Timestamp::now();
        match self {
            _ if !self.enabled => "Disabled",
            _ if self.expires_at.is_some_and(|end| end <= now) => "Expired",
            _ if self.clicks_left == Some(0) => "Used up",
            _ if self.blocked => "Blocked",
            _ if self.starts_at.is_some_and(|start| start > now) => "Scheduled",
            _ => "Active",
        }
    }
}

#[derive(Template)]
#[template(path = "link_clicks.html")]
struct ClicksPage<'a> {
    user: &'a User,
    link: LinkView<'a>,
    statistics: Statistics<'a>,
    /// The clicks that it had elsewhere.
    imported: usize,
}

pub async fn show(service: State, user: User, query: Form) -> Answer {
    let name = query.get("link").to_owned();
    let link = service.links.get(&user.caller, name_in(&name));
    let about = About::Link(name_in(&name));
    let link = match link.await {
        // If it was deleted, the history tells who did that.
        Err(error) if error.kind == ErrorKind::NotFound => {
            return history::show(service, user, query).await;
        }
        found => found?,
    };
    if query.has("csv") {
        return statistics::csv(&service, &user, about, &query).await;
    }
    let statistics = Statistics::read(&service, &user, about, Some(&link.link), query).await?;
    render(
        statistics.query.status(),
        &ClicksPage {
            user: &user,
            link: link.view(),
            statistics,
            imported: link.link.details.earlier_clicks as usize,
        },
    )
}

pub async fn qr_code(service: State, user: User, query: Form) -> Answer {
    let (name, proof) = (name_in(query.get("link")), query.get("proof"));
    let link = service
        .links
        .get_made(&user.caller, name, user.session, proof)
        .await?;
    let url = link.view().short_url;
    let (format, ending) = match query.get("download") {
        "" => return qr::image(&url, Format::Svg, 128),
        "png" => (Format::Png, "png"),
        "svg" => (Format::Svg, "svg"),
        _ => return Err(Error::invalid("download", "must be png or svg").into()),
    };
    download(
        qr::image(&url, format, 1_024)?,
        &format!("{}.{ending}", link.link.code),
    )
}
