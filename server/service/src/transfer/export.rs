//! A page of links with all their fields.

use std::time::Duration;

use hopwire_base::{json, priority};
use hopwire_core::link::Row;
use hopwire_core::{Action, Caller, Domain, ErrorKind, Result};
use serde::Serialize;
use utoipa::ToSchema;

use super::TransferService;
use crate::checks::within;
use crate::links::ListQuery;

pub const LARGEST_EXPORT_PAGE: usize = 5_000;

#[derive(Serialize, ToSchema)]
pub struct ExportPage {
    /// Newest first.
    #[serde(serialize_with = "json::yielding")]
    pub links: Vec<Row>,
    /// `null` on the last page.
    pub next_cursor: Option<String>,
}

impl TransferService {
    pub async fn export(&self, caller: &Caller, query: &ListQuery) -> Result<ExportPage> {
        caller.authorize(Action::ExportLinks)?;
        let limit = within(
            "limit",
            query.limit.unwrap_or(LARGEST_EXPORT_PAGE),
            1..=LARGEST_EXPORT_PAGE,
        )?;
        let service = &self.links;
        let page = service
            .store
            .list_links(&service.listing(caller, query, limit).await?, Duration::MAX)
            .await?;
        let (links, next_cursor) = (page.links, page.next.map(|cursor| cursor.to_string()));
        let all = Vec::from_iter(&links);
        // Unlike a list, an export must not leave figures out.
        let totals =
            Option::<Vec<_>>::from_iter(service.reports.totals(&all).await).ok_or_else(|| {
                ErrorKind::Unavailable.because("the statistics cannot be read; try again shortly")
            })?;
        let spent = service.spent_clicks(&all).await?;
        // Another node may have just made a link on a new domain, or for a new owner.
        service.feed.catch_up_with_others().await?;
        let tables = service.registry.now();
        let rows = links
            .into_iter()
            .zip(totals)
            .zip(spent)
            .map(|((link, clicks), spent)| {
                priority::count_step();
                let domain = link.id.domain();
                let blocked = link
                    .targets()
                    .any(|target| tables.blocked.covers(target.as_bytes()));
                Row {
                    blocked,
                    code: Some(link.code.as_str().into()),
                    domain: (domain != Domain::DEFAULT)
                        .then(|| (*tables.domains.host_of(domain)).into()),
                    short_url: Some(tables.domains.short_url(&link)),
                    url: link.target.as_str().into(),
                    created_at: Some(link.created_at),
                    clicks: Some(clicks),
                    owner: Some((*tables.keys.owner_name(link.owner)).into()),
                    clicks_spent: link.details.max_clicks.and(Some(spent)),
                    is_alias: Some(link.is_alias),
                    ..link.details.into()
                }
            });
        Ok(ExportPage {
            links: rows.collect(),
            next_cursor,
        })
    }
}
