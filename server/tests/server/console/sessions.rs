//! Who gets in, and what they may do.

use hopwire_services::wait_until;

use super::{SAME_ORIGIN, Session, assert_page, encoded, sign_in};
use crate::support::*;

on_both_stores!(a_session_works_on_every_node_and_ends_with_its_key);

fn a_session_works_on_every_node_and_ends_with_its_key(store: Store) {
    let [first, second] = store.two_nodes("");
    for (name, method, ending) in [("revoked", "DELETE", ""), ("rotated", "POST", "/rotate")] {
        let key = first
            .api("POST", "/api/v1/keys", json!({"name": name}))
            .json(201);
        let session = Session {
            server: &second,
            ..Session::of(&first, key["key"].as_str().unwrap())
        };
        assert!(session.is_signed_in());
        first.api(
            method,
            &format!("/api/v1/keys/{}{ending}", key["id"]),
            Value::Null,
        );
        wait_until("the session ends", || !session.is_signed_in());
    }
}

#[test]
fn a_cookie_opens_the_console_and_nothing_else() {
    let server = Server::start(Store::Sqlite);
    let answer = sign_in(&server, &[("key", server.admin_key())]);
    let cookie = answer.header("set-cookie").unwrap();
    assert!(
        ["HttpOnly", "SameSite=Lax", "Secure", "Path=/admin"]
            .iter()
            .all(|part| cookie.contains(part))
    );
    assert!(!cookie.contains(server.admin_key()));

    let session = Session::admin(&server);
    assert_eq!(session.get(LINKS).status, 401);
    let value = session.cookie.split_once('=').unwrap().1;
    assert_eq!(server.api_as(value, "GET", LINKS, Value::Null).status, 401);
    let other = server.create_key(json!({"name": "viewer", "role": "viewer"}));
    for key in ["", value, &other] {
        assert_page(
            &session.post("/admin/keys", &[("name", "mine"), ("key", key)]),
            403,
            &["aria-invalid"],
        );
    }
    assert_eq!(
        server.get("/api/v1/keys")["keys"].as_array().unwrap().len(),
        1
    );

    // Another key's number, a later end, and no signature.
    let cookie = Session::of(&server, &other).cookie;
    for cookie in [
        cookie.replacen("=2x", "=0x", 1),
        cookie.replacen('x', "x1", 1),
        cookie[..cookie.len() - 64].into(),
    ] {
        assert!(
            !Session {
                server: &server,
                cookie
            }
            .is_signed_in()
        );
    }
}

#[test]
fn signing_in_leads_back_into_the_console_and_is_limited() {
    let server = Server::start(Store::Sqlite);
    assert_eq!(
        server.visit("/admin/keys?a=b").header("location"),
        Some("/admin/sign-in?next=%2Fadmin%2Fkeys%3Fa%3Db")
    );
    for (next, location) in [
        ("/admin/keys", "/admin/keys"),
        ("//example.com", "/admin"),
        ("/admin/%2e%2e/short", "/admin"),
        ("https://example.com/admin/\r\nkeys", "/admin/keys"),
    ] {
        let answer = sign_in(&server, &[("key", server.admin_key()), ("next", next)]);
        assert_eq!(answer.header("location"), Some(location));
    }
    let wrong = sign_in(&server, &[("key", "not-the-key")]);
    assert_page(&wrong, 403, &["This key is not known"]);
    assert!(!wrong.text().contains("not-the-key"));
    assert!((0..40).any(|_| sign_in(&server, &[("key", "wrong")]).status == 429));
}

#[test]
fn only_our_own_pages_may_post() {
    let server = Server::start(Store::Sqlite);
    let session = Session::admin(&server);
    for (headers, status) in [
        (&[("Sec-Fetch-Site", "cross-site")][..], 403),
        (
            &[
                ("Sec-Fetch-Site", "same-site"),
                ("Origin", "https://s.example"),
            ],
            403,
        ),
        (&[("Origin", "https://other.example")], 403),
        (&[("Origin", "null")], 403),
        (&[], 403),
        (&[SAME_ORIGIN], 303),
        (
            &[
                ("Origin", "http://node.example:8080"),
                ("Host", "node.example:8080"),
            ],
            303,
        ),
        (
            &[("Origin", "https://s.example"), ("Host", "upstream")],
            303,
        ),
    ] {
        let headers = [headers, &[("Cookie", &session.cookie)]].concat();
        for path in ["/admin", "/admin/sign-in"] {
            let answer = server.request(
                "POST",
                path,
                &headers,
                encoded(&[("url", &page(1)), ("key", server.admin_key())]),
            );
            assert_eq!(answer.status, status, "{path} {headers:?}");
            assert!(
                answer
                    .header("content-security-policy")
                    .unwrap()
                    .starts_with("default-src 'none'")
            );
        }
    }
}

#[test]
fn each_role_gets_its_own_pages() {
    let server = Server::start(Store::Sqlite);
    server.create(json!({"url": page("private"), "code": "theirs"}));
    let sessions = ["editor", "viewer", "creator"].map(|role| {
        Session::of(
            &server,
            &server.create_key(json!({"name": role, "role": role})),
        )
    });
    let link = ("link", "s.example/theirs");
    for (path, statuses) in [
        ("/admin", [200, 200, 200]),
        ("/admin/api", [200, 200, 200]),
        ("/admin/link", [403, 200, 403]),
        ("/admin/link/qr", [403, 200, 403]),
        ("/admin/link/history", [403, 200, 403]),
        ("/admin/link/edit", [403, 403, 403]),
        ("/admin/overview", [403, 200, 403]),
        ("/admin/operations", [403, 200, 403]),
        ("/admin/keys", [403, 403, 403]),
        ("/admin/domains", [403, 403, 403]),
        ("/admin/blocked", [403, 403, 403]),
        ("/admin/export", [403, 403, 403]),
    ] {
        let pages = sessions
            .each_ref()
            .map(|session| session.get(&format!("{path}?{}", encoded(&[link, ("made", link.1)]))));
        assert_eq!(pages.each_ref().map(|page| page.status), statuses, "{path}");
        assert!(
            [0, 2]
                .iter()
                .all(|&role| !pages[role].text().contains("example.com/private")),
            "{path}"
        );
    }
    for (path, statuses) in [
        ("/admin", [303, 403, 303]),
        ("/admin/links", [403, 403, 403]),
        ("/admin/link/edit", [403, 403, 403]),
        ("/admin/operations", [403, 403, 403]),
        ("/admin/import", [403, 403, 403]),
    ] {
        let fields = [
            link,
            ("url", "example.com"),
            ("action", "delete"),
            ("revision", "0"),
        ];
        assert_eq!(
            sessions
                .each_ref()
                .map(|session| session.post(path, &fields).status),
            statuses,
            "{path}"
        );
    }
    assert_eq!(server.follow("theirs"), Ok(page("private")));
}

#[test]
fn a_large_body_needs_a_session() {
    let server = Server::start(Store::Sqlite);
    let mut connection = server.connect();
    connection
        .send("POST /admin/import HTTP/1.1\r\nHost: s.example\r\nContent-Length: 1000000\r\n\r\n")
        .unwrap();
    connection.read().unwrap().assert_problem(401, "sign in");
    let fields = [("url", "example.com"), ("padding", &"x".repeat(1_000_000))];
    assert_eq!(Session::admin(&server).post("/admin", &fields).status, 303);
}
