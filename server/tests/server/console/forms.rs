//! What forms and filters do, without a browser.

use super::{Session, assert_page};
use crate::support::*;

on_both_stores!(
    links_are_listed_by_state,
    a_search_finds_the_newest_matches_however_old
);

fn links_are_listed_by_state(store: Store) {
    let server = Server::start(store);
    let (past, future) = ("2020-01-01T00:00:00.5Z", "2090-01-01T00:00:00Z");
    let odd_rule =
        json!([{"query": {"expires_at": past, "disabled": "\0\\u0000"}, "url": page(2)}]);
    for (code, mut link) in [
        ("plain", json!({})),
        (
            "running",
            json!({"starts_at": past, "expires_at": future, "max_clicks": 2}),
        ),
        (
            "odd",
            json!({"title": "\"disabled\":true", "rules": odd_rule}),
        ),
        ("soon", json!({"starts_at": future})),
        ("over", json!({"expires_at": past})),
        ("spent", json!({"max_clicks": 1})),
        ("off", json!({"enabled": false, "expires_at": past})),
    ] {
        (link["url"], link["code"]) = (page(1).into(), code.into());
        server.create(link);
    }
    assert!(
        ["/running", "/spent"]
            .iter()
            .all(|path| server.browse(path, &[]).is_ok())
    );
    let session = Session::admin(&server);
    for (state, codes, badges) in [
        ("active", &["odd", "running", "plain"][..], &[][..]),
        ("scheduled", &["soon"], &[">Scheduled</span>"]),
        (
            "expired",
            &["spent", "over"],
            &[">Used up</span>", ">Expired</span>"],
        ),
        ("disabled", &["off"], &[">Disabled</span>"]),
    ] {
        assert_eq!(server.codes(&format!("state={state}")), codes);
        let list = session.get(&format!("/admin?state={state}"));
        assert_page(&list, 200, badges);
        assert_eq!(list.text().matches("data-state=").count(), badges.len());
    }
    assert_page(&session.get("/admin?state=lost"), 400, &["aria-invalid"]);
}

fn a_search_finds_the_newest_matches_however_old(store: Store) {
    let server = Server::start(store);
    let three = |name| {
        [1, 2, 3].map(|number| server.create(json!({"url": page(format!("{name}/{number}"))})))
    };
    let early = three("early");
    server.create_all((0..10_000).map(|number| json!({"url": page(number)})));
    let late = three("late");
    // A generated code may spell a word, but has no dot or slash.
    for (text, newest) in [("EXAMPLE.", &late), ("late/", &late), ("Early/", &early)] {
        let first = server.get(&format!("{LINKS}?q={text}&limit=2"));
        assert_eq!(
            [&first["links"][0], &first["links"][1]].map(code_of),
            [&*newest[2], &newest[1]]
        );
        let cursor = first["next_cursor"].as_str().unwrap();
        assert_eq!(
            server.codes(&format!("q={text}&limit=1&cursor={cursor}")),
            newest[..1]
        );
    }
}

#[test]
fn domains_and_blocked_hosts_are_managed() {
    let server = Server::start(Store::Sqlite);
    let session = Session::admin(&server);
    let refused = session.post(
        "/admin/domains",
        &[("host", "go.example"), ("home_url", "javascript:1")],
    );
    assert_page(
        &refused,
        400,
        &[
            r#"value="go.example""#,
            r#"name="home_url" placeholder="https://example.com" aria-invalid"#,
        ],
    );
    assert_eq!(
        session
            .post("/admin/domains", &[("host", "go.example")])
            .status,
        303
    );
    assert_eq!(
        session
            .post(
                "/admin/domains",
                &[("domain", "go.example"), ("home_url", &page("home"))]
            )
            .status,
        303
    );
    assert_eq!(
        server.browse("/", &[("Host", "go.example")]),
        Ok(page("home"))
    );

    session.post(
        "/admin",
        &[
            ("url", &page(1)),
            ("domain", "go.example"),
            ("code", "café+"),
        ],
    );
    let visit = || server.browse("/caf%C3%A9+", &[("Host", "go.example")]);
    assert_eq!(visit(), Ok(page(1)));
    assert_page(
        &session.get("/admin"),
        200,
        &["/admin/link?link=go.example%2Fcaf%C3%A9%2B"],
    );
    assert_page(
        &session.get("/admin/link?link=go.example%2Fcaf%C3%A9%2B"),
        200,
        &[&page(1)],
    );
    assert_page(
        &session.get("/admin?q=https://go.example/caf%25C3%25A9"),
        200,
        &["café+</a>"],
    );
    server.create(json!({"url": page(2), "code": "café+2", "domain": "go.example"}));
    let exact = session.get("/admin?q=https://go.example/caf%25C3%25A9%2B");
    assert!(exact.text().contains("café+</a>") && !exact.text().contains("café+2"));
    let removal = session.post(
        "/admin/domains",
        &[("domain", "go.example"), ("action", "remove")],
    );
    assert_page(&removal, 409, &["still has links (2)"]);

    assert_page(
        &session.post("/admin/blocked", &[("hosts", "example.com\r\nbad/host")]),
        400,
        &["“bad/host”: expected a host"],
    );
    session.post(
        "/admin/blocked",
        &[
            ("hosts", "example.com\r\nexample.org\r\n"),
            ("confirmed", "on"),
        ],
    );
    assert_eq!(visit(), Err(410));
    session.post("/admin/blocked", &[("unblock", "example.com")]);
    assert_eq!(visit(), Ok(page(1)));
}

#[test]
fn ranges_follow_the_users_zone() {
    let server = Server::start(Store::Sqlite);
    let mut session = Session::admin(&server);
    session.cookie += "; hopwire_zone=Asia%2FKathmandu";
    let csv = session.get("/admin/overview?from=2024-03-01&to=2024-03-05&csv=1");
    assert_page(
        &csv,
        200,
        &["total,2024-02-29T18:15:00Z/2024-03-05T18:15:00Z"],
    );
    for range in ["24h", "7d", "30d", "90d", "12m", "all"] {
        assert_page(
            &session.get(&format!("/admin/overview?range={range}")),
            200,
            &["No clicks in this range"],
        );
    }
    for query in [
        "from=2024-03-05&to=2024-03-01",
        "from=soon",
        "from=0001-01-01",
        "from=2024-01-01&to=9999-01-01",
    ] {
        assert_page(
            &session.get(&format!("/admin/overview?{query}")),
            400,
            &["aria-invalid"],
        );
    }
}

#[test]
fn the_reference_has_every_operation() {
    let server = Server::start(Store::Sqlite);
    let (document, reference) = (
        server.get("/api/openapi.json"),
        Session::admin(&server).get("/admin/api"),
    );
    for (path, methods) in document["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            assert_page(
                &reference,
                200,
                &[&format!(
                    "{}</span><code>{path}</code>",
                    method.to_uppercase()
                )],
            );
        }
    }
}

#[test]
fn operations_show_a_service_that_is_down() {
    let redis = hopwire_rigs::Redis::start();
    let settings = format!("redis_url = '{}'\nredis_timeout = '30s'", redis.url());
    let server = Server::with_settings(Store::Postgres, &settings);
    let session = Session::admin(&server);
    let operations = || session.get("/admin/operations");
    assert_page(
        &operations(),
        200,
        &["Postgres", "Lag of this node", "In Redis"],
    );
    assert!(!operations().text().contains(">Down<"));
    redis.kill();
    hopwire_rigs::wait_until("Redis shows as down", || {
        operations().text().contains(">Down<")
    });
    assert_page(
        &operations(),
        200,
        &["No answer", "Redis cannot be reached."],
    );
}

#[cfg(feature = "kafka")]
#[test]
fn operations_show_what_waits_for_kafka() {
    let nobody = hopwire_rigs::Port::reserve();
    let settings = format!("kafka_brokers = '{}'", nobody.address());
    let server = Server::with_settings(Store::Sqlite, &settings);
    server.create(json!({"url": page(1)}));
    let session = Session::admin(&server);
    hopwire_rigs::wait_until("the batch shows", || {
        session
            .get("/admin/operations")
            .text()
            .contains("Batches behind</dt><dd>1<")
    });
}
