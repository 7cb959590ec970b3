//! The checker on small histories. Each test has one that keeps the promises and spoils it, so
//! that both a blind checker and a jumpy one fail.

use std::time::Duration;

use serde_json::{Value, json};

use super::knowledge::COMMITS_AS_PROOF;
use super::{assert_kept, violations};
use crate::torture::history::Answer::{Lost, Status};
use crate::torture::history::Kind::*;
use crate::torture::history::*;

const CREATE: Kind = Create { limit: None };
const REFUSED: Answer = Answer::Unavailable { is_in_doubt: false };
const IN_DOUBT: Answer = Answer::Unavailable { is_in_doubt: true };

/// Operations one after another, 10 ms apart.
#[derive(Default)]
struct Story {
    history: History,
    now: Time,
}

impl Story {
    /// Node 0 has made `a`, which leads to `one`.
    fn new() -> Self {
        Self::default().then(0, CREATE, "a one", Status(201))
    }

    /// And then has changed it to `two`.
    fn edited() -> Self {
        Self::new().then(0, Edit, "a two", Status(200))
    }

    fn next_span(&mut self) -> Span {
        self.now += Duration::from_millis(10);
        Span::new(self.now, self.now + Duration::from_millis(5))
    }

    /// `words` are the name, a space and the target.
    fn then(mut self, node: usize, kind: Kind, words: &str, answer: Answer) -> Self {
        let (name, target) = words.split_once(' ').unwrap_or((words, ""));
        let span = self.next_span();
        self.history.ops.push(Op {
            node,
            span,
            kind,
            name: name.into(),
            target: target.into(),
            answer,
        });
        self
    }

    fn visit(self, node: usize, words: &str) -> Self {
        self.then(node, Visit, words, Status(302))
    }

    /// Makes the last operation run at the same time as the one before.
    fn meanwhile(mut self) -> Self {
        let [.., one, other] = &mut self.history.ops[..] else {
            unreachable!()
        };
        other.span = one.span;
        self
    }

    fn wait(mut self, seconds: u64) -> Self {
        self.now += Duration::from_secs(seconds);
        self
    }

    fn works(self, node: usize) -> Self {
        (0..COMMITS_AS_PROOF).fold(self, |story, n| {
            story.then(node, AddKey, &format!("busy-{n}"), Status(201))
        })
    }

    fn fault(mut self, harm: Harm, part: Part) -> Self {
        let span = self.next_span();
        self.history.faults.push(Fault { span, part, harm });
        self
    }

    fn sample(mut self, change: impl FnOnce(&mut Sample)) -> Self {
        let mut sample = Sample {
            span: self.next_span(),
            ..Sample::default()
        };
        change(&mut sample);
        self.history.samples.push(sample);
        self
    }

    /// The store has so many changes and clicks of `a`, and Kafka these events.
    fn delivered(mut self, changes: usize, events: &[&Value], clicks: usize) -> Self {
        self.history.delivered = Some(Delivered {
            events: events.iter().copied().cloned().collect(),
            changes: [("a".into(), changes)].into(),
            clicks: [("a".into(), clicks)].into(),
            all_clicks: clicks,
        });
        self
    }

    fn counted(self, clicks: usize) -> Self {
        self.delivered(1, &[&event("x", 1, "created", "one")], clicks)
    }

    #[track_caller]
    fn passes(self) {
        assert_kept(&self.history, 0);
    }

    #[track_caller]
    fn breaks(self, promise: usize) {
        let found = violations(&self.history);
        let is_it = !found.is_empty() && found.iter().all(|found| found.promise == promise);
        assert!(is_it, "{found:#?}");
    }
}

fn event(id: &str, version: u64, kind: &str, url: &str) -> Value {
    json!({"event_id": id, "version": version, "type": format!("link.{kind}"), "link": {"code": "a", "url": url}})
}

#[test]
fn a_lost_write_breaks_promise_1() {
    let stored = |story: Story, words| story.then(1, Stored, words, Status(200));
    stored(Story::edited(), "a two").passes();
    stored(Story::edited(), "a one").breaks(1);
    Story::new().then(1, Stored, "a", Status(404)).breaks(1);
    Story::new().then(1, Edit, "a two", Status(404)).breaks(1);
    stored(Story::new().then(0, Delete, "a", Status(204)), "a one").breaks(1);

    let in_doubt = || Story::new().then(0, Edit, "a two", IN_DOUBT);
    stored(in_doubt(), "a one").passes();
    stored(in_doubt(), "a two").passes();
    stored(in_doubt().visit(2, "a two"), "a one").breaks(1);
    // It may have been held up on its way.
    stored(in_doubt().then(1, Edit, "a three", Status(200)), "a two").passes();
}

#[test]
fn a_code_given_twice_breaks_promise_2() {
    let acquired = || Story::default().then(0, Acquire, "a", Status(200));
    acquired()
        .then(1, CreateAlias, "a one", Status(201))
        .passes();
    acquired()
        .then(1, CreateAlias, "a one", Status(409))
        .breaks(2);
    acquired().then(1, Acquire, "a", Status(200)).breaks(2);
    acquired().then(1, CREATE, "a one", Status(201)).breaks(2);
    let unanswered = acquired().then(1, CREATE, " one", IN_DOUBT);
    unanswered.then(0, Stored, "a one", Status(200)).breaks(2);

    let again = |story: Story| story.then(1, CreateAlias, "a two", Status(201));
    again(Story::new().then(0, Delete, "a", IN_DOUBT)).passes();
    again(Story::new()).breaks(2);
    again(Story::new()).meanwhile().breaks(2);
    Story::new().visit(0, "a another's").breaks(2);
    let refused = Story::new().then(0, Edit, "a two", REFUSED);
    refused.visit(0, "a two").breaks(2);
}

#[test]
fn a_false_404_breaks_promise_3() {
    let unknown = || Story::new().then(1, Visit, "a", Status(404));
    unknown().meanwhile().passes();
    unknown().breaks(3);

    let deleted = || Story::new().then(0, Delete, "a", Status(204));
    deleted().then(1, Visit, "a", Status(410)).passes();
    let retaken = deleted().then(0, CreateAlias, "a two", Status(201));
    retaken.then(1, Visit, "a", Status(410)).breaks(3);
    let key = Story::default().then(0, AddKey, "k", Status(201));
    key.then(1, UseKey, "k", Status(401)).breaks(3);
}

#[test]
fn an_old_target_breaks_promise_4_once_the_node_must_know_better() {
    Story::edited().visit(0, "a one").meanwhile().passes();
    Story::edited().visit(0, "a one").breaks(4);
    let caught_up = |node| Story::edited().then(node, Visit, "none", Status(404));
    caught_up(2).visit(1, "a one").passes();
    caught_up(1).visit(1, "a one").breaks(4);

    // It may have been starved of the processor all that time.
    Story::edited().wait(60).visit(1, "a one").passes();
    Story::edited().works(1).visit(1, "a one").passes();
    Story::edited().wait(1).works(1).visit(1, "a one").breaks(4);
    let after_cut = |node| {
        let story = Story::edited().wait(1);
        let story = story.fault(Harm::Cut, Part::WayToPostgres(node));
        story.works(1).visit(1, "a one")
    };
    after_cut(1).passes();
    after_cut(2).breaks(4);

    let revoked = || {
        let story = Story::default().then(0, AddKey, "k", Status(201));
        story.then(0, RevokeKey, "k", Status(204))
    };
    revoked().then(1, UseKey, "k", Status(200)).passes();
    revoked().then(0, UseKey, "k", Status(200)).breaks(4);
}

#[test]
fn a_503_for_a_cached_link_breaks_promise_5() {
    let cached = || Story::new().sample(|_| ()).visit(0, "a one");
    let refused = |story: Story, node, resets| {
        let story = story.then(node, Visit, "a", REFUSED).sample(|_| ());
        story.sample(|sample| sample.feed_resets = resets)
    };
    refused(cached().fault(Harm::Kill, Part::Postgres), 0, 0).breaks(5);
    refused(cached().fault(Harm::Kill, Part::Node(0)), 0, 0).passes();
    refused(cached().then(1, Edit, "a two", IN_DOUBT), 0, 0).passes();
    refused(cached(), 1, 0).passes();
    refused(cached(), 0, 1).passes();
}

#[test]
fn an_event_lost_changed_or_out_of_order_breaks_promise_6() {
    let (made, edited) = (
        event("x", 1, "created", "one"),
        event("y", 2, "updated", "two"),
    );
    let sent = |events: &[&Value]| Story::edited().delivered(2, events, 0);
    sent(&[&made, &edited, &made, &edited]).passes();
    sent(&[&made]).breaks(6);
    sent(&[&edited, &made]).breaks(6);
    sent(&[&event("y", 1, "updated", "two"), &made]).breaks(6);
    sent(&[&made, &edited, &event("z", 2, "updated", "two")]).breaks(6);
    sent(&[&made, &edited, &event("y", 3, "updated", "two")]).breaks(6);

    let in_doubt = || Story::new().then(0, Edit, "a two", IN_DOUBT);
    in_doubt().delivered(1, &[&made], 0).passes();
    in_doubt().delivered(2, &[&made], 0).breaks(6);
    let deleted = Story::new().then(0, Delete, "a", Status(204));
    deleted.delivered(1, &[&made], 0).breaks(6);
}

#[test]
fn a_click_lost_or_doubled_breaks_promise_7() {
    let clicked = || Story::new().visit(1, "a one");
    let ended = |story: Story, harm| story.fault(harm, Part::Node(1));
    clicked().counted(1).passes();
    clicked().counted(0).breaks(7);
    clicked().counted(2).breaks(7);
    ended(clicked(), Harm::Kill).counted(0).passes();
    ended(clicked().wait(60), Harm::Kill).counted(0).passes();
    ended(clicked().wait(1).works(1), Harm::Kill)
        .counted(0)
        .breaks(7);
    ended(ended(clicked(), Harm::Stop), Harm::Kill)
        .counted(0)
        .breaks(7);
    clicked().sample(|sample| sample.clicks_lost = 1).breaks(7);

    let limited = || Story::default().then(0, Create { limit: Some(1) }, "a one", Status(201));
    let used_up = |story: Story| story.then(2, Visit, "a", Status(410));
    used_up(limited().visit(1, "a one")).passes();
    used_up(limited().then(1, Visit, "a", REFUSED)).passes();
    used_up(limited()).breaks(7);
    limited().visit(1, "a one").visit(2, "a one").breaks(7);
}

#[test]
fn an_error_a_silence_or_a_bound_passed_breaks_promise_8() {
    let answered = |answer| Story::new().then(1, Visit, "a", answer);
    answered(REFUSED).passes();
    answered(Status(500)).breaks(8);
    answered(Status(503)).breaks(8);
    answered(Lost).breaks(8);
    let mut killed = answered(Lost).fault(Harm::Kill, Part::Node(1));
    killed.history.faults[0].span.began = Time::ZERO;
    killed.passes();
    let sized = |size| Story::new().sample(|sample| sample.resident_bytes = size);
    sized(512 << 20).passes();
    sized(513 << 20).breaks(8);
}

#[test]
#[should_panic(expected = "seed 7 broke a promise\n\nPromise 4")]
fn a_report_names_the_seed_and_the_promise() {
    assert_kept(&Story::edited().visit(0, "a one").history, 7);
}
