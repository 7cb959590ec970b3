//! Nobody is given someone else's link: not a visitor, and not a caller.

use crate::clicks::{click_many, reach, stats_of};
use crate::support::*;

on_both_stores!(
    a_host_never_shows_another_domains_link,
    only_an_admins_link_answers_for_a_site_file_and_none_under_well_known,
    a_repeated_request_does_not_get_the_link_that_took_its_code,
    a_receipt_holds_no_quick_hash_of_a_password,
    a_reused_link_shows_its_clicks_only_to_those_who_may_read_it,
);

fn post(server: &Server, key: &str, idempotency_key: &str, body: &Value) -> Response {
    let headers = [("X-Api-Key", key), ("Idempotency-Key", idempotency_key)];
    server.request("POST", LINKS, &headers, body.to_string())
}

fn a_host_never_shows_another_domains_link(store: Store) {
    let server = Server::start(store);
    server.create(json!({"url": page("default"), "code": "menu"}));
    for host in [
        "go.example",
        "www.shop.example",
        "both.example",
        "www.both.example",
        "old.example",
    ] {
        let domain = json!({"host": host, "home_url": page("home")});
        server.api("POST", "/api/v1/domains", domain).json(201);
        if host != "old.example" {
            server.create(json!({"url": page(host), "code": "menu", "domain": host}));
        }
    }
    assert_eq!(
        server
            .api("DELETE", "/api/v1/domains/old.example", Value::Null)
            .status,
        204
    );
    let visit = |host, path| server.browse(path, &[("Host", host)]);
    for (host, outcome) in [
        ("WWW.go.example:443", Ok("go.example")),
        ("shop.example", Ok("www.shop.example")),
        ("both.example", Ok("both.example")),
        ("www.both.example", Ok("www.both.example")),
        ("www.s.example", Ok("default")),
        ("127.0.0.1", Ok("default")),
        ("old.example", Err(410)),
        ("www.old.example", Err(410)),
    ] {
        assert_eq!(visit(host, "/menu"), outcome.map(page), "{host}");
    }
    assert_eq!(visit("old.example", "/"), Err(410));
    let on_old = json!({"url": page("again"), "code": "menu", "domain": "old.example"});
    server
        .api("POST", LINKS, on_old.clone())
        .assert_problem(400, "not registered");
    server
        .api("POST", "/api/v1/domains", json!({"host": "old.example"}))
        .json(201);
    server.create(on_old);
    assert_eq!(visit("www.old.example", "/menu"), Ok(page("again")));
}

fn only_an_admins_link_answers_for_a_site_file_and_none_under_well_known(store: Store) {
    let server = Server::start(store);
    let editor = server.create_key(json!({"name": "editor"}));
    let link = |code| json!({"url": page(code), "code": code, "forward_path": true});
    let as_editor = |code| server.api_as(&editor, "POST", LINKS, link(code));
    as_editor(".well-known").assert_problem(400, "the whole domain");
    server
        .api("POST", LINKS, link(".well-known"))
        .assert_problem(400, "the whole domain");
    as_editor("robots.txt").assert_problem(403, "only an admin");
    as_editor("favicon.ico").assert_problem(403, "only an admin");
    server.create(link("favicon.ico"));

    // As the first release let an editor make them.
    for (made, code) in [("one", ".well-known"), ("two", "robots.txt")] {
        as_editor(made).json(201);
        for table in ["links", "aliases"] {
            server.sql(&format!(
                "UPDATE {table} SET code = '{code}' WHERE code = '{made}'"
            ));
        }
    }
    server.restart(None);
    for path in [
        ".well-known/acme-challenge/token",
        "%2Ewell-known/x",
        ".well-known",
        ".well-known/",
        "robots.txt",
        "Robots.txt",
    ] {
        assert_eq!(server.follow(path), Err(404), "{path}");
    }
    assert_eq!(server.follow("favicon.ico"), Ok(page("favicon.ico")));
    for code in [".well-known", "robots.txt"] {
        assert_eq!(server.delete(code).status, 204);
    }
    server.create(link("robots.txt"));
    assert_eq!(server.follow("robots.txt"), Ok(page("robots.txt")));
}

fn a_repeated_request_does_not_get_the_link_that_took_its_code(store: Store) {
    let server = Server::start(store);
    let app = server.create_key(json!({"name": "app", "role": "creator"}));
    let own = json!({"url": page("own"), "code": "menu"});
    post(&server, &app, "k", &own).json(201);
    assert_eq!(server.delete("menu").status, 204);
    let admins = json!({"url": page("secret"), "code": "menu"});
    post(&server, server.admin_key(), "k", &admins).json(201);

    post(&server, &app, "k", &own).assert_problem(410, "has been deleted");
    assert_eq!(
        post(&server, server.admin_key(), "k", &admins).json(200)["url"],
        page("secret")
    );
}

fn a_receipt_holds_no_quick_hash_of_a_password(store: Store) {
    let server = Server::start(store);
    let link = |password| json!({"url": page(1), "password": password});
    let send = |password| post(&server, server.admin_key(), "k", &link(password));
    let code = code_of(&send("open sesame").json(201));
    let quick = xxhash_rust::xxh3::xxh3_64(link("open sesame").to_string().as_bytes());
    let stored: i64 = server.sql("SELECT request FROM receipts").parse().unwrap();
    assert_ne!(stored as u64, quick);
    assert_eq!(code_of(&send("open sesame").json(200)), code);
    send("another").assert_problem(422, "another body");
}

fn a_reused_link_shows_its_clicks_only_to_those_who_may_read_it(store: Store) {
    let server = Server::with_settings(store, "allow_anonymous = true");
    let key = |role| server.create_key(json!({"name": role, "role": role, "owner": "team"}));
    let (creator, editor, link) = (key("creator"), key("editor"), json!({"url": page(1)}));
    let anonymously = || server.request("POST", LINKS, &[], link.to_string());
    for made in [
        server.api_as(&creator, "POST", LINKS, link.clone()),
        anonymously(),
    ] {
        let code = code_of(&made.json(201));
        click_many(&server, &code, 2);
        reach(&server, &stats_of(&code), "clicks", 2);
    }
    let again = |key| server.api_as(key, "POST", LINKS, link.clone()).json(200);
    assert_eq!(again(&editor)["clicks"], 2);
    assert_eq!(again(&creator).get("clicks"), None);
    assert_eq!(anonymously().json(200).get("clicks"), None);
    let batch = server.api_as(
        &creator,
        "POST",
        &format!("{LINKS}/batch"),
        json!({"links": [link]}),
    );
    let reused = &batch.json(200)["results"][0];
    assert_eq!(
        (&reused["url"], reused.get("clicks")),
        (&json!(page(1)), None)
    );
}

#[test]
fn a_key_that_another_node_has_just_made_may_send_a_large_body() {
    let [first, second] = Store::Postgres.two_nodes("");
    for n in 0..10 {
        let key = first.create_key(json!({"name": n.to_string()}));
        let body = json!({"url": page(n)}).to_string() + &" ".repeat(100_000);
        second
            .request("POST", LINKS, &[("X-Api-Key", &key)], body)
            .json(201);
    }
}
