//! A Bloom filter that grows, by being built again from the store while it stays in use.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arc_swap::ArcSwap;
use fastbloom::AtomicBloomFilter;

/// With six probes, a full filter errs on 0.09% of absent hashes and a half-full one on 0.003%.
const BITS_AN_ITEM: u64 = 16;
const PROBES: u32 = 6;
/// One mebibyte.
const FEWEST_ITEMS: u64 = 1 << 19;

/// Says "maybe" to everything until its first build is done.
#[derive(Default)]
pub struct Filter {
    state: ArcSwap<State>,
}

#[derive(Default)]
struct State {
    complete: Option<Arc<Bloom>>,
    building: Option<Arc<Bloom>>,
}

struct Bloom {
    bits: AtomicBloomFilter,
    items: AtomicU64,
    capacity: u64,
}

impl Bloom {
    fn insert(&self, hash: u64) {
        self.bits.insert_hash(hash);
        self.items.fetch_add(1, Relaxed);
    }
}

impl Filter {
    #[inline]
    pub fn may_contain(&self, hash: u64) -> bool {
        self.state
            .load()
            .complete
            .as_ref()
            .is_none_or(|bloom| bloom.bits.contains_hash(hash))
    }

    /// The library has no prefetch, but nothing waits for these reads either.
    pub fn prefetch(&self, hashes: &[u64]) {
        if let Some(bloom) = &self.state.load().complete {
            for &hash in hashes {
                std::hint::black_box(bloom.bits.contains_hash(hash));
            }
        }
    }

    /// Adds an item that is already in the store.
    pub fn insert(&self, hash: u64) {
        let state = self.state.load();
        state
            .complete
            .iter()
            .chain(&state.building)
            .for_each(|bloom| bloom.insert(hash));
    }

    pub fn is_complete(&self) -> bool {
        self.state.load().complete.is_some()
    }

    /// Whether it has never been built, or has filled up.
    pub fn needs_build(&self) -> bool {
        let state = self.state.load();
        state
            .complete
            .as_ref()
            .is_none_or(|bloom| bloom.items.load(Relaxed) > bloom.capacity)
    }

    /// Starts a filter with room for twice `items`. What is in the store by now must be added to
    /// the build; what comes later reaches it through [`Filter::insert`].
    pub fn build(&self, items: u64) -> Build<'_> {
        let capacity = (2 * items).max(FEWEST_ITEMS);
        let bits = AtomicBloomFilter::with_num_bits((capacity * BITS_AN_ITEM) as usize)
            .seed(&0)
            .hashes(PROBES);
        let bloom = Arc::new(Bloom {
            bits,
            items: AtomicU64::new(0),
            capacity,
        });
        self.state.rcu(|state| State {
            complete: state.complete.clone(),
            building: Some(bloom.clone()),
        });
        Build {
            filter: self,
            bloom,
        }
    }

    /// Forgets everything, and voids a build in progress: some inserts were missed.
    pub fn reset(&self) {
        self.state.store(Arc::default());
    }
}

pub struct Build<'a> {
    filter: &'a Filter,
    bloom: Arc<Bloom>,
}

impl Build<'_> {
    pub fn add(&self, hash: u64) {
        self.bloom.insert(hash);
    }

    pub fn finish(self) {
        self.filter.state.rcu(|state| match &state.building {
            Some(bloom) if Arc::ptr_eq(bloom, &self.bloom) => Arc::new(State {
                complete: Some(bloom.clone()),
                building: None,
            }),
            _ => Arc::clone(state),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hash(item: u64) -> u64 {
        xxhash_rust::xxh3::xxh3_64(&item.to_le_bytes())
    }

    #[test]
    fn grows_without_losing_an_item() {
        let filter = Filter::default();
        assert!(filter.may_contain(hash(0)) && filter.needs_build());
        filter.build(0).finish();
        assert!(!filter.may_contain(hash(0)) && !filter.needs_build());

        let stored = FEWEST_ITEMS + 1;
        (0..stored).for_each(|item| filter.insert(hash(item)));
        assert!(filter.needs_build());
        let errors = || {
            (1..=20_000)
                .filter(|n| filter.may_contain(hash(stored + n)))
                .count()
        };
        assert!((1..40).contains(&errors()), "{} errors when full", errors());

        let build = filter.build(stored);
        filter.insert(hash(stored));
        (0..stored).for_each(|item| build.add(hash(item)));
        build.finish();
        assert!(!filter.needs_build() && errors() < 4);
        assert!(
            (0..=stored)
                .rev()
                .step_by(7)
                .all(|item| filter.may_contain(hash(item)))
        );
    }

    #[test]
    fn a_reset_voids_the_build_in_progress() {
        let filter = Filter::default();
        let build = filter.build(0);
        filter.reset();
        build.finish();
        assert!(filter.needs_build());
    }
}
