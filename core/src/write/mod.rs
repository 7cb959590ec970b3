//! Writes to links, and what they come to. A batch of writes and the links that bear on it make a
//! [`Plan`], which has an outcome for each write and the rows to commit.

mod plan;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use ahash::HashMap;
use jiff::Timestamp;
pub use plan::Plan;

use crate::clicks::Subject;
use crate::link::{Details, Edit};
use crate::pool::{PoolId, Slot};
use crate::reuse::Fingerprint;
use crate::{Caller, Code, Domain, Error, Link, LinkKey, Owner, Result, Target};

/// A checked request for a new link.
pub struct Draft {
    pub by: Caller,
    pub domain: Domain,
    pub alias: Option<Code>,
    pub target: Target,
    pub details: Details,
    pub pool: PoolId,
    /// Whether the caller accepts a link made before.
    pub may_reuse: bool,
    pub idempotency: Option<Idempotency>,
    /// Set by an import, which is given the link that has its code instead of a conflict.
    pub imported: Option<Imported>,
}

/// What an imported link keeps of its life elsewhere.
#[derive(Clone, Copy, Default)]
pub struct Imported {
    pub created_at: Option<Timestamp>,
    pub is_alias: bool,
    /// Against its `max_clicks`.
    pub spent: u64,
    /// Whether it may take the code of a deleted link.
    pub may_retake: bool,
}

/// What one link of a request is remembered by, so that the request can be repeated.
#[derive(Clone)]
pub struct Idempotency {
    pub key: ReceiptKey,
    /// The link's place in its request.
    pub item: u32,
    /// A hash of the request's body, or [`Idempotency::ANY_REQUEST`].
    pub request: u64,
}

impl Idempotency {
    /// Stands for a hash that a migration has removed.
    pub const ANY_REQUEST: u64 = 0;
}

/// An `Idempotency-Key`, which is its owner's own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ReceiptKey {
    pub owner: Owner,
    pub key: Arc<str>,
}

/// Which link a request was given.
#[derive(Clone)]
pub struct Receipt {
    pub asked: Idempotency,
    pub link: Subject,
}

pub struct Written {
    pub link: Arc<Link>,
    /// False for an edit, and for a create that returned a link made before.
    pub is_new: bool,
}

pub type Outcome = Result<Written>;

#[expect(
    clippy::large_enum_variant,
    reason = "nearly all are creates, which a box would only slow"
)]
pub enum Write {
    Create(Create),
    Edit {
        key: LinkKey,
        edit: Arc<Edit>,
        by: Caller,
    },
}

pub struct Create {
    pub draft: Draft,
    pub key: LinkKey,
    pub source: Source,
    /// Set for a plain create: a URL and nothing else.
    pub fingerprint: Option<Fingerprint>,
    /// Why no code could be drawn in place of one that is taken. It fails this create alone.
    pub failed_redraw: Option<Box<Error>>,
}

/// Where a new link's code came from, which decides what happens if it is taken.
#[derive(Clone, Copy)]
pub enum Source {
    /// From the user, who is refused.
    Alias,
    /// From the URL; a code from the pool takes its place.
    Hash,
    /// From the pool, after so many that were taken; it is drawn again.
    Pool { slot: Slot, redraws: u8 },
}

impl Write {
    #[inline]
    pub fn create(
        draft: Draft,
        code: Code,
        source: Source,
        fingerprint: Option<Fingerprint>,
    ) -> Self {
        let key = LinkKey {
            domain: draft.domain,
            code,
        };
        Self::Create(Create {
            draft,
            key,
            source,
            fingerprint,
            failed_redraw: None,
        })
    }
    /// Roughly the memory that it holds, and the bytes that it adds to a commit.
    pub fn weight(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Create(Create { draft, .. }) => {
                    let fields = draft.details.fields().map(|(_, value)| value.weight());
                    draft.target.as_str().len() + fields.sum::<usize>()
                }
                Self::Edit { edit, .. } => edit.weight(),
            }
    }
}

/// What the store holds that bears on a batch, and then what the batch makes of it.
#[derive(Default)]
pub struct Existing {
    links: HashMap<LinkKey, Arc<Link>>,
    /// The newest link with each fingerprint.
    reusable: HashMap<Fingerprint, LinkKey>,
    /// The hash of the request that each `Idempotency-Key` came with.
    requests: HashMap<ReceiptKey, u64>,
    /// For each item of those requests, the link that it was given.
    given: HashMap<(ReceiptKey, u32), Given>,
}

struct Given {
    key: LinkKey,
    generation: u16,
}

impl Existing {
    /// `links` must have those of the receipts. It makes room for so many `writes`.
    pub fn new(mut links: Vec<Link>, receipts: Vec<Receipt>, writes: usize) -> Self {
        links.sort_by_key(|link| (link.created_at, link.revision));
        let key_of = HashMap::from_iter(links.iter().map(|link| (link.id, link.key())));
        let mut existing = Self::default();
        existing.links.reserve(writes);
        existing.reusable.reserve(writes);
        for receipt in receipts {
            let key = key_of.get(&receipt.link.link).cloned();
            existing.add_receipt(receipt, key);
        }
        links
            .into_iter()
            .for_each(|link| existing.add_link(link.into()));
        existing
    }

    fn add_link(&mut self, link: Arc<Link>) {
        self.reusable
            .extend(link.fingerprint.map(|print| (print, link.key())));
        self.links.insert(link.key(), link);
    }

    fn add_receipt(&mut self, Receipt { asked, link }: Receipt, key: Option<LinkKey>) {
        self.requests.insert(asked.key.clone(), asked.request);
        let given = key.map(|key| Given {
            key,
            generation: link.generation,
        });
        self.given
            .extend(given.map(|given| ((asked.key, asked.item), given)));
    }
}

/// Commits whole or not at all.
#[derive(Default)]
pub struct Batch {
    /// In order. Revision 0 is a new row; any other replaces the revision before it.
    pub links: Vec<Arc<Link>>,
    /// Each link that is replaced, as it was before its first edit.
    pub replaced: Vec<Arc<Link>>,
    pub receipts: Vec<Receipt>,
    pub history: Vec<Revision>,
    /// Clicks that imported links have already spent of their limits.
    pub spent: Vec<(Subject, u64)>,
}

/// An entry of a link's history.
pub struct Revision {
    pub subject: Subject,
    pub number: u32,
    pub at: Timestamp,
    pub key: u32,
    /// JSON: for each field that changed, its `from` and `to`.
    pub changes: String,
}
