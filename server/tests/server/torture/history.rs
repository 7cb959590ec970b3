//! What a run records: every operation, every fault, and what the cluster was left with.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use serde_json::Value;

/// Since the run began, on one clock for all.
pub type Time = Duration;

#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub began: Time,
    pub ended: Time,
}

impl Span {
    pub fn new(began: Time, ended: Time) -> Self {
        Self { began, ended }
    }

    pub fn meets(self, other: Self) -> bool {
        self.began <= other.ended && other.began <= self.ended
    }
}

#[derive(Default)]
pub struct History {
    pub ops: Vec<Op>,
    pub faults: Vec<Fault>,
    /// In order of time for each node.
    pub samples: Vec<Sample>,
    /// None for a run that did not wait for events and clicks to arrive.
    pub delivered: Option<Delivered>,
}

/// One request, or one item of a request for many.
#[derive(Clone, Debug)]
pub struct Op {
    pub node: usize,
    pub span: Span,
    pub kind: Kind,
    /// A link's code or a key's name. Empty for a code that the client was never told.
    pub name: String,
    /// What was written, or what the answer showed. No two writes have the same.
    pub target: String,
    pub answer: Answer,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// With a code from the pool.
    Create {
        limit: Option<usize>,
    },
    CreateAlias,
    /// A create that its client went on to repeat with its `Idempotency-Key`. The last try stands
    /// for them all, and begins when the first did.
    FirstTry,
    Edit,
    Delete,
    Acquire,
    Visit,
    AddKey,
    RevokeKey,
    UseKey,
    /// The store's own word on a link, once all is mended.
    Stored,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Status(u16),
    /// A 503 that says when to try again. `is_in_doubt` if the write may have been stored.
    Unavailable {
        is_in_doubt: bool,
    },
    /// The connection broke, or stayed silent.
    Lost,
    /// There was no connection to send it on.
    Unsent,
}

impl Op {
    pub fn is_write(&self) -> bool {
        use Kind::*;
        matches!(
            self.kind,
            Create { .. } | CreateAlias | Edit | Delete | AddKey | RevokeKey
        )
    }

    pub fn is_create(&self) -> bool {
        matches!(self.kind, Kind::Create { .. } | Kind::CreateAlias)
    }

    pub fn is_on_key(&self) -> bool {
        matches!(self.kind, Kind::AddKey | Kind::RevokeKey | Kind::UseKey)
    }

    pub fn succeeded(&self) -> bool {
        matches!(self.answer, Answer::Status(200..400))
    }

    pub fn is_in_doubt(&self) -> bool {
        self.answer == Answer::Lost || self.answer == Answer::Unavailable { is_in_doubt: true }
    }

    pub fn may_have_happened(&self) -> bool {
        self.succeeded() || self.is_in_doubt()
    }

    /// The node or something behind it was in trouble.
    pub fn failed(&self) -> bool {
        !matches!(self.answer, Answer::Status(..500))
    }
}

#[derive(Clone, Debug)]
pub struct Fault {
    /// From before the harm until all of it is undone.
    pub span: Span,
    pub part: Part,
    pub harm: Harm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Node(usize),
    Postgres,
    Redis,
    Kafka,
    /// One node's network path.
    WayToPostgres(usize),
    WayToRedis(usize),
    /// The path that all nodes share.
    WayToKafka,
    /// For a test that does harm of its own, and does not say what.
    Anything,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Harm {
    Kill,
    Stop,
    Freeze,
    Cut,
    /// Connections stay open and nothing passes.
    Hold,
    /// Requests arrive, and their replies never do.
    LoseReplies,
    Slow,
    RollBack,
    Flush,
}

impl Fault {
    pub fn is_on(&self, node: usize) -> bool {
        self.part == Part::Node(node) || self.part == Part::Anything
    }

    pub fn ends_process_of(&self, node: usize) -> bool {
        self.is_on(node) && self.harm != Harm::Freeze
    }

    pub fn parts_from_postgres(&self, node: usize) -> bool {
        self.is_on(node) || self.part == Part::Postgres || self.part == Part::WayToPostgres(node)
    }
}

/// A look at one node's gauges.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub node: usize,
    pub span: Span,
    pub feed_resets: u64,
    pub clicks_lost: u64,
    pub resident_bytes: u64,
}

#[derive(Default)]
pub struct Delivered {
    /// As a consumer of committed messages read them.
    pub events: Vec<Value>,
    /// How many changes the store has committed to each code, the create included.
    pub changes: HashMap<String, usize>,
    /// The statistics of each link that is not deleted, and of the instance.
    pub clicks: HashMap<String, usize>,
    pub all_clicks: usize,
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [began, ended] = [self.began, self.ended].map(|time| time.as_secs_f64());
        write!(f, "{began:9.4} to {ended:9.4} s")
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}  node {}  {:?} {} {} -> {:?}",
            self.span, self.node, self.kind, self.name, self.target, self.answer
        )
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}  fault   {:?} {:?}", self.span, self.harm, self.part)
    }
}
