//! An ordered list of patterns that name a user agent.
//!
//! Compiling every pattern of the public lists takes more memory than the rest of an idle server.
//! So one automaton looks for the words that each pattern cannot match without, and a pattern is
//! compiled the first time that one of its words turns up.

use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use regex_automata::nfa::thompson::backtrack::BoundedBacktracker;
use regex_automata::util::syntax;
use regex_syntax::hir::{Hir, HirKind};

const VALID: &str = "the bundled patterns are valid";

pub struct Patterns {
    rules: Vec<Rule>,
    words: AhoCorasick,
    rule_of_word: Vec<usize>,
}

struct Rule {
    pattern: &'static str,
    /// May refer to the pattern's groups, as `$1`.
    name: &'static str,
    /// The pattern is one plain word, so finding the word is a match.
    plain: bool,
    compiled: OnceLock<Box<BoundedBacktracker>>,
}

impl Patterns {
    /// Reads one of the files in `lists/`.
    pub fn new(list: &'static str) -> Self {
        let (mut rules, mut words, mut rule_of_word) = (Vec::new(), Vec::new(), Vec::new());
        for (pattern, name) in list.lines().filter_map(|line| line.split_once('\t')) {
            let syntax = syntax::parse_with(pattern, &on_bytes()).expect(VALID);
            words.extend(needed_words(&syntax));
            rule_of_word.resize(words.len(), rules.len());
            let plain = matches!(syntax.kind(), HirKind::Literal(_));
            rules.push(Rule {
                pattern,
                name,
                plain,
                compiled: OnceLock::new(),
            });
        }
        let words = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .build(words);
        Self {
            rules,
            words: words.expect("the bundled lists are small"),
            rule_of_word,
        }
    }

    pub fn matches(&self, text: &[u8]) -> bool {
        self.candidates(text)
            .any(|rule| rule.plain || rule.name(text).is_some())
    }

    /// The name given by the first pattern that matches.
    pub fn name(&self, text: &[u8]) -> Option<String> {
        self.candidates(text).find_map(|rule| rule.name(text))
    }

    fn candidates(&self, text: &[u8]) -> impl Iterator<Item = &Rule> {
        let found = self.words.find_overlapping_iter(text);
        let mut rules: Vec<_> = found
            .map(|word| self.rule_of_word[word.pattern()])
            .collect();
        rules.sort_unstable();
        rules.dedup();
        rules.into_iter().map(|index| &self.rules[index])
    }
}

impl Rule {
    /// A backtracker keeps nothing between searches, where the faster engines keep large caches.
    fn name(&self, text: &[u8]) -> Option<String> {
        let regex = self.compiled.get_or_init(|| {
            let mut builder = BoundedBacktracker::builder();
            builder
                .syntax(on_bytes())
                .build(self.pattern)
                .expect(VALID)
                .into()
        });
        let mut groups = regex.create_captures();
        regex
            .try_captures(&mut regex.create_cache(), text, &mut groups)
            .ok()?;
        let name = groups
            .is_match()
            .then(|| groups.interpolate_bytes(text, self.name.as_bytes()))?;
        Some(String::from_utf8_lossy(&name).into_owned())
    }
}

fn on_bytes() -> syntax::Config {
    syntax::Config::new().unicode(false).utf8(false)
}

/// Words of which every match holds at least one. The empty word stands in where none is known.
fn needed_words(syntax: &Hir) -> Vec<Box<[u8]>> {
    match syntax.kind() {
        HirKind::Literal(word) => vec![word.0.clone()],
        HirKind::Capture(group) => needed_words(&group.sub),
        HirKind::Repetition(repeated) if repeated.min > 0 => needed_words(&repeated.sub),
        HirKind::Alternation(choices) => choices.iter().flat_map(needed_words).collect(),
        // Patterns tend to go from the general to the particular, so a tie goes to the later part.
        HirKind::Concat(parts) => (parts.iter().map(needed_words))
            .max_by_key(|words| words.iter().map(|word| word.len()).min())
            .unwrap_or_default(),
        _ => vec![Box::default()],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A pattern is otherwise compiled only when some visitor's user agent calls for it.
    #[test]
    fn every_bundled_pattern_compiles() {
        for list in [
            include_str!("lists/bots.tsv"),
            include_str!("lists/browsers.tsv"),
            include_str!("lists/systems.tsv"),
        ] {
            let patterns = Patterns::new(list);
            assert!(patterns.rules.len() > 100);
            assert!(patterns.rules.iter().all(|rule| rule.name(b"").is_none()));
        }
    }
}
