//! What a visitor gets, as a table.

use serde_json::{Value, json};

use super::*;
use crate::clicks::Country;
use crate::link::{Details, TargetPolicy};
use crate::registry::{Domains, Fallbacks, KeyHash, Site};
use crate::{Domain, Link};

const BROWSER: &str = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0";

struct Guest<'a>(&'a Request<'a>);

impl Visitor for Guest<'_> {
    fn user_agent(&self) -> &[u8] {
        self.0.user_agent
    }

    fn accept_language(&self) -> &[u8] {
        self.0.accept_language
    }

    fn query(&self) -> &str {
        self.0.query
    }

    fn country(&self) -> Option<Country> {
        None
    }

    fn identity(&self) -> u64 {
        u64::MAX
    }
}

/// `own.example` has fall-backs, `trap.example`'s lead to the blocked `bad.example`, and
/// `old.example` has been removed.
fn tables() -> Tables {
    let base_url: url::Url = "https://s.example".parse().unwrap();
    let site = |number, host: &str, to: &str| {
        let url = |page| Some(format!("https://{to}/{page}"));
        let fallbacks = Fallbacks {
            home_url: url("home"),
            not_found_url: url("unknown"),
            expired_url: url("expired"),
        };
        Site {
            domain: Domain(number),
            host: host.into(),
            fallbacks,
            is_removed: host == "old.example",
        }
    };
    let sites = vec![
        site(1, "own.example", "f.example"),
        site(2, "trap.example", "bad.example"),
        site(3, "old.example", "f.example"),
    ];
    let domains = Domains::new(&base_url, sites).into();
    let policy = TargetPolicy {
        max_bytes: 1_000,
        schemes: Vec::new(),
        base_url,
    };
    let blocked = std::sync::Arc::new(["bad.example".to_owned()].into_iter().collect());
    Tables {
        domains,
        blocked,
        ..Tables::new(policy, KeyHash::of(b"key"))
    }
}

/// `link` is `"unknown"`, `"deleted"`, or the stored details of a link to `https://t.example/`.
/// `visit` has words for how it differs from a browser's GET, and for the checks that it has had.
fn outcome(link: &Value, visit: &str) -> String {
    let has = |word: &str| visit.split(' ').any(|given| given == word);
    let pick = |yes, no| (has(yes) || has(no)).then(|| has(yes));
    let host = visit.split(' ').find(|word| word.ends_with(".example"));
    let request = Request {
        method: [
            ("HEAD", Method::Head),
            ("POST", Method::Post),
            ("PUT", Method::Other),
        ]
        .into_iter()
        .find(|(word, _)| has(word))
        .map_or(Method::Get, |(_, method)| method),
        host: host.unwrap_or("s.example").as_bytes(),
        path: if has("bare") { "/" } else { "/a" },
        query: "q=1",
        user_agent: if has("bot") {
            "Slackbot-LinkExpanding 1.0"
        } else {
            BROWSER
        }
        .as_bytes(),
        accept_language: b"de-AT",
        referrer: b"",
        wants_html: !has("program"),
        is_prefetch: has("prefetch"),
    };
    let spendings = [
        ("spent", Spending::Spent),
        ("repeated", Spending::Repeated),
        ("used-up", Spending::UsedUp),
    ];
    let checked = Checked {
        is_our_form: pick("our-form", "other-body"),
        has_clicks_left: pick("some-left", "none-left"),
        is_password_right: pick("right", "wrong"),
        spending: spendings
            .into_iter()
            .find(|(word, _)| has(word))
            .map(|(_, spending)| spending),
    };
    let found = match link.as_str() {
        Some("unknown") => Found::NotFound,
        Some(_) => Found::Gone,
        None => Found::Live { rest: "/more" },
    };
    let mut stored = Link::example(
        1,
        if has("robots.txt") { "robots.txt" } else { "a" },
        "https://t.example/",
    );
    stored.creator = if has("by-editor") { 7 } else { 0 };
    stored.details = Details::from_stored(&link.to_string()).unwrap_or_default();
    let (mut bytes, tables) = (Vec::new(), tables());
    let record = Record::write(&stored, &mut bytes);
    match answer(
        &request,
        found,
        || record,
        &tables,
        checked,
        |_| Guest(&request),
        || Timestamp::UNIX_EPOCH,
    ) {
        Ok(Outcome::Redirect(redirect)) => {
            let mut location = Vec::new();
            redirect.write_location(&mut location);
            let click = redirect
                .click
                .map(|click| format!(", counted for {}", click.variant));
            format!(
                "{} {}{}",
                redirect.status,
                String::from_utf8(location).unwrap(),
                click.unwrap_or_default()
            )
        }
        Ok(outcome) => format!("{outcome:?}"),
        Err(Check::Form) => "look at the body".into(),
        Err(Check::ClicksLeft { limit, .. }) => format!("look at the limit of {limit}"),
        Err(Check::Password { hash, .. }) => format!("check the password against {hash}"),
        Err(Check::Spend { limit, .. }) => format!("spend one of {limit}"),
    }
}

#[test]
fn each_visit_gets_its_outcome() {
    const ASK_PASSWORD: &str = "AskPassword { was_wrong: false }";
    let (plain, unknown, deleted) = (&json!({}), &json!("unknown"), &json!("deleted"));
    let (limited, locked) = (&json!({"max_clicks": 3}), &json!({"password_hash": "H"}));
    let (repeating, repeating_limited) = (
        &json!({"redirect_status": 307}),
        &json!({"redirect_status": 307, "max_clicks": 3}),
    );
    let repeating_locked = &json!({"redirect_status": 307, "password_hash": "H"});
    let both = &json!({"max_clicks": 3, "password_hash": "H"});
    let rule = |language, host| json!({"rules": [{"language": language, "url": format!("https://{host}/")}]});
    let split = json!({"rules": [{"split": [{"url": "https://a.example/"}, {"url": "https://b.example/"}]}]});
    #[rustfmt::skip]
    let cases = [
        (plain, "", "302 https://t.example/, counted for 0"),
        (plain, "bot", "302 https://t.example/, counted for 0"),
        (plain, "HEAD", "302 https://t.example/"),
        (plain, "prefetch", "302 https://t.example/"),
        (plain, "POST", "303 https://t.example/, counted for 0"),
        (plain, "POST program", "WrongMethod"),
        (plain, "PUT", "WrongMethod"),
        (limited, "PUT", "WrongMethod"),
        (repeating, "PUT program", "307 https://t.example/, counted for 0"),
        (repeating, "POST", "look at the body"),
        (repeating, "POST other-body", "307 https://t.example/, counted for 0"),
        // The link had a password when the form was shown.
        (repeating, "POST our-form", "303 https://t.example/, counted for 0"),
        (repeating, "POST our-form program", "WrongMethod"),
        (repeating_limited, "PUT bot", "spend one of 3"),
        (repeating_limited, "POST other-body spent", "307 https://t.example/, counted for 0"),
        (repeating_limited, "POST our-form spent", "303 https://t.example/, counted for 0"),
        (repeating_locked, "PUT", "WrongMethod"),
        (repeating_locked, "POST right", "303 https://t.example/, counted for 0"),
        (&json!({"redirect_status": 308}), "", "308 https://t.example/, counted for 0"),
        (&json!({"forward_query": true}), "", "302 https://t.example/?q=1, counted for 0"),
        (&json!({"forward_path": true}), "", "302 https://t.example/more, counted for 0"),

        (&rule("de", "de.example"), "", "302 https://de.example/, counted for 0"),
        (&rule("fr", "fr.example"), "", "302 https://t.example/, counted for 0"),
        (&split, "", "302 https://b.example/, counted for 2"),
        // Though this visitor would not be sent there.
        (&rule("fr", "www.bad.example"), "", "Gone"),

        (plain, "robots.txt", "302 https://t.example/, counted for 0"),
        (plain, "robots.txt by-editor", "NotFound"),

        (limited, "", "spend one of 3"),
        (limited, "spent", "302 https://t.example/, counted for 0"),
        (limited, "used-up", "Gone"),
        (limited, "used-up own.example", "302 https://f.example/expired"),
        (limited, "bot", "look at the limit of 3"),
        (limited, "bot some-left", "AskToOpen"),
        (limited, "HEAD some-left", "AskToOpen"),
        (limited, "prefetch none-left", "Gone"),
        (limited, "POST bot program", "spend one of 3"),
        (limited, "POST spent", "303 https://t.example/, counted for 0"),
        (limited, "POST repeated", "303 https://t.example/"),

        (locked, "", ASK_PASSWORD),
        (locked, "POST", "check the password against H"),
        (locked, "POST wrong", "AskPassword { was_wrong: true }"),
        (locked, "POST right program", "303 https://t.example/, counted for 0"),
        (both, "", "look at the limit of 3"),
        (both, "some-left", ASK_PASSWORD),
        (both, "POST wrong", "AskPassword { was_wrong: true }"),
        (both, "POST right", "spend one of 3"),
        (both, "POST right used-up", "Gone"),

        (unknown, "", "NotFound"),
        (deleted, "", "Gone"),
        (unknown, "own.example", "302 https://f.example/unknown"),
        (deleted, "own.example", "302 https://f.example/expired"),
        (unknown, "own.example program", "NotFound"),
        (unknown, "own.example program bare", "302 https://f.example/home"),
        (unknown, "trap.example", "NotFound"),
        (unknown, "old.example", "Gone"),
    ];
    for (link, visit, expected) in cases {
        assert_eq!(outcome(link, visit), expected, "{link}, {visit:?}");
    }
}
