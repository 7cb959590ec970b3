//! One link: its clicks and its QR code.

use askama::Template;
use hopwire_core::{Link, LinkKey};
use jiff::Timestamp;

use super::form::Form;
use super::statistics::{self, Statistics};
use super::user::User;
use super::{Answer, State, address, assets, download, history, render, text};
use crate::api::links::find_link;
use crate::api::qr::{self, Format};
use crate::api::{LinkView, Right};
use crate::clicks::Scope;
use crate::node::Node;
use crate::problem::Problem;
use crate::registry::Secret;

/// The console names a link as `host/code`.
pub async fn key_named(node: &Node, name: &str) -> Result<LinkKey, Problem> {
    let (host, code) = name.split_once('/').ok_or_else(Problem::no_such_link)?;
    node.key_named(Some(host), code).await
}

pub async fn named(node: &Node, user: &User, name: &str) -> Result<Link, Problem> {
    find_link(node, user.caller, &key_named(node, name).await?).await
}

/// Shows that this session's own post was given the link.
pub fn proof(node: &Node, user: &User, name: &str) -> String {
    hex::encode(&user.session.sign(node, "made", name.as_bytes())[..16])
}

/// As [`named`], for a page that a key which only makes links can open too.
pub async fn readable_or_made(
    node: &Node,
    user: &User,
    name: &str,
    claimed_proof: &str,
) -> Result<Link, Problem> {
    // Comparing hashes tells nothing by its timing.
    if Secret::of(claimed_proof.as_bytes()) != Secret::of(proof(node, user, name).as_bytes()) {
        Right::Read.check(&user.caller)?;
    }
    named(node, user, name).await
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
}

pub async fn show(node: State, user: User, query: Form) -> Answer {
    let link = match named(&node, &user, query.get("link")).await {
        // If it was deleted, the history tells who did that.
        Err(problem) if problem.status() == 404 => return history::show(node, user, query).await,
        found => found?,
    };
    if query.has("csv") {
        return statistics::csv(&node, &user, Scope::Link(&link), &query).await;
    }
    let statistics = Statistics::read(&node, &user, Scope::Link(&link), query).await?;
    render(
        statistics.query.status(),
        &ClicksPage {
            user: &user,
            link: LinkView::one(&node, &link).await,
            statistics,
        },
    )
}

pub async fn qr_code(node: State, user: User, query: Form) -> Answer {
    let link = readable_or_made(&node, &user, query.get("link"), query.get("proof")).await?;
    let url = node.registry.now().domains.short_url(&link);
    let (format, ending) = match query.get("download") {
        "" => return qr::image(&url, Format::Svg, 128),
        "png" => (Format::Png, "png"),
        "svg" => (Format::Svg, "svg"),
        _ => return Err(Problem::bad_field("download", "must be png or svg")),
    };
    download(
        qr::image(&url, format, 1_024)?,
        &format!("{}.{ending}", link.code.as_str()),
    )
}
