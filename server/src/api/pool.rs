//! Watching and steering the pools of codes.

use ahash::HashSet;
use axum::body::Bytes;
use axum::extract::RawQuery;
use hopwire_core::Code;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::extract::{Query, parse_query};
use super::{Answer, State};
use crate::http::Reply;
use crate::json::{self, Bounded};
use crate::node::Node;
use crate::pool::{GenerationStats, Health, Pool, Slot, Status};
use crate::problem::Problem;

pub const ACQUIRE_PATH: &str = "/api/v1/pool/shorturl/acquire";
const MOST_CODES: usize = 10_000;
pub const MOST_REFILL: usize = 1_000_000;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct PoolQuery {
    /// The pool's name, if it is not the default one.
    pool: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct CountQuery {
    /// The pool's name, if it is not the default one.
    pub pool: Option<String>,
    #[param(minimum = 1)]
    pub count: Option<usize>,
}

impl PoolQuery {
    fn pool(&self, node: &Node) -> Result<&'static Pool, Problem> {
        node.pools.get(self.pool.as_deref())
    }

    async fn refreshed(&self, node: &Node) -> Result<&'static Pool, Problem> {
        let pool = self.pool(node)?;
        pool.refresh().await;
        Ok(pool)
    }
}

impl CountQuery {
    pub async fn acquire(self, node: &Node, slot: Slot) -> Result<Vec<Code>, Problem> {
        let (query, count) = self.split(1, MOST_CODES)?;
        let mut codes = Vec::with_capacity(count);
        query.pool(node)?.acquire(slot, count, &mut codes).await?;
        Ok(codes)
    }

    fn split(self, usual: usize, most: usize) -> Result<(PoolQuery, usize), Problem> {
        let count = super::extract::within("count", self.count.unwrap_or(usual), 1..=most)?;
        Ok((PoolQuery { pool: self.pool }, count))
    }
}

/// The size and use of each tier
#[utoipa::path(get, path = "/api/v1/pool/shorturl/status", tag = "pools", params(PoolQuery), responses((status = 200, description = "The status", body = Status)))]
pub(super) async fn pool_status(node: State, Query(query): Query<PoolQuery>) -> Answer {
    Ok(Reply::ok(&query.refreshed(&node).await?.status()))
}

/// Whether a pool is keeping up
#[utoipa::path(get, path = "/api/v1/pool/shorturl/health", tag = "pools", params(PoolQuery), responses((status = 200, description = "The health, and why", body = Health)))]
pub(super) async fn pool_health(node: State, Query(query): Query<PoolQuery>) -> Answer {
    Ok(Reply::ok(&query.refreshed(&node).await?.health()))
}

#[derive(Serialize, ToSchema)]
struct Codes {
    #[schema(value_type = Vec<String>)]
    codes: Vec<Code>,
}

/// What both a worker and the router call.
pub async fn acquire_from(node: &Node, slot: Slot, query: Option<&str>) -> Answer {
    let codes = parse_query::<CountQuery>(query)?
        .acquire(node, slot)
        .await?;
    Ok(Reply::ok(&Codes { codes }))
}

/// Take up to 10,000 codes, to give later as links' `code`
#[utoipa::path(post, path = ACQUIRE_PATH, tag = "pools", params(CountQuery), responses((status = 200, description = "Codes that no one else will be given", body = Codes)))]
pub(super) async fn acquire_codes(node: State, RawQuery(query): RawQuery) -> Answer {
    acquire_from(&node, Slot::Background, query.as_deref()).await
}

/// Take codes, as POST does
#[utoipa::path(get, path = ACQUIRE_PATH, tag = "pools", params(CountQuery), responses((status = 200, description = "Codes that no one else will be given", body = Codes)))]
pub(super) async fn acquire_codes_by_get(node: State, query: RawQuery) -> Answer {
    acquire_codes(node, query).await
}

#[derive(Serialize, ToSchema)]
struct OfferResult<'a> {
    accepted: usize,
    refused: Vec<RefusedCode<'a>>,
}

#[derive(Serialize, ToSchema)]
struct RefusedCode<'a> {
    code: &'a str,
    reason: String,
}

/// Add up to 10,000 codes to a pool
///
/// They are handed out after those already in it. A code that is offered twice, or while someone
/// holds it, may be handed out twice; only one link can have it.
#[utoipa::path(
    post, path = "/api/v1/pool/shorturl/offer", tag = "pools", params(PoolQuery), request_body = Vec<String>,
    responses((status = 200, description = "How many were taken, and why the rest were not", body = OfferResult)),
)]
pub(super) async fn offer_codes(
    node: State,
    Query(query): Query<PoolQuery>,
    body: Bytes,
) -> Answer {
    let Bounded::<String, MOST_CODES>(offered) = json::parse(&body)?;
    let mut seen = HashSet::default();
    let check = |text: &String| match Code::parse(text) {
        Ok(code) if seen.insert(code.clone()) => Ok(code),
        Ok(_) => Err("is in the list twice".to_owned()),
        Err(error) => Err(error.to_string()),
    };
    let checked: Vec<_> = offered.iter().map(check).collect();
    let in_use = query
        .pool(&node)?
        .offer(checked.iter().flatten().cloned().collect())
        .await?;
    let refused = offered.iter().zip(checked).filter_map(|(code, checked)| {
        let reason = checked.map_or_else(Some, |code| {
            in_use.contains(&code).then(|| "is in use".into())
        })?;
        Some(RefusedCode { code, reason })
    });
    let refused = Vec::from_iter(refused);
    Ok(Reply::ok(&OfferResult {
        accepted: offered.len() - refused.len(),
        refused,
    }))
}

/// Generate up to 1,000,000 codes now
#[utoipa::path(post, path = "/api/v1/pool/shorturl/refill", tag = "pools", params(CountQuery), responses((status = 200, description = "The new status", body = Status)))]
pub(super) async fn refill_pool(node: State, Query(query): Query<CountQuery>) -> Answer {
    let (query, count) = query.split(500, MOST_REFILL)?;
    query.pool(&node)?.refill_shared(count as u64).await?;
    pool_status(node, Query(query)).await
}

/// Drop every code in a pool
///
/// Creates still work. The dropped codes are never handed out.
#[utoipa::path(delete, path = "/api/v1/pool/shorturl/clear", tag = "pools", params(PoolQuery), responses((status = 200, description = "The new status", body = Status)))]
pub(super) async fn clear_pool(node: State, Query(query): Query<PoolQuery>) -> Answer {
    let pool = query.pool(&node)?;
    pool.clear().await?;
    Ok(Reply::ok(&pool.status()))
}

/// Start background generation, for the whole cluster
#[utoipa::path(post, path = "/api/v1/pool/shorturl/start", tag = "pools", params(PoolQuery), responses((status = 200, description = "The state of generation", body = GenerationStats)))]
pub(super) async fn start_generation(node: State, query: Query<PoolQuery>) -> Answer {
    query.0.pool(&node)?.set_stopped(false).await?;
    generation_stats(node, query).await
}

/// Stop background generation, for the whole cluster
///
/// Creates still work: once the pool is empty, codes are made on the spot.
#[utoipa::path(post, path = "/api/v1/pool/shorturl/stop", tag = "pools", params(PoolQuery), responses((status = 200, description = "The state of generation", body = GenerationStats)))]
pub(super) async fn stop_generation(node: State, query: Query<PoolQuery>) -> Answer {
    query.0.pool(&node)?.set_stopped(true).await?;
    generation_stats(node, query).await
}

/// What background generation has done, in the whole cluster
#[utoipa::path(get, path = "/api/v1/pool/shorturl/generation-stats", tag = "pools", params(PoolQuery), responses((status = 200, description = "The state of generation", body = GenerationStats)))]
pub(super) async fn generation_stats(node: State, Query(query): Query<PoolQuery>) -> Answer {
    Ok(Reply::ok(&query.refreshed(&node).await?.generation_stats()))
}
