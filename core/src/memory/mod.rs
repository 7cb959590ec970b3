//! What a node knows without asking anyone: cache → Bloom filter → negative cache.
//!
//! Whatever is read elsewhere arrives with a stamp: a version that had committed before the read
//! began. It is refused once its key is known to have changed after that, so a slow load, or an
//! old copy in Redis, cannot bring an old target back.

mod cache;
mod changes;
mod filter;
mod flights;
mod record;
mod resolve;
mod table;
#[cfg(test)]
mod tests;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

pub use cache::{Cache, CacheSize};
use changes::Changes;
pub use filter::{Build, Filter};
pub use flights::{Flight, Flights};
use jiff::Timestamp;
pub use record::{Outcome, Record};
pub use resolve::{Resolution, Visit, decode_path};
pub use table::prefetch;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::feed::{Change, Version};
use crate::link::{Domain, Link, LinkKey};

/// How long "no such code" is remembered, here and in Redis.
pub const MISSING_TTL: Duration = Duration::from_secs(30 * 60);
/// Only the filter's few errors get this far. Long codes could take it to 10 MiB.
const MISSING_CODES: usize = 16_384;

/// Hashes keys with a seed that outsiders do not know.
#[derive(Clone, Copy)]
pub struct KeyHasher(pub u64);

/// A key with its hash, which every tier shares.
#[derive(Clone, Copy)]
pub struct Probe<'a> {
    domain: Domain,
    code: &'a [u8],
    pub hash: u64,
}

impl KeyHasher {
    #[inline]
    pub fn of<'a>(self, domain: Domain, code: &'a (impl AsRef<[u8]> + ?Sized)) -> Probe<'a> {
        let code = code.as_ref();
        Probe {
            domain,
            code,
            hash: xxh3_64_with_seed(code, self.0 ^ u64::from(domain.0)),
        }
    }

    pub fn of_key(self, key: &LinkKey) -> Probe<'_> {
        self.of(key.domain, key.code.as_str())
    }

    fn of_record(self, record: Record<'_>) -> Probe<'_> {
        self.of(record.id().domain(), record.code())
    }
}

impl Probe<'_> {
    #[inline]
    pub fn is_of(self, record: Record<'_>) -> bool {
        record.code() == self.code && record.id().domain() == self.domain
    }
}

/// The answer of Redis or the store about one key.
#[derive(Clone, Debug)]
pub struct Loaded {
    pub key: LinkKey,
    pub stamp: Version,
    /// The bytes of a [`Record`]; empty if there is no such link.
    pub record: Vec<u8>,
}

impl Loaded {
    pub fn record(&self) -> Option<Record<'_>> {
        Record::read(&self.record)
    }
}

pub struct Memory {
    pub hasher: KeyHasher,
    pub cache: Cache,
    /// Every code that has a row, deleted ones too.
    pub filter: Filter,
    missing: quick_cache::sync::Cache<LinkKey, Missing>,
    /// These outdate a record.
    edits: Changes,
    /// These outdate "no such code". Apart, so that a stream of creates casts no doubt on records.
    creates: Changes,
    newest: AtomicU64,
}

#[derive(Clone, Copy)]
struct Missing {
    stamp: Version,
    until: Timestamp,
}

impl Memory {
    /// A memory that will hear of every change after `head`.
    pub fn new(cache_bytes: usize, hasher: KeyHasher, head: Version) -> Self {
        Self {
            hasher,
            cache: Cache::new(cache_bytes, hasher),
            filter: Filter::default(),
            missing: quick_cache::sync::Cache::new(MISSING_CODES),
            edits: Changes::new(head),
            creates: Changes::new(head),
            newest: head.0.into(),
        }
    }

    /// Takes in every edit since `floor`, so that records stamped before the start can be used.
    /// Call it before the first [`Memory::apply`].
    pub fn recall_edits(&self, floor: Version, edits: &[(Version, LinkKey)]) {
        self.edits.reset(floor);
        for (version, key) in edits {
            self.edits.record(self.hasher.of_key(key).hash, *version);
        }
    }

    /// The stamp for a read of the store that begins after this call.
    pub fn stamp(&self) -> Version {
        Version(self.newest.load(SeqCst))
    }

    /// Takes in a committed batch. Batches may come twice, and in any order.
    pub fn apply(&self, version: Version, changes: &[Change]) {
        for change in changes {
            match change {
                Change::Created { key, .. } => {
                    let hash = self.hasher.of_key(key).hash;
                    self.creates.record(hash, version);
                    self.filter.insert(hash);
                }
                Change::Edited { key } => {
                    let key = self.hasher.of_key(key);
                    self.edits.record(key.hash, version);
                    self.cache.remove(key);
                }
                Change::Table(_) => {}
            }
        }
        // Last, or `recall` could give an old record the new stamp.
        self.newest.fetch_max(version.0, SeqCst);
    }

    /// Drops everything, because changes were missed. Those after `head` will be heard of.
    pub fn reset(&self, head: Version) {
        self.filter.reset();
        self.newest.store(head.0, SeqCst);
        self.edits.reset(head);
        self.creates.reset(head);
        self.cache.clear();
        self.missing.clear();
    }

    /// Caches a record, unless its link has changed since `stamp`.
    fn keep(&self, record: Record<'_>, stamp: Version) {
        let key = self.hasher.of_record(record);
        self.cache
            .insert(key, record, || self.edits.is_current(key.hash, stamp));
    }

    /// Caches links, as they were at `stamp`.
    pub fn keep_links<'a>(&self, links: impl IntoIterator<Item = &'a Link>, stamp: Version) {
        /// Enough for one fetch from memory to hide behind the others.
        const AHEAD: usize = 64;
        let (links, mut record) = (Vec::from_iter(links), Vec::new());
        let hash = |link: &&Link| self.hasher.of(link.id.domain(), link.code.as_str()).hash;
        for chunk in links.chunks(AHEAD) {
            self.cache
                .prefetch_slots(&Vec::from_iter(chunk.iter().map(hash)));
            for link in chunk {
                record.clear();
                self.keep(Record::write(link, &mut record), stamp);
            }
        }
    }

    /// Brings what these keys' look-ups will read into the CPU's cache, all at once.
    pub fn prefetch(&self, hashes: &[u64]) {
        let mut absent = Vec::new();
        self.cache.prefetch_slots(hashes);
        self.cache.prefetch_records(hashes, &mut absent);
        if !absent.is_empty() {
            self.filter.prefetch(&absent);
        }
    }

    /// Caches the result of a load, whether it found a link or not.
    pub fn keep_loaded(&self, loaded: &Loaded, now: Timestamp) {
        match loaded.record() {
            Some(record) => self.keep(record, loaded.stamp),
            None => {
                let missing = Missing {
                    stamp: loaded.stamp,
                    until: now + MISSING_TTL,
                };
                self.missing.insert(loaded.key.clone(), missing);
            }
        }
    }

    pub fn is_current(&self, loaded: &Loaded) -> bool {
        let changes = if loaded.record.is_empty() {
            &self.creates
        } else {
            &self.edits
        };
        changes.is_current(self.hasher.of_key(&loaded.key).hash, loaded.stamp)
    }

    /// What is known of `key`, in the form that a load would give.
    pub fn recall(&self, key: &LinkKey, now: Timestamp) -> Option<Loaded> {
        let (stamp, probe) = (self.stamp(), self.hasher.of_key(key));
        let (stamp, record) = match self.cache.get(probe, |record| record.as_bytes().to_vec()) {
            Some(record) => (stamp, record),
            None => (self.missing_since(key, now)?, Vec::new()),
        };
        Some(Loaded {
            key: key.clone(),
            stamp,
            record,
        })
    }

    pub fn may_exist(&self, domain: Domain, code: &str) -> bool {
        self.filter.may_contain(self.hasher.of(domain, code).hash)
    }

    /// A negative entry is judged when it is read, so that a create need not look for one.
    fn missing_since(&self, key: &LinkKey, now: Timestamp) -> Option<Version> {
        let Missing { stamp, until } = self.missing.get(key)?;
        let hash = self.hasher.of_key(key).hash;
        (now < until && self.creates.is_current(hash, stamp)).then_some(stamp)
    }
}
