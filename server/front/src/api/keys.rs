//! Managing keys.

use axum::body::Bytes;
use hopwire_core::Action;
use hopwire_service::keys::{KeyList, KeyView, Me, NewKey, NewSecret};
use http::StatusCode;

use super::{Answer, By, State};
use crate::Problem;
use crate::api::extract::{Segment, parse_body};
use crate::http::Reply;

/// List the keys that have not been revoked
#[utoipa::path(get, path = "/api/v1/keys", tag = "keys", responses((status = 200, description = "The keys, oldest first", body = KeyList)))]
pub(super) async fn list_keys(service: State, caller: By) -> Answer {
    Ok(Reply::ok(&service.keys.list(&caller).await?))
}

/// Make a key
#[utoipa::path(post, path = "/api/v1/keys", tag = "keys", request_body = NewKey, responses((status = 201, description = "The key, shown this once", body = KeyView)))]
pub(super) async fn create_key(service: State, caller: By, body: Bytes) -> Answer {
    let new = parse_body(&caller, Action::CreateKey, &body)?;
    let key = service
        .keys
        .create(&caller, new, NewSecret::random())
        .await?;
    Ok(Reply::json(StatusCode::CREATED, &key))
}

/// Give a key a new secret
///
/// The old one stops working. To have both work for a while, make a second key with the same owner.
#[utoipa::path(post, path = "/api/v1/keys/{id}/rotate", tag = "keys", params(("id" = u32, Path)), responses((status = 200, description = "The key, shown this once", body = KeyView)))]
pub(super) async fn rotate_key(service: State, caller: By, Segment(id): Segment) -> Answer {
    Ok(Reply::ok(
        &service
            .keys
            .rotate(&caller, &id, NewSecret::random(), None)
            .await?,
    ))
}

/// Revoke a key
///
/// Its owner's links stay.
#[utoipa::path(delete, path = "/api/v1/keys/{id}", tag = "keys", params(("id" = u32, Path)), responses((status = 204, description = "It is revoked")))]
pub(super) async fn revoke_key(
    service: State,
    caller: By,
    Segment(id): Segment,
) -> Result<StatusCode, Problem> {
    service.keys.revoke(&caller, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Who the request's key belongs to
#[utoipa::path(get, path = "/api/v1/me", tag = "keys", responses((status = 200, description = "Its name, owner and role", body = Me)))]
pub(super) async fn who_am_i(service: State, caller: By) -> Answer {
    Ok(Reply::ok(&service.keys.me(&caller)?))
}
