//! Many links at once: listing them, and changing or deleting all that a filter finds.

use std::sync::Arc;

use axum::body::Bytes;
use hopwire_core::Action;
use hopwire_core::link::LinkView;
use hopwire_service::links::{self, BulkChange, Changed, ListQuery, ShownLink};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::create::PATH;
use super::extract::Query;
use super::{Answer, By, State};
use crate::api::extract::parse_body;
use crate::http::Reply;
use crate::problem::{Problem, ProblemBody};

#[derive(Serialize, ToSchema)]
struct Page<'a> {
    links: Vec<LinkView<'a>>,
    /// `null` on the last page. Large links or a long search may give a short or empty page before that.
    next_cursor: Option<String>,
}

/// List links, newest first
#[utoipa::path(get, path = PATH, tag = "links", params(ListQuery), responses((status = 200, description = "A page of links", body = Page)))]
pub(super) async fn list_links(
    service: State,
    caller: By,
    Query(query): Query<ListQuery>,
) -> Answer {
    let page = service.links.list(&caller, &query).await?;
    let links = page.links.iter().map(ShownLink::view).collect();
    Ok(Reply::ok(&Page {
        links,
        next_cursor: page.next_cursor.clone(),
    }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct BulkChanges {
    enabled: bool,
}

#[derive(Serialize, ToSchema)]
struct Count {
    /// How many of the links that the filter found are now as asked.
    links: usize,
    /// How many could not be changed. Left out if there are none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    failed: Option<usize>,
    /// The first 100 of those.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    failures: Vec<Failure>,
}

#[derive(Serialize, ToSchema)]
struct Failure {
    code: String,
    domain: Arc<str>,
    problem: ProblemBody,
}

fn count(changed: Changed) -> Answer {
    let failure = |failure: links::Failure| Failure {
        code: failure.code.to_string(),
        domain: failure.domain,
        problem: Problem::from(failure.error).body(),
    };
    Ok(Reply::ok(&Count {
        links: changed.links,
        failed: Some(changed.failed).filter(|&failed| failed > 0),
        failures: changed.failures.into_iter().map(failure).collect(),
    }))
}

/// Disable or enable every link that a filter finds
///
/// After a 503, part may be done; sending it again is safe.
#[utoipa::path(patch, path = PATH, tag = "links", params(ListQuery), request_body = BulkChanges, responses((status = 200, description = "How many", body = Count)))]
pub(super) async fn edit_links(
    service: State,
    caller: By,
    Query(query): Query<ListQuery>,
    body: Bytes,
) -> Answer {
    let BulkChanges { enabled } = parse_body(&caller, Action::EditLink, &body)?;
    count(
        service
            .links
            .change_all(&caller, &query, BulkChange::SetEnabled(enabled))
            .await?,
    )
}

/// Delete every link that a filter finds
///
/// After a 503, part may be done; sending it again is safe.
#[utoipa::path(delete, path = PATH, tag = "links", params(ListQuery), responses((status = 200, description = "How many", body = Count)))]
pub(super) async fn delete_links(
    service: State,
    caller: By,
    Query(query): Query<ListQuery>,
) -> Answer {
    count(
        service
            .links
            .change_all(&caller, &query, BulkChange::Delete)
            .await?,
    )
}
