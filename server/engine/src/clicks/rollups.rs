//! Adds clicks to the stored rollups and series of a link, or of the instance.

use std::borrow::Cow;
use std::collections::BTreeMap;

use hopwire_base::priority::yield_if_due;
use hopwire_core::clicks::{Click, Counts, Grain, Names, Quarter, Rollup, Series, Subject};
use hopwire_store::clicks::{Change, ClickTables, Kind, Result};

/// Some tens of microseconds' work.
const PIECE_CLICKS: usize = 8_192;

/// The clicks of each link in each quarter, from which the instance keeps the largest.
#[derive(Default)]
pub struct Busiest(BTreeMap<Quarter, Vec<(Subject, u64)>>);

impl Busiest {
    pub fn add(&mut self, sorted: &[Click]) {
        for quarter in sorted.chunk_by(|a, b| a.quarter == b.quarter) {
            let links = quarter.chunk_by(Click::same_subject);
            let counts = links.map(|link| (link[0].subject(), Counts::of(link).clicks));
            let list = self.0.entry(quarter[0].quarter).or_default();
            list.extend(counts.filter(|&(_, clicks)| clicks > 0));
            Rollup::shorten_links(list);
        }
    }
}

pub fn add(
    tables: &ClickTables,
    subject: Subject,
    clicks: &[Click],
    names: &Names,
    mut busiest: Busiest,
    change: &mut Change,
) -> Result<()> {
    let mut clicks = Cow::from(clicks);
    if !clicks.is_sorted_by_key(|click| click.quarter) {
        clicks.to_mut().sort_unstable_by_key(|click| click.quarter);
    }
    let mut series = Series::default();
    for piece in clicks.chunks(PIECE_CLICKS) {
        yield_if_due();
        series.add(piece);
    }
    add_series(tables, subject, series, change)?;

    // The clicks are folded once. The coarser grains are sums of these.
    let mut quarters = Vec::new();
    for same in clicks.chunk_by(|a, b| a.quarter == b.quarter) {
        let (quarter, mut rollup) = (same[0].quarter, Rollup::default());
        // Each piece also goes through all the names.
        for piece in same.chunks(PIECE_CLICKS.max(8 * names.texts().len())) {
            yield_if_due();
            rollup.add(piece, names);
        }
        yield_if_due();
        rollup.add_links(busiest.0.remove(&quarter).unwrap_or_default());
        quarters.extend((rollup.clicks() > 0).then(|| (quarter, rollup.encode())));
    }
    for grain in Grain::ALL {
        let kind = Kind::Rollup(grain);
        // A day at a time, or one rollup if that is longer, which bounds what is in memory.
        let together = |quarter| grain.floor(Grain::Day.floor(quarter));
        for parts in quarters.chunk_by(|a, b| together(a.0) == together(b.0)) {
            yield_if_due();
            let mut rollups = BTreeMap::<_, Rollup>::new();
            for (quarter, part) in parts {
                rollups
                    .entry(grain.floor(*quarter))
                    .or_default()
                    .absorb(part)?;
            }
            let range = grain.floor(parts[0].0)..Quarter(parts[parts.len() - 1].0.0 + 1);
            tables.rollups(subject, kind, range, |start, stored| {
                rollups
                    .get_mut(&start)
                    .map_or(Ok(()), |rollup| rollup.absorb(stored))
            })?;
            let rows = rollups
                .iter_mut()
                .map(|(&start, rollup)| (subject, kind, start, rollup.encode()));
            change.rollups.extend(rows);
        }
    }
    Ok(())
}

pub fn add_series(
    tables: &ClickTables,
    subject: Subject,
    mut series: Series,
    change: &mut Change,
) -> Result<()> {
    let days = series.days();
    let (Some(&first), Some(last)) = (days.first(), days.last()) else {
        return Ok(());
    };
    tables.rollups(
        subject,
        Kind::Series,
        first..Quarter(last.0 + 1),
        |day, stored| {
            days.binary_search(&day)
                .map_or(Ok(()), |_| series.absorb(day, stored))
        },
    )?;
    change.rollups.extend(
        series
            .encode()
            .map(|(day, body)| (subject, Kind::Series, day, body)),
    );
    Ok(())
}
