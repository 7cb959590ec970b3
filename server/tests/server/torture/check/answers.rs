//! Promises 5 and 8: what a node owes its clients however much is down.

use super::{Case, Violation, limit_of};
use crate::torture::history::{Answer, History, Kind, Op, Sample, Span};

/// Several times what a debug build needs.
const MOST_RESIDENT_BYTES: u64 = 512 << 20;

pub(super) fn check(case: &Case<'_>, found: &mut Vec<Violation>) {
    let history = case.history;
    for ops in case.by_name.values() {
        // An edit takes a link out of the cache.
        if limit_of(ops).is_none() && ops.iter().filter(|op| op.is_write()).count() == 1 {
            cached_link_redirects(history, ops, found);
        }
    }
    for op in &history.ops {
        let is_harmed = || {
            let mut faults = history.faults.iter();
            faults.any(|fault| fault.is_on(op.node) && fault.span.meets(op.span))
        };
        let what = match op.answer {
            Answer::Status(status) if is_expected(op.kind, status) => continue,
            // A node that was frozen finds that its clients took too long.
            Answer::Lost | Answer::Unsent | Answer::Status(408) if is_harmed() => continue,
            Answer::Unavailable { .. } => continue,
            Answer::Status(503) => "a 503 with no Retry-After",
            Answer::Status(_) => "a status that this request should never get",
            Answer::Lost | Answer::Unsent => "no answer from a node that nobody had harmed",
        };
        found.push(Violation::new(8, what, [op]));
    }
    let is_large = |sample: &&Sample| sample.resident_bytes > MOST_RESIDENT_BYTES;
    for sample in history.samples.iter().filter(is_large) {
        let (node, span, bytes) = (sample.node, sample.span, sample.resident_bytes);
        let what = format!("{span}: node {node} holds {bytes} bytes of memory");
        found.push(Violation::new(8, what, []));
    }
}

fn is_expected(kind: Kind, status: u16) -> bool {
    let own: &[u16] = match kind {
        Kind::Create { .. } | Kind::FirstTry | Kind::AddKey => &[200, 201],
        Kind::CreateAlias => &[201, 409],
        Kind::Edit | Kind::Stored => &[200, 404],
        Kind::Delete | Kind::RevokeKey => &[204, 404],
        Kind::Acquire => &[200],
        Kind::Visit => &[302, 404, 410],
        Kind::UseKey => &[200, 401],
    };
    own.contains(&status) || status == 429
}

fn cached_link_redirects(history: &History, ops: &[&Op], found: &mut Vec<Violation>) {
    let visits = || ops.iter().copied().filter(|op| op.kind == Kind::Visit);
    for refused in visits().filter(|op| matches!(op.answer, Answer::Unavailable { .. })) {
        let served = visits().rfind(|op| {
            op.node == refused.node && op.succeeded() && op.span.ended < refused.span.began
        });
        if let Some(served) = served
            && kept_its_cache(history, served, refused) == Some(true)
        {
            let what = "the node had this link in its cache";
            found.push(Violation::new(5, what, [served, refused]));
        }
    }
}

/// Whether one process ran from `first` to `last`, and never fell behind the retained feed.
fn kept_its_cache(history: &History, first: &Op, last: &Op) -> Option<bool> {
    let samples = || (history.samples.iter()).filter(|sample| sample.node == first.node);
    let before = samples().rfind(|sample| sample.span.ended < first.span.began)?;
    // A reset is counted when it is over, which the first sample after it may only have waited for.
    let mut later = samples().filter(|sample| sample.span.began > last.span.ended);
    let after = later.nth(1)?;
    let (span, mut faults) = (
        Span::new(before.span.began, after.span.ended),
        history.faults.iter(),
    );
    let has_ended = faults.any(|fault| fault.ends_process_of(first.node) && fault.span.meets(span));
    Some(before.feed_resets == after.feed_resets && !has_ended)
}
