//! Import and export, a batch or a page at a time.

use axum::body::Bytes;
use hopwire_base::json;
use hopwire_base::json::Yielding;
use hopwire_core::Action;
use hopwire_core::link::{Bounded, Row};
use hopwire_service::links::ListQuery;
use hopwire_service::transfer::{ExportPage, ImportOptions, MOST_ROWS, Verdict};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::extract::Query;
use super::{Answer, By, State};
use crate::api::extract::parse_body;
use crate::http::Reply;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ImportRows {
    #[schema(value_type = Vec<Row>, max_items = 10_000)]
    links: Bounded<Yielding<Row>, MOST_ROWS>,
}

#[derive(Serialize, ToSchema)]
struct ImportResults {
    /// In the order of the request.
    #[serde(serialize_with = "json::yielding")]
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
    service: State,
    caller: By,
    Query(options): Query<ImportOptions>,
    body: Bytes,
) -> Answer {
    let rows = parse_body::<ImportRows>(&caller, Action::ImportLinks, &body)?
        .links
        .0;
    let rows = Vec::from_iter(rows.into_iter().map(|Yielding(row)| row));
    let results = service
        .transfer
        .import(&caller, &rows, options, &mut Default::default())
        .await?;
    Ok(Reply::ok(&ImportResults { results }))
}

/// Export links with every field, password hashes included
#[utoipa::path(
    get, path = "/api/v1/export", tag = "links", params(ListQuery),
    responses((status = 200, description = "A page of links", body = ExportPage)),
)]
pub(super) async fn export_links(
    service: State,
    caller: By,
    Query(query): Query<ListQuery>,
) -> Answer {
    Ok(Reply::ok(&service.transfer.export(&caller, &query).await?))
}
