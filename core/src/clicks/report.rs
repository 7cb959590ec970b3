//! The figures that a link's owner sees.

use std::cmp::Reverse;
use std::ops::Range;

use compact_str::CompactString;
use jiff::Timestamp;

use super::rollup::BREAKDOWNS;
use super::{Counts, Quarter, Rollup, Series, Window, WindowError};

#[derive(Debug, PartialEq)]
pub struct Report {
    pub from: Timestamp,
    pub to: Timestamp,
    pub counts: Counts,
    pub visitors: u64,
    pub links_made: u64,
    /// Every interval of the window, with or without clicks.
    pub series: Vec<Point>,
    pub breakdowns: Breakdowns,
}

/// Names and their clicks, largest first. They add up to the report's clicks.
pub type Breakdown = Vec<(CompactString, u64)>;

#[derive(Debug, PartialEq)]
pub struct Breakdowns {
    pub browsers: Breakdown,
    pub systems: Breakdown,
    pub devices: Breakdown,
    pub referrers: Breakdown,
    pub languages: Breakdown,
    pub countries: Breakdown,
    pub variants: Breakdown,
}

impl Breakdowns {
    fn of(rollup: Rollup) -> Self {
        let [
            browsers,
            systems,
            devices,
            referrers,
            languages,
            countries,
            variants,
        ] = rollup.breakdowns.map(|names| {
            let mut names = Breakdown::from_iter(names);
            names.sort_unstable_by(|a, b| (Reverse(a.1), &a.0).cmp(&(Reverse(b.1), &b.0)));
            names
        });
        Self {
            browsers,
            systems,
            devices,
            referrers,
            languages,
            countries,
            variants,
        }
    }

    pub fn all(&self) -> [&Breakdown; BREAKDOWNS] {
        [
            &self.browsers,
            &self.systems,
            &self.devices,
            &self.referrers,
            &self.languages,
            &self.countries,
            &self.variants,
        ]
    }
}

#[derive(Debug, PartialEq)]
pub struct Point {
    pub start: Timestamp,
    pub counts: Counts,
    pub links_made: u64,
}

/// The start of 2020, before any Hopwire ran. An earlier click was dated by a wrong clock. It counts
/// in the first point of a series, and does not stretch that over decades.
const EARLIEST: Quarter = Quarter(1_753_152);

impl Report {
    /// `rollup` holds the clicks of `range`, which is as much of the window as is still kept.
    pub fn new(
        window: &Window,
        range: Range<Quarter>,
        clicks: &Series,
        links_made: &Series,
        mut rollup: Rollup,
    ) -> Result<Self, WindowError> {
        let first = |series: &Series| {
            let mut quarters = series.within(range.clone()).map(|(quarter, _)| quarter);
            quarters.find(|&quarter| quarter >= EARLIEST)
        };
        let from = window.start([clicks, links_made].into_iter().filter_map(first).min());
        let point = |start| Point {
            start,
            counts: Counts::default(),
            links_made: 0,
        };
        let mut series: Vec<_> = window.starts(from)?.into_iter().map(point).collect();
        spread(
            clicks.within(range.clone()),
            &mut series,
            |point, counts| point.counts += counts,
        );
        spread(links_made.within(range), &mut series, |point, made| {
            point.links_made += made.clicks
        });

        let mut counts = Counts::default();
        series.iter().for_each(|point| counts += point.counts);
        rollup.trim();
        Ok(Self {
            from,
            to: window.range().end.start(),
            counts,
            visitors: rollup.visitors.count().min(counts.clicks),
            links_made: series.iter().map(|point| point.links_made).sum(),
            series,
            breakdowns: Breakdowns::of(rollup),
        })
    }
}

/// Adds each quarter to the point that it starts in. Both are in order.
fn spread(
    quarters: impl Iterator<Item = (Quarter, Counts)>,
    points: &mut [Point],
    add: impl Fn(&mut Point, Counts),
) {
    let mut at = 0;
    for (quarter, counts) in quarters {
        while points
            .get(at + 1)
            .is_some_and(|next| next.start <= quarter.start())
        {
            at += 1;
        }
        add(&mut points[at], counts);
    }
}
