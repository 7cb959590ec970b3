//! Aliases, generated codes, and who gets a code.

use std::collections::HashSet;

use hopwire_rigs::wait_until;

use crate::support::*;

on_both_stores!(
    whatever_is_accepted_can_be_visited_edited_and_deleted,
    a_visit_forgives_punctuation_and_capitals,
    one_of_many_gets_an_alias,
    a_deleted_code_is_gone_until_it_is_taken_anew,
    generated_codes_step_around_aliases,
    a_create_gets_past_a_long_run_of_pooled_codes_that_aliases_took,
    the_hash_strategy_gives_a_url_one_code,
    old_links_outlive_a_change_of_strategy,
);

const COUNTING_UP: &str = "[pool]\nstrategy = 'sequential'\nalphabet = 'base36'\nlength = 4\nlocal_size = 10\nbatch_size = 10\nshared_size = 10";

fn whatever_is_accepted_can_be_visited_edited_and_deleted(store: Store) {
    let server = Server::start(store);
    let longest = "🎉".repeat(128);
    for code in [
        "Spring-Sale",
        "aB3x",
        "Ab3x",
        "地图",
        "a+b",
        "...",
        "v1.",
        "Shape7x",
        "links",
        &longest,
    ] {
        let link = server
            .api("POST", LINKS, json!({"url": page(1), "code": code}))
            .json(201);
        assert_eq!(link["code"], code);
        let path = link["short_url"]
            .as_str()
            .unwrap()
            .strip_prefix("https://s.example/")
            .unwrap();
        // Before the visit, whose click may be counted at any moment.
        assert_eq!(server.get(&format!("{LINKS}/{path}")), link);
        assert_eq!(server.follow(path), Ok(page(1)), "{code}");
        server.edit(path, json!({"url": page(2)})).json(200);
        assert_eq!(server.follow(path), Ok(page(2)));
        assert_eq!(server.delete(path).status, 204);
        assert_eq!(server.follow(path), Err(410));
    }
    for code in ["a?b", "..", "", "api", "batch", "a/b", &"a".repeat(129)] {
        server
            .api("POST", LINKS, json!({"url": page(1), "code": code}))
            .assert_problem(400, "code: ");
    }
}

fn a_visit_forgives_punctuation_and_capitals(store: Store) {
    let server = Server::start(store);
    server.create(json!({"url": page("menu"), "code": "menu"}));
    server.create(json!({"url": page("map"), "code": "地图"}));
    for is_cached in [true, false] {
        if !is_cached {
            server.edit("menu", json!({"title": "Menu"})).json(200);
            server.kill();
            server.start_again();
        }
        for path in ["menu", "menu/", "menu).", "Menu", "menu?fbclid=1"] {
            assert_eq!(server.follow(path), Ok(page("menu")), "{path}");
        }
        assert_eq!(server.follow("%E5%9C%B0%E5%9B%BE"), Ok(page("map")));
        for path in ["", "menus", "menu/x", "%00", "%FF", &"a".repeat(5_000)] {
            assert_eq!(server.follow(path), Err(404), "{path}");
        }
    }
}

fn one_of_many_gets_an_alias(store: Store) {
    let server = Server::start(store);
    // The second decodes to an id, and so is stored another way.
    for code in ["launch", &server.acquire("")[0]] {
        let answers = at_once(32, |n| {
            server.api("POST", LINKS, json!({"url": page(n), "code": code}))
        });
        let (won, lost): (Vec<_>, Vec<_>) = answers.iter().partition(|answer| answer.status == 201);
        lost.iter()
            .for_each(|answer| answer.assert_problem(409, "is taken"));
        assert_eq!(won.len(), 1);
        server.restart(None);
        assert_eq!(server.follow(code).unwrap(), won[0].json(201)["url"]);
        assert_eq!(
            server
                .api("POST", LINKS, json!({"url": page(0), "code": code}))
                .status,
            409
        );
    }
}

fn a_deleted_code_is_gone_until_it_is_taken_anew(store: Store) {
    let server = Server::start(store);
    let code = server.create(json!({"url": page(1), "title": "Old", "tags": ["old"]}));
    assert_eq!(server.delete(&code).status, 204);
    server.restart(None);
    assert_eq!(server.follow(&code), Err(410));
    server.delete(&code).assert_problem(404, "no link");
    server
        .edit(&code, json!({"enabled": true}))
        .assert_problem(404, "no link");
    assert_eq!(
        server
            .api("POST", &format!("{POOL}/offer"), json!([code]))
            .json(200)["accepted"],
        0
    );

    let link = server
        .api("POST", LINKS, json!({"url": page(2), "code": code}))
        .json(201);
    assert_eq!(
        (&link["title"], server.follow(&code)),
        (&Value::Null, Ok(page(2)))
    );
    assert_eq!(server.get(&format!("{LINKS}?tag=old"))["links"], json!([]));
}

fn generated_codes_step_around_aliases(store: Store) {
    let server = Server::with_settings(store, COUNTING_UP);
    // Some of these are in a pool by now, and the rest are yet to be generated.
    let aliases = Vec::from_iter((2..10).step_by(3).chain(20..90).map(|n| format!("{n:04}")));
    server.create_all(
        aliases
            .iter()
            .map(|code| json!({"url": page("alias"), "code": code})),
    );
    let mut codes = HashSet::<_>::from_iter(aliases.clone());
    for n in 0..400 {
        assert!(codes.insert(server.create(json!({"url": page(n)}))));
    }
    assert!(
        aliases
            .iter()
            .all(|code| server.follow(code) == Ok(page("alias")))
    );
}

fn a_create_gets_past_a_long_run_of_pooled_codes_that_aliases_took(store: Store) {
    let server = Server::with_settings(store, COUNTING_UP);
    wait_until("the local pools are full", || {
        server.tier("local", "size") == 3 * 10
    });
    // The first 36 codes, and so all that they hold.
    let aliases = Vec::from_iter(
        ('0'..='9')
            .chain('a'..='z')
            .map(|digit| format!("000{digit}")),
    );
    server.create_all((aliases.iter()).map(|code| json!({"url": page("alias"), "code": code})));
    assert!(!aliases.contains(&server.create(json!({"url": page(1)}))));
}

fn the_hash_strategy_gives_a_url_one_code(store: Store) {
    let server = Server::with_settings(store, "reuse_window = 'off'\n[pool]\nstrategy = 'hash'");
    let code = server.create(json!({"url": page(1)}));
    server.restart(None);
    assert_eq!(
        code_of(&server.api("POST", LINKS, json!({"url": page(1)})).json(200)),
        code
    );

    // Once its code leads elsewhere, the URL collides with it and falls back to the pool.
    server.edit(&code, json!({"url": page(2)})).json(200);
    let other = server.create(json!({"url": page(1)}));
    assert_eq!(
        (server.follow(&code), server.follow(&other)),
        (Ok(page(2)), Ok(page(1)))
    );
}

fn old_links_outlive_a_change_of_strategy(store: Store) {
    let (server, mut codes) = (Server::start(store), Vec::new());
    for (pool, length) in [
        ("", 7),
        ("strategy = 'hashids'\nlength = 6", 6),
        ("strategy = 'sequential'", 7),
        ("alphabet = 'base58'\nlength = 10\nenabled = false", 10),
    ] {
        server.restart(Some(&format!("[pool]\n{pool}")));
        codes.push(server.create(json!({"url": page(codes.len())})));
        assert_eq!(codes.last().unwrap().len(), length);
    }
    server.restart(Some(""));
    for (n, code) in codes.iter().enumerate() {
        assert_eq!(server.get(&format!("{LINKS}/{code}"))["url"], page(n));
    }
}

#[test]
fn a_code_that_cannot_be_drawn_again_fails_only_its_own_link() {
    let server = Server::with_settings(Store::Sqlite, "[pools.hashed]\nstrategy = 'hash'");
    let hashed = json!({"url": page(1), "pool": "hashed"});
    // An edited link is not reused, so the next one for that URL needs a code from the pool.
    let code = server.create(hashed.clone());
    server.edit(&code, json!({"url": page(2)})).json(200);
    server.kill();
    server.sql("DELETE FROM blocks");
    server.sql("UPDATE sequences SET next = 1 << 60 WHERE name LIKE '%-%'");
    server.start_again();
    let results = server.create_all([hashed, json!({"url": page(3), "code": "innocent"})]);
    assert_eq!(results[0]["status"], 507);
    assert_eq!(server.follow("innocent"), Ok(page(3)));
}
