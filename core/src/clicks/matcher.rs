//! Matches one regular expression by backtracking, and counts the steps.
//!
//! The engines of the `regex` crates cannot be stopped after a given effort, and they unroll
//! `.{0,200}`, of which the lists are full, into hundreds of states.

use std::ops::Range;

use regex_syntax::hir::{Class, Hir, HirKind, Look, Repetition};

/// Looking at this many bytes or choices in a tight loop takes about as long as one step.
const SCANNED_IN_A_STEP: usize = 8;

/// The steps that searches may still take.
pub struct Effort(pub usize);

#[derive(Debug, PartialEq)]
pub struct TooCostly;

impl Effort {
    fn spend(&mut self, scanned: usize) -> Result<(), TooCostly> {
        let left = self.0.checked_sub(1 + scanned / SCANNED_IN_A_STEP);
        self.0 = left.ok_or(TooCostly)?;
        Ok(())
    }
}

pub struct Matcher {
    nodes: Vec<Node>,
    start: usize,
}

struct Node {
    step: Step,
    next: usize,
    /// The bytes that a match from here can start with.
    first: ByteSet,
}

enum Step {
    Text(Box<[u8]>),
    Run {
        bytes: ByteSet,
        min: usize,
        max: usize,
        greedy: bool,
    },
    /// Nodes to try in order.
    Choice(Box<[usize]>),
    Look(Look),
    GroupStart,
    GroupEnd,
    Done,
}

impl Matcher {
    /// Panics at a group that repeats without limit, and at assertions other than `^`, `$` and `\b`.
    /// A test checks that the lists have neither.
    pub fn new(syntax: &Hir) -> Self {
        let mut matcher = Self {
            nodes: Vec::new(),
            start: 0,
        };
        let done = matcher.push(Step::Done, 0);
        matcher.start = matcher.compile(syntax, done);
        matcher.nodes.shrink_to_fit();
        matcher
    }

    /// The first group of the leftmost match that starts within `starts`. Without a first group,
    /// a match gives an empty text.
    pub fn find<'a>(
        &self,
        text: &'a [u8],
        starts: Range<usize>,
        effort: &mut Effort,
    ) -> Result<Option<&'a [u8]>, TooCostly> {
        let mut search = Search {
            nodes: &self.nodes,
            text,
            group: 0..0,
            effort,
        };
        let end = match self.nodes[self.start].step {
            Step::Look(Look::Start) => 1,
            _ => starts.end,
        };
        let is_match = search.matches_at_any(self.start, starts.start..end)?;
        Ok(is_match.then(|| &text[search.group]))
    }

    /// Adds nodes that match `syntax` and go on to `next`. Returns the first of them.
    fn compile(&mut self, syntax: &Hir, next: usize) -> usize {
        match syntax.kind() {
            HirKind::Empty => next,
            HirKind::Literal(text) => self.push(Step::Text(text.0.clone()), next),
            HirKind::Look(look) => {
                assert!(matches!(look, Look::Start | Look::End | Look::WordAscii));
                self.push(Step::Look(*look), next)
            }
            HirKind::Class(_) => self.repeat(
                &Repetition {
                    min: 1,
                    max: Some(1),
                    greedy: true,
                    sub: syntax.clone().into(),
                },
                next,
            ),
            HirKind::Repetition(repeated) => self.repeat(repeated, next),
            HirKind::Capture(group) if group.index == 1 => {
                let end = self.push(Step::GroupEnd, next);
                let inside = self.compile(&group.sub, end);
                self.push(Step::GroupStart, inside)
            }
            HirKind::Capture(group) => self.compile(&group.sub, next),
            HirKind::Concat(parts) => parts
                .iter()
                .rfold(next, |next, part| self.compile(part, next)),
            HirKind::Alternation(choices) => {
                let choices = choices.iter().map(|choice| self.compile(choice, next));
                let step = Step::Choice(choices.collect());
                self.push(step, next)
            }
        }
    }

    fn repeat(&mut self, repeated: &Repetition, next: usize) -> usize {
        let Repetition {
            min,
            max,
            greedy,
            ref sub,
        } = *repeated;
        if let Some(bytes) = ByteSet::of(sub) {
            let (min, max) = (min as usize, max.map_or(usize::MAX, |max| max as usize));
            return self.push(
                Step::Run {
                    bytes,
                    min,
                    max,
                    greedy,
                },
                next,
            );
        }
        let max = max.expect("a repeated group has an upper limit");
        let optional = (min..max).fold(next, |rest, _| {
            let more = self.compile(sub, rest);
            let order = if greedy { [more, next] } else { [next, more] };
            self.push(Step::Choice(order.into()), next)
        });
        (0..min).fold(optional, |rest, _| self.compile(sub, rest))
    }

    fn push(&mut self, step: Step, next: usize) -> usize {
        let first_of = |node: usize| self.nodes[node].first;
        let first = match &step {
            Step::Text(text) => ByteSet::NONE.with(text[0]),
            Step::Run { bytes, min: 0, .. } => bytes.union(first_of(next)),
            Step::Run { bytes, .. } => *bytes,
            Step::Choice(choices) => {
                (choices.iter()).fold(ByteSet::NONE, |set, &choice| set.union(first_of(choice)))
            }
            Step::Look(_) | Step::GroupStart | Step::GroupEnd => first_of(next),
            Step::Done => ByteSet::ALL,
        };
        self.nodes.push(Node { step, next, first });
        self.nodes.len() - 1
    }
}

struct Search<'a> {
    nodes: &'a [Node],
    text: &'a [u8],
    group: Range<usize>,
    effort: &'a mut Effort,
}

impl Search<'_> {
    /// Nodes lead only to earlier ones, so the recursion is no deeper than the pattern is long.
    fn matches(&mut self, node: usize, at: usize) -> Result<bool, TooCostly> {
        let Node { ref step, next, .. } = self.nodes[node];
        let rest = &self.text[at..];
        self.effort.spend(0)?;
        Ok(match *step {
            Step::Text(ref text) => {
                rest.starts_with(text) && self.matches(next, at + text.len())?
            }
            Step::Run {
                bytes,
                min,
                max,
                greedy,
            } => {
                let run = rest
                    .iter()
                    .take(max)
                    .take_while(|&&byte| bytes.has(byte))
                    .count();
                self.effort.spend(run)?;
                let ends = at + min..at + run + 1;
                if greedy {
                    self.matches_at_any(next, ends.rev())?
                } else {
                    self.matches_at_any(next, ends)?
                }
            }
            Step::Choice(ref choices) => {
                self.first_match(choices.iter().map(|&node| (node, at)))?
            }
            Step::Look(look) => self.holds(look, at) && self.matches(next, at)?,
            Step::GroupStart => {
                let is_match = self.matches(next, at)?;
                if is_match {
                    self.group.start = at;
                }
                is_match
            }
            Step::GroupEnd => {
                let is_match = self.matches(next, at)?;
                if is_match {
                    self.group.end = at;
                }
                is_match
            }
            Step::Done => true,
        })
    }

    fn matches_at_any(
        &mut self,
        node: usize,
        places: impl Iterator<Item = usize>,
    ) -> Result<bool, TooCostly> {
        self.first_match(places.map(|at| (node, at)))
    }

    fn first_match(
        &mut self,
        tries: impl Iterator<Item = (usize, usize)>,
    ) -> Result<bool, TooCostly> {
        let mut skipped = 0;
        for (node, at) in tries {
            if (self.text.get(at)).is_some_and(|&byte| !self.nodes[node].first.has(byte)) {
                skipped += 1;
            } else if self.matches(node, at)? {
                return Ok(true);
            }
        }
        self.effort.spend(skipped).map(|()| false)
    }

    fn holds(&self, look: Look, at: usize) -> bool {
        let is_word = |byte: Option<&u8>| {
            byte.is_some_and(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        match look {
            Look::Start => at == 0,
            Look::End => at == self.text.len(),
            _ => is_word(self.text[..at].last()) != is_word(self.text.get(at)),
        }
    }
}

#[derive(Clone, Copy)]
struct ByteSet([u64; 4]);

impl ByteSet {
    const NONE: Self = Self([0; 4]);
    const ALL: Self = Self([u64::MAX; 4]);

    /// `None` unless `syntax` matches exactly one byte.
    fn of(syntax: &Hir) -> Option<Self> {
        let class = match syntax.kind() {
            HirKind::Literal(text) if text.0.len() == 1 => return Some(Self::NONE.with(text.0[0])),
            HirKind::Class(Class::Bytes(class)) => class.clone(),
            HirKind::Class(Class::Unicode(class)) => {
                class.to_byte_class().expect("classes are ASCII")
            }
            _ => return None,
        };
        let bytes = class.iter().flat_map(|range| range.start()..=range.end());
        Some(bytes.fold(Self::NONE, Self::with))
    }

    fn with(mut self, byte: u8) -> Self {
        self.0[usize::from(byte / 64)] |= 1 << (byte % 64);
        self
    }

    fn union(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }

    fn has(&self, byte: u8) -> bool {
        self.0[usize::from(byte / 64)] >> (byte % 64) & 1 != 0
    }
}
