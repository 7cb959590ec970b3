//! Making links, one or a batch at a time.

use axum::body::Bytes;
use http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::extract::Query;
use super::fields::NewLink;
use super::{Answer, LinkView, Repeatable, State};
use crate::http::Reply;
use crate::json::{self, Bounded};
use crate::node::Node;
use crate::pool::Slot;
use crate::problem::Problem;
use crate::registry::Caller;

use crate::write::{self, Outcome};

pub const PATH: &str = "/api/v1/links";
pub const MOST_LINKS: usize = 10_000;

/// Each takes some 20 ms to hash.
pub const MOST_PASSWORDS: usize = 100;

fn idempotency_key(headers: &HeaderMap) -> Option<&[u8]> {
    headers.get("idempotency-key").map(|value| value.as_bytes())
}

/// What both a worker and the router call.
pub async fn one(
    node: &Node,
    slot: Slot,
    caller: Caller,
    key: Option<&[u8]>,
    body: &[u8],
) -> Answer {
    let link = NewLink::parse(body)?;
    let idempotency = match key {
        // No stranger may have the server hash a password.
        Some(key) => {
            let has_password = link.has_password() && !caller.is_anonymous();
            Some(Repeatable { key, body }
                .receipts(node, caller, has_password)
                .await?(0))
        }
        None => None,
    };
    let draft = link.check(node, caller, idempotency).await?;
    let written = write::create(node, slot, vec![draft]).await?.remove(0)?;
    let status = if written.is_new {
        StatusCode::CREATED
    } else {
        StatusCode::OK
    };
    Ok(Reply::json(
        status,
        &LinkView::written(node, caller, std::iter::once(&written)).await[0],
    ))
}

/// Makes the links that pass their checks, and gives each of the others its problem.
pub async fn many(
    node: &Node,
    caller: Caller,
    repeatable: Option<Repeatable<'_>>,
    links: Vec<Result<NewLink<'_>, Problem>>,
) -> Result<Vec<Outcome>, Problem> {
    // A link that could not be read may have one too.
    let may_have_password =
        |link: &Result<NewLink<'_>, _>| link.as_ref().map_or(true, NewLink::has_password);
    let receipts = match repeatable {
        Some(request) => Some(
            request
                .receipts(node, caller, links.iter().any(may_have_password))
                .await?,
        ),
        None => None,
    };
    let (mut drafts, mut faults, mut passwords) = (Vec::with_capacity(links.len()), Vec::new(), 0);
    for (item, link) in links.into_iter().enumerate() {
        crate::pace::step();
        let has_password = link.as_ref().is_ok_and(NewLink::has_password);
        passwords += usize::from(has_password);
        let draft = match link {
            Ok(_) if has_password && passwords > MOST_PASSWORDS => Err(Problem::bad_field(
                "password",
                format_args!("a batch takes at most {MOST_PASSWORDS} links with one"),
            )),
            Ok(link) => {
                link.check(node, caller, receipts.as_ref().map(|receipt| receipt(item)))
                    .await
            }
            Err(problem) => Err(problem),
        };
        faults.push(draft.map(|draft| drafts.push(draft)).err());
    }
    let outcomes = write::create(node, Slot::Background, drafts).await?;
    let mut problems = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
    if let Some(misused_key) =
        problems.find(|problem| problem.status() == StatusCode::UNPROCESSABLE_ENTITY)
    {
        return Err(misused_key.clone());
    }
    let mut outcomes = outcomes.into_iter();
    Ok(faults
        .into_iter()
        .filter_map(|fault| fault.map(Err).or_else(|| outcomes.next()))
        .collect())
}

/// Make a link
///
/// The answer comes once the link is on disk and works on every node.
#[utoipa::path(
    post, path = PATH, tag = "links", request_body = NewLink,
    params(("Idempotency-Key" = Option<String>, Header, description = "Makes the request safe to repeat for 24 hours")),
    responses(
        (status = 201, description = "The new link", body = LinkView),
        (status = 200, description = "A link made before, for the same URL or Idempotency-Key", body = LinkView),
    ),
)]
pub(super) async fn create_link(
    node: State,
    caller: Caller,
    _: Query<NoQuery>,
    headers: HeaderMap,
    body: Bytes,
) -> Answer {
    one(
        &node,
        Slot::Background,
        caller,
        idempotency_key(&headers),
        &body,
    )
    .await
}

/// A field put in the query by mistake would otherwise be dropped without a word.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NoQuery {}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewLinks<'a> {
    #[serde(borrow)]
    #[schema(value_type = Vec<NewLink>, max_items = 10_000)]
    links: Bounded<&'a RawValue, MOST_LINKS>,
}

#[derive(Serialize, ToSchema)]
struct BatchResults<'a> {
    /// In the order of the request.
    #[serde(serialize_with = "json::paced")]
    results: Vec<BatchResult<'a>>,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum BatchResult<'a> {
    Link(LinkView<'a>),
    Problem(Problem),
}

/// Make up to 10,000 links
///
/// A bad link gets a problem in its place, and the rest are made.
#[utoipa::path(
    post, path = "/api/v1/links/batch", tag = "links", request_body = NewLinks,
    params(("Idempotency-Key" = Option<String>, Header, description = "Makes the request safe to repeat for 24 hours")),
    responses((status = 200, description = "A link or a problem for each", body = BatchResults)),
)]
pub(super) async fn create_links(
    node: State,
    caller: Caller,
    _: Query<NoQuery>,
    headers: HeaderMap,
    body: Bytes,
) -> Answer {
    let repeatable = idempotency_key(&headers).map(|key| Repeatable { key, body: &body });
    let links = json::parse_object::<NewLinks<'_>>(&body)?.links.0;
    let links = links.iter().inspect(|_| crate::pace::step());
    let links = links.map(|link| NewLink::parse(link.get().as_bytes()));
    let outcomes = many(&node, caller, repeatable, links.collect()).await?;
    let results = LinkView::of_outcomes(&node, caller, &outcomes).await;
    let results = results.map(|result| {
        result.map_or_else(BatchResult::Problem, |(view, _)| BatchResult::Link(view))
    });
    Ok(Reply::ok(&BatchResults {
        results: results.collect(),
    }))
}
