//! The links that a run visits, and the order in which it picks them.

use std::sync::Arc;

use compact_str::CompactString;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, Zipf};
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use crate::api::Seeded;

/// Links are picked this many at a time, so that their cache misses overlap.
const PICKED_AHEAD: usize = 64;

/// Half a cache line: a usual code is held inline, and the target only as a hash.
#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    pub code: CompactString,
    /// The hash of the right `Location`, or [`Link::ANY_TARGET`].
    pub target: u64,
}

impl Link {
    pub const ANY_TARGET: u64 = 0;

    pub fn new(code: &str, target: Option<&str>) -> Self {
        Self {
            code: code.into(),
            target: target.map_or(Self::ANY_TARGET, |url| xxh3_64(url.as_bytes())),
        }
    }
}

/// Links in order of popularity, which has nothing to do with the order they were made in.
#[derive(Clone, Debug, Default)]
pub struct Links(Arc<[Link]>);

impl FromIterator<Link> for Links {
    fn from_iter<I: IntoIterator<Item = Link>>(links: I) -> Self {
        let mut links: Vec<_> = links.into_iter().collect();
        links.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(0));
        Self(links.into())
    }
}

impl Links {
    pub fn of(seeded: &[Seeded]) -> Self {
        let link = |link: &Seeded| Link::new(&link.code, Some(&link.url));
        seeded.iter().map(link).collect()
    }

    pub fn all(&self) -> &[Link] {
        &self.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Keys {
    /// The link of rank n is visited 1/n as often as the first
    Zipf,
    /// Every link is as likely as any other
    Even,
}

pub struct Picker<'a> {
    links: &'a [Link],
    zipf: Option<Zipf<f64>>,
    picked: Vec<Link>,
}

impl<'a> Picker<'a> {
    pub fn new(links: &'a [Link], keys: Keys) -> Self {
        let zipf = Zipf::new(links.len() as f64, 1.0).ok();
        Self {
            links,
            zipf: zipf.filter(|_| keys == Keys::Zipf),
            picked: Vec::with_capacity(PICKED_AHEAD),
        }
    }

    /// `None` only if there are no links.
    pub fn pick(&mut self, random: &mut Xoshiro256PlusPlus) -> Option<Link> {
        if self.picked.is_empty() {
            let last = self.links.len().checked_sub(1)?;
            let ranks = [(); PICKED_AHEAD].map(|()| match &self.zipf {
                Some(zipf) => (zipf.sample(random) as usize - 1).min(last),
                None => random.random_range(0..=last),
            });
            let links = ranks.iter().map(|&rank| self.links[rank].clone());
            self.picked.extend(links);
        }
        self.picked.pop()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn share_of_first(keys: Keys) -> f64 {
        let links: Vec<_> = (0..100).map(|n| Link::new(&n.to_string(), None)).collect();
        let mut picker = Picker::new(&links, keys);
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        let picks = (0..50_000).map(|_| picker.pick(&mut random).unwrap());
        picks.filter(|link| link.code == "0").count() as f64 / 50_000.0
    }

    #[test]
    fn the_first_link_gets_the_share_that_its_distribution_gives_it() {
        let harmonic: f64 = (1..=100).map(|rank| 1.0 / f64::from(rank)).sum();
        assert!((share_of_first(Keys::Zipf) - 1.0 / harmonic).abs() < 0.01);
        assert!((share_of_first(Keys::Even) - 0.01).abs() < 0.002);
    }
}
