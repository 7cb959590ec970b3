use fastrand::Rng;
use regex_automata::nfa::thompson::backtrack::BoundedBacktracker;
use regex_automata::util::syntax;
use regex_syntax::hir::{Class, Hir, HirKind};

use super::crowd::{Member, crowd};
use super::*;
use crate::clicks::matcher::{Effort, Matcher, TooCostly};
use crate::clicks::patterns::{Patterns, parse};

const LISTS: [&str; 3] = [
    include_str!("../lists/bots.tsv"),
    include_str!("../lists/browsers.tsv"),
    include_str!("../lists/systems.tsv"),
];

fn visit(user_agent: &str) -> Visit<'_> {
    Visit {
        user_agent: user_agent.as_bytes(),
        ..VISIT
    }
}

fn assert_named(member: &Member, click: &Click, clicks: &Clicks) {
    let Member {
        user_agent,
        browser,
        system,
    } = member;
    let name = &clicks.names.texts()[click.names[0] as usize];
    assert_eq!(name, format!("{browser}\t{system}\tmobile"), "{user_agent}");
}

#[test]
fn a_whole_crowd_is_named_from_a_cold_start() {
    let crowd = crowd(20_000);
    let clicks = classify(crowd.iter().map(|member| visit(&member.user_agent)));
    assert_eq!(clicks.list.len(), crowd.len());
    for (member, click) in crowd.iter().zip(&clicks.list) {
        assert_named(member, click, &clicks);
    }
}

#[test]
fn a_flood_of_costly_agents_does_not_keep_others_from_being_named() {
    let crowd = crowd(2_000);
    let stuffing = "Mozilla Mobile Instagram ".repeat(20);
    let flood: Vec<_> = (0..crowd.len())
        .map(|n| format!("Mozilla/{n} Gecko {stuffing}"))
        .collect();
    let pairs = flood.iter().zip(&crowd);
    let clicks =
        classify(pairs.flat_map(|(costly, member)| [visit(costly), visit(&member.user_agent)]));
    for (member, [costly, click]) in crowd.iter().zip(clicks.list.as_chunks().0) {
        assert!(clicks.names.texts()[costly.names[0] as usize].starts_with("unknown\t"));
        assert_named(member, click, &clicks);
    }
}

#[test]
fn a_buffer_that_is_full_of_texts_still_tells_people_from_bots() {
    let (mut buffer, mut clicks) = (Buffer::default(), Clicks::default());
    for member in crowd(Buffer::MOST_CLICKS / 2) {
        buffer.record(&visit(&member.user_agent));
        buffer.record(&visit(&format!("SomeLibrary/{}", buffer.len())));
    }
    Classifier::new(&Secret([7; 16])).classify(&buffer, |_| None, &mut clicks);
    for [person, bot] in clicks.list.as_chunks().0 {
        assert!(!person.is_bot && bot.is_bot);
    }
    let browsers = report(&clicks, [""; 4]).unwrap().breakdowns.browsers;
    assert_eq!(browsers[0].0, "unknown");
}

#[test]
fn a_search_ends_when_its_effort_is_spent() {
    let matcher = Matcher::new(&parse("a*a*a*a*a*a*a*a*b"));
    assert_eq!(
        matcher.find(&[b'a'; 500], 0..500, &mut Effort(1_000)),
        Err(TooCostly)
    );
}

/// This also compiles each pattern, which otherwise waits for some visitor's agent to call for it.
#[test]
fn every_bundled_pattern_matches_as_in_the_regex_crate() {
    let mut random = Rng::with_seed(1);
    for line in LISTS.into_iter().flat_map(str::lines) {
        let Some((pattern, name)) = line.split_once('\t') else {
            continue;
        };
        assert!(!name.replace("$1", "").contains('$'), "{line}");
        let (ours, syntax) = (Patterns::new(line, |_| true), parse(pattern));
        let theirs = BoundedBacktracker::builder()
            .configure(BoundedBacktracker::config().visited_capacity(1 << 24))
            .syntax(syntax::Config::new().unicode(false).utf8(false))
            .build(pattern)
            .unwrap();
        let (mut cache, mut groups) = (theirs.create_cache(), theirs.create_captures());
        for _ in 0..pattern.len() {
            // Matches, near misses, and one of each in a row.
            let mut text = Vec::new();
            for _ in 0..random.usize(1..=2) {
                text.extend(random.choice([&b""[..], b" ", b"x"]).unwrap());
                write_match(&syntax, &mut random, &mut text);
                if random.bool() {
                    text.remove(random.usize(..text.len()));
                }
            }
            theirs.try_captures(&mut cache, &text, &mut groups).unwrap();
            let expected = groups
                .is_match()
                .then(|| groups.interpolate_bytes(&text, name.as_bytes()));
            let found = ours.matches(&text, Effort(usize::MAX)).next();
            let found = found.map(|found| found.unwrap().name().into_bytes());
            assert_eq!(found, expected, "{pattern} in {}", text.escape_ascii());
        }
    }
}

/// Appends a random ASCII text that `syntax` matches, but for its assertions.
fn write_match(syntax: &Hir, random: &mut Rng, text: &mut Vec<u8>) {
    match syntax.kind() {
        HirKind::Empty | HirKind::Look(_) => {}
        HirKind::Literal(literal) => text.extend(&literal.0),
        HirKind::Class(class) => {
            let class = match class {
                Class::Bytes(class) => class.clone(),
                Class::Unicode(class) => class.to_byte_class().unwrap(),
            };
            let range = random.choice(class.ranges()).unwrap();
            text.push(random.u8(range.start()..=range.end().min(127)));
        }
        HirKind::Repetition(repeated) => {
            let most = repeated.max.unwrap_or(u32::MAX).min(repeated.min + 4);
            for _ in 0..random.u32(repeated.min..=most) {
                write_match(&repeated.sub, random, text);
            }
        }
        HirKind::Capture(group) => write_match(&group.sub, random, text),
        HirKind::Concat(parts) => parts
            .iter()
            .for_each(|part| write_match(part, random, text)),
        HirKind::Alternation(choices) => write_match(random.choice(choices).unwrap(), random, text),
    }
}
