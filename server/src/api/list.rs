//! Many links at once: listing them, and changing or deleting all that a filter finds.

use std::time::Duration;

use axum::body::Bytes;
use hopwire_core::Link;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::create::PATH;
use super::extract::{Query, check_host, text_of, within};
use super::{Answer, LinkView, State};
use crate::http::Reply;
use crate::json;
use crate::node::Node;
use crate::problem::Problem;
use crate::registry::Caller;
use crate::store::{self, Cursor, LinkState, Listing};
use crate::write::{self, Edit};

const USUAL_PAGE: usize = 50;
const NAMED_FAILURES: usize = 100;
pub const LARGEST_PAGE: usize = 1_000;

#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// The most links on a page.
    #[param(minimum = 1, maximum = 1_000, default = 50)]
    pub limit: Option<usize>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
    /// Part of a code, URL, title or tag, in any case.
    pub q: Option<String>,
    /// Exactly this tag.
    pub tag: Option<String>,
    /// Part of the title, in any case.
    pub title: Option<String>,
    /// Only this domain. By default, all.
    pub domain: Option<String>,
    /// Only this owner. An editor always gets its own.
    pub owner: Option<String>,
    /// `expired` takes in links that have used up their clicks.
    #[param(inline)]
    pub state: Option<LinkState>,
    /// Only links that could lead to this host or a subdomain of it, by a rule too.
    pub target_host: Option<String>,
}

impl ListQuery {
    pub(super) fn limit_within(&self, usual: usize, largest: usize) -> Result<usize, Problem> {
        within("limit", self.limit.unwrap_or(usual), 1..=largest)
    }

    pub async fn listing(
        &self,
        node: &Node,
        caller: Caller,
        limit: usize,
    ) -> Result<Listing<'_>, Problem> {
        let cursor = |text| {
            Cursor::parse(text).ok_or(Problem::bad_field(
                "cursor",
                "must be the next_cursor of a page",
            ))
        };
        let owner = |name| {
            node.registry
                .now()
                .keys
                .owner_named(name)
                .ok_or(Problem::bad_field("owner", "no key has this owner"))
        };
        let owner = text_of("owner", &self.owner)?.map(owner).transpose()?;
        if owner
            .zip(caller.confined_to())
            .is_some_and(|(asked, own)| asked != own)
        {
            return Err(Problem::forbidden(
                "owner: this key reaches only its own owner's links",
            ));
        }
        Ok(Listing {
            after: text_of("cursor", &self.cursor)?.map(cursor).transpose()?,
            limit,
            search: text_of("q", &self.q)?,
            tag: text_of("tag", &self.tag)?,
            title: text_of("title", &self.title)?,
            state: self.state,
            target_hosts: Vec::from_iter(
                text_of("target_host", &self.target_host)?
                    .map(|host| check_host("target_host", host))
                    .transpose()?,
            ),
            owner: owner.or(caller.confined_to()),
            domain: match text_of("domain", &self.domain)? {
                None => None,
                name => Some(node.domain_named(name).await?),
            },
        })
    }

    pub async fn page<'a>(
        &self,
        node: &'a Node,
        caller: Caller,
    ) -> Result<store::Page<'a>, Problem> {
        let limit = self.limit_within(USUAL_PAGE, LARGEST_PAGE)?;
        let listing = self.listing(node, caller, limit).await?;
        Ok(node
            .store
            .list_links(&listing, node.settings().search_time)
            .await?)
    }

    /// Edits every link that the filter finds, a page to a commit, and says how many there were.
    async fn edit_all(&self, node: &Node, caller: Caller, edit: Edit) -> Answer {
        if self.limit.is_some() || self.cursor.is_some() {
            return Err(Problem::bad_request(
                "limit and cursor are for lists; this changes every link that the filter finds",
            ));
        }
        let mut listing = self.listing(node, caller, LARGEST_PAGE).await?;
        let names_owner = text_of("owner", &self.owner)?.is_some();
        if listing.search.or(listing.tag).or(listing.title).is_none()
            && listing.domain.is_none()
            && listing.state.is_none()
            && listing.target_hosts.is_empty()
            && !names_owner
        {
            return Err(Problem::bad_request(
                "name the links with tag, title, q, state, target_host, domain or owner",
            ));
        }
        let mut count = Count::default();
        loop {
            let page = node.store.list_links(&listing, Duration::MAX).await?;
            let keys = page.links.iter().map(Link::key);
            for (link, outcome) in page
                .links
                .iter()
                .zip(write::edit_all(node, caller, keys, &edit).await?)
            {
                match outcome {
                    Ok(_) => count.links += 1,
                    Err(problem) => count.fail(node, link, problem),
                }
            }
            listing.after = page.next;
            if page.next.is_none() {
                return Ok(Reply::ok(&count));
            }
        }
    }
}

#[derive(Serialize, ToSchema)]
struct Page<'a> {
    links: Vec<LinkView<'a>>,
    /// `null` on the last page. Large links or a long search may give a short or empty page before that.
    next_cursor: Option<String>,
}

/// List links, newest first
#[utoipa::path(get, path = PATH, tag = "links", params(ListQuery), responses((status = 200, description = "A page of links", body = Page)))]
pub(super) async fn list_links(
    node: State,
    caller: Caller,
    Query(query): Query<ListQuery>,
) -> Answer {
    let page = query.page(&node, caller).await?;
    Ok(Reply::ok(&Page {
        links: LinkView::counted(&node, page.links.iter().collect()).await,
        next_cursor: page.next.map(|cursor| cursor.to_string()),
    }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct BulkChanges {
    enabled: bool,
}

#[derive(Default, Serialize, ToSchema)]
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
    domain: String,
    problem: Problem,
}

impl Count {
    fn fail(&mut self, node: &Node, link: &Link, problem: Problem) {
        *self.failed.get_or_insert(0) += 1;
        if self.failures.len() < NAMED_FAILURES {
            self.failures.push(Failure {
                code: link.code.to_string(),
                domain: node
                    .registry
                    .now()
                    .domains
                    .host_of(link.id.domain())
                    .to_string(),
                problem,
            });
        }
    }
}

/// Disable or enable every link that a filter finds
///
/// After a 503, part may be done; sending it again is safe.
#[utoipa::path(patch, path = PATH, tag = "links", params(ListQuery), request_body = BulkChanges, responses((status = 200, description = "How many", body = Count)))]
pub(super) async fn edit_links(
    node: State,
    caller: Caller,
    Query(query): Query<ListQuery>,
    body: Bytes,
) -> Answer {
    let BulkChanges { enabled } = json::parse_object(&body)?;
    query
        .edit_all(
            &node,
            caller,
            Edit {
                disabled: Some(!enabled),
                ..Edit::default()
            },
        )
        .await
}

/// Delete every link that a filter finds
///
/// After a 503, part may be done; sending it again is safe.
#[utoipa::path(delete, path = PATH, tag = "links", params(ListQuery), responses((status = 200, description = "How many", body = Count)))]
pub(super) async fn delete_links(
    node: State,
    caller: Caller,
    Query(query): Query<ListQuery>,
) -> Answer {
    query.edit_all(&node, caller, Edit::deletion()).await
}
