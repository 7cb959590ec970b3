//! The Bloom filter and the link cache.

use std::hint::black_box;

use hopwire_core::memory::{Filter, KeyHasher, Memory};
use hopwire_core::{Domain, Version};

use super::{Entries, links};
use crate::Case;

const LINKS: usize = 20_000;

pub fn add(entries: &mut Entries) {
    let hashes = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        Vec::from_iter((0..LINKS).map(|_| random.u64(..)))
    };
    let filled = move || {
        let filter = Filter::default();
        filter.build(1_000_000).finish();
        hashes(1).into_iter().for_each(|hash| filter.insert(hash));
        filter
    };
    entries.gated("filter/insert", LINKS, move || {
        let (filter, hashes) = (filled(), hashes(2));
        Case::new(move || hashes.iter().for_each(|&hash| filter.insert(hash)))
    });
    for (name, seed) in [("filter/present", 1), ("filter/absent", 2)] {
        entries.gated(name, LINKS, move || {
            let (filter, hashes) = (filled(), hashes(seed));
            Case::new(move || {
                _ = black_box(
                    hashes
                        .iter()
                        .filter(|&&hash| filter.may_contain(hash))
                        .count(),
                )
            })
        });
    }

    let memory = |bytes| &*Box::leak(Box::new(Memory::new(bytes, KeyHasher(1), Version(0))));
    // The smaller cache holds half of the links, so each insert evicts.
    for (name, bytes) in [
        ("cache/insert", 512 << 20),
        ("cache/insert and evict", 1 << 20),
    ] {
        entries.gated(name, LINKS, move || {
            let (memory, links) = (memory(bytes), links(0..LINKS as u64));
            Case::new(move || memory.keep_links(&links, Version(0))).after(|| memory.cache.clear())
        });
    }
    entries.gated("cache/hit", LINKS, move || {
        let (memory, links) = (memory(512 << 20), links(0..LINKS as u64));
        memory.keep_links(&links, Version(0));
        Case::new(move || {
            for link in &links {
                let key = memory.hasher.of(Domain::DEFAULT, link.code.as_str());
                black_box(memory.cache.get(key, |record| record.target().len()))
                    .expect("it is cached");
            }
        })
    });
}
