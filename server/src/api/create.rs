//! Making links, one or a batch at a time.

use std::borrow::Cow;
use std::sync::Arc;

use axum::body::Bytes;
use hopwire_core::link::Details;
use hopwire_core::{Code, Target};
use http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use xxhash_rust::xxh3::xxh3_64;

use super::extract::{Query, Time};
use super::{Answer, Caller, LinkView, State};
use crate::http::Reply;
use crate::json::{self, Bounded};
use crate::node::Node;
use crate::pool::Slot;
use crate::problem::Problem;
use crate::store::ReceiptKey;
use crate::write::{self, Draft, Idempotency, Outcome};

pub const PATH: &str = "/api/v1/links";
pub const MOST_LINKS: usize = 10_000;
const MOST_KEY_BYTES: usize = 255;

/// Far more than a link may have, so that the exact limit can be named without reading millions.
pub type Tags = Bounded<String, 1_000>;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewLink<'a> {
    /// The target. Without a scheme, `https://` is assumed.
    #[serde(borrow)]
    #[schema(value_type = String, example = "https://example.com/pricing")]
    url: Cow<'a, str>,
    /// An alias: 1 to 128 letters, digits, emoji and `- _ . ~ +`. Without one, a code is generated.
    code: Option<String>,
    domain: Option<String>,
    title: Option<String>,
    #[schema(value_type = Option<Vec<String>>)]
    tags: Option<Tags>,
    /// Until then the link answers 404.
    #[schema(value_type = Option<String>, format = DateTime)]
    starts_at: Option<Time>,
    /// From then on the link answers 410.
    #[schema(value_type = Option<String>, format = DateTime)]
    expires_at: Option<Time>,
    /// A link that is not enabled answers 410.
    enabled: Option<bool>,
    /// The pool to draw the code from.
    pool: Option<String>,
    /// `false` makes a new link even if the same URL was shortened recently.
    reuse: Option<bool>,
}

impl NewLink<'_> {
    fn check(
        self,
        node: &Node,
        caller: Caller,
        idempotency: Option<Idempotency>,
    ) -> Result<Draft, Problem> {
        let details = Details {
            title: self.title,
            tags: self.tags.map(|tags| tags.0).unwrap_or_default(),
            starts_at: self.starts_at.map(|time| time.0),
            expires_at: self.expires_at.map(|time| time.0),
            disabled: self.enabled == Some(false),
            ..Details::default()
        };
        Ok(Draft {
            owner: caller.owner,
            target: parse_target(node, &self.url)?,
            alias: self
                .code
                .as_deref()
                .map(Code::parse)
                .transpose()
                .map_err(|error| Problem::bad_field("code", error))?,
            domain: node.urls.domain_named(self.domain.as_deref())?,
            details: details.checked()?,
            pool: node.pools.get(self.pool.as_deref())?,
            may_reuse: self.reuse != Some(false),
            idempotency,
        })
    }
}

pub fn parse_target(node: &Node, url: &str) -> Result<Target, Problem> {
    Target::parse(url, &node.targets).map_err(|error| Problem::bad_field("url", error))
}

/// An `Idempotency-Key`, with a hash of the body that it came with.
struct RequestKey(Option<(Arc<str>, u64)>);

impl RequestKey {
    fn new(header: Option<&[u8]>, body: &[u8]) -> Result<Self, Problem> {
        let Some(header) = header else {
            return Ok(Self(None));
        };
        let is_printable = |key: &&str| key.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        let key = str::from_utf8(header)
            .ok()
            .filter(is_printable)
            .filter(|key| (1..=MOST_KEY_BYTES).contains(&key.len()));
        let fault = || {
            Problem::bad_field(
                "Idempotency-Key",
                format_args!("must be 1 to {MOST_KEY_BYTES} printable ASCII characters"),
            )
        };
        Ok(Self(Some((key.ok_or_else(fault)?.into(), xxh3_64(body)))))
    }

    /// Checks the link at this place in the request.
    fn draft(
        &self,
        node: &Node,
        caller: Caller,
        item: usize,
        json: &[u8],
    ) -> Result<Draft, Problem> {
        let idempotency = self.0.clone().map(|(key, request)| Idempotency {
            key: ReceiptKey {
                owner: caller.owner,
                key,
            },
            item: item as u32,
            request,
        });
        json::parse_object::<NewLink<'_>>(json)?.check(node, caller, idempotency)
    }
}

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
    let draft = RequestKey::new(key, body)?.draft(node, caller, 0, body)?;
    let written = write::create(node, slot, vec![draft]).await?.remove(0)?;
    Ok(match written.is_new {
        true => Reply::json(
            StatusCode::CREATED,
            &LinkView::new(&written.link, node.urls).with_clicks(Some(0)),
        ),
        false => Reply::ok(&LinkView::counted(&written.link, node).await),
    })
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
    let key = RequestKey::new(idempotency_key(&headers), &body)?;
    let links = json::parse_object::<NewLinks<'_>>(&body)?.links.0;
    let (mut drafts, mut faults) = (
        Vec::with_capacity(links.len()),
        Vec::with_capacity(links.len()),
    );
    for (item, link) in links.iter().enumerate() {
        faults.push(
            key.draft(&node, caller, item, link.get().as_bytes())
                .map(|draft| drafts.push(draft))
                .err(),
        );
    }
    let outcomes = write::create(&node, Slot::Background, drafts).await?;
    let is_key_misused = |outcome: &&Outcome| {
        outcome
            .as_ref()
            .is_err_and(|problem| problem.status() == StatusCode::UNPROCESSABLE_ENTITY)
    };
    if let Some(Err(problem)) = outcomes.iter().find(is_key_misused) {
        return Err(problem.clone());
    }

    let reused = outcomes.iter().flatten().filter(|written| !written.is_new);
    let reused = Vec::from_iter(reused.map(|written| &*written.link));
    let mut totals = node.clicks.reports.totals(reused).await.into_iter();
    let mut outcomes = outcomes.iter();
    let results = faults.into_iter().map(|fault| match fault {
        Some(problem) => BatchResult::Problem(problem),
        None => match outcomes.next().expect("each draft has an outcome") {
            Ok(written) => {
                let clicks = if written.is_new {
                    Some(0)
                } else {
                    totals.next().flatten()
                };
                BatchResult::Link(LinkView::new(&written.link, node.urls).with_clicks(clicks))
            }
            Err(problem) => BatchResult::Problem(problem.clone()),
        },
    });
    Ok(Reply::ok(&BatchResults {
        results: results.collect(),
    }))
}
