//! Nodes of two versions on one store, as in a rolling upgrade.

use hopwire_rigs::{Postgres, Redis, wait_until};

use crate::support::*;

on_both_stores!(an_edit_keeps_the_fields_of_a_newer_version);

fn an_edit_keeps_the_fields_of_a_newer_version(store: Store) {
    let server = Server::start(store);
    server.create(json!({"url": page(1), "code": "menu"}));
    server.sql(r#"UPDATE links SET details = '{"later":{"a":1}}'"#);
    let edited = server.edit("menu", json!({"title": "Menu"})).json(200);
    assert_eq!(edited.get("later"), None);
    assert_eq!(
        server.sql("SELECT details FROM links"),
        r#"{"title":"Menu","later":{"a":1}}"#
    );
}

#[test]
fn the_first_release_cannot_edit_a_link_whose_fields_it_would_drop() {
    let server = Server::start(Store::Postgres);
    let rules =
        |[one, other]: [u8; 2]| json!([{"split": [{"url": page(one)}, {"url": page(other)}]}]);
    server.create(json!({"url": page(0), "code": "ab", "rules": rules([1, 2])}));
    // It raises the revision, and knows of no later column.
    let edit = "UPDATE links SET revision = revision + 1";
    let edit_as_it_does = || run(server.postgres_client("psql").args(["-Xc", edit]), "");
    edit_as_it_does().ok();
    server.edit("ab", json!({"rules": rules([2, 1])})).json(200);
    edit_as_it_does().assert_failure(1, "needs_a_newer_hopwire");
    // It refuses a field that it does not know inside a rule.
    assert!(!server.sql("SELECT details FROM links").contains(r#""id""#));
    server.edit("ab", json!({"title": "Still ours"})).json(200);
}

#[test]
fn a_record_of_another_format_in_redis_is_not_read() {
    let (postgres, redis) = (Postgres::start(), Redis::start());
    let flags = vec![
        format!("--database-url={}", postgres.url()),
        format!("--redis-url={}", redis.url()),
    ];
    let writer = Server::with_flags(flags, "redis_timeout = '30s'");
    let reader = writer.sibling();
    let format = hopwire_core::memory::Record::FORMAT;
    for (code, ending, target) in [
        ("same", format!("string.char({format})"), "redis"),
        ("newer", format!("string.char({format} + 1)"), "store"),
        ("first-release", "''".into(), "store"),
    ] {
        writer.create(json!({"url": page("store"), "code": code}));
        let find = || redis.command(&["KEYS", &format!("*:link:0:{code}")]);
        wait_until("Redis has the link", || !find().is_empty());
        let change = format!(
            "local value = redis.call('GET', KEYS[1]):gsub('/store', '/redis')
             return redis.call('SET', KEYS[1], value:sub(1, -2) .. {ending})"
        );
        redis.command(&["EVAL", &change, "1", &find()]);
        assert_eq!(reader.follow(code), Ok(page(target)));
    }
}
