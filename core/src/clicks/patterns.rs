//! An ordered list of patterns that name a user agent.
//!
//! Trying every pattern of the public lists would take long, and compiling them all takes memory.
//! So one automaton looks for the words that each pattern cannot match without, and a pattern is
//! compiled the first time that one of its words turns up.

use std::ops::Range;
use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Hir, HirKind};
use smallvec::SmallVec;

use super::matcher::{Effort, Matcher, TooCostly};

/// Words that so many agents have that they rule out few patterns.
const COMMON_WORDS: &str = "Mozilla/5.0 (Linux; Android (iPhone; CPU iPhone OS (iPad; Intel Mac OS X \
    AppleWebKit/ Gecko/ Version/ Chrome/ Firefox/ Mobile Safari/";

pub struct Patterns {
    rules: Vec<Rule>,
    words: AhoCorasick,
    /// For each word, the rules that need it.
    uses: Vec<SmallVec<Use, 2>>,
}

struct Rule {
    pattern: &'static str,
    /// May refer to the pattern's first group, as `$1`.
    name: &'static str,
    compiled: OnceLock<Box<Matcher>>,
}

struct Use {
    rule: u16,
    lead: u16,
}

struct Word {
    text: Box<[u8]>,
    /// The most bytes of a match that can come before the word.
    lead: u16,
}

pub struct Match<'a> {
    /// No match of the pattern starts before this place. For a plain word, it is the word's own.
    pub from: usize,
    name: &'static str,
    group: &'a [u8],
}

impl Match<'_> {
    pub fn name(&self) -> String {
        self.name
            .replace("$1", &String::from_utf8_lossy(self.group))
    }
}

impl Patterns {
    /// Reads one of the files in `lists/`, and keeps the patterns that are `wanted`.
    pub fn new(list: &'static str, wanted: impl Fn(&str) -> bool) -> Self {
        let lines = list.lines().filter_map(|line| line.split_once('\t'));
        let (mut rules, mut needed) = (Vec::new(), Vec::new());
        for (rule, (pattern, name)) in (0..).zip(lines.filter(|line| wanted(line.0))) {
            let words = needed_words(&parse(pattern)).into_iter();
            needed.extend(words.map(|Word { text, lead }| (text, rule, lead)));
            rules.push(Rule {
                pattern,
                name,
                compiled: OnceLock::new(),
            });
        }
        needed.sort_unstable();
        let by_word = || needed.chunk_by(|one, other| one.0 == other.0);
        let words = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .build(by_word().map(|uses| &uses[0].0));
        let uses = by_word().map(|uses| {
            uses.iter()
                .map(|&(_, rule, lead)| Use { rule, lead })
                .collect()
        });
        Self {
            rules,
            words: words.expect("the bundled lists are small"),
            uses: uses.collect(),
        }
    }

    /// The patterns that match, in the list's order.
    pub fn matches<'a>(
        &'a self,
        text: &'a [u8],
        mut effort: Effort,
    ) -> impl Iterator<Item = Result<Match<'a>, TooCostly>> {
        self.candidates(text)
            .into_iter()
            .filter_map(move |(rule, starts)| {
                let from = starts.start;
                let Rule {
                    pattern,
                    name,
                    compiled,
                } = &self.rules[usize::from(rule)];
                let matcher = compiled.get_or_init(|| Matcher::new(&parse(pattern)).into());
                let found = matcher.find(text, starts, &mut effort).transpose()?;
                Some(found.map(|group| Match { from, name, group }))
            })
    }

    /// The rules that may match, each with the places where a match could start.
    fn candidates(&self, text: &[u8]) -> SmallVec<(u16, Range<usize>), 32> {
        let mut words = SmallVec::<(_, Range<usize>), 32>::new();
        for found in self.words.find_overlapping_iter(text) {
            let at = found.start();
            match words.iter_mut().find(|(word, _)| *word == found.pattern()) {
                Some((_, places)) => places.end = at + 1,
                None => words.push((found.pattern(), at..at + 1)),
            }
        }
        let mut rules = SmallVec::new();
        for (word, places) in words {
            let starts = |lead: u16| places.start.saturating_sub(lead.into())..places.end;
            rules.extend(
                self.uses[word]
                    .iter()
                    .map(|used| (used.rule, starts(used.lead))),
            );
        }
        rules.sort_unstable_by_key(|(rule, starts)| (*rule, starts.start));
        rules.dedup_by(|(rule, starts), (kept, all_starts)| {
            if rule == kept {
                all_starts.end = all_starts.end.max(starts.end);
            }
            rule == kept
        });
        rules
    }
}

pub fn parse(pattern: &str) -> Hir {
    let mut parser = ParserBuilder::new().unicode(false).utf8(false).build();
    parser
        .parse(pattern)
        .expect("the bundled patterns are valid")
}

/// Words of which every match holds at least one. The empty word stands in where none is known.
fn needed_words(syntax: &Hir) -> Vec<Word> {
    let word = |text| vec![Word { text, lead: 0 }];
    match syntax.kind() {
        HirKind::Literal(literal) => word(literal.0.clone()),
        HirKind::Capture(group) => needed_words(&group.sub),
        HirKind::Repetition(repeated) if repeated.min > 0 => needed_words(&repeated.sub),
        HirKind::Alternation(choices) => choices.iter().flat_map(needed_words).collect(),
        HirKind::Concat(parts) => {
            let choices = parts.iter().scan(0, |lead: &mut u16, part| {
                let mut words = needed_words(part);
                for word in &mut words {
                    word.lead = word.lead.saturating_add(*lead);
                }
                let longest = part
                    .properties()
                    .maximum_len()
                    .and_then(|bytes| bytes.try_into().ok());
                *lead = lead.saturating_add(longest.unwrap_or(u16::MAX));
                Some(words)
            });
            // Patterns tend to go from the general to the particular, so a tie goes to the later part.
            (choices.max_by_key(|words| words.iter().map(rarity).min())).unwrap_or_default()
        }
        _ => word(Box::default()),
    }
}

fn rarity(Word { text, .. }: &Word) -> impl Ord + use<> {
    let is_common = memchr::memmem::find(COMMON_WORDS.as_bytes(), text).is_some();
    (text.len() > 2, !is_common, text.len())
}
