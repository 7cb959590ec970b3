//! Who a key belongs to.

use std::sync::Arc;

use ahash::HashMap;
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use crate::limit::Rate;
use crate::{Caller, ErrorKind, Owner, Result, Role};

/// The hash of a key. Keys are long and random, so a fast hash is enough, and looking one up
/// tells nothing by its timing.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct KeyHash(pub [u8; 32]);

impl KeyHash {
    const PREFIX: &str = "hw_";

    pub fn of(key: &[u8]) -> Self {
        Self(Sha256::digest(key).into())
    }

    /// A key made of bytes that nobody can guess.
    pub fn spell(bytes: [u8; 20]) -> String {
        format!("{}{}", Self::PREFIX, hex::encode(bytes))
    }

    pub fn could_be_generated(key: &[u8]) -> bool {
        key.starts_with(Self::PREFIX.as_bytes())
    }
}

#[derive(Clone)]
pub struct Key {
    pub id: u32,
    pub name: Arc<str>,
    pub owner: Owner,
    pub owner_name: Arc<str>,
    pub role: Role,
    pub secret: KeyHash,
    /// As it was spelled.
    pub rate_limit: Option<String>,
    pub rate: Option<Rate>,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    pub revoked_at: Option<Timestamp>,
}

pub struct Keys {
    /// Revoked ones too, which the history of a link still names.
    stored: Vec<Key>,
    admin_key: KeyHash,
    usable: HashMap<KeyHash, (Caller, Option<Timestamp>)>,
    owners: HashMap<Owner, Arc<str>>,
}

impl Keys {
    /// `stored` is in order of id.
    pub fn new(admin_key: KeyHash, stored: Vec<Key>, owners: Vec<(Owner, Arc<str>)>) -> Self {
        let usable = stored
            .iter()
            .filter(|key| key.revoked_at.is_none())
            .map(|key| {
                let Key {
                    id,
                    owner,
                    role,
                    rate,
                    ..
                } = *key;
                (
                    key.secret,
                    (
                        Caller {
                            key: id,
                            owner,
                            role,
                            rate,
                        },
                        key.expires_at,
                    ),
                )
            });
        Self {
            usable: usable.chain([(admin_key, (Caller::ADMIN, None))]).collect(),
            owners: HashMap::from_iter(owners),
            stored,
            admin_key,
        }
    }

    pub fn check(&self, key: Option<&[u8]>, now: impl FnOnce() -> Timestamp) -> Result<Caller> {
        let fix = "send a key in `Authorization: Bearer KEY` or `X-Api-Key`; the first is in admin.key, in the data folder";
        let key = key.ok_or_else(|| ErrorKind::Unidentified.because(fix))?;
        self.check_hash(KeyHash::of(key), now)
    }

    pub fn check_hash(&self, secret: KeyHash, now: impl FnOnce() -> Timestamp) -> Result<Caller> {
        let detail = match self.usable.get(&secret) {
            Some((caller, expiry)) if expiry.is_none_or(|expiry| now() < expiry) => {
                return Ok(*caller);
            }
            Some(_) => "this key has expired",
            None => "this key is not known, or has been revoked",
        };
        Err(ErrorKind::Unidentified.because(detail))
    }

    pub fn secret_of(&self, id: u32) -> Option<KeyHash> {
        let built_in = (id == Caller::ADMIN.key).then_some(self.admin_key);
        built_in.or_else(|| Some(self.get(id)?.secret))
    }

    pub fn is_admin(&self, id: u32) -> bool {
        id == Caller::ADMIN.key || self.get(id).is_some_and(|key| key.role == Role::Admin)
    }

    pub fn all(&self) -> &[Key] {
        &self.stored
    }

    /// Those that are not revoked.
    pub fn in_use(&self) -> impl Iterator<Item = &Key> {
        self.stored.iter().filter(|key| key.revoked_at.is_none())
    }

    pub fn get(&self, id: u32) -> Option<&Key> {
        self.stored
            .binary_search_by_key(&id, |key| key.id)
            .ok()
            .map(|index| &self.stored[index])
    }

    pub fn name_of(&self, id: u32) -> Arc<str> {
        self.get(id)
            .map_or_else(|| self.owner_name(Owner(id)), |key| key.name.clone())
    }

    pub fn owner_name(&self, owner: Owner) -> Arc<str> {
        self.owners.get(&owner).cloned().unwrap_or_default()
    }

    pub fn owner_named(&self, name: &str) -> Option<Owner> {
        self.owners
            .iter()
            .find(|(_, known)| ***known == *name)
            .map(|(&owner, _)| owner)
    }
}
