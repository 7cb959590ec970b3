//! What the feed tells every node about a batch of writes.

use serde::{Deserialize, Serialize};

use crate::link::{Link, LinkId, LinkKey};
use crate::reuse::Fingerprint;

/// The number of an outbox row. Rows commit in this order, with no gaps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Version(pub u64);

impl Version {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// Stored by position, so a new kind goes last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Change {
    /// A code that had no row now has one.
    Created {
        key: LinkKey,
        reusable: Option<(Fingerprint, LinkId)>,
    },
    /// A link was edited, deleted, or taken anew.
    Edited { key: LinkKey },
    /// One of the small tables that every node holds whole.
    Table(Table),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Table {
    Keys,
    Domains,
    BlockedHosts,
}

impl Table {
    pub const ALL: [Self; 3] = [Self::Keys, Self::Domains, Self::BlockedHosts];
}

impl Change {
    /// The change that left `link` as it is.
    pub fn of(link: &Link) -> Self {
        let key = link.key();
        match link.revision {
            0 => Self::Created {
                key,
                reusable: link.fingerprint.map(|print| (print, link.id)),
            },
            _ => Self::Edited { key },
        }
    }

    pub fn encode_all(changes: &[Self]) -> Vec<u8> {
        postcard::to_stdvec(changes).expect("a vector takes any amount")
    }

    pub fn decode_all(bytes: &[u8]) -> Result<Vec<Self>, postcard::Error> {
        postcard::from_bytes(bytes)
    }
}
