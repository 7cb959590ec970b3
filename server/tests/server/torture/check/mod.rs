//! Holds a history to the eight promises of docs/promises.md.
//!
//! A slow machine must never look like a broken promise. So every rule rests on the order of
//! operations, and time counts only where a node was seen at work (`knowledge`).

mod answers;
mod clicks;
mod codes;
mod doctored;
mod events;
mod knowledge;
mod states;

use std::collections::BTreeMap;
use std::fmt::Write;

pub use self::events::Events;
use self::knowledge::Knowledge;
use super::history::{History, Kind, Op, Span};

const PROMISES: [&str; 8] = [
    "an acknowledged write survives",
    "a code belongs to one link",
    "a link works on every node from its creation",
    "an edit, a delete or a revoked key holds",
    "a cached link redirects whatever else is down",
    "every committed change reaches Kafka, in order",
    "clicks are counted exactly once",
    "all is bounded, and trouble is a 429 or 503",
];
/// One bug tends to show many times over.
const SHOWN_FOR_EACH_PROMISE: usize = 3;

#[derive(Debug)]
pub struct Violation {
    pub promise: usize,
    pub what: String,
    pub ops: Vec<Op>,
}

impl Violation {
    fn new<'a>(
        promise: usize,
        what: impl Into<String>,
        ops: impl IntoIterator<Item = &'a Op>,
    ) -> Self {
        let mut ops = Vec::from_iter(ops.into_iter().cloned());
        ops.sort_by_key(|op| op.span.began);
        Self {
            promise,
            what: what.into(),
            ops,
        }
    }
}

/// A history, sorted as the rules need it.
struct Case<'a> {
    history: &'a History,
    /// Each code's and each key's operations, in the order in which they began.
    by_name: BTreeMap<&'a str, Vec<&'a Op>>,
    knowledge: Knowledge<'a>,
}

impl<'a> Case<'a> {
    fn of(history: &'a History) -> Self {
        // A create whose answer was lost may have made a link, which its target gives away.
        let stored = history.ops.iter().filter(|op| op.kind == Kind::Stored);
        let code_with = BTreeMap::from_iter(stored.map(|op| (&op.target, &op.name)));
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for op in &history.ops {
            let name = match &op.name {
                name if !name.is_empty() => Some(name),
                _ if op.is_create() => code_with.get(&op.target).copied(),
                _ => None,
            };
            if let Some(name) = name {
                by_name.entry(name.as_str()).or_default().push(op);
            }
        }
        for ops in by_name.values_mut() {
            ops.sort_by_key(|op| op.span.began);
        }
        Self {
            history,
            knowledge: Knowledge::of(history, &by_name),
            by_name,
        }
    }
}

fn limit_of(ops: &[&Op]) -> Option<usize> {
    ops.iter().find_map(|op| match op.kind {
        Kind::Create { limit } => limit,
        _ => None,
    })
}

pub fn violations(history: &History) -> Vec<Violation> {
    let (case, mut found) = (Case::of(history), Vec::new());
    for rules in [
        states::check,
        codes::check,
        answers::check,
        events::check,
        clicks::check,
    ] {
        rules(&case, &mut found);
    }
    found.sort_by_key(|violation| violation.promise);
    found
}

/// Panics with each promise that is broken, the operations that show it and the faults about them.
#[track_caller]
pub fn assert_kept(history: &History, seed: u64) {
    let (found, mut report) = (violations(history), String::new());
    for alike in found.chunk_by(|one, other| one.promise == other.promise) {
        let (promise, count) = (alike[0].promise, alike.len());
        let words = PROMISES[promise - 1];
        writeln!(report, "\nPromise {promise} ({words}): {count} violations").unwrap();
        for Violation { what, ops, .. } in alike.iter().take(SHOWN_FOR_EACH_PROMISE) {
            writeln!(report, "  {what}").unwrap();
            let is_near = |span: Span| ops.iter().any(|op| op.span.meets(span));
            let faults = history.faults.iter().filter(|fault| is_near(fault.span));
            let lines = ops.iter().map(ToString::to_string);
            for line in lines.chain(faults.map(ToString::to_string)) {
                writeln!(report, "    {line}").unwrap();
            }
        }
    }
    assert!(found.is_empty(), "seed {seed} broke a promise\n{report}");
}
