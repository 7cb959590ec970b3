//! Answers questions from a link's rollups and the runs on its path.

use std::cmp::Reverse;
use std::ops::{Range, RangeInclusive};

use ahash::{AHashMap, AHashSet};
use hopwire_base::priority;
use hopwire_core::clicks::{
    Clicks, Grain, Node, Quarter, Rollup, Series, Subject, keep_busiest, run,
};
use hopwire_store::StoreError;
use hopwire_store::clicks::{ClickTables, Kind, Result};

/// More than are shown, since some may have been deleted and the instance's are only candidates.
const TOP_CANDIDATES: usize = 50;
/// Clicks read from runs are folded this many at a time.
const CLICKS_AT_ONCE: usize = 32_768;
/// Links are read together, since each query reads the runs near the root again.
const NEIGHBOURHOODS_AT_ONCE: usize = 16_384;
/// A group whose runs take more than this is read in halves.
const MOST_RUN_BYTES: u64 = 16 << 20;
/// Up to this many links, their paths are read without first asking which nodes have runs.
const FEW_LINKS: usize = 8;
/// A busy link has some tens of rollups in a report, of up to 30 KiB each.
const BUSY_LINKS_AT_ONCE: usize = 32;
/// Totals read only indexes, and each query reads those near the root again. Imported links lie
/// far apart, so a page of an export has thousands.
const NEIGHBOURHOODS_FOR_TOTALS: usize = 1_024;
const ATTEMPTS: usize = 20;
const RESTLESS: &str = "the clicks kept moving while they were read";

/// Everything that a report is made from.
#[derive(Default)]
pub struct Figures {
    pub series: Series,
    pub links_made: Series,
    pub rollup: Rollup,
    /// Most clicked first.
    pub top: Vec<(Subject, u64)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Depth {
    Counts,
    Breakdowns,
}

pub fn links(
    tables: &ClickTables,
    subjects: Vec<Subject>,
    range: Range<Quarter>,
) -> Result<Figures> {
    read_links(tables, subjects, range, Depth::Breakdowns)
}

pub fn instance(tables: &ClickTables, range: Range<Quarter>) -> Result<Figures> {
    let reading = undisturbed(tables, &[Node::ROOT], ATTEMPTS, || {
        let mut reading = Reading::new(tables, range.clone(), Depth::Breakdowns);
        reading.rolled_up(&[Subject::INSTANCE])?;
        reading.runs(&[Node::ROOT], |_| true)?;
        reading.figures.links_made = reading.series(&[Subject::LINKS_MADE])?.remove(0);
        Ok((reading.figures, reading.counts))
    })?;
    let (mut figures, mut counts) = reading.ok_or_else(|| StoreError::new(RESTLESS))?;
    counts.remove(&Subject::INSTANCE);
    figures.rollup.add_links(counts.into_iter().collect());
    let candidates = figures.rollup.busiest_links(TOP_CANDIDATES).into_iter();
    let candidates = candidates.map(|(subject, _)| subject).collect();
    figures.top = read_links(tables, candidates, range, Depth::Counts)?.top;
    Ok(figures)
}

/// All the clicks that each has ever had, without bots.
pub fn totals(tables: &ClickTables, subjects: &[Subject]) -> Result<Vec<u64>> {
    let mut totals = AHashMap::new();
    for group in groups(&mut subjects.to_vec(), NEIGHBOURHOODS_FOR_TOTALS) {
        let mut in_runs: AHashMap<_, _> = group.iter().map(|&subject| (subject, 0)).collect();
        let rolled_up = tables.totals(group, &node_ranges(group), |index| {
            priority::yield_if_due();
            for (subject, counts) in run::stretches(index) {
                in_runs
                    .entry(subject)
                    .and_modify(|total| *total += counts.clicks);
            }
        })?;
        let rolled_up: AHashMap<_, _> = rolled_up.into_iter().collect();
        let both = |(link, clicks)| (link, clicks + rolled_up.get(&link).unwrap_or(&0));
        totals.extend(in_runs.into_iter().map(both));
    }
    Ok(subjects.iter().map(|subject| totals[subject]).collect())
}

/// Reads the index of every run. Clicks that move meanwhile can upset the order a little.
pub fn most_clicked(tables: &ClickTables, most: usize) -> Result<Vec<(Subject, u64)>> {
    let add = |counts: &mut AHashMap<Subject, u64>, index: &[u8]| {
        run::stretches(index)
            .for_each(|(link, more)| *counts.entry(link).or_default() += more.clicks);
    };
    let mut elsewhere: AHashMap<_, _> = tables.largest_totals(most)?.into_iter().collect();
    tables.indexes(Node::ROOT..=Node::ROOT, |index| add(&mut elsewhere, index))?;
    let mut top = Vec::new();
    for branch in Node::branches() {
        let mut counts = AHashMap::new();
        tables.indexes(branch, |index| add(&mut counts, index))?;
        let counts = counts.into_iter();
        top.extend(
            counts.map(|(link, clicks)| (link, clicks + elsewhere.remove(&link).unwrap_or(0))),
        );
        keep_busiest(&mut top, most);
    }
    top.extend(elsewhere);
    Ok(ranked(top, most))
}

fn read_links(
    tables: &ClickTables,
    mut subjects: Vec<Subject>,
    range: Range<Quarter>,
    depth: Depth,
) -> Result<Figures> {
    let mut all = Figures::default();
    let mut groups = Vec::from_iter(groups(&mut subjects, NEIGHBOURHOODS_AT_ONCE));
    while let Some(group) = groups.pop() {
        let branch = |subject: &Subject| Node::neighbourhood(subject.link).branch();
        let mut branches: Vec<_> = group.iter().map(branch).collect();
        branches.dedup();
        let attempts = if group.len() > 1 { 1 } else { ATTEMPTS };
        let read = || Reading::new(tables, range.clone(), depth).links(group);
        match undisturbed(tables, &branches, attempts, read)?.flatten() {
            Some(mut reading) => {
                all.series.merge(&reading.figures.series);
                all.rollup.absorb(&reading.figures.rollup.encode())?;
                all.top.extend(reading.counts);
                all.top = ranked(all.top, TOP_CANDIDATES);
            }
            // Half as many have fewer runs, and are less often disturbed.
            None if group.len() > 1 => groups.extend(group.chunks(group.len().div_ceil(2))),
            None => return Err(StoreError::new(RESTLESS)),
        }
    }
    Ok(all)
}

/// Reads again if clicks moved between the runs and the rollups of these branches meanwhile.
fn undisturbed<T>(
    tables: &ClickTables,
    branches: &[Node],
    attempts: usize,
    read: impl Fn() -> Result<T>,
) -> Result<Option<T>> {
    let mut before = tables.changes_to(branches)?;
    for _ in 0..attempts {
        let result = read()?;
        if std::mem::replace(&mut before, tables.changes_to(branches)?) == before {
            return Ok(Some(result));
        }
    }
    Ok(None)
}

struct Reading<'a> {
    tables: &'a ClickTables,
    range: Range<Quarter>,
    depth: Depth,
    figures: Figures,
    counts: AHashMap<Subject, u64>,
}

impl<'a> Reading<'a> {
    fn new(tables: &'a ClickTables, range: Range<Quarter>, depth: Depth) -> Self {
        Self {
            tables,
            range,
            depth,
            figures: Figures::default(),
            counts: AHashMap::new(),
        }
    }

    /// None if their runs are too large for one query.
    fn links(mut self, subjects: &[Subject]) -> Result<Option<Self>> {
        let mut nodes = nodes(subjects);
        // The root may split into any branch meanwhile, which the revisions of branches do not show.
        let is_deep = |node: &Node| *node != node.branch();
        if subjects.len() > FEW_LINKS
            && let Some(&first) = nodes.iter().find(|node| is_deep(node))
        {
            let mut filled = self.tables.sizes_within(first, nodes[nodes.len() - 1])?;
            filled.retain(|(node, _)| nodes.binary_search(node).is_ok());
            if filled.iter().map(|(_, size)| size.bytes).sum::<u64>() > MOST_RUN_BYTES {
                return Ok(None);
            }
            let is_filled = |node: &Node| filled.binary_search_by_key(node, |of| of.0).is_ok();
            nodes.retain(|node| !is_deep(node) || is_filled(node));
        }
        let wanted: AHashSet<_> = subjects.iter().copied().collect();
        let busy = self.tables.with_totals(subjects)?.into_iter();
        let busy = Vec::from_iter(
            busy.map(|(link, _)| link)
                .filter(|link| wanted.contains(link)),
        );
        for some in busy.chunks(BUSY_LINKS_AT_ONCE) {
            self.rolled_up(some)?;
        }
        self.runs(&nodes, |subject| wanted.contains(&subject))?;
        Ok(Some(self))
    }

    /// Each reaches as far as the coarsest rollups that the range touches.
    fn series(&self, subjects: &[Subject]) -> Result<Vec<Series>> {
        let reach =
            Grain::SixteenDays.floor(self.range.start)..Grain::SixteenDays.ceiling(self.range.end);
        let parts = Vec::from_iter(subjects.iter().map(|&of| (of, Kind::Series, reach.clone())));
        let mut all = Vec::from_iter(subjects.iter().map(|_| Series::default()));
        (self.tables).rollups_of(&parts, |place, day, stored| all[place].absorb(day, stored))?;
        Ok(all)
    }

    fn rolled_up(&mut self, subjects: &[Subject]) -> Result<()> {
        let (mut parts, mut missing) = (Vec::new(), Vec::new());
        for (&subject, series) in subjects.iter().zip(self.series(subjects)?) {
            self.counts
                .insert(subject, series.sum(self.range.clone()).clicks);
            if self.depth == Depth::Counts {
                continue;
            }
            self.figures.series.merge(&series);
            for (grain, part) in Grain::cover(series.widen(self.range.clone())) {
                if let clicks @ 1.. = series.sum(part.clone()).clicks {
                    parts.push((subject, Kind::Rollup(grain), part));
                    missing.push(clicks);
                }
            }
        }
        let rollup = &mut self.figures.rollup;
        self.tables.rollups_of(&parts, |place, _, stored| {
            let before = rollup.clicks();
            rollup.absorb(stored)?;
            missing[place] = missing[place].saturating_sub(rollup.clicks() - before);
            Ok(())
        })?;

        // The range cuts a day whose quarters have aged away. The series still has the count.
        let mut days = Vec::new();
        for ((subject, _, part), clicks) in parts.into_iter().zip(missing) {
            if clicks > 0 {
                rollup.add_unknown(clicks);
                let day = Grain::Day.floor(part.start)..part.end;
                days.push((subject, Kind::Rollup(Grain::Day), day));
            }
        }
        (self.tables).rollups_of(&days, |_, _, stored| rollup.absorb_visitors(stored))
    }

    fn runs(&mut self, nodes: &[Node], wanted: impl Fn(Subject) -> bool + Sync) -> Result<()> {
        let mut fold = |clicks: &mut Clicks| {
            clicks
                .list
                .retain(|click| self.range.contains(&click.quarter));
            for click in clicks.list.iter().filter(|click| !click.is_bot) {
                *self.counts.entry(click.subject()).or_default() += 1;
            }
            if self.depth == Depth::Breakdowns {
                self.figures.series.add(&clicks.list);
                self.figures.rollup.add(&clicks.list, &clicks.names);
            }
            clicks.clear();
        };
        let mut clicks = Clicks::default();
        self.tables.runs(nodes, |_, index, body| {
            run::decode(index, body, &wanted, &mut clicks)?;
            if clicks.list.len() + clicks.names.texts().len() >= CLICKS_AT_ONCE {
                fold(&mut clicks);
            }
            Ok(())
        })?;
        fold(&mut clicks);
        Ok(())
    }
}

/// Links that are best read together. Those of one branch are next to each other.
fn groups(subjects: &mut Vec<Subject>, most: usize) -> impl Iterator<Item = &[Subject]> {
    let place = |subject: &Subject| Node::neighbourhood(subject.link);
    subjects.sort_unstable_by_key(|subject| (place(subject), *subject));
    subjects.dedup();
    let mut rest = &subjects[..];
    std::iter::from_fn(move || {
        let neighbourhoods = rest.chunk_by(|a, b| place(a) == place(b)).take(most);
        rest.split_off(..neighbourhoods.map(<[_]>::len).sum())
            .filter(|group| !group.is_empty())
    })
}

fn nodes(subjects: &[Subject]) -> Vec<Node> {
    let mut nodes: Vec<_> = subjects
        .iter()
        .flat_map(|subject| Node::path(subject.link))
        .collect();
    nodes.sort_unstable();
    nodes.dedup();
    nodes
}

/// At least their paths. Where a neighbourhood has many of them, one probe takes all that is under
/// it, which is seldom anything.
fn node_ranges(sorted: &[Subject]) -> Vec<RangeInclusive<Node>> {
    let place = |subject: &Subject| Node::neighbourhood(subject.link);
    let mut ranges = Vec::new();
    for near in sorted.chunk_by(|a, b| place(a) == place(b)) {
        if near.len() > FEW_LINKS {
            let place = place(&near[0]);
            let above = Node::path(near[0].link).take_while(|&node| node != place);
            ranges.extend(
                above
                    .map(|node| node..=node)
                    .chain([place.with_descendants()]),
            );
        } else {
            ranges.extend(nodes(near).into_iter().map(|node| node..=node));
        }
    }
    ranges.sort_unstable_by_key(|range| *range.start());
    ranges.dedup();
    ranges
}

fn ranked(mut counts: Vec<(Subject, u64)>, most: usize) -> Vec<(Subject, u64)> {
    counts.retain(|&(_, clicks)| clicks > 0);
    keep_busiest(&mut counts, most);
    counts.sort_unstable_by_key(|&(subject, clicks)| (Reverse(clicks), subject));
    counts
}
