//! Managing blocked hosts.

use axum::body::Bytes;
use hopwire_core::{Action, ErrorKind};
use hopwire_service::blocks::{Blocked, BlockedHosts, NewBlock, Unblocked};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{Answer, By, State};
use crate::Problem;
use crate::api::extract::{Query, Segment, parse_body};
use crate::http::Reply;

const STILL_BLOCKED_BY: HeaderName = HeaderName::from_static("still-blocked-by");

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct PageQuery {
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

/// List the blocked hosts
#[utoipa::path(get, path = "/api/v1/blocked-hosts", tag = "abuse", params(PageQuery), responses((status = 200, description = "Up to 1,000, by name", body = BlockedHosts)))]
pub(super) async fn list_blocked_hosts(
    service: State,
    caller: By,
    Query(query): Query<PageQuery>,
) -> Answer {
    Ok(Reply::ok(
        &service.blocks.list(&caller, &query.cursor).await?,
    ))
}

/// Block hosts and their subdomains
///
/// Within a second, every link that could lead to one answers 410 on every node.
#[utoipa::path(post, path = "/api/v1/blocked-hosts", tag = "abuse", request_body = NewBlock, responses((status = 201, description = "The hosts, as they were understood", body = Blocked)))]
pub(super) async fn block_hosts(service: State, caller: By, body: Bytes) -> Answer {
    let block = parse_body(&caller, Action::BlockHosts, &body)?;
    Ok(Reply::json(
        StatusCode::CREATED,
        &service.blocks.block(&caller, &block).await?,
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
    service: State,
    caller: By,
    Segment(host): Segment,
) -> Result<(StatusCode, HeaderMap), Problem> {
    let Unblocked {
        was_listed, parent, ..
    } = service.blocks.unblock(&caller, &host).await?;
    if !was_listed {
        let cover = parent.map(|parent| format!(", but {parent} is, which covers it"));
        let detail = format!("this host is not on the list{}", cover.unwrap_or_default());
        return Err(ErrorKind::NotFound.because(detail).into());
    }
    let parent = parent.and_then(|parent| HeaderValue::try_from(parent).ok());
    let headers = HeaderMap::from_iter(parent.map(|parent| (STILL_BLOCKED_BY, parent)));
    Ok((StatusCode::NO_CONTENT, headers))
}
