//! Keys and their owners.

use std::sync::Arc;

use hopwire_base::{random, values};
use hopwire_core::link::Time;
use hopwire_core::registry::{Key, KeyHash};
use hopwire_core::{Action, Caller, Error, ErrorKind, Owner, Result, Role};
use hopwire_engine::Registry;
use hopwire_engine::feed::Feed;
use hopwire_store::{Count, Listing, Store};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::checks::check_label;
use crate::links::Counter;

/// Every node holds every key, and reads them all again at each change.
const MOST_KEYS: u64 = 100_000;

#[derive(Clone, Copy)]
pub struct KeyService {
    pub(crate) store: &'static Store,
    pub(crate) registry: &'static Registry,
    pub(crate) feed: &'static Feed,
    pub(crate) counter: Counter,
}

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
    /// The [`KeyList::newest`] that its author saw. If a later key had this name, it is refused.
    #[serde(skip)]
    pub newest_seen: Option<u32>,
}

/// A secret for a key, which nobody can guess.
#[derive(Clone)]
pub struct NewSecret(pub(crate) String);

impl NewSecret {
    pub fn random() -> Self {
        Self(KeyHash::spell(random()))
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = Key)]
pub struct KeyView {
    pub id: u32,
    pub name: Arc<str>,
    pub owner: Arc<str>,
    pub role: Role,
    pub rate_limit: Option<String>,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    /// The key itself. It is shown once, when it is made or rotated, and only its hash is kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Set when a key is made for an owner that was there before, whose links it then shares.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub owner_existed: bool,
    /// Tells one of its secrets from the next, and is of no use for finding it.
    #[serde(skip)]
    pub version: String,
}

impl KeyView {
    fn new(key: &Key, secret: Option<NewSecret>) -> Self {
        let Key {
            id,
            name,
            owner_name: owner,
            role,
            rate_limit,
            created_at,
            expires_at,
            ..
        } = key.clone();
        let version = hex::encode(&KeyHash::of(&key.secret.0).0[..8]);
        let key = secret.map(|secret| secret.0);
        Self {
            id,
            name,
            owner,
            role,
            rate_limit,
            created_at,
            expires_at,
            key,
            owner_existed: false,
            version,
        }
    }

    pub fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|end| end <= Timestamp::now())
    }
}

#[derive(Serialize, ToSchema)]
pub struct KeyList {
    pub keys: Vec<KeyView>,
    /// The highest id so far, which may be a revoked key's.
    #[serde(skip)]
    pub newest: u32,
}

#[derive(Serialize, ToSchema)]
pub struct Me {
    pub name: Arc<str>,
    owner: Arc<str>,
    role: Role,
}

impl KeyService {
    pub fn me(&self, caller: &Caller) -> Result<Me> {
        caller.authorize(Action::ReadOwnKey)?;
        let keys = &self.registry.now().keys;
        Ok(Me {
            name: keys.name_of(caller.key),
            owner: keys.owner_name(caller.owner),
            role: caller.role,
        })
    }

    /// Those that are not revoked, oldest first.
    pub async fn list(&self, caller: &Caller) -> Result<KeyList> {
        caller.authorize(Action::ListKeys)?;
        self.feed.catch_up_with_others().await?;
        self.last_known(caller)
    }

    /// The same, without asking the store, which may be down.
    pub fn last_known(&self, caller: &Caller) -> Result<KeyList> {
        caller.authorize(Action::ListKeys)?;
        let known = &self.registry.now().keys;
        let keys = known.in_use().map(|key| KeyView::new(key, None)).collect();
        Ok(KeyList {
            keys,
            newest: known.all().last().map_or(0, |key| key.id),
        })
    }

    /// The links that a key of this owner would get. None if there surely are none.
    pub async fn links_of(&self, caller: &Caller, owner: &str) -> Result<Option<Count>> {
        caller.authorize(Action::CreateKey)?;
        let owner @ Some(_) = self.registry.now().keys.owner_named(owner) else {
            return Ok(None);
        };
        let count = self
            .counter
            .count(Listing {
                owner,
                ..Listing::default()
            })
            .await?;
        Ok((count.links > 0 || !count.is_complete).then_some(count))
    }

    /// The key in use that has this secret. Knowing the secret is all the right that it takes.
    pub async fn with_secret(&self, secret: &NewSecret) -> Result<Option<KeyView>> {
        self.feed.catch_up().await?;
        let keys = &self.registry.now().keys;
        let caller = keys.check(Some(secret.0.as_bytes()), Timestamp::now).ok();
        let key = caller.and_then(|caller| keys.get(caller.key));
        Ok(key.map(|key| KeyView::new(key, Some(secret.clone()))))
    }

    pub async fn create(&self, caller: &Caller, new: NewKey, secret: NewSecret) -> Result<KeyView> {
        caller.authorize(Action::CreateKey)?;
        let name = check_label("name", &new.name)?;
        let owner_name = new
            .owner
            .as_deref()
            .map_or(Ok(name), |owner| check_label("owner", owner))?;
        let role = new.role.unwrap_or(Role::Editor);
        let conflict = |fix| Err(ErrorKind::Conflict.because(fix).in_field("name"));
        // Or an old form would bring back a secret that has been revoked.
        let is_unseen =
            |key: &Key| &*key.name == name && new.newest_seen.is_some_and(|seen| key.id > seen);
        if self.registry.now().keys.all().iter().any(is_unseen) {
            return conflict("a key of this name was made after you opened the page");
        }
        // Or a key could take over those links by its name alone.
        if new.owner.is_none() && role != Role::Admin && ["admin", "anonymous"].contains(&name) {
            let fix =
                "is that of a built-in owner; give `owner` too if you mean to share its links";
            return Err(Error::invalid("name", fix));
        }
        let rate = new.rate_limit.as_deref().map(values::rate).transpose();
        let rate = rate.map_err(|cause| Error::invalid("rate_limit", cause))?;
        if new.expires_at.is_some_and(|end| end.0 <= Timestamp::now()) {
            return Err(Error::invalid("expires_at", "must be in the future"));
        }
        let id = self.next_number().await?;
        let key = Key {
            id,
            name: name.into(),
            owner: Owner(id),
            owner_name: owner_name.into(),
            role,
            secret: KeyHash::of(secret.0.as_bytes()),
            rate_limit: new.rate_limit,
            rate,
            created_at: hopwire_store::now(),
            expires_at: new.expires_at.map(|time| time.0),
            revoked_at: None,
        };
        if !self
            .feed
            .after_change(self.store.add_key(&key).await)
            .await?
        {
            return conflict("another key has it; revoke or rotate that one, or choose another");
        }
        // A new owner takes the number of its first key.
        let owner_existed = self.registry.now().keys.owner_named(owner_name) != Some(Owner(id));
        Ok(KeyView {
            owner_existed,
            ..KeyView::new(&key, Some(secret))
        })
    }

    /// The old secret stops working. `seen` is the [`KeyView::version`] that the caller saw.
    pub async fn rotate(
        &self,
        caller: &Caller,
        id: &str,
        secret: NewSecret,
        seen: Option<&str>,
    ) -> Result<KeyView> {
        caller.authorize(Action::RotateKey)?;
        let (key, hash) = (self.find(id).await?, KeyHash::of(secret.0.as_bytes()));
        let rotated = KeyView::new(&key, Some(secret));
        let refusal = if seen.is_some_and(|seen| seen != rotated.version) {
            "this key was rotated after you opened the page; confirm again to rotate it once more"
        } else if rotated.has_expired() {
            "this key has expired, and a new secret would not work; revoke it, and make another with the same owner"
        } else if !self
            .feed
            .after_change(self.store.rotate_key(&key, hash).await)
            .await?
        {
            "someone else has just rotated or revoked this key"
        } else {
            return Ok(rotated);
        };
        Err(ErrorKind::Conflict.because(refusal))
    }

    /// Its owner's links stay.
    pub async fn revoke(&self, caller: &Caller, id: &str) -> Result<()> {
        caller.authorize(Action::RevokeKey)?;
        let revoked = self
            .store
            .revoke_key(self.find(id).await?.id, Timestamp::now())
            .await;
        self.feed.after_change(revoked).await.map(drop)
    }

    /// The owner of this name. If it is new, it has no key until one is made for it.
    pub(crate) async fn ensure_owner(&self, name: &str, dry_run: bool) -> Result<Owner> {
        let name = check_label("owner", name)?;
        let find = || self.registry.now().keys.owner_named(name);
        if let Some(owner) = find().or(dry_run.then_some(Owner(u32::MAX))) {
            return Ok(owner);
        }
        let added = self
            .store
            .add_owner(Owner(self.next_number().await?), name)
            .await;
        self.feed.after_change(added).await?;
        find().ok_or_else(Error::internal)
    }

    /// Keys and owners are numbered together.
    async fn next_number(&self) -> Result<u32> {
        let number = Caller::FIRST_STORED + self.store.reserve("keys", 1).await?.start;
        let fix = || {
            format!(
                "{MOST_KEYS} keys and owners have been made, which is the most; rotate a key instead"
            )
        };
        (number <= MOST_KEYS)
            .then_some(number as u32)
            .ok_or_else(|| ErrorKind::Conflict.because(fix()))
    }

    async fn find(&self, id: &str) -> Result<Key> {
        self.feed.catch_up_with_others().await?;
        let key = id
            .parse()
            .ok()
            .and_then(|id| self.registry.now().keys.get(id).cloned());
        let key = key.filter(|key| key.revoked_at.is_none());
        key.ok_or_else(|| ErrorKind::NotFound.because("there is no key with this id"))
    }
}
