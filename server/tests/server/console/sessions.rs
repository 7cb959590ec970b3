//! Who gets in, and what they may do.

use hopwire_rigs::{Options, Postgres, Relay, wait_until};
use jiff::{SignedDuration, Timestamp};

use super::{SAME_ORIGIN, Session, assert_page, encoded, sign_in};
use crate::support::*;

on_both_stores!(
    a_session_works_on_every_node_and_ends_with_its_key,
    signing_out_ends_every_copy_even_at_the_rate_limit,
    a_key_keeps_only_its_newest_sessions
);

fn signing_out_ends_every_copy_even_at_the_rate_limit(store: Store) {
    let [first, second] = store.two_nodes("");
    let key = first.create_key(json!({"name": "slow", "rate_limit": "2/1h"}));
    let [session, elsewhere] = [(); 2].map(|()| Session::of(&first, &key));
    let copy = Session {
        server: &second,
        cookie: session.cookie.clone(),
    };
    assert!(copy.is_signed_in());
    let refused = session.post("/admin", &[("url", &page("typed"))]);
    assert_page(&refused, 429, &["Send it again", &page("typed")]);
    for _ in 0..2 {
        assert_eq!(session.post("/admin/sign-out", &[]).status, 303);
    }
    assert!(!copy.is_signed_in() && elsewhere.is_signed_in());
}

fn a_key_keeps_only_its_newest_sessions(store: Store) {
    let server = Server::start(store);
    let other = Session::of(&server, &server.create_key(json!({"name": "other"})));
    let sessions = Vec::from_iter((0..101).map(|_| Session::admin(&server)));
    assert!(!sessions[0].is_signed_in());
    assert!(sessions[1].is_signed_in() && other.is_signed_in());
}

#[test]
fn a_session_outlasts_a_restart_but_not_its_keys_expiry_or_a_new_admin_key() {
    let server = Server::start(Store::Sqlite);
    let end = Timestamp::now() + SignedDuration::from_secs(5);
    let brief = server.create_key(json!({"name": "brief", "expires_at": end}));
    let (brief, admin) = (Session::of(&server, &brief), Session::admin(&server));
    let named = Session::of(&server, &server.create_key(json!({"name": "named"})));
    server.restart(None);
    assert!(admin.is_signed_in());
    wait_until("the key expires", || !brief.is_signed_in());

    assert!(server.stop().success());
    let new_key = Options::new().env("HOPWIRE_ADMIN_KEY", "another-admin-key-that-is-long-enough");
    assert!(server.try_start_again_with(&new_key).is_ok());
    assert!(!admin.is_signed_in() && named.is_signed_in());
}

#[test]
fn the_store_holds_no_cookie_and_an_outage_signs_nobody_out() {
    let postgres = Postgres::start();
    let relay = Relay::to(postgres.address());
    let flags = vec![format!("--database-url={}", postgres.url_through(&relay))];
    let server = Server::with_flags(flags, "");
    let session = Session::admin(&server);
    let stored =
        postgres.sql("SELECT encode(token, 'hex') || ' ' || encode(seal, 'hex') FROM sessions");
    assert_eq!(stored.split(' ').count(), 2);
    for value in stored.split(' ') {
        let cookie = format!("hopwire_session={value}");
        assert!(cookie != session.cookie && !Session { cookie, ..session }.is_signed_in());
    }

    relay.cut();
    for answer in [
        session.get("/admin"),
        session.post("/admin", &[("url", &page(1))]),
        session.post("/admin/sign-out", &[]),
    ] {
        assert_page(&answer, 503, &["again"]);
        assert_eq!(answer.header("set-cookie"), None);
    }
    relay.restore();
    wait_until("the session works again", || session.is_signed_in());

    postgres.sql("UPDATE sessions SET expires_at = 1");
    assert!(!session.is_signed_in());
    assert!(Session::admin(&server).is_signed_in());
    assert_eq!(postgres.sql("SELECT count(*) FROM sessions"), "1");
}

#[test]
fn a_creator_sees_only_what_its_own_post_was_given() {
    let server = Server::start(Store::Sqlite);
    let [editor, creator] = ["editor", "creator"]
        .map(|role| server.create_key(json!({"name": role, "role": role, "owner": "sales"})));
    let secret = json!({"url": page(1), "code": "secret"});
    server.api_as(&editor, "POST", LINKS, secret).json(201);
    let [session, other] = [(); 2].map(|()| Session::of(&server, &creator));
    let answer = session.post("/admin", &[("url", &page(2)), ("code", "mine")]);
    let made = answer.header("location").unwrap();
    let qr = made.replace("?made=", "/link/qr?link=");
    assert_page(
        &session.get(made),
        200,
        &["https://s.example/mine", &qr.replace('&', "&#38;")],
    );
    assert_eq!(session.get(&qr).status, 200);

    for (session, code) in [
        (&session, "secret"),
        (&session, "unknown"),
        (&other, "mine"),
    ] {
        let list = session.get(&made.replace("mine", code));
        assert!(list.status == 200 && !list.text().contains("Your short link"));
        assert_eq!(session.get(&qr.replace("mine", code)).status, 403);
    }
}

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

    let cookie = Session::of(&server, &other).cookie;
    for cookie in [
        format!("{cookie}00"),
        format!("hopwire_session={}", "0".repeat(64)),
        cookie[..cookie.len() - 2].into(),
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
        let session = Session::admin(&server);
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
