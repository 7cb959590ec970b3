//! Who may do what: the roles, the actions that each may take, and whose links they reach.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::Role::{Creator, Editor, Viewer};
use crate::limit::Rate;
use crate::{ErrorKind, Link, Owner, Result};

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

macro_rules! actions {
    ($($($action:ident),+ => $roles:expr;)*) => {
        /// Something that a user can do.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Action { $($($action,)+)* }

        impl Action {
            pub const ALL: &[Self] = &[$($(Self::$action,)+)*];

            fn roles(self) -> &'static [Role] {
                match self { $($(Self::$action)|+ => &$roles,)* }
            }
        }
    };
}

// The roles that may take each, beside admins.
actions! {
    ReadOwnKey, ListDomains => [Editor, Creator, Viewer];
    CreateLink, AcquireCodes => [Editor, Creator];
    ReadLink, ListLinks, ReadHistory, ReadLinkStatistics => [Editor, Viewer];
    EditLink, DeleteLink => [Editor];
    ReadAllStatistics, WatchPools, WatchNode => [Viewer];
    // An export holds password hashes.
    ImportLinks, ExportLinks => [];
    ListKeys, CreateKey, RotateKey, RevokeKey => [];
    AddDomain, EditDomain, RemoveDomain => [];
    ListBlockedHosts, BlockHosts, UnblockHost => [];
    OfferCodes, RefillPool, ClearPool, SwitchGeneration => [];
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
        role: Creator,
        rate: None,
    };
    /// Stored keys and owners are numbered from here.
    pub const FIRST_STORED: u64 = 2;

    pub fn is_anonymous(&self) -> bool {
        self.key == Self::ANONYMOUS.key
    }

    pub fn may(&self, action: Action) -> bool {
        self.role == Role::Admin || action.roles().contains(&self.role)
    }

    #[inline]
    pub fn authorize(&self, action: Action) -> Result<()> {
        self.may(action).ok_or_else(|| {
            let names = action
                .roles()
                .iter()
                .map(|role| format!("{role:?}").to_lowercase());
            let mut names = Vec::from_iter(["an admin".into()].into_iter().chain(names));
            let last = names.pop().unwrap_or_default();
            let or = if names.is_empty() { "" } else { " or " };
            ErrorKind::Forbidden.because(format!(
                "this needs the key of {}{or}{last}",
                names.join(", ")
            ))
        })
    }

    /// The owner whose links are all that this caller may see, unless it may see everyone's.
    pub fn confined_to(&self) -> Option<Owner> {
        (!matches!(self.role, Role::Admin | Viewer)).then_some(self.owner)
    }

    /// For an action that the role may take at all.
    pub fn check_reach(&self, link: &Link) -> Result<()> {
        let reaches = self.confined_to().is_none_or(|owner| owner == link.owner);
        reaches.ok_or_else(|| ErrorKind::Forbidden.because("this link has another owner"))
    }
}
