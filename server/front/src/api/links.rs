//! Reading, changing and deleting one link.

use axum::body::Bytes;
use hopwire_core::Action;
use hopwire_core::link::{LinkChanges, LinkView};
use hopwire_service::links::History;
use http::StatusCode;
use serde::Deserialize;
use utoipa::IntoParams;

use super::extract::{CodePath, Query};
use super::{Answer, By, State};
use crate::api::extract::{parse_link, unreadable};
use crate::http::Reply;
use crate::problem::Problem;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct LinkQuery {
    /// The link's domain, if it is not the default one.
    domain: Option<String>,
}

/// Read a link
#[utoipa::path(
    get, path = "/api/v1/links/{code}", tag = "links", params(CodePath, LinkQuery),
    responses((status = 200, description = "The link", body = LinkView)),
)]
pub(super) async fn get_link(
    service: State,
    caller: By,
    path: CodePath,
    Query(query): Query<LinkQuery>,
) -> Answer {
    Ok(Reply::ok(
        &service
            .links
            .get(&caller, path.on(&query.domain))
            .await?
            .view(),
    ))
}

/// Change a link
///
/// The change holds at once on this node, and within a second on the others.
#[utoipa::path(
    patch, path = "/api/v1/links/{code}", tag = "links", params(CodePath, LinkQuery), request_body = LinkChanges,
    responses((status = 200, description = "The link as it now is", body = LinkView)),
)]
pub(super) async fn edit_link(
    service: State,
    caller: By,
    path: CodePath,
    Query(query): Query<LinkQuery>,
    body: Bytes,
) -> Answer {
    let changes = parse_link(&body).map_err(unreadable(&caller, Action::EditLink))?;
    let link = service
        .links
        .edit(&caller, path.on(&query.domain), changes)
        .await?;
    Ok(Reply::ok(&link.view()))
}

/// Delete a link
///
/// Its code answers 410 from then on and is never generated again. Only its owner or an admin may
/// take it anew.
#[utoipa::path(
    delete, path = "/api/v1/links/{code}", tag = "links", params(CodePath, LinkQuery),
    responses((status = 204, description = "It is deleted")),
)]
pub(super) async fn delete_link(
    service: State,
    caller: By,
    path: CodePath,
    Query(query): Query<LinkQuery>,
) -> Result<StatusCode, Problem> {
    service
        .links
        .delete(&caller, path.on(&query.domain))
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct HistoryQuery {
    /// The link's domain, if it is not the default one.
    domain: Option<String>,
    /// The `next_cursor` of the page before.
    cursor: Option<u32>,
}

/// Who changed a link, and when
///
/// It can still be read after the link is deleted.
#[utoipa::path(
    get, path = "/api/v1/links/{code}/history", tag = "links", params(CodePath, HistoryQuery),
    responses((status = 200, description = "Up to 100 changes", body = History)),
)]
pub(super) async fn link_history(
    service: State,
    caller: By,
    path: CodePath,
    Query(query): Query<HistoryQuery>,
) -> Answer {
    let history = service
        .links
        .history(&caller, path.on(&query.domain), query.cursor);
    Ok(Reply::ok(&history.await?))
}
