use proptest::prelude::*;
use serde_json::json;
use url::Url;

use super::*;

#[derive(Default)]
struct Someone {
    user_agent: &'static str,
    language: &'static str,
    query: &'static str,
    country: &'static str,
    identity: u64,
}

impl Visitor for Someone {
    fn user_agent(&self) -> &[u8] {
        self.user_agent.as_bytes()
    }
    fn accept_language(&self) -> &[u8] {
        self.language.as_bytes()
    }
    fn query(&self) -> &str {
        self.query
    }
    fn country(&self) -> Option<Country> {
        Country::parse(self.country.as_bytes())
    }
    fn identity(&self) -> u64 {
        self.identity
    }
}

fn chooser(rules: serde_json::Value) -> impl Fn(&Someone, i64) -> Option<(String, u16)> {
    let mut details = Details {
        rules: serde_json::from_value(rules).unwrap(),
        ..Details::default()
    };
    details.identify_variants(&[]).unwrap();
    let bytes = Steering::encode(&details);
    move |visitor, second| {
        let choice = Steering::decode(&bytes)
            .unwrap()
            .choose(visitor, || Timestamp::from_second(second).unwrap())?;
        Some((
            String::from_utf8(choice.target.into()).unwrap(),
            choice.variant,
        ))
    }
}

#[test]
fn a_plain_link_has_no_steering() {
    assert_eq!(
        Steering::encode(&Details {
            title: Some("Title".into()),
            ..Details::default()
        }),
        b""
    );
}

#[test]
fn the_first_rule_whose_conditions_all_hold_wins() {
    const PHONE: &str = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_0 like Mac OS X) Mobile/15E148";
    const TABLET: &str = "Mozilla/5.0 (Linux; Android 15) Chrome/130.0 Safari/537.36";
    let choose = chooser(json!([
        {"system": "ios", "country": ["AT", "DE"], "url": "ios at home"},
        {"system": ["macos", "linux"], "url": "unix"},
        {"device": ["mobile", "tv"], "url": "phone"},
        {"language": ["de", "pt-BR"], "url": "language"},
        {"query": {"src": "a b", "beta": null}, "url": "query"},
        {"from": "1970-01-01T00:00:10Z", "until": "1970-01-01T00:00:20Z", "url": "window"},
    ]));
    let nobody = Someone::default;
    for (visitor, second, target) in [
        (
            Someone {
                user_agent: PHONE,
                country: "de",
                ..nobody()
            },
            0,
            Some("ios at home"),
        ),
        (
            Someone {
                user_agent: PHONE,
                language: "de",
                ..nobody()
            },
            0,
            Some("phone"),
        ),
        (
            Someone {
                user_agent: TABLET,
                country: "DE",
                ..nobody()
            },
            0,
            None,
        ),
        (
            Someone {
                user_agent: "Mozilla/5.0 (X11; Linux x86_64)",
                ..nobody()
            },
            0,
            Some("unix"),
        ),
        (
            Someone {
                language: "de-AT,en;q=0.5",
                ..nobody()
            },
            0,
            Some("language"),
        ),
        (
            Someone {
                language: "pt-br",
                ..nobody()
            },
            0,
            Some("language"),
        ),
        (
            Someone {
                language: "pt-PT,de",
                ..nobody()
            },
            0,
            None,
        ),
        (
            Someone {
                language: "den",
                ..nobody()
            },
            0,
            None,
        ),
        (
            Someone {
                query: "beta&src=x&src=a+b",
                ..nobody()
            },
            0,
            Some("query"),
        ),
        (
            Someone {
                query: "src=a%20b",
                ..nobody()
            },
            0,
            None,
        ),
        (nobody(), 10, Some("window")),
        (nobody(), 20, None),
    ] {
        assert_eq!(
            choose(&visitor, second)
                .map(|(target, _)| target)
                .as_deref(),
            target
        );
    }
}

#[test]
fn a_split_follows_its_weights_and_numbers_its_variants() {
    let choose = chooser(json!([
        {"language": "fr", "split": [{"url": "fr"}]},
        {"split": [{"url": "a", "weight": 3}, {"url": "paused", "weight": 0}, {"url": "b"}]},
    ]));
    let choices = Vec::from_iter((0..8).map(|n| {
        choose(
            &Someone {
                identity: n << 61,
                ..Someone::default()
            },
            0,
        )
        .unwrap()
    }));
    assert_eq!(
        choices,
        [vec![("a".to_owned(), 2); 6], vec![("b".to_owned(), 4); 2]].concat()
    );
}

fn forwarded(target: &str, rest: &str, query: &str) -> String {
    let mut out = Vec::new();
    forward::write(target.as_bytes(), rest, query, &mut out);
    String::from_utf8(out).unwrap()
}

#[test]
fn forwarding_keeps_every_byte_in_its_part() {
    for (target, rest, query, location) in [
        (
            "https://example.com/m?id=3#!/x",
            "",
            "a.b=1&t=1&t=2",
            "https://example.com/m?id=3&a.b=1&t=1&t=2#!/x",
        ),
        (
            "https://example.com/",
            "/a%2Fb/",
            "q=c%2B+d[]",
            "https://example.com/a%2Fb/?q=c%2B+d[]",
        ),
        (
            "https://example.com/d?v=1#a?b",
            "//x",
            "",
            "https://example.com/d//x?v=1#a?b",
        ),
        (
            "https://example.com/?",
            "/é#",
            "#",
            "https://example.com/%C3%A9%23?%23",
        ),
        ("myapp://open", "/7", "", "myapp://open/7"),
        ("myapp:/", "//other.example", "a", "myapp:/?a"),
    ] {
        assert_eq!(forwarded(target, rest, query), location);
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn forwarding_never_changes_the_host(
        target in "(https://a\\.example/|https://a\\.example:8/p|app://a|app://|app:/|app:|app:a)",
        rest in "/[/\\\\@:.a#%\r]{0,8}",
        query in "[/\\\\@:.a#?\n]{0,8}",
    ) {
        let host = |url: &str| Url::parse(url).map(|url| (url.scheme().to_owned(), url.authority().to_owned()));
        let location = forwarded(&target, &rest, &query);
        prop_assert_eq!(host(&location), host(&target));
        prop_assert!(location.bytes().all(|byte| byte.is_ascii_graphic()));
    }
}
