//! What has arrived since the last fold, from the spool or from Kafka.

use std::collections::btree_map::{BTreeMap, Entry};

use hopwire_base::priority;
use hopwire_core::clicks::{Batch, BatchId, Clicks, Counts, Quarter, Seen, Series, Subject};
use hopwire_store::clicks::{Change, ClickTables, Result};

use super::rollups;

/// Half a second of full load, in 4 MB.
const MOST_CLICKS: usize = 100_000;
const MOST_NAMES: usize = 20_000;

pub enum LinksMade {
    /// One link, at a place in a stream whose places only rise.
    #[cfg_attr(not(feature = "kafka"), allow(dead_code))]
    Event { stream: u64, place: u64 },
    /// As many as the store has links that are not yet counted.
    UpTo(u64),
}

#[derive(Default)]
pub struct Pending {
    pub(super) clicks: Clicks,
    /// With the number of clicks in each.
    batches: Vec<(BatchId, usize)>,
    links_made: Vec<(Quarter, LinksMade)>,
}

impl Pending {
    pub fn add(&mut self, batch: &Batch) {
        self.clicks.append(&batch.clicks);
        self.batches.push((batch.id, batch.clicks.list.len()));
        priority::yield_if_due();
    }

    pub fn add_links(&mut self, quarter: Quarter, made: LinksMade) {
        self.links_made.push((quarter, made));
    }

    pub fn is_empty(&self) -> bool {
        self.batches.is_empty() && self.links_made.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.clicks.list.len() + self.batches.len() + self.links_made.len() >= MOST_CLICKS
            || self.clicks.names.texts().len() >= MOST_NAMES
    }

    pub(super) fn clear(&mut self) {
        self.clicks.clear();
        self.batches.clear();
        self.links_made.clear();
    }

    /// Drops the batches that the store has counted, notes the others as counted, and counts the
    /// new links. If the change does not commit, this can be called again.
    pub(super) fn keep_new(&mut self, tables: &ClickTables, change: &mut Change) -> Result<()> {
        let mut streams = Streams {
            tables,
            seen: BTreeMap::new(),
        };
        let are_new = self
            .batches
            .iter()
            .map(|(id, _)| Ok(streams.get(id.stream)?.insert(id.number)));
        let mut are_new = are_new.collect::<Result<Vec<_>>>()?.into_iter();
        let mut end = 0;
        self.batches.retain(|&(_, clicks)| {
            let is_new = are_new.next() == Some(true);
            match is_new {
                true => end += clicks,
                false => drop(self.clicks.list.drain(end..end + clicks)),
            }
            is_new
        });

        let (mut series, mut added) = (Series::default(), 0);
        for (quarter, made) in &self.links_made {
            let links = match *made {
                LinksMade::Event { stream, place } => streams.get(stream)?.advance(place).into(),
                LinksMade::UpTo(links) => {
                    let counted = tables.totals(&[Subject::LINKS_MADE], &[], |_| {})?.pop();
                    links.saturating_sub(added + counted.map_or(0, |(_, links)| links))
                }
            };
            if links > 0 {
                series.count(
                    *quarter,
                    Counts {
                        clicks: links,
                        bots: 0,
                    },
                );
                change.add_to_total(Subject::LINKS_MADE, links);
                added += links;
            }
        }
        change.streams.extend(
            streams
                .seen
                .iter()
                .map(|(&stream, seen)| (stream, seen.encode())),
        );
        rollups::add_series(tables, Subject::LINKS_MADE, series, change)
    }
}

struct Streams<'a> {
    tables: &'a ClickTables,
    seen: BTreeMap<u64, Seen>,
}

impl Streams<'_> {
    fn get(&mut self, stream: u64) -> Result<&mut Seen> {
        Ok(match self.seen.entry(stream) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unread) => unread.insert(self.tables.seen(stream)?),
        })
    }
}
