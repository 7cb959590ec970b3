//! Writes clicks into the tree of runs, and moves those of busy links on into rollups. Each step is
//! one small transaction, so a crash loses nothing, and any number of processes may fold at once.

use std::collections::VecDeque;

use hopwire_base::priority::yield_if_due;
use hopwire_core::clicks::{Click, Clicks, Counts, Node, Quarter, Subject, run};
use hopwire_store::WriteError;
use hopwire_store::clicks::{Change, ClickTables, Kind, Result, Size};
use jiff::Timestamp;

use super::pending::Pending;
use super::retention::Retention;
use super::rollups::{self, Busiest};

/// Roughly what a click takes in a run.
const CLICK_BYTES: u64 = 10;
/// A merge leaves the rest of a node for the next one.
const MOST_MERGED_CLICKS: usize = 100_000;

/// When a node is merged, and when a link gets rollups.
#[derive(Clone, Copy)]
pub struct Limits {
    /// A report reads up to this much at each depth.
    pub node_bytes: u64,
    pub node_runs: u64,
    /// Rewriting a link's rollups costs about as much as keeping this many of its clicks in runs.
    pub busy_clicks: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            node_bytes: 512 * 1_024,
            node_runs: 48,
            busy_clicks: 4_096,
        }
    }
}

impl Limits {
    fn is_large(&self, node: Node, size: Size) -> bool {
        size.bytes >= node.staggered(self.node_bytes)
    }

    fn is_due(&self, node: Node, size: Size) -> bool {
        self.is_large(node, size) || size.runs >= self.node_runs
    }
}

pub struct Fold {
    tables: ClickTables,
    limits: Limits,
    /// Nodes that have grown. The list is lost in a restart, and they join it again as they grow.
    grown: Vec<Node>,
    due: VecDeque<Node>,
    /// Clicks before this count only in their link's total.
    horizon: Quarter,
    aged: Vec<(Kind, Quarter)>,
    /// Kept from one merge to the next, since it takes megabytes.
    scratch: Clicks,
}

impl Fold {
    pub fn new(tables: ClickTables, limits: Limits) -> Self {
        Self {
            tables,
            limits,
            grown: Vec::new(),
            due: VecDeque::new(),
            horizon: Quarter(0),
            aged: Vec::new(),
            scratch: Clicks::default(),
        }
    }

    /// Counts what is new in `pending`, and empties it. Returns the number of clicks counted.
    pub fn append(&mut self, pending: &mut Pending) -> Result<usize> {
        loop {
            let (revision, mut change) = (self.tables.revision(Node::ROOT)?, Change::default());
            pending.keep_new(&self.tables, &mut change)?;

            let clicks = &mut pending.clicks;
            let (count, mut size) = (clicks.list.len(), self.size(Node::ROOT)?);
            size.bytes += count as u64 * CLICK_BYTES;
            if self.limits.is_due(Node::ROOT, size) {
                let merged = self.merge(Node::ROOT, size, clicks, &mut change);
                // The root's own clicks must not stay pending if this attempt fails.
                clicks.list.truncate(count);
                merged?;
            } else if count > 0 {
                change
                    .runs
                    .push((Node::ROOT, run::encode(&clicks.list, &clicks.names)));
            }
            match self.tables.commit(revision, &change) {
                Err(WriteError::Conflict) => continue,
                result => result?,
            }
            pending.clear();
            return Ok(count);
        }
    }

    /// Merges one node or removes a few aged rollups, and says whether there was work to do.
    pub fn tidy(&mut self) -> Result<bool> {
        for (node, size) in self.tables.sizes(&std::mem::take(&mut self.grown))? {
            if self.limits.is_due(node, size) && !self.due.contains(&node) {
                self.due.push_back(node);
            }
        }
        let Some(node) = self.due.pop_front() else {
            return self.remove_aged();
        };
        let (revision, mut change) = (self.tables.revision(node)?, Change::default());
        let mut clicks = std::mem::take(&mut self.scratch);
        self.merge(node, self.size(node)?, &mut clicks, &mut change)?;
        clicks.clear();
        self.scratch = clicks;
        match self.tables.commit(revision, &change) {
            // Another process is at work in this branch. The node is looked at again.
            Ok(()) | Err(WriteError::Conflict) => Ok(true),
            Err(error) => Err(error.into()),
        }
    }

    /// Finds what has aged out by `now`, for `tidy` to remove.
    pub fn expire(&mut self, retention: Retention, now: Timestamp) -> Result<()> {
        (self.horizon, self.aged) = (retention.horizon(now), retention.ends(now));
        self.due
            .extend(self.tables.nodes_with_clicks_before(self.horizon)?);
        Ok(())
    }

    fn remove_aged(&mut self) -> Result<bool> {
        let Some(&(kind, end)) = self.aged.last() else {
            return Ok(false);
        };
        if !self.tables.remove_rollups_before(kind, end)? {
            self.aged.pop();
        }
        Ok(true)
    }

    fn size(&self, node: Node) -> Result<Size> {
        Ok(self
            .tables
            .sizes(&[node])?
            .pop()
            .map_or_else(Size::default, |(_, size)| size))
    }

    /// Replaces the runs of `node`, with `clicks` added, by one run or by one in each child.
    fn merge(
        &mut self,
        node: Node,
        size: Size,
        clicks: &mut Clicks,
        change: &mut Change,
    ) -> Result<()> {
        let most = clicks.list.len() + MOST_MERGED_CLICKS;
        self.tables.runs(&[node], |id, index, body| {
            if clicks.list.len() < most {
                run::decode(index, body, |_| true, clicks)?;
                change.removed_runs.push(id);
                yield_if_due();
            }
            Ok(())
        })?;

        let is_expired = |click: &Click| click.quarter < self.horizon;
        if node != Node::ROOT && self.horizon > Quarter(0) {
            for click in clicks.list.extract_if(.., |click| is_expired(click)) {
                change.add_to_total(click.subject(), (!click.is_bot).into());
            }
        }
        // A link's total belongs to its branch, so the root has to pass expired clicks down.
        if self.limits.is_large(node, size) || clicks.list.iter().any(is_expired) {
            self.split(node, clicks, change)?;
        } else if !clicks.list.is_empty() {
            change
                .runs
                .push((node, run::encode(&clicks.list, &clicks.names)));
        }

        let with_expired = change
            .runs
            .iter()
            .filter(|(_, run)| run.oldest < self.horizon);
        self.due.extend(with_expired.map(|(node, _)| node));
        self.grown
            .extend(change.runs.iter().map(|(node, _)| *node).chain([node]));
        Ok(())
    }

    /// Clicks join the instance's rollups as they leave the root, and their link's further down.
    fn split(&self, node: Node, clicks: &Clicks, change: &mut Change) -> Result<()> {
        let busy_clicks = if node.has_children() {
            self.limits.busy_clicks
        } else {
            1
        };
        let mut busiest = Busiest::default();
        let mut rolled_up = Vec::new();
        node.split(&clicks.list, yield_if_due, |child, sorted| -> Result<()> {
            if node == Node::ROOT {
                busiest.add(sorted);
            } else {
                rolled_up.clear();
                for link in sorted
                    .chunk_by(Click::same_subject)
                    .filter(|link| link.len() >= busy_clicks)
                {
                    let subject = link[0].subject();
                    rollups::add(
                        &self.tables,
                        subject,
                        link,
                        &clicks.names,
                        Busiest::default(),
                        change,
                    )?;
                    change.add_to_total(subject, Counts::of(link).clicks);
                    rolled_up.push(subject);
                }
                if !rolled_up.is_empty() {
                    sorted.retain(|click| rolled_up.binary_search(&click.subject()).is_err());
                }
            }
            if !sorted.is_empty() {
                change
                    .runs
                    .push((child, run::encode(sorted, &clicks.names)));
            }
            Ok(())
        })?;
        if node == Node::ROOT {
            rollups::add(
                &self.tables,
                Subject::INSTANCE,
                &clicks.list,
                &clicks.names,
                busiest,
                change,
            )?;
        }
        Ok(())
    }
}
