//! Making links, one or a batch at a time.

use axum::body::Bytes;
use hopwire_base::json::Yielding;
use hopwire_base::{json, priority};
use hopwire_core::link::{Bounded, LinkView, NewLink};
use hopwire_core::pool::Slot;
use hopwire_core::{Action, Caller};
use hopwire_service::Service;
use hopwire_service::links::{MOST_LINKS, Repeatable};
use http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::extract::Query;
use super::{Answer, By, State};
use crate::api::extract::{parse_body, parse_link, unreadable};
use crate::http::Reply;
use crate::problem::{Problem, ProblemBody};

pub const PATH: &str = "/api/v1/links";

fn idempotency_key(headers: &HeaderMap) -> Option<&[u8]> {
    headers.get("idempotency-key").map(|value| value.as_bytes())
}

/// What both a worker and the router call.
pub async fn one(
    service: &Service,
    caller: &Caller,
    slot: Slot,
    key: Option<&[u8]>,
    body: &[u8],
) -> Answer {
    let link = parse_link(body).map_err(unreadable(caller, Action::CreateLink))?;
    let made = service
        .links
        .create(caller, slot, link, key.map(|key| Repeatable { key, body }))
        .await?;
    let status = if made.is_new {
        StatusCode::CREATED
    } else {
        StatusCode::OK
    };
    Ok(Reply::json(status, &made.view()))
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
    service: State,
    caller: By,
    _: Query<NoQuery>,
    headers: HeaderMap,
    body: Bytes,
) -> Answer {
    one(
        &service,
        &caller,
        Slot::Background,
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
    links: Bounded<Yielding<&'a RawValue>, MOST_LINKS>,
}

#[derive(Serialize, ToSchema)]
struct BatchResults<'a> {
    /// In the order of the request.
    #[serde(serialize_with = "json::yielding")]
    results: Vec<BatchResult<'a>>,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum BatchResult<'a> {
    Link(LinkView<'a>),
    Problem(ProblemBody),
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
    service: State,
    caller: By,
    _: Query<NoQuery>,
    headers: HeaderMap,
    body: Bytes,
) -> Answer {
    let repeatable = idempotency_key(&headers).map(|key| Repeatable { key, body: &body });
    let links = parse_body::<NewLinks<'_>>(&caller, Action::CreateLink, &body)?
        .links
        .0;
    let links = links.iter().inspect(|_| priority::count_step());
    let links = links.map(|Yielding(link)| parse_link(link.get().as_bytes()));
    let results = service
        .links
        .create_all(&caller, links.collect(), repeatable)
        .await?;
    let results = results
        .iter()
        .inspect(|_| priority::count_step())
        .map(|result| match result {
            Ok(made) => BatchResult::Link(made.view()),
            Err(error) => BatchResult::Problem(Problem::from(error.clone()).body()),
        });
    Ok(Reply::ok(&BatchResults {
        results: results.collect(),
    }))
}
