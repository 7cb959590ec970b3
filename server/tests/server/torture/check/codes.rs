//! Promise 2: the pools hand a code out once, and one link at a time has it.

use super::{Case, Violation};
use crate::torture::history::{Kind, Op};

pub(super) fn check(case: &Case<'_>, found: &mut Vec<Violation>) {
    for (code, ops) in &case.by_name {
        let such =
            |is_it: fn(&Op) -> bool| Vec::from_iter(ops.iter().copied().filter(|op| is_it(op)));
        // A create that is in doubt is here only if the store has its link.
        let handed_out = such(|op| matches!(op.kind, Kind::Create { .. } | Kind::Acquire));
        let made = such(|op| op.is_create() && op.succeeded());
        let freed = such(|op| op.kind == Kind::Delete && op.may_have_happened());
        if handed_out.len() > 1 {
            let what = format!("the pools handed {code} out twice");
            found.push(Violation::new(2, what, handed_out));
        } else if made.len() > freed.len() + 1 {
            let what = format!("{code} was given to a link while another had it");
            found.push(Violation::new(2, what, [made, freed].concat()));
        }
    }
}
