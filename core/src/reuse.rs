//! Reuse: a plain create returns the link that the same owner made for that URL a while ago.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use dashmap::DashMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::code::Secret;
use crate::link::{Domain, Link, LinkId, Owner, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    Off,
    For(Duration),
    Forever,
}

impl Window {
    /// Whether `link` may still be returned for a plain create.
    pub fn covers(self, link: &Link, now: Timestamp) -> bool {
        link.fingerprint.is_some() && self.reaches(link.created_at, now)
    }

    fn reaches(self, created_at: Timestamp, now: Timestamp) -> bool {
        match self {
            Self::Off => false,
            Self::For(window) => {
                let age = now.as_microsecond() - created_at.as_microsecond();
                // A link from the future was dated by a wrong clock.
                u128::from(age.unsigned_abs()) < window.as_micros()
            }
            Self::Forever => true,
        }
    }
}

/// A hash of what makes two plain creates the same. It only finds a candidate: the link is read
/// and compared before it is returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fingerprint(#[serde(with = "postcard::fixint::le")] pub u64);

/// Makes fingerprints that every node agrees on, and that outsiders cannot aim at.
#[derive(Clone, Copy)]
pub struct Fingerprinter(u64);

impl Fingerprinter {
    pub fn new(secret: &Secret) -> Self {
        Self(secret.derive(b"URL fingerprints"))
    }

    pub fn of(self, owner: Owner, domain: Domain, pool: &str, target: &Target) -> Fingerprint {
        let scope = self.0 ^ (u64::from(owner.0) << 16 | u64::from(domain.0));
        let seed = xxh3_64_with_seed(pool.as_bytes(), scope);
        Fingerprint(xxh3_64_with_seed(target.as_str().as_bytes(), seed))
    }
}

/// The latest plain links, in two generations: when the newer fills, the older is dropped.
pub struct RecentLinks {
    generations: [DashMap<Fingerprint, LinkId, ahash::RandomState>; 2],
    generation_links: usize,
    seen: AtomicUsize,
}

impl RecentLinks {
    /// Remembers at least the last `links` links, and at most twice as many.
    pub fn new(links: usize) -> Self {
        Self {
            generations: Default::default(),
            generation_links: links.max(1),
            seen: AtomicUsize::new(0),
        }
    }

    pub fn remember(&self, fingerprint: Fingerprint, id: LinkId) {
        let seen = self.seen.fetch_add(1, Relaxed);
        let generation = &self.generations[seen / self.generation_links % 2];
        if seen.is_multiple_of(self.generation_links) {
            generation.clear();
        }
        generation.insert(fingerprint, id);
    }

    pub fn find(&self, fingerprint: Fingerprint) -> Option<LinkId> {
        let newer = self.seen.load(Relaxed).saturating_sub(1) / self.generation_links;
        [newer, newer + 1]
            .into_iter()
            .find_map(|number| self.generations[number % 2].get(&fingerprint).map(|id| *id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn remembers_the_latest_links_and_no_more() {
        let recent = RecentLinks::new(100);
        (0..1_050).for_each(|n| recent.remember(Fingerprint(n), LinkId(n)));
        let kept: Vec<_> = (0..1_050)
            .filter(|&n| recent.find(Fingerprint(n)).is_some())
            .collect();
        assert_eq!(kept, Vec::from_iter(900..1_050));

        recent.remember(Fingerprint(900), LinkId(7));
        assert_eq!(recent.find(Fingerprint(900)), Some(LinkId(7)));
    }

    #[test]
    fn a_window_ends() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let window = Window::For(Duration::from_secs(60));
        assert!(window.reaches(at(0), at(59)));
        assert!(!window.reaches(at(0), at(60)));
        assert!(!Window::Off.reaches(at(0), at(0)));
        assert!(Window::Forever.reaches(at(0), at(1 << 32)));
    }

    #[test]
    fn fingerprints_keep_owners_domains_and_pools_apart() {
        let (prints, target) = (Fingerprinter(1), Target::trusted("https://example.com/"));
        let all = [(0, 0, "a"), (1, 0, "a"), (0, 1, "a"), (0, 0, "b")]
            .map(|(owner, domain, pool)| prints.of(Owner(owner), Domain(domain), pool, &target));
        assert_eq!(std::collections::HashSet::from(all).len(), 4);
    }
}
