use super::*;
use crate::clicks::Subject;
use crate::link::{Link, LinkId};

const NOW: Timestamp = Timestamp::constant(1_000, 0);

/// A memory that has heard of `links`, at version 1.
fn memory_of(links: &[Link]) -> Memory {
    let memory = Memory::new(1 << 20, KeyHasher(1), Version(0));
    memory.filter.build(0).finish();
    memory.apply(
        Version(1),
        &links.iter().map(Change::of).collect::<Vec<_>>(),
    );
    links
        .iter()
        .for_each(|link| memory.keep_loaded(&loaded(link, 1), NOW));
    memory
}

fn loaded(link: &Link, stamp: u64) -> Loaded {
    let mut record = Vec::new();
    Record::write(link, &mut record);
    Loaded {
        key: link.key(),
        stamp: Version(stamp),
        record,
    }
}

fn alias(number: u64, code: &str) -> Link {
    Link {
        is_alias: true,
        ..Link::example(number, code, "https://example.com/")
    }
}

fn visit(memory: &Memory, path: &str, loaded: &[Loaded], now: Timestamp) -> Resolution {
    let mut scratch = Vec::new();
    let visit = Visit {
        domain: Domain::DEFAULT,
        code: decode_path(path, &mut scratch),
        path,
        loaded,
    };
    memory.resolve(&visit, || now, |_| ())
}

#[test]
fn the_closest_spelling_wins() {
    use Resolution::{Exact, Gone, NotFound, Tidied};
    let memory = memory_of(&[
        alias(1, "menu"),
        alias(2, "MENU"),
        alias(3, "v1."),
        alias(4, "café"),
        Link::example(5, "abc1234", "https://example.com/"),
        Link {
            is_deleted: true,
            ..alias(6, "meNu")
        },
    ]);
    for (path, resolution) in [
        ("menu", Exact(Subject::first(LinkId(1)))),
        ("%6Denu", Exact(Subject::first(LinkId(1)))),
        ("menu/", Tidied(Subject::first(LinkId(1)))),
        ("menu).", Tidied(Subject::first(LinkId(1)))),
        ("menu%E3%80%82", Tidied(Subject::first(LinkId(1)))),
        ("Menu!", Tidied(Subject::first(LinkId(1)))),
        ("MENU.", Tidied(Subject::first(LinkId(2)))),
        ("v1.)", Tidied(Subject::first(LinkId(3)))),
        ("cafe%CC%81", Exact(Subject::first(LinkId(4)))),
        ("CAF%C3%89", Tidied(Subject::first(LinkId(4)))),
        ("abc1234,", Tidied(Subject::first(LinkId(5)))),
        ("ABC1234", NotFound),
        ("meNu", Gone),
        ("menus", NotFound),
        ("menu%00", NotFound),
        ("%FF", NotFound),
        ("...", NotFound),
        ("", NotFound),
    ] {
        assert_eq!(visit(&memory, path, &[], NOW), resolution, "{path}");
    }
}

#[test]
fn an_emoji_alias_opens_with_or_without_its_selectors() {
    let stored = [
        "❤\u{fe0f}",
        "☀",
        "⭐\u{fe0f}x",
        "✈\u{fe0f}✈",
        "1\u{fe0f}\u{20e3}",
        "☺\u{fe0f}🎉☺\u{fe0f}🎉☺\u{fe0f}",
    ];
    let memory = memory_of(&Vec::from_iter(
        (1..).zip(stored).map(|(id, code)| alias(id, code)),
    ));
    for (id, path) in [
        (1, "❤"),
        (1, "❤!"),
        (2, "☀\u{fe0f}"),
        (3, "⭐X"),
        (4, "✈✈\u{fe0f}"),
        (5, "1\u{20e3}"),
        (6, "☺🎉☺🎉☺"),
    ] {
        let found = Resolution::Tidied(Subject::first(LinkId(id)));
        assert_eq!(visit(&memory, path, &[], NOW), found, "{path}");
    }
}

#[test]
fn the_longest_start_that_forwards_gets_the_rest() {
    let forwarding = |mut link: Link| {
        link.details.forward_path = true;
        link
    };
    let memory = memory_of(&[
        forwarding(alias(1, "docs")),
        forwarding(alias(2, "docs/v1")),
        forwarding(Link::example(3, "abc1234", "https://example.com/")),
        alias(4, "plain"),
    ]);
    let rest = |rest, is_as_sent| Resolution::Forwarding { rest, is_as_sent };
    for (path, resolution) in [
        ("docs/A.md", rest(4, true)),
        ("%64ocs/a/b/c/d", rest(6, true)),
        ("docs/v1/a", rest(7, true)),
        ("Docs/A.md", rest(4, false)),
        ("DOCS/V1/a", rest(7, false)),
        ("ABC1234/a", Resolution::NotFound),
        ("Plain/a", Resolution::NotFound),
    ] {
        assert_eq!(visit(&memory, path, &[], NOW), resolution, "{path}");
    }
}

#[test]
fn a_link_works_from_its_start_until_its_expiry() {
    let (mut link, tick) = (alias(1, "a"), Duration::from_micros(1));
    let end = NOW + Duration::from_secs(2);
    (link.details.starts_at, link.details.expires_at) = (Some(NOW), Some(end));
    let memory = memory_of(&[link]);
    assert_eq!(visit(&memory, "a", &[], NOW - tick), Resolution::NotFound);
    assert_eq!(
        visit(&memory, "a", &[], NOW),
        Resolution::Exact(Subject::first(LinkId(1)))
    );
    assert_eq!(
        visit(&memory, "a", &[], end - tick),
        Resolution::Exact(Subject::first(LinkId(1)))
    );
    assert_eq!(visit(&memory, "a", &[], end), Resolution::Gone);
}

#[test]
fn a_load_that_an_edit_overtook_is_refused() {
    let link = alias(1, "a");
    let memory = memory_of(std::slice::from_ref(&link));
    let slow = loaded(&link, memory.stamp().0);
    memory.apply(Version(2), &[Change::Edited { key: link.key() }]);
    memory.keep_loaded(&slow, NOW);
    assert_eq!(
        visit(&memory, "a", &[slow], NOW),
        Resolution::Load(link.key())
    );
    let fresh = loaded(&link, memory.stamp().0);
    assert_eq!(
        visit(&memory, "a", &[fresh], NOW),
        Resolution::Exact(link.subject())
    );
}

#[test]
fn a_missing_code_is_remembered_until_it_is_created_or_time_is_up() {
    // Without a filter, every code gets as far as the negative cache.
    let memory = Memory::new(1 << 20, KeyHasher(1), Version(0));
    let link = alias(1, "a");
    let load = Resolution::Load(link.key());
    memory.keep_loaded(
        &Loaded {
            key: link.key(),
            stamp: Version(0),
            record: Vec::new(),
        },
        NOW,
    );
    assert_eq!(visit(&memory, "a", &[], NOW), Resolution::NotFound);
    assert_eq!(visit(&memory, "a", &[], NOW + MISSING_TTL), load);
    memory.apply(Version(1), &[Change::of(&link)]);
    assert_eq!(visit(&memory, "a", &[], NOW), load);
}

#[test]
fn stamps_from_before_the_start_need_the_edits_since() {
    let memory = Memory::new(1 << 20, KeyHasher(1), Version(50));
    let (quiet, edited) = (alias(1, "a"), alias(2, "b"));
    assert!(!memory.is_current(&loaded(&quiet, 20)));
    memory.recall_edits(Version(10), &[(Version(30), edited.key())]);
    assert!(memory.is_current(&loaded(&quiet, 20)));
    assert!(!memory.is_current(&loaded(&quiet, 9)));
    assert!(!memory.is_current(&loaded(&edited, 20)));
    assert!(memory.is_current(&loaded(&edited, 30)));
}

#[test]
fn a_reset_forgets_links_and_trusts_no_older_stamp() {
    let link = alias(1, "a");
    let memory = memory_of(std::slice::from_ref(&link));
    memory.reset(Version(9));
    assert_eq!(
        visit(&memory, "a", &[loaded(&link, 8)], NOW),
        Resolution::Load(link.key())
    );
}
