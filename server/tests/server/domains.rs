//! Several domains on one installation.

use crate::support::*;

on_both_stores!(
    each_domain_has_its_own_codes_and_fallbacks,
    a_domain_goes_only_once_it_is_empty
);

const DOMAINS: &str = "/api/v1/domains";

fn each_domain_has_its_own_codes_and_fallbacks(store: Store) {
    let [first, second] = store.two_nodes("");
    let domain = json!({"host": "Go.Example", "home_url": page("home"), "not_found_url": page("lost"), "expired_url": page("over")});
    assert_eq!(
        first.api("POST", DOMAINS, domain).json(201)["host"],
        "go.example"
    );
    let link = second
        .api(
            "POST",
            LINKS,
            json!({"url": page("go"), "code": "a", "domain": "go.example"}),
        )
        .json(201);
    assert_eq!(link["short_url"], "https://go.example/a");
    first.create(json!({"url": page("default"), "code": "a"}));
    let generated = first.create(json!({"url": page("generated"), "domain": "go.example"}));
    first.create(json!({"url": page(1), "code": "off", "domain": "go.example", "enabled": false}));

    for (host, path, outcome) in [
        ("GO.example.:443", "/a", Ok(page("go"))),
        ("s.example", "/a", Ok(page("default"))),
        ("unknown.example", "/a", Ok(page("default"))),
        (
            "go.example",
            &format!("/{generated}"),
            Ok(page("generated")),
        ),
        ("s.example", &format!("/{generated}"), Err(404)),
        ("go.example", "/", Ok(page("home"))),
        ("go.example", "/none", Ok(page("lost"))),
        ("go.example", "/off", Ok(page("over"))),
        ("s.example", "/", Err(404)),
    ] {
        assert_eq!(
            second.browse(path, &[("Host", host)]),
            outcome,
            "{host}{path}"
        );
    }
    assert_eq!(
        second
            .request("GET", "/none", &[("Host", "go.example")], "")
            .status,
        404,
        "a program gets the status"
    );
    assert_eq!(
        (
            first.codes("domain=go.example").len(),
            first.codes("domain=s.example").len()
        ),
        (3, 1)
    );
    assert_eq!(
        first
            .edit("a?domain=go.example", json!({"title": "Go"}))
            .json(200)["url"],
        page("go")
    );

    first
        .api(
            "PATCH",
            &format!("{DOMAINS}/s.example"),
            json!({"home_url": "example.com/start"}),
        )
        .json(200);
    let changed = first
        .api(
            "PATCH",
            &format!("{DOMAINS}/go.example"),
            json!({"not_found_url": null}),
        )
        .json(200);
    assert_eq!(
        (&changed["home_url"], &changed["not_found_url"]),
        (&json!(page("home")), &Value::Null)
    );
    second.restart(None);
    assert_eq!(
        (
            second.follow(""),
            second.browse("/none", &[("Host", "go.example")])
        ),
        (Ok(page("start")), Err(404))
    );
}

fn a_domain_goes_only_once_it_is_empty(store: Store) {
    let (server, path) = (Server::start(store), format!("{DOMAINS}/go.example"));
    let register = || server.api("POST", DOMAINS, json!({"host": "go.example"}));
    register().json(201);
    register().assert_problem(409, "registered already");
    server.create(json!({"url": page(1), "code": "a", "domain": "go.example"}));
    server
        .api("DELETE", &path, Value::Null)
        .assert_problem(409, "still has links");
    server
        .api("DELETE", &format!("{DOMAINS}/s.example"), Value::Null)
        .assert_problem(409, "--base-url");

    server
        .api("DELETE", &format!("{LINKS}?domain=go.example"), Value::Null)
        .json(200);
    assert_eq!(server.api("DELETE", &path, Value::Null).status, 204);
    assert_eq!(server.get(DOMAINS)["domains"].as_array().unwrap().len(), 1);
    server
        .api(
            "POST",
            LINKS,
            json!({"url": page(1), "domain": "go.example"}),
        )
        .assert_problem(400, "domain: ");
    register().json(201);
    assert_eq!(server.browse("/a", &[("Host", "go.example")]), Err(410));
}

#[test]
fn fallbacks_pass_the_checks_of_any_target() {
    let server = Server::start(Store::Sqlite);
    for (domain, cause) in [
        (json!({"host": "https://go.example"}), "host: "),
        (
            json!({"host": "go.example", "home_url": "https://S.EXAMPLE:443/a"}),
            "home_url: points at this shortener",
        ),
        (
            json!({"host": "go.example", "not_found_url": "go.example/a"}),
            "not_found_url: points at this shortener",
        ),
        (
            json!({"host": "go.example", "expired_url": "javascript:1"}),
            "expired_url: uses `javascript:`",
        ),
    ] {
        server
            .api("POST", DOMAINS, domain)
            .assert_problem(400, cause);
    }
    server
        .api("POST", DOMAINS, json!({"host": "go.example"}))
        .json(201);
    server
        .api("POST", LINKS, json!({"url": "http://go.example/a"}))
        .assert_problem(400, "loop");
}

#[test]
fn the_base_url_cannot_move_onto_a_registered_domain() {
    let node = hopwire_rigs::Node::start(BINARY);
    let (key, mut connection) = (
        [("X-Api-Key", node.admin_key())],
        Connection::open(node.address()).unwrap(),
    );
    connection
        .request("POST", DOMAINS, &key, br#"{"host": "go.example"}"#)
        .unwrap()
        .json(201);
    node.stop();
    let moved = hopwire_rigs::Options::new().args(["--base-url=https://go.example"]);
    assert!(
        node.try_start_again_with(&moved)
            .unwrap_err()
            .output
            .contains("is a registered domain")
    );
}
