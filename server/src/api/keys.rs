//! Managing keys.

use std::sync::Arc;

use axum::body::Bytes;
use hopwire_core::Owner;
use hopwire_core::feed::Table;
use hopwire_core::link::Time;
use http::StatusCode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::extract::{Segment, check_label};
use super::{Answer, State};
use crate::config::values;
use crate::http::Reply;
use crate::json;
use crate::node::Node;
use crate::problem::Problem;
use crate::registry::{self, Caller, Key, Role, Secret};
use crate::store::Store;

/// Every node holds every key, and reads them all again at each change.
const MOST_KEYS: u64 = 100_000;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewKey {
    /// No other key in use may have it.
    pub name: String,
    /// By default `editor`.
    pub role: Option<Role>,
    /// Keys with one owner share their links. By default the key's name.
    pub owner: Option<String>,
    /// It must be in the future.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Time>,
    /// Requests and a period, in place of `--key-rate-limit`.
    #[schema(example = "600/1m")]
    pub rate_limit: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Key)]
pub struct KeyView {
    pub id: u32,
    #[schema(value_type = String)]
    pub name: Arc<str>,
    #[schema(value_type = String)]
    pub owner: Arc<str>,
    pub role: Role,
    pub rate_limit: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
    /// The key itself. It is shown once, when it is made or rotated, and only its hash is kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Set when a key is made for an owner that was there before, whose links it then shares.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub owner_existed: bool,
}

impl KeyView {
    pub fn new(key: &Key, secret: Option<String>) -> Self {
        let Key {
            id,
            name,
            owner_name,
            role,
            rate_limit,
            created_at,
            expires_at,
            ..
        } = key.clone();
        Self {
            id,
            name,
            owner: owner_name,
            role,
            rate_limit,
            created_at,
            expires_at,
            key: secret,
            owner_existed: false,
        }
    }

    pub fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|end| end <= Timestamp::now())
    }
}

pub async fn add(node: &Node, new: NewKey, secret: String) -> Result<KeyView, Problem> {
    let name = check_label("name", &new.name)?;
    let owner_name = new
        .owner
        .as_deref()
        .map_or(Ok(name), |owner| check_label("owner", owner))?;
    let role = new.role.unwrap_or(Role::Editor);
    // Or a key could take over those links by its name alone.
    if new.owner.is_none() && role != Role::Admin && ["admin", "anonymous"].contains(&name) {
        return Err(Problem::bad_field(
            "name",
            "is that of a built-in owner; give `owner` too if you mean to share its links",
        ));
    }
    new.rate_limit
        .as_deref()
        .map(values::rate)
        .transpose()
        .map_err(|cause| Problem::bad_field("rate_limit", cause))?;
    if new.expires_at.is_some_and(|end| end.0 <= Timestamp::now()) {
        return Err(Problem::bad_field("expires_at", "must be in the future"));
    }

    let id = next_number(node).await?;
    let key = Key {
        id,
        name: name.into(),
        owner: Owner(id),
        owner_name: owner_name.into(),
        role,
        secret: Secret::of(secret.as_bytes()),
        rate_limit: new.rate_limit,
        created_at: crate::store::now(),
        expires_at: new.expires_at.map(|time| time.0),
        revoked_at: None,
    };
    match registry::change(node, Table::Keys, Store::add_key(&key)).await? {
        true => Ok(KeyView {
            // A new owner takes the number of its first key.
            owner_existed: node.registry.now().keys.owner_named(owner_name) != Some(Owner(id)),
            ..KeyView::new(&key, Some(secret))
        }),
        false => Err(Problem::conflict(
            "name: another key has it; revoke or rotate that one, or choose another",
        )),
    }
}

/// Keys and owners are numbered together.
async fn next_number(node: &Node) -> Result<u32, Problem> {
    let number = Caller::FIRST_STORED + node.store.reserve("keys", 1).await?.start;
    if number > MOST_KEYS {
        return Err(Problem::conflict(format!(
            "{MOST_KEYS} keys and owners have been made, which is the most; rotate a key instead"
        )));
    }
    Ok(number as u32)
}

/// The owner of this name. If it is new, it has no key until one is made for it.
pub async fn ensure_owner(node: &Node, name: &str, dry_run: bool) -> Result<Owner, Problem> {
    let name = check_label("owner", name)?;
    let find = || node.registry.now().keys.owner_named(name);
    if let Some(owner) = find().or(dry_run.then_some(Owner(u32::MAX))) {
        return Ok(owner);
    }
    let add = Store::add_owner(Owner(next_number(node).await?), name);
    registry::change(node, Table::Keys, vec![add]).await?;
    find().ok_or_else(Problem::internal)
}

pub async fn rotate(node: &Node, key: &Key, secret: String) -> Result<KeyView, Problem> {
    let hash = Secret::of(secret.as_bytes());
    let rotated = KeyView::new(key, Some(secret));
    if rotated.has_expired() {
        return Err(Problem::conflict(
            "this key has expired, and a new secret would not work; revoke it, and make another with the same owner",
        ));
    }
    match registry::change(node, Table::Keys, Store::rotate_key(key, &hash)).await? {
        true => Ok(rotated),
        false => Err(Problem::conflict(
            "someone else has just rotated or revoked this key",
        )),
    }
}

pub async fn revoke(node: &Node, id: &str) -> Result<(), Problem> {
    registry::change(
        node,
        Table::Keys,
        Store::revoke_key(find(node, id).await?.id, Timestamp::now()),
    )
    .await
    .map(drop)
}

pub async fn find(node: &Node, id: &str) -> Result<Key, Problem> {
    node.catch_up().await?;
    let key = id
        .parse()
        .ok()
        .and_then(|id| node.registry.now().keys.get(id).cloned());
    key.filter(|key| key.revoked_at.is_none())
        .ok_or_else(|| Problem::not_found("there is no key with this id"))
}

#[derive(Serialize, ToSchema)]
struct KeyList {
    keys: Vec<KeyView>,
}

/// List the keys that have not been revoked
#[utoipa::path(get, path = "/api/v1/keys", tag = "keys", responses((status = 200, description = "The keys, oldest first", body = KeyList)))]
pub(super) async fn list_keys(node: State) -> Answer {
    node.catch_up().await?;
    let known = &node.registry.now().keys;
    let keys = known.in_use().map(|key| KeyView::new(key, None)).collect();
    Ok(Reply::ok(&KeyList { keys }))
}

/// Make a key
#[utoipa::path(post, path = "/api/v1/keys", tag = "keys", request_body = NewKey, responses((status = 201, description = "The key, shown this once", body = KeyView)))]
pub(super) async fn create_key(node: State, body: Bytes) -> Answer {
    Ok(Reply::json(
        StatusCode::CREATED,
        &add(&node, json::parse_object(&body)?, Secret::generate()).await?,
    ))
}

/// Give a key a new secret
///
/// The old one stops working. To have both work for a while, make a second key with the same owner.
#[utoipa::path(post, path = "/api/v1/keys/{id}/rotate", tag = "keys", params(("id" = u32, Path)), responses((status = 200, description = "The key, shown this once", body = KeyView)))]
pub(super) async fn rotate_key(node: State, Segment(id): Segment) -> Answer {
    let key = find(&node, &id).await?;
    Ok(Reply::ok(&rotate(&node, &key, Secret::generate()).await?))
}

/// Revoke a key
///
/// Its owner's links stay.
#[utoipa::path(delete, path = "/api/v1/keys/{id}", tag = "keys", params(("id" = u32, Path)), responses((status = 204, description = "It is revoked")))]
pub(super) async fn revoke_key(node: State, Segment(id): Segment) -> Result<StatusCode, Problem> {
    revoke(&node, &id).await.map(|()| StatusCode::NO_CONTENT)
}

#[derive(Serialize, ToSchema)]
struct Me {
    #[schema(value_type = String)]
    name: Arc<str>,
    #[schema(value_type = String)]
    owner: Arc<str>,
    role: Role,
}

/// Who the request's key belongs to
#[utoipa::path(get, path = "/api/v1/me", tag = "keys", responses((status = 200, description = "Its name, owner and role", body = Me)))]
pub(super) async fn who_am_i(node: State, caller: Caller) -> Reply {
    let keys = &node.registry.now().keys;
    Reply::ok(&Me {
        name: keys.name_of(caller.key),
        owner: keys.owner_name(caller.owner),
        role: caller.role,
    })
}
