//! Import and export, a batch or a page at a time.

use axum::body::Bytes;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::extract::Query;
use super::list::ListQuery;
use super::{Answer, State};
use crate::http::Reply;
use crate::json::{self, Bounded};
use crate::registry::Caller;
use crate::transfer::{self, ImportOptions, LARGEST_PAGE, MOST_ROWS, Page, Row, Verdict};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ImportRows {
    #[schema(value_type = Vec<Row>, max_items = 10_000)]
    links: Bounded<Row, MOST_ROWS>,
}

#[derive(Serialize, ToSchema)]
struct ImportResults {
    /// In the order of the request.
    #[serde(serialize_with = "json::paced")]
    results: Vec<Verdict>,
}

/// Import up to 10,000 links, with their codes, dates and click totals
///
/// A link that exists is never changed, so the request is safe to repeat.
#[utoipa::path(
    post, path = "/api/v1/import", tag = "links", params(ImportOptions), request_body = ImportRows,
    responses((status = 200, description = "What became of each row", body = ImportResults)),
)]
pub(super) async fn import_links(
    node: State,
    caller: Caller,
    Query(options): Query<ImportOptions>,
    body: Bytes,
) -> Answer {
    let rows = json::parse_object::<ImportRows>(&body)?.links.0;
    let results = transfer::import(&node, caller, &rows, options).await?;
    Ok(Reply::ok(&ImportResults { results }))
}

/// Export links with every field, password hashes included
#[utoipa::path(
    get, path = "/api/v1/export", tag = "links", params(ListQuery),
    responses((status = 200, description = "A page of links", body = Page)),
)]
pub(super) async fn export_links(
    node: State,
    caller: Caller,
    Query(query): Query<ListQuery>,
) -> Answer {
    let limit = query.limit_within(LARGEST_PAGE, LARGEST_PAGE)?;
    let listing = query.listing(&node, caller, limit).await?;
    Ok(Reply::ok(&transfer::export(&node, &listing).await?))
}
