//! Where runs live. New clicks join the root. When a node has gathered enough, its runs are merged
//! and split among its children, so a click is rewritten only a few times, always in large pieces,
//! and all the runs of one link lie on one short path.

use std::ops::RangeInclusive;

use xxhash_rust::xxh3::xxh3_64;

use super::Click;
use crate::link::LinkId;

/// How many bits of a link's route each depth has used: 64 children of the root, then 16 each.
const ROUTE_BITS: [u32; 6] = [0, 6, 10, 14, 18, 22];
/// Down to this depth 64 neighbouring ids stay together, so a page of a list reads few nodes.
const NEIGHBOURLY_DEPTH: usize = 3;
const NEIGHBOUR_BITS: u32 = 6;
/// The bits below the longest route.
const DEPTH_MASK: u32 = 7;

/// The first bits of its links' route, above its depth. So a branch is a range of numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Node(pub u32);

impl Node {
    pub const ROOT: Self = Self(0);

    /// Every node that may hold clicks of `link`.
    pub fn path(link: LinkId) -> impl Iterator<Item = Self> {
        (0..ROUTE_BITS.len()).map(move |depth| Self::at(depth, route(link)))
    }

    /// Orders links so that those whose paths are alike stand together.
    pub fn neighbourhood(link: LinkId) -> Self {
        Self::at(NEIGHBOURLY_DEPTH, route(link))
    }

    pub fn has_children(self) -> bool {
        self.depth() + 1 < ROUTE_BITS.len()
    }

    /// The child of the root that this node is, or is under. No link is in two branches.
    pub fn branch(self) -> Self {
        Self::at(self.depth().min(1), self.0)
    }

    /// The nodes of each branch.
    pub fn branches() -> impl Iterator<Item = RangeInclusive<Self>> {
        let rest = u32::MAX >> ROUTE_BITS[1];
        let routes = (0..=u32::MAX).step_by(rest as usize + 1);
        routes.map(|route| Self::at(1, route).with_descendants())
    }

    pub fn with_descendants(self) -> RangeInclusive<Self> {
        self..=Self(self.0 | u32::MAX >> ROUTE_BITS[self.depth()])
    }

    /// Hands over the clicks of each child in turn, sorted by subject. A node without children
    /// stands in for its only one. `pause` is called between short stretches of the work.
    pub fn split<E>(
        self,
        clicks: &[Click],
        pause: impl Fn(),
        mut each: impl FnMut(Self, &mut Vec<Click>) -> Result<(), E>,
    ) -> Result<(), E> {
        let depth = self.depth() + usize::from(self.has_children());
        let children = 1 << (ROUTE_BITS[depth] - ROUTE_BITS[self.depth()]);
        let room = clicks.len() / children * 5 / 4;
        let mut places: Vec<Vec<u32>> = (0..children).map(|_| Vec::with_capacity(room)).collect();
        for (place, click) in (0..).zip(clicks) {
            let child =
                (route(click.link) >> (u32::BITS - ROUTE_BITS[depth])) as usize & (children - 1);
            places[child].push(place);
            if place % 8_192 == 0 {
                pause();
            }
        }
        // Sorting short keys, a child at a time, stays within the processor's cache.
        let key = |&place: &u32| {
            let Click {
                link, generation, ..
            } = clicks[place as usize];
            u128::from(link.0) << 64 | u128::from(generation) << 32 | u128::from(place)
        };
        let (mut keys, mut sorted) = (Vec::new(), Vec::new());
        for places in places.iter().filter(|places| !places.is_empty()) {
            pause();
            keys.clear();
            keys.extend(places.iter().map(key));
            // Many clicks of one link take one pass, as equal keys do.
            keys.sort_by_key(|key| key >> 32);
            pause();
            sorted.clear();
            sorted.extend(keys.iter().map(|&key| clicks[key as u32 as usize]));
            each(Self::at(depth, route(sorted[0].link)), &mut sorted)?;
        }
        Ok(())
    }

    /// From a half to the whole of `limit`. Under even traffic all nodes fill at the same pace, and
    /// with one limit they would all be merged in the same second.
    pub fn staggered(self, limit: u64) -> u64 {
        limit - limit * (xxh3_64(&self.0.to_le_bytes()) % 256) / 512
    }

    #[inline]
    fn at(depth: usize, route: u32) -> Self {
        Self(route & !(u32::MAX >> ROUTE_BITS[depth]) | depth as u32)
    }

    fn depth(self) -> usize {
        (self.0 & DEPTH_MASK) as usize
    }
}

/// Stored runs are found by this, so it can never change.
#[inline]
fn route(link: LinkId) -> u32 {
    let own = u32::MAX >> ROUTE_BITS[NEIGHBOURLY_DEPTH];
    mix(link.0 >> NEIGHBOUR_BITS) & !own | mix(link.0) >> ROUTE_BITS[NEIGHBOURLY_DEPTH]
}

/// Fibonacci hashing, which spreads consecutive numbers evenly.
#[inline]
fn mix(number: u64) -> u32 {
    (number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}
