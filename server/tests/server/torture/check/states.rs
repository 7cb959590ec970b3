//! Promises 1, 3 and 4: each answer shows a state that some write left, and that no other had
//! replaced as far as the node was bound to know.

use super::{Case, Violation, limit_of};
use crate::torture::history::{Answer, Kind, Op, Time};

#[derive(Clone, Copy, PartialEq)]
enum State<'a> {
    Absent,
    Live(&'a str),
    Gone,
}

/// What an answer says of the state.
#[derive(Clone, Copy)]
enum Sight<'a> {
    Is(State<'a>),
    AnyLive,
    NotLive,
}

impl Sight<'_> {
    fn fits(self, state: State<'_>) -> bool {
        match self {
            Self::Is(seen) => seen == state,
            Self::AnyLive => matches!(state, State::Live(_)),
            Self::NotLive => !matches!(state, State::Live(_)),
        }
    }
}

struct Write<'a> {
    /// None for the state before any.
    op: Option<&'a Op>,
    state: State<'a>,
    began: Time,
    /// When it was acknowledged or first seen. Without either, it may yet commit at any time.
    done_by: Time,
}

/// The sight, and the promise that is broken if it is out of date.
fn sight_of(op: &Op, has_limit: bool) -> Option<(Sight<'_>, usize)> {
    use Kind::*;
    let Answer::Status(status) = op.answer else {
        return None;
    };
    let live = Sight::Is(State::Live(&op.target));
    Some(match (op.kind, status) {
        (Stored, 200) => (live, 1),
        (Stored | Edit | Delete | RevokeKey, 404) => (Sight::NotLive, 1),
        (Create { .. } | CreateAlias, 201) => (Sight::NotLive, 2),
        (CreateAlias, 409) => (Sight::AnyLive, 2),
        (Visit, 404) => (Sight::Is(State::Absent), 3),
        (Visit, 410) if !has_limit => (Sight::Is(State::Gone), 3),
        (UseKey, 401) => (Sight::NotLive, 3),
        (Visit, 302) | (UseKey, 200) => (live, 4),
        (Edit, 200) | (Delete, 204) => (Sight::AnyLive, 4),
        _ => return None,
    })
}

fn writes_of<'a>(ops: &[&'a Op]) -> Vec<Write<'a>> {
    let write = |&op: &&'a Op| {
        let state = match op.kind {
            Kind::Delete | Kind::RevokeKey => State::Gone,
            _ => State::Live(&op.target),
        };
        let shows_it = |other: &&&Op| matches!(sight_of(other, false), Some((Sight::Is(seen @ State::Live(_)), _)) if seen == state);
        let seen = ops.iter().filter(shows_it).map(|other| other.span.ended);
        let acknowledged = op.succeeded().then_some(op.span.ended);
        Write {
            op: Some(op),
            state,
            began: op.span.began,
            done_by: seen.chain(acknowledged).min().unwrap_or(Time::MAX),
        }
    };
    let nothing_yet = Write {
        op: None,
        state: State::Absent,
        began: Time::ZERO,
        done_by: Time::ZERO,
    };
    let writes = (ops.iter()).filter(|op| op.is_write() && op.may_have_happened());
    writes.map(write).chain([nothing_yet]).collect()
}

pub(super) fn check(case: &Case<'_>, found: &mut Vec<Violation>) {
    for ops in case.by_name.values() {
        let (writes, has_limit) = (writes_of(ops), limit_of(ops).is_some());
        found.extend(ops.iter().filter_map(|op| {
            let (sight, promise) = sight_of(op, has_limit)?;
            judge(case, &writes, op, sight, promise)
        }));
    }
}

fn judge(
    case: &Case<'_>,
    writes: &[Write<'_>],
    op: &Op,
    sight: Sight<'_>,
    promise: usize,
) -> Option<Violation> {
    let is_other = |write: &&Write<'_>| write.op.is_none_or(|own| !std::ptr::eq(own, op));
    let sources = (writes.iter().filter(is_other))
        .filter(|write| sight.fits(write.state) && write.began < op.span.ended);
    let Some(source) = sources.max_by_key(|write| write.done_by) else {
        let promise = if op.succeeded() { 2 } else { promise };
        let what = "no write to this code explains the answer";
        let writes = writes.iter().filter_map(|write| write.op).take(5);
        return Some(Violation::new(promise, what, writes.chain([op])));
    };

    // Only what memory may answer by itself can lag. All else must have every change.
    let may_lag = matches!(op.kind, Kind::Visit | Kind::UseKey) && op.succeeded();
    let proof = (case.knowledge.of_node(op.node, op.span.began)).filter(|_| may_lag);
    let horizon = match proof {
        Some(proof) => proof.horizon,
        None if may_lag => Time::ZERO,
        None => op.span.began,
    };
    let took = |own: &Op| own.node == op.node && own.succeeded() && own.span.ended < op.span.began;
    let later = writes.iter().find(|write| {
        source.done_by < write.began && (write.done_by < horizon || write.op.is_some_and(took))
    })?;
    let proof = proof.filter(|_| !later.op.is_some_and(took));
    let what = match proof {
        Some(proof) if proof.op.is_write() => "out of date, on a node that had had its second",
        Some(_) => "out of date, on a node that had caught up for a 404 or 410",
        None if may_lag => "out of date, on the node that took the change",
        None => "an acknowledged write does not show",
    };
    let shown = [source.op, later.op, proof.map(|proof| proof.op), Some(op)];
    Some(Violation::new(promise, what, shown.into_iter().flatten()))
}
