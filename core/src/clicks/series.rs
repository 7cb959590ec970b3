//! Clicks for each quarter of an hour, stored a day at a time. It never gets coarser, so hours and
//! days are exact in every time zone, however old.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Click, Counts, Grain, Malformed, Quarter};

const QUARTERS: usize = Grain::Day.quarters() as usize;

/// The quarters of a day that have clicks.
type Stored = Vec<(u8, Counts)>;

/// Keyed by each day's first quarter.
#[derive(Clone, Debug, Default)]
pub struct Series(BTreeMap<Quarter, Box<[Counts; QUARTERS]>>);

impl Series {
    pub fn count(&mut self, quarter: Quarter, counts: Counts) {
        self.day(quarter)[quarter.0 as usize % QUARTERS] += counts;
    }

    pub fn add(&mut self, clicks: &[Click]) {
        for same in clicks.chunk_by(|a, b| a.quarter == b.quarter) {
            self.count(same[0].quarter, Counts::of(same));
        }
    }

    pub fn absorb(&mut self, day: Quarter, stored: &[u8]) -> Result<(), Malformed> {
        let stored: Stored = postcard::from_bytes(stored).map_err(Malformed::new)?;
        let day = self.day(day);
        for (quarter, counts) in stored {
            day[usize::from(quarter) % QUARTERS] += counts;
        }
        Ok(())
    }

    pub fn merge(&mut self, other: &Self) {
        for (&start, quarters) in &other.0 {
            let pairs = self.day(start).iter_mut().zip(quarters.iter());
            pairs.for_each(|(ours, &theirs)| *ours += theirs);
        }
    }

    pub fn days(&self) -> Vec<Quarter> {
        self.0.keys().copied().collect()
    }

    pub fn encode(&self) -> impl Iterator<Item = (Quarter, Vec<u8>)> {
        self.0.iter().map(|(&day, quarters)| {
            let quarters = (0..).zip(quarters.iter().copied());
            let stored: Stored = quarters
                .filter(|(_, counts)| *counts != Counts::default())
                .collect();
            (
                day,
                postcard::to_stdvec(&stored).expect("a vector takes any amount"),
            )
        })
    }

    /// The quarters of `range` that have clicks, in order.
    pub fn within(&self, range: Range<Quarter>) -> impl Iterator<Item = (Quarter, Counts)> {
        let first = Grain::Day.floor(range.start);
        let days = self.0.range(first..range.end.max(first));
        let quarters =
            days.flat_map(|(day, counts)| (day.0..).map(Quarter).zip(counts.iter().copied()));
        quarters.filter(move |(quarter, counts)| {
            range.contains(quarter) && *counts != Counts::default()
        })
    }

    pub fn sum(&self, range: Range<Quarter>) -> Counts {
        let mut sum = Counts::default();
        self.within(range).for_each(|(_, counts)| sum += counts);
        sum
    }

    /// Moves each end of `range` out to where a coarser rollup ends, if that takes in no more
    /// clicks. The series must reach that far.
    pub fn widen(&self, mut range: Range<Quarter>) -> Range<Quarter> {
        for grain in [Grain::Day, Grain::SixteenDays] {
            let wider = grain.floor(range.start)..grain.ceiling(range.end);
            if self.sum(wider.start..range.start).clicks == 0 {
                range.start = wider.start;
            }
            if self.sum(range.end..wider.end).clicks == 0 {
                range.end = wider.end;
            }
        }
        range
    }

    fn day(&mut self, quarter: Quarter) -> &mut [Counts; QUARTERS] {
        let empty = || Box::new([Counts::default(); QUARTERS]);
        self.0
            .entry(Grain::Day.floor(quarter))
            .or_insert_with(empty)
    }
}
