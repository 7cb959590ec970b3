//! Clicks added up: who, from where and with what. Its size is bounded, whatever the clicks say.

use std::cmp::Reverse;
use std::ops::Range;

use ahash::AHashMap;
use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::click::{AGENT_SEPARATOR, COLUMNS, UNKNOWN};
use super::sketch::Sketch;
use super::{Click, Malformed, Names, Quarter, Subject};

/// Browser, system, device, referrer, language, country and variant.
pub(super) const BREAKDOWNS: usize = 7;
/// Names kept in each breakdown. There are fewer countries and languages than this.
const MOST_NAMES: usize = 500;
/// Stands for the names that did not fit.
const OTHER: &str = "other";
const MOST_LINKS: usize = 1_000;

/// How long a stretch of time a rollup covers. A click is in one rollup of each grain, so a report
/// can take coarse ones for most of its range and fine ones for the ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Grain {
    Quarter,
    /// A day in UTC.
    Day,
    SixteenDays,
}

impl Grain {
    pub const ALL: [Self; 3] = [Self::Quarter, Self::Day, Self::SixteenDays];

    pub const fn quarters(self) -> u32 {
        match self {
            Self::Quarter => 1,
            Self::Day => 96,
            Self::SixteenDays => 16 * 96,
        }
    }

    pub fn floor(self, quarter: Quarter) -> Quarter {
        Quarter(quarter.0 - quarter.0 % self.quarters())
    }

    pub fn ceiling(self, quarter: Quarter) -> Quarter {
        Quarter(quarter.0.next_multiple_of(self.quarters()))
    }

    /// The fewest rollups that make up `range` exactly.
    pub fn cover(mut range: Range<Quarter>) -> Vec<(Self, Range<Quarter>)> {
        let (mut parts, mut grain) = (Vec::new(), Self::Quarter);
        for coarser in [Self::Day, Self::SixteenDays] {
            let middle = coarser.ceiling(range.start)..coarser.floor(range.end);
            if middle.is_empty() {
                break;
            }
            parts.extend([
                (grain, range.start..middle.start),
                (grain, middle.end..range.end),
            ]);
            (grain, range) = (coarser, middle);
        }
        parts.push((grain, range));
        parts.retain(|(_, range)| !range.is_empty());
        parts
    }
}

/// Bots are left out.
#[derive(Clone, Debug, Default)]
pub struct Rollup {
    pub(super) clicks: u64,
    pub(super) visitors: Sketch,
    pub(super) breakdowns: [AHashMap<CompactString, u64>; BREAKDOWNS],
    /// The busiest links, for the instance only. A link that drops out and returns has lost its
    /// earlier count, so these only say which links are worth counting exactly.
    links: AHashMap<Subject, u64>,
}

/// The sketch follows it.
#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    clicks: u64,
    #[serde(borrow)]
    breakdowns: [Vec<(&'a str, u64)>; BREAKDOWNS],
    links: Vec<(Subject, u64)>,
}

impl Rollup {
    pub fn clicks(&self) -> u64 {
        self.clicks
    }

    /// The one fold: every click in every figure comes through here.
    pub fn add(&mut self, clicks: &[Click], names: &Names) {
        let mut counts = vec![[0_u32; COLUMNS]; names.texts().len()];
        for click in clicks.iter().filter(|click| !click.is_bot) {
            self.clicks += 1;
            self.visitors.insert(click.visitor);
            for (column, &name) in click.names.iter().enumerate() {
                counts[name as usize][column] += 1;
            }
        }
        for (name, [agents, others @ ..]) in names.texts().iter().zip(counts) {
            let mut parts = name.split(AGENT_SEPARATOR);
            for breakdown in (0..3).filter(|_| agents > 0) {
                self.count(breakdown, parts.next().unwrap_or(UNKNOWN), agents.into());
            }
            for (breakdown, count) in (3..).zip(others).filter(|&(_, count)| count > 0) {
                self.count(breakdown, name, count.into());
            }
        }
    }

    /// Keeps short a growing list that is meant for `add_links`.
    pub fn shorten_links(links: &mut Vec<(Subject, u64)>) {
        if links.len() > 8 * MOST_LINKS {
            keep_busiest(links, MOST_LINKS);
        }
    }

    pub fn add_links(&mut self, mut links: Vec<(Subject, u64)>) {
        keep_busiest(&mut links, MOST_LINKS);
        for (subject, count) in links {
            *self.links.entry(subject).or_default() += count;
        }
    }

    /// Adds clicks of which only the number is known.
    pub fn add_unknown(&mut self, clicks: u64) {
        self.clicks += clicks;
        (0..BREAKDOWNS).for_each(|breakdown| self.count(breakdown, UNKNOWN, clicks));
    }

    pub fn absorb(&mut self, stored: &[u8]) -> Result<(), Malformed> {
        let stored = self.absorb_visitors_and_read(stored)?;
        self.clicks += stored.clicks;
        for (breakdown, names) in stored.breakdowns.into_iter().enumerate() {
            names
                .into_iter()
                .for_each(|(name, count)| self.count(breakdown, name, count));
        }
        self.add_links(stored.links);
        Ok(())
    }

    /// Takes only who came and which links were busy, from a rollup that reaches past the range.
    pub fn absorb_visitors(&mut self, stored: &[u8]) -> Result<(), Malformed> {
        let stored = self.absorb_visitors_and_read(stored)?;
        self.add_links(stored.links);
        Ok(())
    }

    pub fn encode(&mut self) -> Vec<u8> {
        self.trim();
        let stored = Stored {
            clicks: self.clicks,
            breakdowns: self.breakdowns.each_ref().map(|names| {
                names
                    .iter()
                    .map(|(name, &count)| (name.as_str(), count))
                    .collect()
            }),
            links: self.busiest_links(MOST_LINKS),
        };
        let mut bytes = postcard::to_stdvec(&stored).expect("a vector takes any amount");
        self.visitors.store(&mut bytes);
        bytes
    }

    pub fn busiest_links(&self, most: usize) -> Vec<(Subject, u64)> {
        let mut links = self
            .links
            .iter()
            .map(|(&link, &count)| (link, count))
            .collect();
        keep_busiest(&mut links, most);
        links
    }

    pub(super) fn trim(&mut self) {
        self.breakdowns
            .iter_mut()
            .for_each(|names| trim(names, MOST_NAMES));
    }

    fn absorb_visitors_and_read<'a>(&mut self, bytes: &'a [u8]) -> Result<Stored<'a>, Malformed> {
        let (stored, sketch) = postcard::take_from_bytes(bytes).map_err(Malformed::new)?;
        self.visitors.absorb(sketch);
        Ok(stored)
    }

    fn count(&mut self, breakdown: usize, name: &str, count: u64) {
        let names = &mut self.breakdowns[breakdown];
        if let Some(known) = names.get_mut(name) {
            *known += count;
            return;
        }
        // The slack lets a name gather clicks from many rollups before it has to compete.
        if names.len() >= 40 * MOST_NAMES {
            trim(names, 10 * MOST_NAMES);
        }
        *names.entry(name.into()).or_default() += count;
    }
}

/// Keeps the `most` largest counts, in no order.
pub fn keep_busiest<K: Ord>(counts: &mut Vec<(K, u64)>, most: usize) {
    if counts.len() > most {
        counts.select_nth_unstable_by(most, |a, b| (Reverse(a.1), &a.0).cmp(&(Reverse(b.1), &b.0)));
        counts.truncate(most);
    }
}

fn trim(names: &mut AHashMap<CompactString, u64>, most: usize) {
    if names.len() > most {
        let total: u64 = names.values().sum();
        let mut kept: Vec<_> = names.drain().filter(|(name, _)| name != OTHER).collect();
        keep_busiest(&mut kept, most - 1);
        let rest = total - kept.iter().map(|(_, count)| count).sum::<u64>();
        names.extend(kept);
        names.insert(OTHER.into(), rest);
    }
}
