//! The server's side of an export: a page of links with all their fields.

use std::time::Duration;

use hopwire_core::{Domain, Link};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Row;
use crate::node::Node;
use crate::problem::Problem;
use crate::registry::Tables;
use crate::store::Listing;

pub const LARGEST_PAGE: usize = 5_000;

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = ExportPage)]
pub struct Page {
    /// Newest first.
    #[serde(serialize_with = "crate::json::paced")]
    pub links: Vec<Row>,
    /// `null` on the last page.
    pub next_cursor: Option<String>,
}

/// It holds password hashes, so it is for admins alone.
pub async fn export(node: &Node, listing: &Listing<'_>) -> Result<Page, Problem> {
    let page = node.store.list_links(listing, Duration::MAX).await?;
    let (links, next_cursor) = (page.links, page.next.map(|cursor| cursor.to_string()));
    // Unlike a list, an export must not leave figures out.
    let totals = Option::<Vec<_>>::from_iter(node.clicks.reports.totals(&links).await)
        .ok_or_else(|| Problem::unavailable("the statistics cannot be read; try again shortly"))?;
    let limited = (links.iter()).filter(|link| link.details.max_clicks.is_some());
    let limited = Vec::from_iter(limited.map(Link::subject));
    let spent = node.store.spent_clicks(&limited).await?;

    // Another node may have just made a link on a new domain, or for a new owner.
    node.catch_up().await?;
    let tables = node.registry.now();
    let rows = links.into_iter().zip(totals).map(|(link, clicks)| {
        crate::pace::step();
        let spent = |_| spent.get(&link.subject()).copied().unwrap_or(0);
        let spent = link.details.max_clicks.map(spent);
        row_of(link, &tables, clicks, spent)
    });
    Ok(Page {
        links: rows.collect(),
        next_cursor,
    })
}

fn row_of(link: Link, tables: &Tables, clicks: u64, clicks_spent: Option<u64>) -> Row {
    let (short_url, domain) = (tables.domains.short_url(&link), link.id.domain());
    let details = link.details;
    Row {
        code: Some(link.code.as_str().into()),
        domain: (domain != Domain::DEFAULT).then(|| (*tables.domains.host_of(domain)).into()),
        short_url: Some(short_url),
        url: link.target.as_str().into(),
        title: details.title,
        tags: details.tags,
        created_at: Some(link.created_at),
        clicks: Some(clicks),
        owner: Some((*tables.keys.owner_name(link.owner)).into()),
        enabled: Some(!details.disabled),
        starts_at: details.starts_at,
        expires_at: details.expires_at,
        max_clicks: details.max_clicks,
        clicks_spent,
        password_hash: details.password_hash,
        has_password: false,
        redirect_status: details.redirect_status,
        forward_query: details.forward_query,
        forward_path: details.forward_path,
        rules: details.rules,
        is_alias: Some(link.is_alias),
    }
}
