//! Who a key belongs to, and what its role allows.

use std::sync::Arc;

use ahash::HashMap;
use hopwire_core::limit::Rate;
use hopwire_core::{Link, Owner};
use http::StatusCode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use crate::problem::Problem;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Everything.
    Admin,
    /// Makes links, and reads and changes its owner's.
    Editor,
    /// Only makes links.
    Creator,
    /// Reads every link, statistic and figure, and changes nothing.
    Viewer,
}

/// The hash of a key. Keys are long and random, so a fast hash is enough, and looking one up
/// tells nothing by its timing.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Secret(pub [u8; 32]);

impl Secret {
    const PREFIX: &str = "hw_";

    pub fn of(key: &[u8]) -> Self {
        Self(Sha256::digest(key).into())
    }

    pub fn generate() -> String {
        Self::spell(crate::random())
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
    pub secret: Secret,
    /// As it was spelled.
    pub rate_limit: Option<String>,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    pub revoked_at: Option<Timestamp>,
}

/// Whoever a request comes from.
#[derive(Clone, Copy)]
pub struct Caller {
    pub key: u32,
    pub owner: Owner,
    pub role: Role,
    /// The key's own limit, which stands in for `--key-rate-limit`.
    pub rate: Option<Rate>,
}

impl Caller {
    /// The key from the environment or the data folder.
    pub const ADMIN: Self = Self {
        key: 0,
        owner: Owner::ADMIN,
        role: Role::Admin,
        rate: None,
    };
    pub const ANONYMOUS: Self = Self {
        key: 1,
        owner: Owner(1),
        role: Role::Creator,
        rate: None,
    };
    /// Stored keys and owners are numbered from here.
    pub const FIRST_STORED: u64 = 2;

    pub fn is_anonymous(&self) -> bool {
        self.key == Self::ANONYMOUS.key
    }

    /// The owner whose links are all that this caller may see, unless it may see everyone's.
    pub fn confined_to(&self) -> Option<Owner> {
        (!matches!(self.role, Role::Admin | Role::Viewer)).then_some(self.owner)
    }

    /// For a route that the role may call at all.
    pub fn check_reach(&self, link: &Link) -> Result<(), Problem> {
        match self.confined_to() {
            Some(owner) if owner != link.owner => {
                Err(Problem::forbidden("this link has another owner"))
            }
            _ => Ok(()),
        }
    }
}

pub struct Keys {
    /// Revoked ones too, which the history of a link still names.
    stored: Vec<Key>,
    admin_key: Secret,
    usable: HashMap<Secret, (Caller, Option<Timestamp>)>,
    owners: HashMap<Owner, Arc<str>>,
}

impl Keys {
    /// `stored` is in order of id.
    pub(super) fn new(admin_key: Secret, stored: Vec<Key>, owners: Vec<(Owner, Arc<str>)>) -> Self {
        let usable = stored
            .iter()
            .filter(|key| key.revoked_at.is_none())
            .map(|key| {
                let rate = key
                    .rate_limit
                    .as_deref()
                    .and_then(|rate| crate::config::values::rate(rate).ok());
                (
                    key.secret,
                    (
                        Caller {
                            key: key.id,
                            owner: key.owner,
                            role: key.role,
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

    pub fn check(&self, key: Option<&[u8]>) -> Result<Caller, Problem> {
        let fix = "send a key in `Authorization: Bearer KEY` or `X-Api-Key`; the first is in admin.key, in the data folder";
        self.check_secret(Secret::of(
            key.ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, fix))?,
        ))
    }

    pub fn check_secret(&self, secret: Secret) -> Result<Caller, Problem> {
        let detail = match self.usable.get(&secret) {
            Some((caller, expiry)) if expiry.is_none_or(|expiry| Timestamp::now() < expiry) => {
                return Ok(*caller);
            }
            Some(_) => "this key has expired",
            None => "this key is not known, or has been revoked",
        };
        Err(Problem::new(StatusCode::UNAUTHORIZED, detail))
    }

    pub fn secret_of(&self, id: u32) -> Option<Secret> {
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
