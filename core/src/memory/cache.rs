//! The link cache: records packed into pages, under a table of their positions.
//!
//! A general cache spends an allocation and a list node on each entry, which is more than half of
//! what a link weighs, and one more memory stall on each hit.

use std::collections::VecDeque;

use parking_lot::RwLock;

use super::table::{Table, prefetch};
use super::{KeyHasher, Probe, Record};

const PAGE_BYTES: usize = 64 * 1024;
/// Growing a shard's table stalls its readers, so large caches get more shards, not larger ones.
const MOST_SHARD_BYTES: usize = 8 << 20;
/// Small caches still get some shards, so that workers rarely meet.
const FEWEST_SHARDS: usize = 16;

/// A position is a page's number, then half the offset in that page, then this bit.
const VISITED: u32 = 1;

pub struct Cache {
    shards: Box<[Padded]>,
}

#[repr(align(128))]
struct Padded(RwLock<Shard>);

#[derive(Debug, Default, PartialEq)]
pub struct CacheSize {
    pub links: usize,
    pub bytes: usize,
}

impl Cache {
    /// Room for the largest record, many times over.
    pub const FEWEST_BYTES: usize = 16 * PAGE_BYTES;

    pub fn new(bytes: usize, hasher: KeyHasher) -> Self {
        let bytes = bytes.max(Self::FEWEST_BYTES);
        let count = (bytes / MOST_SHARD_BYTES)
            .max(FEWEST_SHARDS.min(bytes / Self::FEWEST_BYTES))
            .next_power_of_two();
        let shard = |_| Padded(RwLock::new(Shard::new(bytes / count, hasher)));
        Self {
            shards: (0..count).map(shard).collect(),
        }
    }

    /// Calls `read` with the record of a key, under a lock that it should not hold for long.
    #[inline]
    pub fn get<R>(&self, key: Probe<'_>, read: impl FnOnce(Record<'_>) -> R) -> Option<R> {
        let shard = self.shard(key.hash).read();
        let index = shard.find(key)?;
        let position = shard.table.position(index);
        // A hot link's slot stays unwritten, and so stays in every core's cache.
        if position & VISITED == 0 {
            shard.table.set_position(index, position | VISITED);
        }
        Some(read(shard.pages.record(position)))
    }

    /// Starts to fetch the slots of these keys' hashes.
    pub fn prefetch_slots(&self, hashes: &[u64]) {
        let slot = |hash| Some(self.shard(hash).read().table.address_of(hash));
        side_by_side(hashes, slot, 1);
    }

    /// Starts to fetch the records that these hashes probably have, and adds those that have none
    /// to `absent`.
    pub fn prefetch_records(&self, hashes: &[u64], absent: &mut Vec<u64>) {
        let record = |hash| {
            let shard = self.shard(hash).read();
            let Some(index) = shard.table.find(hash, |_| true) else {
                absent.push(hash);
                return None;
            };
            Some(shard.pages.from(shard.table.position(index)).as_ptr())
        };
        // A length is not known without waiting for it. Most records lie within three cache lines.
        side_by_side(hashes, record, 3);
    }

    /// Adds a record unless its key has one. `is_current` runs under the lock, so a `remove` that
    /// follows a change to its answer cannot be overtaken.
    pub fn insert(&self, key: Probe<'_>, record: Record<'_>, is_current: impl FnOnce() -> bool) {
        let mut shard = self.shard(key.hash).write();
        if shard.find(key).is_none() && is_current() {
            let position = shard.pages.append(record);
            shard.table.insert(key.hash, position);
            shard.live_bytes += padded_len(record);
            shard.make_room();
        }
    }

    pub fn remove(&self, key: Probe<'_>) {
        let shard = &mut *self.shard(key.hash).write();
        if let Some(index) = shard.find(key) {
            shard.live_bytes -= padded_len(shard.pages.record(shard.table.position(index)));
            shard.table.remove(index);
        }
    }

    pub fn clear(&self) {
        for Padded(shard) in &self.shards {
            let mut shard = shard.write();
            *shard = Shard::new(shard.budget, shard.hasher);
        }
    }

    pub fn size(&self) -> CacheSize {
        self.shards
            .iter()
            .fold(CacheSize::default(), |size, Padded(shard)| {
                let shard = shard.read();
                CacheSize {
                    links: size.links + shard.table.len(),
                    bytes: size.bytes + shard.bytes(),
                }
            })
    }

    #[inline]
    fn shard(&self, hash: u64) -> &RwLock<Shard> {
        // The table uses a hash's lower half.
        &self.shards[(hash >> 32) as usize & (self.shards.len() - 1)].0
    }
}

/// Finds addresses first and fetches from them afterwards, because taking or leaving a lock waits
/// for every page-table walk that a fetch has begun.
#[inline]
fn side_by_side(hashes: &[u64], mut find: impl FnMut(u64) -> Option<*const u8>, lines: usize) {
    let mut addresses = [None; 64];
    for hashes in hashes.chunks(addresses.len()) {
        for (address, &hash) in addresses.iter_mut().zip(hashes) {
            *address = find(hash);
        }
        for line in 0..lines {
            let found = addresses[..hashes.len()].iter().flatten();
            found.for_each(|address| prefetch(address.wrapping_add(64 * line)));
        }
    }
}

struct Shard {
    table: Table,
    pages: Pages,
    live_bytes: usize,
    budget: usize,
    hasher: KeyHasher,
}

impl Shard {
    fn new(budget: usize, hasher: KeyHasher) -> Self {
        Self {
            table: Table::new(),
            pages: Pages::default(),
            live_bytes: 0,
            budget,
            hasher,
        }
    }

    fn bytes(&self) -> usize {
        self.pages.list.len() * PAGE_BYTES + self.table.bytes()
    }

    #[inline]
    fn find(&self, key: Probe<'_>) -> Option<usize> {
        self.table
            .find(key.hash, |position| key.is_of(self.pages.record(position)))
    }

    fn make_room(&mut self) {
        while self.bytes() > self.budget {
            self.recycle_oldest_page(|position| position & VISITED != 0);
        }
        // Edits leave dead records behind, which should not creep up to the budget.
        if self.pages.list.len() * PAGE_BYTES > 2 * self.live_bytes + 4 * PAGE_BYTES {
            self.recycle_oldest_page(|_| true);
        }
    }

    /// Moves the records worth keeping to the newest page, as not visited, and drops the rest.
    fn recycle_oldest_page(&mut self, is_worth_keeping: impl Fn(u32) -> bool) {
        let Some((number, page)) = self.pages.pop_oldest() else {
            self.table = Table::new();
            return;
        };
        let mut offset = 0;
        while let Some(record) = Record::read(&page[offset..]) {
            let (here, hash) = (position(number, offset), self.hasher.of_record(record).hash);
            offset += padded_len(record);
            let Some(index) = self
                .table
                .find(hash, |position| position & !VISITED == here)
            else {
                continue;
            };
            if is_worth_keeping(self.table.position(index)) {
                self.table.set_position(index, self.pages.append(record));
            } else {
                self.table.remove(index);
                self.live_bytes -= padded_len(record);
            }
        }
    }
}

/// Pages from oldest to newest. Their numbers wrap, which is safe with so few in a shard.
#[derive(Default)]
struct Pages {
    list: VecDeque<Vec<u8>>,
    oldest: u16,
}

impl Pages {
    #[inline]
    fn record(&self, position: u32) -> Record<'_> {
        Record::read(self.from(position)).expect("a position starts a record")
    }

    /// The rest of a page, from a position on.
    #[inline]
    fn from(&self, position: u32) -> &[u8] {
        let page = &self.list[usize::from(((position >> 16) as u16).wrapping_sub(self.oldest))];
        &page[usize::from((position & !VISITED) as u16)..]
    }

    fn append(&mut self, record: Record<'_>) -> u32 {
        let len = padded_len(record);
        if self
            .list
            .back()
            .is_none_or(|page| page.len() + len > PAGE_BYTES)
        {
            self.list.push_back(Vec::with_capacity(PAGE_BYTES));
        }
        let index = self.list.len() - 1;
        let page = &mut self.list[index];
        let offset = page.len();
        page.extend_from_slice(record.as_bytes());
        page.resize(offset + len, 0);
        position(self.oldest.wrapping_add(index as u16), offset)
    }

    fn pop_oldest(&mut self) -> Option<(u16, Vec<u8>)> {
        let oldest = (self.oldest, self.list.pop_front()?);
        self.oldest = self.oldest.wrapping_add(1);
        Some(oldest)
    }
}

fn position(page: u16, offset: usize) -> u32 {
    u32::from(page) << 16 | offset as u32
}

/// Records start at even offsets, which frees a position's lowest bit.
fn padded_len(record: Record<'_>) -> usize {
    record.as_bytes().len().next_multiple_of(2)
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::link::{Domain, Link, Target};

    const HASHER: KeyHasher = KeyHasher(9);

    fn put(cache: &Cache, code: &str, target: &str) {
        let key = HASHER.of(Domain::DEFAULT, code);
        cache.remove(key);
        cache.insert(
            key,
            Record::write(&Link::example(1, code, target), &mut Vec::new()),
            || true,
        );
    }

    fn target(cache: &Cache, code: &str) -> Option<String> {
        cache.get(HASHER.of(Domain::DEFAULT, code), |record| {
            String::from_utf8(record.target().into()).unwrap()
        })
    }

    #[test]
    fn stays_in_budget_and_keeps_what_is_visited() {
        let cache = Cache::new(1 << 20, HASHER);
        put(&cache, "hot", "https://example.com/hot");
        put(&cache, "cold", "https://example.com/cold");
        for n in 0..50_000 {
            put(
                &cache,
                &n.to_string(),
                "https://example.com/a-page-of-some-length",
            );
            assert!(target(&cache, "hot").is_some());
            assert!(cache.size().bytes <= 1 << 20);
        }
        assert_eq!(target(&cache, "cold"), None);
        assert!(cache.size().links > 10_000);
    }

    #[test]
    fn edits_do_not_grow_it() {
        let cache = Cache::new(512 << 20, HASHER);
        (0..5_000).for_each(|n| put(&cache, "a", &format!("{n:01000}")));
        assert!(cache.size().bytes < 6 * PAGE_BYTES, "{:?}", cache.size());
        assert_eq!(target(&cache, "a"), Some(format!("{:01000}", 4_999)));
    }

    #[test]
    fn never_gives_an_old_or_foreign_target() {
        let (cache, mut latest) = (Cache::new(1 << 20, HASHER), HashMap::new());
        cache.shards[0].0.write().pages.oldest = u16::MAX - 20;
        let (mut random, mut hits) = (fastrand::Rng::with_seed(1), 0);
        for step in 0..20_000 {
            let code = random.u32(..1_000).to_string();
            if random.bool() {
                let len = if step % 50 == 0 {
                    Target::MOST_BYTES
                } else {
                    random.usize(10..900)
                };
                let url = format!("{step:0len$}");
                put(&cache, &code, &url);
                latest.insert(code, url);
            } else if let Some(url) = target(&cache, &code) {
                assert_eq!(url, latest[&code]);
                hits += 1;
            }
        }
        assert!(hits > 2_000, "{hits} hits");
    }
}
