//! A link, and the names by which it is found.

#[macro_use]
mod fields;

mod edit;
mod request;
mod row;
mod rules;
mod stored;
mod target;
mod time;
mod values;
mod variants;
mod view;

pub(crate) use edit::differences;
pub use edit::{Edit, Seen};
pub use fields::{
    Details, MAX_CLICKS, MOST_PASSWORD_BYTES, MOST_TAG_CHARS, MOST_TAGS, MOST_TITLE_CHARS,
};
use jiff::Timestamp;
pub use request::{LinkChanges, NewLink};
pub use row::Row;
pub use rules::{Device, MOST_RULES, Rule, System, Variant};
use serde::{Deserialize, Serialize};
pub use stored::StoredDetails;
pub use target::{Target, TargetError, TargetPolicy, trimmed};
pub use time::Time;
pub use values::{Bounded, FieldMut, FieldRef, present};
pub use view::LinkView;

use crate::clicks::Subject;
use crate::code::Code;
use crate::reuse::Fingerprint;

/// The host that a link answers on, as a number below 2^15.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Domain(pub u16);

impl Domain {
    /// The host of the base URL.
    pub const DEFAULT: Self = Self(0);

    pub fn numbered(number: u64) -> Option<Self> {
        (number < 1 << 15).then_some(Self(number as u16))
    }
}

/// Whom a link belongs to. Reuse and idempotency keys never cross owners.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Owner(pub u32);

impl Owner {
    pub const ADMIN: Self = Self(0);
}

/// A link's key in the store: its domain above a 48-bit number. One integer keeps SQLite on its
/// fastest kind of table, and it is below 2^63, so it fits a signed column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LinkId(pub u64);

impl LinkId {
    const NUMBER_BITS: u32 = 48;
    /// Numbers below this are those that codes decode to; the rest are for rows of `aliases`.
    pub const CODED: u64 = 1 << (Self::NUMBER_BITS - 1);

    pub fn new(domain: Domain, number: u64) -> Self {
        debug_assert!(number >> Self::NUMBER_BITS == 0);
        Self(u64::from(domain.0) << Self::NUMBER_BITS | number)
    }

    pub fn all_of(domain: Domain) -> std::ops::RangeInclusive<Self> {
        Self::new(domain, 0)..=Self::new(domain, (1 << Self::NUMBER_BITS) - 1)
    }

    pub fn domain(self) -> Domain {
        Domain((self.0 >> Self::NUMBER_BITS) as u16)
    }

    /// Whether the link is found through `aliases`, because its code does not decode to an id.
    pub fn needs_alias_row(self) -> bool {
        self.0 & Self::CODED != 0
    }
}

/// What a visitor asks for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LinkKey {
    pub domain: Domain,
    pub code: Code,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    pub id: LinkId,
    pub code: Code,
    pub target: Target,
    pub owner: Owner,
    /// The number of the key that made it.
    pub creator: u32,
    pub created_at: Timestamp,
    /// Counts the changes since the row was made. A change commits only on top of the one before.
    pub revision: u32,
    /// A user chose the code, so it also answers to its spelling in capitals.
    pub is_alias: bool,
    /// The row stays, so that the code answers 410 and is never generated again.
    pub is_deleted: bool,
    /// Set while the link may be reused: it came from a plain create and is unedited.
    pub fingerprint: Option<Fingerprint>,
    pub details: Details,
}

impl Link {
    /// Its own target, and each that a rule could choose.
    pub fn targets(&self) -> impl Iterator<Item = &str> {
        let of_rules = self.details.rules.iter().flat_map(Rule::targets);
        of_rules.chain([self.target.as_str()])
    }

    pub fn key(&self) -> LinkKey {
        LinkKey {
            domain: self.id.domain(),
            code: self.code.clone(),
        }
    }

    pub fn subject(&self) -> Subject {
        Subject {
            link: self.id,
            generation: self.details.generation,
        }
    }

    /// A plain link for tests and benchmarks.
    pub fn example(number: u64, code: &str, target: &str) -> Self {
        Self {
            id: LinkId::new(Domain::DEFAULT, number),
            code: Code::trusted(code),
            target: Target::trusted(target),
            owner: Owner::ADMIN,
            creator: 0,
            created_at: Timestamp::UNIX_EPOCH,
            revision: 0,
            is_alias: false,
            is_deleted: false,
            fingerprint: None,
            details: Details::default(),
        }
    }
}
