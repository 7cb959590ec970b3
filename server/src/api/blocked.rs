//! Managing blocked hosts.

use axum::body::Bytes;
use hopwire_core::feed::Table;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::extract::{Query, Segment, check_host, check_label, text_of};
use super::{Answer, State};
use crate::http::Reply;
use crate::json::{self, Bounded};
use crate::node::Node;
use crate::problem::Problem;
use crate::registry;
use crate::store::Store;

const PAGE_HOSTS: usize = 1_000;
/// Every node holds them all, and reads them again at each change.
const MOST_HOSTS: usize = 500_000;
pub const MOST_AT_ONCE: usize = 10_000;
const STILL_BLOCKED_BY: HeaderName = HeaderName::from_static("still-blocked-by");

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewBlock {
    #[schema(example = "phishing.example")]
    pub host: Option<String>,
    /// Up to 10,000, beside or in place of `host`.
    #[schema(value_type = Option<Vec<String>>)]
    pub hosts: Option<Bounded<String, MOST_AT_ONCE>>,
    /// It replaces that of a host which is blocked already.
    pub reason: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct BlockedHost {
    pub host: String,
    pub reason: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
}

#[derive(Serialize, ToSchema)]
pub struct BlockedHosts {
    pub blocked_hosts: Vec<BlockedHost>,
    /// `null` on the last page.
    pub next_cursor: Option<String>,
}

pub async fn page(node: &Node, cursor: Option<&str>) -> Result<BlockedHosts, Problem> {
    let rows = node
        .store
        .list_blocked_hosts(cursor.unwrap_or_default(), PAGE_HOSTS + 1)
        .await?;
    Ok(BlockedHosts {
        next_cursor: (rows.len() > PAGE_HOSTS).then(|| rows[PAGE_HOSTS - 1].0.clone()),
        blocked_hosts: rows
            .into_iter()
            .take(PAGE_HOSTS)
            .map(|(host, reason, created_at)| BlockedHost {
                host,
                reason,
                created_at,
            })
            .collect(),
    })
}

impl NewBlock {
    fn check(&self) -> Result<Block<'_>, Problem> {
        let lone = self.host.iter().map(|host| check_host("host", host));
        let listed = self
            .hosts
            .iter()
            .flat_map(|hosts| hosts.0.iter().enumerate());
        let listed = listed.map(|(n, host)| check_host(&format!("hosts[{n}]"), host));
        let hosts: Vec<_> = lone.chain(listed).collect::<Result<_, _>>()?;
        if hosts.is_empty() {
            return Err(Problem::bad_field(
                "host",
                "give a host to block, or a list of them in `hosts`",
            ));
        }
        Block::new(hosts, self.reason.as_deref())
    }
}

pub struct Block<'a> {
    pub hosts: Vec<String>,
    reason: Option<&'a str>,
}

impl<'a> Block<'a> {
    /// The hosts have passed `check_host`.
    pub fn new(mut hosts: Vec<String>, reason: Option<&'a str>) -> Result<Self, Problem> {
        let reason = reason.map(|text| check_label("reason", text)).transpose()?;
        // Nodes that lock rows in the same order do not deadlock.
        hosts.sort();
        hosts.dedup();
        Ok(Self { hosts, reason })
    }
}

/// Returns how many of the hosts are new to the list.
pub async fn add(node: &Node, block: &Block<'_>) -> Result<usize, Problem> {
    node.catch_up().await?;
    let list = node.registry.now().blocked.clone();
    let new = block.hosts.iter().filter(|host| !list.lists(host)).count();
    if list.len() + new > MOST_HOSTS {
        return Err(Problem::conflict(format!(
            "at most {MOST_HOSTS} hosts can be blocked"
        )));
    }
    let steps = Store::block_hosts(&block.hosts, block.reason, Timestamp::now());
    registry::change(node, Table::BlockedHosts, steps).await?;
    Ok(new)
}

/// False if the host, which has passed `check_host`, was not on the list.
pub async fn remove(node: &Node, host: &str) -> Result<bool, Problem> {
    node.catch_up().await?;
    if !node.registry.now().blocked.lists(host) {
        return Ok(false);
    }
    registry::change(node, Table::BlockedHosts, Store::unblock_host(host)).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct PageQuery {
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

/// List the blocked hosts
#[utoipa::path(get, path = "/api/v1/blocked-hosts", tag = "abuse", params(PageQuery), responses((status = 200, description = "Up to 1,000, by name", body = BlockedHosts)))]
pub(super) async fn list_blocked_hosts(node: State, Query(query): Query<PageQuery>) -> Answer {
    Ok(Reply::ok(
        &page(&node, text_of("cursor", &query.cursor)?).await?,
    ))
}

#[derive(Serialize, ToSchema)]
struct Blocked {
    hosts: Vec<String>,
}

/// Block hosts and their subdomains
///
/// Within a second, every link that could lead to one answers 410 on every node.
#[utoipa::path(post, path = "/api/v1/blocked-hosts", tag = "abuse", request_body = NewBlock, responses((status = 201, description = "The hosts, as they were understood", body = Blocked)))]
pub(super) async fn block_hosts(node: State, body: Bytes) -> Answer {
    let asked: NewBlock = json::parse_object(&body)?;
    let block = asked.check()?;
    add(&node, &block).await?;
    Ok(Reply::json(
        StatusCode::CREATED,
        &Blocked { hosts: block.hosts },
    ))
}

/// Take a host off the list
///
/// Its links work again, unless a domain above it is blocked too.
#[utoipa::path(
    delete, path = "/api/v1/blocked-hosts/{host}", tag = "abuse", params(("host" = String, Path)),
    responses((status = 204, description = "It is off the list", headers(("Still-Blocked-By" = String, description = "The blocked domain above it, if there is one")))),
)]
pub(super) async fn unblock_host(
    node: State,
    Segment(host): Segment,
) -> Result<(StatusCode, HeaderMap), Problem> {
    let unlisted = "this host is not on the list";
    let host = hopwire_core::hosts::parse(&host).ok_or_else(|| Problem::not_found(unlisted))?;
    let was_listed = remove(&node, &host).await?;
    let mut headers = HeaderMap::new();
    match (was_listed, node.registry.now().blocked.parent_of(&host)) {
        (true, None) => {}
        (true, Some(parent)) => {
            let parent = HeaderValue::from_str(parent).map_err(|_| Problem::internal())?;
            headers.insert(STILL_BLOCKED_BY, parent);
        }
        (false, None) => return Err(Problem::not_found(unlisted)),
        (false, Some(parent)) => {
            return Err(Problem::not_found(format!(
                "{unlisted}, but {parent} is, which covers it"
            )));
        }
    }
    Ok((StatusCode::NO_CONTENT, headers))
}
