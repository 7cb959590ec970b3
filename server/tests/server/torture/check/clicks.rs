//! Promise 7: each click counts once, and a limit on clicks is exact.

use super::{Case, Violation, limit_of};
use crate::torture::history::{Answer, Harm, Kind, Op};

/// The clicks that must have been counted, and those that may have been.
#[derive(Clone, Copy, Default)]
struct Range {
    least: usize,
    most: usize,
}

impl Range {
    fn judge(self, whose: &str, counted: usize, shown: &[&Op]) -> Option<Violation> {
        let Self { least, most } = self;
        let what = || format!("{whose} has {counted} clicks, and should have {least} to {most}");
        let last = shown.iter().rev().take(10).copied();
        (!(least..=most).contains(&counted)).then(|| Violation::new(7, what(), last))
    }
}

pub(super) fn check(case: &Case<'_>, found: &mut Vec<Violation>) {
    let (delivered, mut all) = (case.history.delivered.as_ref(), Range::default());
    for (&code, ops) in &case.by_name {
        let visits = Vec::from_iter(ops.iter().copied().filter(|op| op.kind == Kind::Visit));
        found.extend(limit_of(ops).and_then(|limit| judge_limit(limit, &visits)));

        let count = |is_it: &dyn Fn(&Op) -> bool| visits.iter().filter(|op| is_it(op)).count();
        let own = Range {
            least: count(&|op| op.succeeded() && !may_be_lost(case, op)),
            most: count(&|op| op.succeeded() || op.answer == Answer::Lost),
        };
        (all.least, all.most) = (all.least + own.least, all.most + own.most);
        // A code that is taken anew starts from no clicks.
        if ops.iter().all(|op| op.kind != Kind::Delete) {
            let counted = delivered.and_then(|delivered| delivered.clicks.get(code));
            found.extend(counted.and_then(|&counted| own.judge(code, counted, &visits)));
        }
    }
    found.extend(delivered.and_then(|seen| all.judge("the instance", seen.all_clicks, &[])));

    let samples = &case.history.samples;
    if let Some(sample) = samples.iter().find(|sample| sample.clicks_lost > 0) {
        let what = format!(
            "node {} dropped clicks, with room in its spool",
            sample.node
        );
        found.push(Violation::new(7, what, []));
    }
}

/// Whether its process was killed before it had been seen to run for another second.
fn may_be_lost(case: &Case<'_>, click: &Op) -> bool {
    let faults = case.history.faults.iter();
    let ends = faults.filter(|fault| fault.ends_process_of(click.node));
    // A click during a restart may be the old process's or the new one's.
    let during = ends.clone().filter(|end| end.span.meets(click.span));
    let after = ends.filter(|end| end.span.began > click.span.ended);
    let next = after.min_by_key(|end| end.span.began);
    during.chain(next).any(|end| {
        let safe_before = (case.knowledge).had_a_second_since(click.node, end.span.began);
        end.harm == Harm::Kill && safe_before <= click.span.ended
    })
}

fn judge_limit(limit: usize, visits: &[&Op]) -> Option<Violation> {
    let served = Vec::from_iter(visits.iter().copied().filter(|op| op.succeeded()));
    if served.len() > limit {
        let what = format!("a link redirected more often than its limit of {limit}");
        return Some(Violation::new(7, what, served));
    }
    let is_refused = |op: &&&Op| op.answer == Answer::Status(410);
    let refused = *(visits.iter().filter(is_refused)).min_by_key(|op| op.span.ended)?;
    // A click whose commit was not confirmed is spent, though its visitor got a 503.
    let spent = Vec::from_iter(visits.iter().copied().filter(|op| {
        (op.succeeded() || op.failed() && op.answer != Answer::Unsent)
            && op.span.began < refused.span.ended
    }));
    let what = format!("a link was used up before its limit of {limit}");
    (spent.len() < limit).then(|| Violation::new(7, what, spent.into_iter().chain([refused])))
}
