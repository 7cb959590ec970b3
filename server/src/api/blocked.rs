//! Managing blocked hosts.

use axum::body::Bytes;
use hopwire_core::feed::Table;
use http::StatusCode;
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

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewBlock {
    #[schema(example = "phishing.example")]
    pub host: Option<String>,
    /// Up to 10,000, beside or in place of `host`.
    #[schema(value_type = Option<Vec<String>>)]
    pub hosts: Option<Bounded<String, 10_000>>,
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

/// Returns the hosts as they were understood.
pub async fn add(node: &Node, block: NewBlock) -> Result<Vec<String>, Problem> {
    let listed = block
        .hosts
        .iter()
        .flat_map(|hosts| hosts.0.iter().enumerate());
    let listed = listed.map(|(n, host)| check_host(&format!("hosts[{n}]"), host));
    let mut hosts: Vec<_> = block
        .host
        .iter()
        .map(|host| check_host("host", host))
        .chain(listed)
        .collect::<Result<_, _>>()?;
    let reason = block
        .reason
        .as_deref()
        .map(|reason| check_label("reason", reason))
        .transpose()?;
    if hosts.is_empty() {
        return Err(Problem::bad_field(
            "host",
            "give a host to block, or a list of them in `hosts`",
        ));
    }
    if node.registry.now().blocked.len() + hosts.len() > MOST_HOSTS {
        return Err(Problem::conflict(format!(
            "at most {MOST_HOSTS} hosts can be blocked"
        )));
    }
    // Nodes that lock rows in the same order do not deadlock.
    hosts.sort();
    hosts.dedup();
    registry::change(
        node,
        Table::BlockedHosts,
        Store::block_hosts(&hosts, reason, Timestamp::now()),
    )
    .await?;
    Ok(hosts)
}

pub async fn remove(node: &Node, host: &str) -> Result<(), Problem> {
    node.catch_up().await?;
    let host =
        hopwire_core::hosts::parse(host).filter(|host| node.registry.now().blocked.lists(host));
    let host = host.ok_or_else(|| Problem::not_found("this host is not on the list"))?;
    registry::change(node, Table::BlockedHosts, Store::unblock_host(&host))
        .await
        .map(drop)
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
    Ok(Reply::json(
        StatusCode::CREATED,
        &Blocked {
            hosts: add(&node, json::parse_object(&body)?).await?,
        },
    ))
}

/// Lift a block
#[utoipa::path(delete, path = "/api/v1/blocked-hosts/{host}", tag = "abuse", params(("host" = String, Path)), responses((status = 204, description = "Its links work again")))]
pub(super) async fn unblock_host(
    node: State,
    Segment(host): Segment,
) -> Result<StatusCode, Problem> {
    remove(&node, &host).await.map(|()| StatusCode::NO_CONTENT)
}
