//! Promise 6: Kafka has every committed change and no other, in order for each link, under one id.

use std::collections::HashMap;

use serde_json::Value;

use super::{Case, Violation};
use crate::support::code_of;
use crate::torture::history::{Kind, Op};

/// What a consumer has read of `hopwire.links`.
#[derive(Default)]
pub struct Events {
    /// Each code's events, in the order in which they were first read.
    pub by_code: HashMap<String, Vec<Value>>,
    /// Events that came again.
    pub repeats: usize,
    /// The version of the last message read for each code, repeats included.
    pub last_read: HashMap<String, u64>,
}

impl Events {
    /// Fails for an event that differs from an earlier one of its id, or is out of order.
    pub fn add(&mut self, event: &Value) -> Result<(), String> {
        let (code, version) = (code_of(&event["link"]), event["version"].as_u64().unwrap());
        self.last_read.insert(code.clone(), version);
        let earlier = self.by_code.entry(code).or_default();
        let is_same = |known: &&Value| known["event_id"] == event["event_id"];
        match (earlier.iter().find(is_same), earlier.last()) {
            (Some(known), _) if known != event => {
                return Err(format!("{known} came again as {event}"));
            }
            (Some(_), _) => self.repeats += 1,
            (_, Some(last)) if last["version"].as_u64() > Some(version) => {
                return Err(format!("{event} came after {last}"));
            }
            _ => earlier.push(event.clone()),
        }
        Ok(())
    }
}

pub(super) fn check(case: &Case<'_>, found: &mut Vec<Violation>) {
    let Some(delivered) = &case.history.delivered else {
        return;
    };
    let mut events = Events::default();
    let faults = (delivered.events.iter()).filter_map(|event| events.add(event).err());
    found.extend(faults.map(|what| Violation::new(6, what, [])));

    let unasked = events.by_code.keys();
    for code in unasked.filter(|code| !case.by_name.contains_key(code.as_str())) {
        let what = format!("{code} has events, but no link");
        found.push(Violation::new(6, what, []));
    }
    for (&code, ops) in &case.by_name {
        let is_change = |op: &&Op| op.is_write() && !op.is_on_key() && op.may_have_happened();
        let writes = Vec::from_iter(ops.iter().copied().filter(is_change));
        let own = events.by_code.get(code).map_or(&[][..], Vec::as_slice);
        let (sent, committed) = (own.len(), *delivered.changes.get(code).unwrap_or(&0));
        let miscounted = || {
            let what = format!("{code} has {committed} changes in the store, and {sent} events");
            Violation::new(6, what, writes.iter().rev().take(10).copied())
        };
        found.extend(judge(own, &writes).or_else(|| (sent != committed).then(miscounted)));
    }
}

/// Pairs one code's events with its writes.
fn judge(events: &[Value], writes: &[&Op]) -> Option<Violation> {
    let is_delete = |event: &&Value| event["type"] == "link.deleted";
    let (deletes, mut unsent): (Vec<&Op>, Vec<&Op>) =
        writes.iter().partition(|op| op.kind == Kind::Delete);
    let mut last_begun: Option<&Op> = None;
    for event in events.iter().filter(|event| !is_delete(event)) {
        let is_its_write = |op: &&Op| {
            event["link"]["url"] == op.target && op.is_create() == (event["type"] == "link.created")
        };
        let Some(place) = unsent.iter().position(is_its_write) else {
            let what = format!("no write, or one that has another event, explains {event}");
            return Some(Violation::new(6, what, []));
        };
        let write = unsent.remove(place);
        match last_begun {
            Some(later) if write.succeeded() && write.span.ended < later.span.began => {
                let what = "their events came in the opposite order";
                return Some(Violation::new(6, what, [write, later]));
            }
            Some(later) if write.span.began < later.span.began => {}
            _ => last_begun = Some(write),
        }
    }
    if let Some(write) = unsent.into_iter().find(|op| op.succeeded()) {
        return Some(Violation::new(6, "this write has no event", [write]));
    }
    let sent = events.iter().filter(is_delete).count();
    let sure = deletes.iter().filter(|op| op.succeeded()).count();
    let what = format!("these deletes have {sent} events");
    (!(sure..=deletes.len()).contains(&sent)).then(|| Violation::new(6, what, deletes))
}
