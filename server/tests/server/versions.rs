//! Nodes of two versions on one store, as in a rolling upgrade.

use hopwire_services::{Postgres, Redis, wait_until};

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
fn a_record_in_redis_is_named_for_its_format() {
    let (postgres, redis) = (Postgres::start(), Redis::start());
    let flags = vec![
        format!("--database-url={}", postgres.url()),
        format!("--redis-url={}", redis.url()),
    ];
    let server = Server::with_flags(flags, "redis_timeout = '30s'");
    server.create(json!({"url": page(1), "code": "menu"}));
    let format = hopwire_core::memory::Record::FORMAT;
    wait_until("Redis has the link", || {
        !redis.command(&["KEYS", "*:menu"]).is_empty()
    });
    let name = redis.command(&["KEYS", "*:menu"]);
    assert!(name.ends_with(&format!(":link{format}:0:menu")), "{name}");
}
