//! Many links at once: listing them, and changing or deleting all that a filter finds.

use axum::body::Bytes;
use hopwire_core::Link;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::create::PATH;
use super::extract::{Query, text_of, within};
use super::{Answer, LinkView, State};
use crate::http::Reply;
use crate::json;
use crate::node::Node;
use crate::problem::Problem;
use crate::registry::Caller;
use crate::store::{Cursor, LinkState, Listing};
use crate::write::{self, Edit};

const USUAL_PAGE: usize = 50;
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
            owner: owner.or(caller.confined_to()),
            domain: match text_of("domain", &self.domain)? {
                None => None,
                name => Some(node.domain_named(name).await?),
            },
        })
    }

    /// The links of one page, and the cursor of the next.
    pub async fn page(
        &self,
        node: &Node,
        caller: Caller,
    ) -> Result<(Vec<Link>, Option<String>), Problem> {
        let limit = self.limit_within(USUAL_PAGE, LARGEST_PAGE)?;
        // One more tells whether there is a next page.
        let listing = self.listing(node, caller, limit + 1).await?;
        let time = node.settings().search_time;
        let (mut links, reached) = node.store.list_links_within(&listing, time).await?;
        let last = (links.len() > limit).then(|| Cursor::of(&links[limit - 1]));
        let next_cursor = last.or(reached).map(|cursor| cursor.to_string());
        links.truncate(limit);
        Ok((links, next_cursor))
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
            && !names_owner
        {
            return Err(Problem::bad_request(
                "name the links with tag, title, q, state, domain or owner",
            ));
        }
        let mut count = 0;
        loop {
            let links = node.store.list_links(&listing).await?;
            count += write::edit_all(node, caller, links.iter().map(Link::key), &edit)
                .await?
                .iter()
                .flatten()
                .count();
            match links.get(LARGEST_PAGE - 1) {
                Some(last) => listing.after = Some(Cursor::of(last)),
                None => return Ok(Reply::ok(&Count { links: count })),
            }
        }
    }
}

#[derive(Serialize, ToSchema)]
struct Page<'a> {
    links: Vec<LinkView<'a>>,
    /// `null` on the last page. A long search may give a short or empty page before that.
    next_cursor: Option<String>,
}

/// List links, newest first
#[utoipa::path(get, path = PATH, tag = "links", params(ListQuery), responses((status = 200, description = "A page of links", body = Page)))]
pub(super) async fn list_links(
    node: State,
    caller: Caller,
    Query(query): Query<ListQuery>,
) -> Answer {
    let (links, next_cursor) = query.page(&node, caller).await?;
    Ok(Reply::ok(&Page {
        links: LinkView::counted(&node, links.iter().collect()).await,
        next_cursor,
    }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct BulkChanges {
    enabled: bool,
}

#[derive(Serialize, ToSchema)]
struct Count {
    /// How many links the filter found.
    links: usize,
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
