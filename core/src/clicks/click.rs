//! A classified click. It holds no address and no header.

use std::ops::AddAssign;

use ahash::AHashMap;
use compact_str::CompactString;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::link::LinkId;

pub(super) const UNKNOWN: &str = "unknown";
/// The variant of a click on a link that has one target.
pub(super) const NO_VARIANT: &str = "none";

/// The names that a click has: agent, referrer, language, country and variant, in that order.
pub(super) const COLUMNS: usize = 5;
/// An agent's name is its browser, system and device, with this between them.
pub(super) const AGENT_SEPARATOR: char = '\t';

/// Stored or received bytes that are not what this program writes.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("malformed click data: {0}")]
pub struct Malformed(pub String);

impl Malformed {
    pub(super) fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

/// What clicks are counted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Subject {
    pub link: LinkId,
    /// Tells apart the links that have held one code in turn.
    pub generation: u16,
}

impl Subject {
    /// Every link together. No link has an id this high.
    pub const INSTANCE: Self = Self::first(LinkId(u64::MAX));
    /// Its series counts links made, in place of clicks.
    pub const LINKS_MADE: Self = Self::first(LinkId(u64::MAX - 1));

    pub const fn first(link: LinkId) -> Self {
        Self {
            link,
            generation: 0,
        }
    }
}

/// Quarters of an hour since 1970. In every time zone, an hour starts where a quarter does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quarter(pub u32);

impl Quarter {
    pub const SECONDS: i64 = 15 * 60;
    /// The start of the year 3000.
    pub const END: Self = Self(36_115_200);

    #[inline]
    pub fn at(unix_second: i64) -> Self {
        Self((unix_second / Self::SECONDS).clamp(0, Self::END.0.into()) as u32)
    }

    pub fn start(self) -> Timestamp {
        Timestamp::from_second(i64::from(self.0) * Self::SECONDS).expect("no later than `END`")
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Click {
    pub link: LinkId,
    pub generation: u16,
    pub is_bot: bool,
    pub quarter: Quarter,
    /// A keyed hash of the address and the user agent.
    pub visitor: u32,
    /// Places in `Names`.
    pub names: [u32; COLUMNS],
}

impl Click {
    #[inline]
    pub fn subject(&self) -> Subject {
        Subject {
            link: self.link,
            generation: self.generation,
        }
    }

    #[inline]
    pub fn same_subject(&self, other: &Self) -> bool {
        self.subject() == other.subject()
    }
}

/// Clicks by people, and apart from them those by bots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub clicks: u64,
    pub bots: u64,
}

impl Counts {
    #[inline]
    pub fn of(clicks: &[Click]) -> Self {
        let bots = clicks.iter().filter(|click| click.is_bot).count() as u64;
        Self {
            clicks: clicks.len() as u64 - bots,
            bots,
        }
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, more: Self) {
        self.clicks += more.clicks;
        self.bots += more.bots;
    }
}

/// Each distinct name once, so that a click holds only numbers.
#[derive(Clone, Debug, Default)]
pub struct Names {
    texts: Vec<CompactString>,
    places: AHashMap<CompactString, u32>,
}

impl Names {
    pub fn place(&mut self, text: &str) -> u32 {
        if let Some(&place) = self.places.get(text) {
            return place;
        }
        let place = self.texts.len() as u32;
        self.texts.push(text.into());
        self.places.insert(text.into(), place);
        place
    }

    pub fn texts(&self) -> &[CompactString] {
        &self.texts
    }
}

/// Clicks with the names that they refer to.
#[derive(Clone, Debug, Default)]
pub struct Clicks {
    pub list: Vec<Click>,
    pub names: Names,
}

impl Clicks {
    pub fn clear(&mut self) {
        self.list.clear();
        self.names = Names::default();
    }

    pub fn append(&mut self, more: &Self) {
        let texts = more.names.texts.iter();
        let places: Vec<_> = texts.map(|text| self.names.place(text)).collect();
        self.list.extend(more.list.iter().map(|click| Click {
            names: click.names.map(|name| places[name as usize]),
            ..*click
        }));
    }
}
