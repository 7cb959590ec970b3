//! Reading, changing and deleting links.

use axum::body::Bytes;
use hopwire_core::{Link, LinkKey};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::create::{PATH, Tags, parse_target};
use super::extract::{CodePath, Query, Time};
use super::{Answer, LinkView, State};
use crate::http::Reply;
use crate::json::{self, present};
use crate::node::Node;
use crate::problem::Problem;
use crate::store::{Cursor, Listing};
use crate::write::{self, Edit};

const USUAL_PAGE: usize = 50;
const LARGEST_PAGE: usize = 1_000;
const MOST_SEARCH_BYTES: usize = 4_096;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct ListQuery {
    #[param(minimum = 1, maximum = 1_000, default = 50)]
    limit: Option<usize>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
    /// Part of a code, URL, title or tag, in any case.
    q: Option<String>,
    /// Only links with exactly this tag.
    tag: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Page<'a> {
    links: Vec<LinkView<'a>>,
    /// `null` on the last page.
    next_cursor: Option<String>,
}

/// List links, newest first
#[utoipa::path(get, path = PATH, tag = "links", params(ListQuery), responses((status = 200, description = "A page of links", body = Page)))]
pub(super) async fn list_links(node: State, Query(query): Query<ListQuery>) -> Answer {
    let limit = query.limit.unwrap_or(USUAL_PAGE);
    if !(1..=LARGEST_PAGE).contains(&limit) {
        return Err(Problem::bad_field(
            "limit",
            format_args!("must be from 1 to {LARGEST_PAGE}"),
        ));
    }
    let cursor = |text| {
        Cursor::parse(text).ok_or(Problem::bad_field(
            "cursor",
            "must be the next_cursor of a page",
        ))
    };
    let listing = Listing {
        after: text_of("cursor", &query.cursor)?.map(cursor).transpose()?,
        // One more tells whether there is a next page.
        limit: limit + 1,
        search: text_of("q", &query.q)?,
        tag: text_of("tag", &query.tag)?,
    };
    let links = node.store.list_links(&listing).await?;
    let totals = node.clicks.reports.totals(links.iter().take(limit)).await;
    Ok(Reply::ok(&Page {
        next_cursor: (links.len() > limit).then(|| Cursor::of(&links[limit - 1]).to_string()),
        links: (links.iter().zip(totals))
            .map(|(link, clicks)| LinkView::new(link, node.urls).with_clicks(clicks))
            .collect(),
    }))
}

/// An empty parameter counts as absent, as a form sends it.
pub(super) fn text_of<'a>(
    field: &str,
    value: &'a Option<String>,
) -> Result<Option<&'a str>, Problem> {
    match value.as_deref().map(str::trim) {
        Some(text) if text.len() > MOST_SEARCH_BYTES || text.contains(char::is_control) => {
            Err(Problem::bad_field(
                field,
                format_args!(
                    "must be at most {MOST_SEARCH_BYTES} bytes, with no control character"
                ),
            ))
        }
        text => Ok(text.filter(|text| !text.is_empty())),
    }
}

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
    node: State,
    path: CodePath,
    Query(query): Query<LinkQuery>,
) -> Answer {
    let link = find_link(&node, &path.key(&node, query.domain.as_deref())?).await?;
    Ok(Reply::ok(&LinkView::counted(&link, &node).await))
}

pub(super) async fn find_link(node: &Node, key: &LinkKey) -> Result<Link, Problem> {
    let link = node.store.links_by_key(&[key]).await?.pop();
    link.filter(|link| !link.is_deleted)
        .ok_or_else(Problem::no_such_link)
}

/// Fields that are left out stay as they are, and `null` clears one.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct LinkChanges {
    #[serde(default, deserialize_with = "present")]
    #[schema(nullable = false)]
    url: Option<String>,
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<String>)]
    title: Option<Option<String>>,
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<Vec<String>>)]
    tags: Option<Option<Tags>>,
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<String>, format = DateTime)]
    starts_at: Option<Option<Time>>,
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<String>, format = DateTime)]
    expires_at: Option<Option<Time>>,
    #[serde(default, deserialize_with = "present")]
    #[schema(nullable = false)]
    enabled: Option<bool>,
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
    path: CodePath,
    Query(query): Query<LinkQuery>,
    body: Bytes,
) -> Answer {
    let changes: LinkChanges = json::parse_object(&body)?;
    let time = |change: Option<Option<Time>>| change.map(|time| time.map(|time| time.0));
    let edit = Edit {
        target: changes
            .url
            .map(|url| parse_target(&node, &url))
            .transpose()?,
        title: changes.title,
        tags: changes
            .tags
            .map(|tags| tags.map(|tags| tags.0).unwrap_or_default()),
        starts_at: time(changes.starts_at),
        expires_at: time(changes.expires_at),
        disabled: changes.enabled.map(|enabled| !enabled),
        delete: false,
    };
    let written = write::edit(&node, path.key(&node, query.domain.as_deref())?, edit).await?;
    Ok(Reply::ok(&LinkView::counted(&written.link, &node).await))
}

/// Delete a link
///
/// Its code answers 410 from then on, and is never generated again.
#[utoipa::path(
    delete, path = "/api/v1/links/{code}", tag = "links", params(CodePath, LinkQuery),
    responses((status = 204, description = "It is deleted")),
)]
pub(super) async fn delete_link(
    node: State,
    path: CodePath,
    Query(query): Query<LinkQuery>,
) -> Result<StatusCode, Problem> {
    write::edit(
        &node,
        path.key(&node, query.domain.as_deref())?,
        Edit {
            delete: true,
            ..Edit::default()
        },
    )
    .await?;
    Ok(StatusCode::NO_CONTENT)
}
