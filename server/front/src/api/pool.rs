//! Watching and steering the pools of codes.

use axum::body::Bytes;
use axum::extract::RawQuery;
use hopwire_base::json;
use hopwire_core::link::Bounded;
use hopwire_core::pool::Slot;
use hopwire_core::{Action, Caller, Code};
use hopwire_service::Service;
use hopwire_service::pools::{GenerationStats, MOST_CODES, OfferResult, PoolHealth, PoolStatus};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::extract::{Query, parse_query};
use super::{Answer, By, State};
use crate::api::extract::unreadable;
use crate::http::Reply;

pub const ACQUIRE_PATH: &str = "/api/v1/pool/shorturl/acquire";
const USUAL_REFILL: usize = 500;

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
pub(super) struct CountQuery {
    /// The pool's name, if it is not the default one.
    pool: Option<String>,
    #[param(minimum = 1)]
    count: Option<usize>,
}

/// The size and use of each tier
#[utoipa::path(get, path = "/api/v1/pool/shorturl/status", tag = "pools", params(PoolQuery), responses((status = 200, description = "The status", body = PoolStatus)))]
pub(super) async fn pool_status(
    service: State,
    caller: By,
    Query(query): Query<PoolQuery>,
) -> Answer {
    Ok(Reply::ok(
        &service
            .pools
            .report(&caller, query.pool.as_deref())
            .await?
            .status,
    ))
}

/// Whether a pool is keeping up
#[utoipa::path(get, path = "/api/v1/pool/shorturl/health", tag = "pools", params(PoolQuery), responses((status = 200, description = "The health, and why", body = PoolHealth)))]
pub(super) async fn pool_health(
    service: State,
    caller: By,
    Query(query): Query<PoolQuery>,
) -> Answer {
    Ok(Reply::ok(
        &service
            .pools
            .report(&caller, query.pool.as_deref())
            .await?
            .health,
    ))
}

#[derive(Serialize, ToSchema)]
struct Codes {
    #[schema(value_type = Vec<String>)]
    codes: Vec<Code>,
}

/// What both a worker and the router call.
pub async fn acquire_from(
    service: &Service,
    caller: &Caller,
    slot: Slot,
    query: Option<&str>,
) -> Answer {
    let CountQuery { pool, count } = parse_query(query)?;
    let codes = service
        .pools
        .acquire(caller, slot, pool.as_deref(), count)
        .await?;
    Ok(Reply::ok(&Codes { codes }))
}

/// Take up to 10,000 codes, to give later as links' `code`
#[utoipa::path(post, path = ACQUIRE_PATH, tag = "pools", params(CountQuery), responses((status = 200, description = "Codes that no one else will be given", body = Codes)))]
pub(super) async fn acquire_codes(service: State, caller: By, RawQuery(query): RawQuery) -> Answer {
    acquire_from(&service, &caller, Slot::Background, query.as_deref()).await
}

/// Take codes, as POST does
#[utoipa::path(get, path = ACQUIRE_PATH, tag = "pools", params(CountQuery), responses((status = 200, description = "Codes that no one else will be given", body = Codes)))]
pub(super) async fn acquire_codes_by_get(service: State, caller: By, query: RawQuery) -> Answer {
    acquire_codes(service, caller, query).await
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
    service: State,
    caller: By,
    Query(query): Query<PoolQuery>,
    body: Bytes,
) -> Answer {
    let offered = json::parse(&body).map_err(unreadable(&caller, Action::OfferCodes));
    let Bounded::<String, MOST_CODES>(offered) = offered?;
    Ok(Reply::ok(
        &service
            .pools
            .offer(&caller, query.pool.as_deref(), offered)
            .await?,
    ))
}

/// Generate up to 1,000,000 codes now
#[utoipa::path(post, path = "/api/v1/pool/shorturl/refill", tag = "pools", params(CountQuery), responses((status = 200, description = "The new status", body = PoolStatus)))]
pub(super) async fn refill_pool(
    service: State,
    caller: By,
    Query(query): Query<CountQuery>,
) -> Answer {
    let (pool, count) = (query.pool.as_deref(), query.count.unwrap_or(USUAL_REFILL));
    Ok(Reply::ok(
        &service.pools.refill(&caller, pool, count).await?.status,
    ))
}

/// Drop every code in a pool
///
/// Creates still work. The dropped codes are never handed out.
#[utoipa::path(delete, path = "/api/v1/pool/shorturl/clear", tag = "pools", params(PoolQuery), responses((status = 200, description = "The new status", body = PoolStatus)))]
pub(super) async fn clear_pool(
    service: State,
    caller: By,
    Query(query): Query<PoolQuery>,
) -> Answer {
    Ok(Reply::ok(
        &service
            .pools
            .clear(&caller, query.pool.as_deref())
            .await?
            .status,
    ))
}

/// Start background generation, for the whole cluster
#[utoipa::path(post, path = "/api/v1/pool/shorturl/start", tag = "pools", params(PoolQuery), responses((status = 200, description = "The state of generation", body = GenerationStats)))]
pub(super) async fn start_generation(
    service: State,
    caller: By,
    query: Query<PoolQuery>,
) -> Answer {
    let report = service
        .pools
        .set_generating(&caller, query.0.pool.as_deref(), true);
    Ok(Reply::ok(&report.await?.generation))
}

/// Stop background generation, for the whole cluster
///
/// Creates still work: once the pool is empty, codes are made on the spot.
#[utoipa::path(post, path = "/api/v1/pool/shorturl/stop", tag = "pools", params(PoolQuery), responses((status = 200, description = "The state of generation", body = GenerationStats)))]
pub(super) async fn stop_generation(service: State, caller: By, query: Query<PoolQuery>) -> Answer {
    let report = service
        .pools
        .set_generating(&caller, query.0.pool.as_deref(), false);
    Ok(Reply::ok(&report.await?.generation))
}

/// What background generation has done, in the whole cluster
#[utoipa::path(get, path = "/api/v1/pool/shorturl/generation-stats", tag = "pools", params(PoolQuery), responses((status = 200, description = "The state of generation", body = GenerationStats)))]
pub(super) async fn generation_stats(
    service: State,
    caller: By,
    Query(query): Query<PoolQuery>,
) -> Answer {
    Ok(Reply::ok(
        &service
            .pools
            .report(&caller, query.pool.as_deref())
            .await?
            .generation,
    ))
}
