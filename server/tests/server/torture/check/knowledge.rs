//! What each node must have heard of, at each moment.
//!
//! Promise 4 gives a node a second, if it runs and can reach the database. The clock cannot tell
//! that on a busy machine, so a node is held to a change only after it has given one of two proofs.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use super::limit_of;
use crate::torture::history::{Answer, History, Kind, Op, Span, Time};

const SECOND: Duration = Duration::from_secs(1);
/// A node that found the time for so many commits, one after another, found it for one poll.
pub const COMMITS_AS_PROOF: usize = 10;

/// From the end of `op` on, its node has every change from before `horizon`.
#[derive(Clone, Copy)]
pub struct Proof<'a> {
    pub op: &'a Op,
    pub horizon: Time,
}

/// For each node, proofs in order of time, each with a later horizon than the last.
#[derive(Default)]
struct Proofs<'a>(HashMap<usize, Vec<Proof<'a>>>);

impl<'a> Proofs<'a> {
    fn new(mut all: Vec<Proof<'a>>) -> Self {
        all.sort_by_key(|proof| proof.op.span.ended);
        let mut proofs = Self::default();
        for proof in all {
            let own = proofs.0.entry(proof.op.node).or_default();
            if own.last().is_none_or(|last| last.horizon < proof.horizon) {
                own.push(proof);
            }
        }
        proofs
    }

    fn best(&self, node: usize, at: Time) -> Option<Proof<'a>> {
        let own = self.0.get(&node)?;
        let given = own.partition_point(|proof| proof.op.span.ended < at);
        own[..given].last().copied()
    }
}

pub struct Knowledge<'a> {
    any: Proofs<'a>,
    timed: Proofs<'a>,
}

impl<'a> Knowledge<'a> {
    pub fn of(history: &'a History, by_name: &BTreeMap<&str, Vec<&'a Op>>) -> Self {
        let timed = seconds_at_work(history);
        Self {
            any: Proofs::new(final_answers(by_name).chain(timed.clone()).collect()),
            timed: Proofs::new(timed),
        }
    }

    pub fn of_node(&self, node: usize, at: Time) -> Option<Proof<'a>> {
        self.any.best(node, at)
    }

    /// Whatever came before this time was followed by a second that `node` spent at work, by `at`.
    pub fn had_a_second_since(&self, node: usize, at: Time) -> Time {
        (self.timed.best(node, at)).map_or(Time::ZERO, |proof| proof.horizon)
    }
}

/// The first proof. By promise 3, a node says 404 or 410 only once it has every change.
fn final_answers<'a>(by_name: &BTreeMap<&str, Vec<&'a Op>>) -> impl Iterator<Item = Proof<'a>> {
    // The 410 of a link that is used up comes from its counter instead.
    let unlimited = by_name.values().filter(|ops| limit_of(ops).is_none());
    let is_final =
        |op: &&&Op| op.kind == Kind::Visit && matches!(op.answer, Answer::Status(404 | 410));
    unlimited.flatten().filter(is_final).map(|&op| Proof {
        op,
        horizon: op.span.began,
    })
}

/// The other: a second and then a run of commits, with no fault or failure in all that time.
fn seconds_at_work(history: &History) -> Vec<Proof<'_>> {
    let mut ops = Vec::from_iter(&history.ops);
    ops.sort_by_key(|op| (op.node, op.span.ended));
    let mut proofs = Vec::new();
    for own in ops.chunk_by(|one, other| one.node == other.node) {
        let faults = history.faults.iter();
        let faults = faults.filter(|fault| fault.parts_from_postgres(own[0].node));
        let failures = own.iter().filter(|op| op.failed()).map(|op| op.span);
        let troubles = Vec::from_iter(faults.map(|fault| fault.span).chain(failures));
        let mut commits = Vec::<&Op>::new();
        for op in own.iter().filter(|op| op.is_write() && op.succeeded()) {
            if (commits.last()).is_none_or(|last| last.span.ended < op.span.began) {
                commits.push(op);
            }
        }
        proofs.extend(commits.windows(COMMITS_AS_PROOF).filter_map(|run| {
            let (horizon, op) = (run[0].span.began.checked_sub(SECOND)?, *run.last()?);
            let span = Span::new(horizon, op.span.ended);
            let is_calm = !troubles.iter().any(|trouble| trouble.meets(span));
            is_calm.then_some(Proof { op, horizon })
        }));
    }
    proofs
}
