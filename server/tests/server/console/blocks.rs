//! Blocking hosts and removing domains: what the console says before and after.

use super::{Form, Session, assert_page};
use crate::support::*;

const BLOCKED: &str = "/admin/blocked";

on_both_stores!(a_block_is_counted_first_and_finds_exactly_its_links);

fn a_block_is_counted_first_and_finds_exactly_its_links(store: Store) {
    let server = Server::start(store);
    let rules = json!([{"device": "tv", "url": "bad.example"}]);
    server.create(json!({"code": "direct", "url": "www.bad.example"}));
    server.create(json!({"code": "by-rule", "url": page(1), "rules": rules}));
    server.create(json!({"code": "innocent", "url": "notbad.example"}));
    let session = Session::admin(&server);
    let question = session.post(BLOCKED, &[("hosts", "Bad.example")]);
    assert_page(&question, 200, &["covers bad.example", "It stops 2 links."]);
    assert!(server.follow("direct").is_ok());

    let answer = session.submit(BLOCKED, &Form::on(&question, "id=\"confirm\""));
    assert_eq!(Session::notice(&answer), "Blocked 1 host.");
    assert_eq!(server.follow("direct"), Err(410));
    let find = "/admin?target_host=bad.example";
    assert_page(&session.get(BLOCKED), 200, &[find]);
    let found = session.get(find);
    assert_page(&found, 200, &["direct</a>", "by-rule</a>"]);
    assert!(!found.text().contains("innocent"));
}

#[test]
fn a_word_is_never_taken_for_a_host() {
    let server = Server::start(Store::Sqlite);
    let session = Session::admin(&server);
    let block = |hosts| session.post(BLOCKED, &[("hosts", hosts), ("confirmed", "on")]);
    for (hosts, fix) in [
        ("evil.example phishing site", "one host on each line"),
        ("evil.example, site", "write .site"),
        ("evil.example\r\nsite.", "not a whole host"),
        ("404", "not a whole host"),
        (" , ", "1 to 10000 hosts"),
    ] {
        assert_page(&block(hosts), 400, &["aria-invalid", fix]);
    }
    let listed = || server.get("/api/v1/blocked-hosts")["blocked_hosts"].take();
    assert_eq!(listed(), json!([]));
    assert_eq!(block(".zip").status, 303);
    assert_eq!(listed()[0]["host"], "zip");
}

#[test]
fn notices_say_what_happened() {
    let server = Server::start(Store::Sqlite);
    let session = Session::admin(&server);
    let block = |hosts, reason| {
        let fields = [("hosts", hosts), ("reason", reason), ("confirmed", "on")];
        Session::notice(&session.post(BLOCKED, &fields))
    };
    let unblock = |host| Session::notice(&session.post(BLOCKED, &[("unblock", host)]));
    assert_eq!(
        block("a.bad.example\nb.bad.example", "Spam"),
        "Blocked 2 hosts."
    );
    assert_eq!(
        block("a.bad.example\nbad.example", "Phishing"),
        "Blocked 1 host. Saved the reason for 1 host already on the list."
    );
    assert_eq!(
        block("bad.example", ""),
        "Blocked 0 hosts. 1 host had been blocked already."
    );
    assert_eq!(
        unblock("a.bad.example"),
        "Took a.bad.example off the list. It is still blocked, because bad.example is."
    );
    assert_eq!(
        unblock("bad.example"),
        "Took bad.example off the list. The list still has 1 subdomain of it."
    );
    assert_eq!(
        unblock("a.bad.example"),
        "a.bad.example was off the list already."
    );
}

#[test]
fn a_domain_is_removed_only_after_a_question() {
    let server = Server::start(Store::Sqlite);
    let (session, path) = (Session::admin(&server), "/admin/domains");
    for _ in 0..2 {
        let added = session.post(path, &[("host", "go.example"), ("home_url", "example.com")]);
        assert!(Session::notice(&added).starts_with("go.example is registered."));
    }
    assert_page(
        &session.post(path, &[("host", "go.example")]),
        409,
        &["registered already"],
    );

    let question = session.post(path, &[("domain", "go.example"), ("action", "remove")]);
    assert_page(&question, 200, &["Remove go.example?", "0 links"]);
    assert_eq!(
        server.get("/api/v1/domains")["domains"][1]["host"],
        "go.example"
    );
    let form = Form::on(&question, "id=\"confirm\"");
    for notice in ["Removed go.example.", "That domain was removed already."] {
        assert_eq!(Session::notice(&session.submit(path, &form)), notice);
    }
}
