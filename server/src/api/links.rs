//! Reading, changing and deleting one link.

use std::sync::Arc;

use axum::body::Bytes;
use hopwire_core::{Link, LinkKey};
use http::StatusCode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::extract::{CodePath, Query};
use super::fields::LinkChanges;
use super::{Answer, LinkView, State};
use crate::http::Reply;
use crate::node::Node;
use crate::problem::Problem;
use crate::registry::Caller;
use crate::store::PAGE_BYTES;
use crate::write::{self, Edit};

const HISTORY_PAGE: usize = 100;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct LinkQuery {
    /// The link's domain, if it is not the default one.
    domain: Option<String>,
}

/// A link that the caller can reach, even if it is deleted.
async fn find_row(node: &Node, caller: Caller, key: &LinkKey) -> Result<Link, Problem> {
    let link = node
        .store
        .links_by_key(&[key])
        .await?
        .pop()
        .ok_or_else(Problem::no_such_link)?;
    caller.check_reach(&link).map(|()| link)
}

pub async fn find_link(node: &Node, caller: Caller, key: &LinkKey) -> Result<Link, Problem> {
    Some(find_row(node, caller, key).await?)
        .filter(|link| !link.is_deleted)
        .ok_or_else(Problem::no_such_link)
}

/// Read a link
#[utoipa::path(
    get, path = "/api/v1/links/{code}", tag = "links", params(CodePath, LinkQuery),
    responses((status = 200, description = "The link", body = LinkView)),
)]
pub(super) async fn get_link(
    node: State,
    caller: Caller,
    path: CodePath,
    Query(query): Query<LinkQuery>,
) -> Answer {
    let link = path.link(&node, caller, query.domain.as_deref()).await?;
    Ok(Reply::ok(&LinkView::one(&node, &link).await))
}

/// Change a link
///
/// The change holds at once on this node, and within a second on the others.
#[utoipa::path(
    patch, path = "/api/v1/links/{code}", tag = "links", params(CodePath, LinkQuery), request_body = LinkChanges,
    responses((status = 200, description = "The link as it now is", body = LinkView)),
)]
pub(super) async fn edit_link(
    node: State,
    caller: Caller,
    path: CodePath,
    Query(query): Query<LinkQuery>,
    body: Bytes,
) -> Answer {
    let key = path.key(&node, query.domain.as_deref()).await?;
    let written = write::edit(
        &node,
        caller,
        key,
        LinkChanges::parse(&body)?.check(&node).await?,
    )
    .await?;
    Ok(Reply::ok(&LinkView::one(&node, &written.link).await))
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
    node: State,
    caller: Caller,
    path: CodePath,
    Query(query): Query<LinkQuery>,
) -> Result<StatusCode, Problem> {
    write::edit(
        &node,
        caller,
        path.key(&node, query.domain.as_deref()).await?,
        Edit::deletion(),
    )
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

#[derive(Serialize, ToSchema)]
pub struct History {
    /// Newest first. The last page ends with the link's making.
    pub history: Vec<HistoryEntry>,
    /// `null` on the last page.
    pub next_cursor: Option<u32>,
}

#[derive(Serialize, ToSchema)]
pub struct HistoryEntry {
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    /// The name of the key.
    #[schema(value_type = String)]
    pub by: Arc<str>,
    /// `created`, `updated` or `deleted`.
    pub action: &'static str,
    /// For each field that changed, its `from` and `to`. A password shows only as set or not.
    #[schema(value_type = Object)]
    pub changes: serde_json::Map<String, Value>,
}

pub async fn history_of(
    node: &Node,
    caller: Caller,
    key: &LinkKey,
    cursor: Option<u32>,
) -> Result<History, Problem> {
    let link = find_row(node, caller, key).await?;
    let revisions = node
        .store
        .history(&link, cursor.unwrap_or(u32::MAX), HISTORY_PAGE)
        .await?;
    let bytes: usize = revisions
        .iter()
        .map(|revision| revision.changes.len())
        .sum();
    let is_full = revisions.len() == HISTORY_PAGE || bytes >= PAGE_BYTES;
    let next_cursor = revisions.last().filter(|_| is_full).map(|last| last.number);
    let keys = &node.registry.now().keys;
    let entries = revisions.iter().map(|revision| {
        let mut changes: serde_json::Map<_, _> =
            serde_json::from_str(&revision.changes).unwrap_or_default();
        let action = if changes.remove("deleted").is_some() {
            "deleted"
        } else {
            "updated"
        };
        HistoryEntry {
            at: revision.at,
            by: keys.name_of(revision.key),
            action,
            changes,
        }
    });
    let making = HistoryEntry {
        at: link.created_at,
        by: keys.name_of(link.creator),
        action: "created",
        changes: Default::default(),
    };
    Ok(History {
        history: entries
            .chain(next_cursor.is_none().then_some(making))
            .collect(),
        next_cursor,
    })
}

/// Who changed a link, and when
///
/// It can still be read after the link is deleted.
#[utoipa::path(
    get, path = "/api/v1/links/{code}/history", tag = "links", params(CodePath, HistoryQuery),
    responses((status = 200, description = "Up to 100 changes", body = History)),
)]
pub(super) async fn link_history(
    node: State,
    caller: Caller,
    path: CodePath,
    Query(query): Query<HistoryQuery>,
) -> Answer {
    Ok(Reply::ok(
        &history_of(
            &node,
            caller,
            &path.key(&node, query.domain.as_deref()).await?,
            query.cursor,
        )
        .await?,
    ))
}
