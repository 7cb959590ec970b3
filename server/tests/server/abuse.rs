//! Stopping many links at once.

use hopwire_rigs::wait_until;

use crate::support::*;

on_both_stores!(
    a_blocked_host_stops_its_links_on_every_node,
    a_block_takes_a_new_reason_and_tells_of_its_parent,
    a_tag_or_title_disables_and_deletes_in_bulk
);

fn a_block_takes_a_new_reason_and_tells_of_its_parent(store: Store) {
    let (server, blocks) = (Server::start(store), "/api/v1/blocked-hosts");
    let hosts = ["bad.example", "www.bad.example"];
    for (given, kept) in [
        (Some("Spam"), "Spam"),
        (Some("Phishing"), "Phishing"),
        (None, "Phishing"),
    ] {
        server
            .api("POST", blocks, json!({"hosts": hosts, "reason": given}))
            .json(201);
        assert_eq!(server.get(blocks)["blocked_hosts"][1]["reason"], kept);
    }
    let lift = |host| server.api("DELETE", &format!("{blocks}/{host}"), Value::Null);
    let answer = lift(hosts[1]);
    assert_eq!(
        (answer.status, answer.header("still-blocked-by")),
        (204, Some(hosts[0]))
    );
    lift(hosts[1]).assert_problem(404, "but bad.example is");
    assert_eq!(lift(hosts[0]).header("still-blocked-by"), None);
}

fn a_blocked_host_stops_its_links_on_every_node(store: Store) {
    let ([first, second], blocks) = (store.two_nodes(""), "/api/v1/blocked-hosts");
    let (direct, by_rule) = (
        json!({"url": "https://www.bad.example/a"}),
        json!({"url": page(1), "rules": [{"device": "tv", "url": "bad.example"}]}),
    );
    let codes = [first.create(direct.clone()), first.create(by_rule.clone())];
    let innocent = first.create(json!({"url": "https://notbad.example/"}));
    first
        .api(
            "PATCH",
            "/api/v1/domains/s.example",
            json!({"home_url": "bad.example"}),
        )
        .json(200);
    assert!(codes.iter().all(|code| second.follow(code).is_ok()));

    first
        .api(
            "POST",
            blocks,
            json!({"host": "BAD.example", "hosts": ["worse.example"], "reason": "Phishing"}),
        )
        .json(201);
    assert_eq!(
        (first.follow(&codes[0]), first.follow("")),
        (Err(410), Err(404))
    );
    wait_until("the block", || {
        codes.iter().all(|code| second.follow(code) == Err(410))
    });
    assert!(second.follow(&innocent).is_ok());
    assert_eq!(
        second.get(&format!("{LINKS}/{}", codes[1]))["blocked"],
        true
    );
    second
        .api("POST", LINKS, direct)
        .assert_problem(400, "url: www.bad.example is blocked");
    second
        .edit(&innocent, by_rule)
        .assert_problem(400, "rules[0].url: bad.example is blocked");
    first
        .api(
            "POST",
            blocks,
            json!({"hosts": ["a.example", "*.b.example"]}),
        )
        .assert_problem(400, "hosts[1]: ");
    assert_eq!(
        second.get(blocks)["blocked_hosts"]
            .as_array()
            .unwrap()
            .len(),
        2
    );

    assert_eq!(
        first
            .api("DELETE", &format!("{blocks}/bad.example"), Value::Null)
            .status,
        204
    );
    assert!(codes.iter().all(|code| first.follow(code).is_ok()));
    wait_until("the block to be lifted", || {
        second.follow(&codes[0]).is_ok()
    });
}

fn a_tag_or_title_disables_and_deletes_in_bulk(store: Store) {
    let server = Server::start(store);
    let sale = Vec::from_iter(
        server
            .create_all((0..1_100).map(|n| json!({"url": page(n), "tags": ["sale"]})))
            .iter()
            .map(code_of),
    );
    let titled = server.create(json!({"url": page(1), "title": "Old Été plan"}));
    let kept = server.create(json!({"url": page("été"), "tags": ["sales"], "title": "sale"}));
    let bulk = |method, filter, body| server.api(method, &format!("{LINKS}?{filter}"), body);

    for (enabled, outcome) in [(false, Err(410)), (true, Ok(page(0)))] {
        assert_eq!(
            bulk("PATCH", "tag=sale", json!({"enabled": enabled})).json(200)["links"],
            1_100
        );
        assert_eq!(server.follow(&sale[0]), outcome);
    }
    for filter in ["", "tag=", "q=+"] {
        bulk("DELETE", filter, Value::Null).assert_problem(400, "name the links");
    }
    assert_eq!(server.codes("title=%C3%A9t%C3%A9"), [titled]);
    assert_eq!(
        bulk("DELETE", "title=%C3%A9t%C3%A9", Value::Null).json(200)["links"],
        1
    );
    assert_eq!(
        bulk("DELETE", "tag=sale", Value::Null).json(200)["links"],
        1_100
    );
    assert_eq!(server.codes(""), [kept]);
}
