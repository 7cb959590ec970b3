//! Keys, owners and roles.

use std::collections::BTreeSet;

use hopwire_rigs::wait_until;

use crate::support::*;

on_both_stores!(
    an_editor_reaches_only_its_owners_links,
    a_key_works_everywhere_until_it_is_rotated_or_revoked,
    history_shows_who_changed_what
);

const KEYS: &str = "/api/v1/keys";

#[test]
fn every_route_admits_exactly_its_roles() {
    // Beside admins: editors, creators and viewers.
    let table = [
        ("GET /api/v1/links", "ev"),
        ("POST /api/v1/links", "ec"),
        ("PATCH /api/v1/links", "e"),
        ("DELETE /api/v1/links", "e"),
        ("POST /api/v1/links/batch", "ec"),
        ("GET /api/v1/links/{code}", "ev"),
        ("PATCH /api/v1/links/{code}", "e"),
        ("DELETE /api/v1/links/{code}", "e"),
        ("GET /api/v1/links/{code}/history", "ev"),
        ("GET /api/v1/links/{code}/qr", "ev"),
        ("GET /api/v1/links/{code}/stats", "ev"),
        ("POST /api/v1/import", ""),
        ("GET /api/v1/export", ""),
        ("GET /api/v1/stats", "v"),
        ("GET /api/v1/me", "ecv"),
        ("GET /api/v1/keys", ""),
        ("POST /api/v1/keys", ""),
        ("DELETE /api/v1/keys/{id}", ""),
        ("POST /api/v1/keys/{id}/rotate", ""),
        ("GET /api/v1/domains", "ecv"),
        ("POST /api/v1/domains", ""),
        ("PATCH /api/v1/domains/{host}", ""),
        ("DELETE /api/v1/domains/{host}", ""),
        ("GET /api/v1/blocked-hosts", ""),
        ("POST /api/v1/blocked-hosts", ""),
        ("DELETE /api/v1/blocked-hosts/{host}", ""),
        ("GET /api/v1/pool/shorturl/acquire", "ec"),
        ("POST /api/v1/pool/shorturl/acquire", "ec"),
        ("GET /api/v1/pool/shorturl/status", "v"),
        ("GET /api/v1/pool/shorturl/health", "v"),
        ("GET /api/v1/pool/shorturl/generation-stats", "v"),
        ("POST /api/v1/pool/shorturl/offer", ""),
        ("POST /api/v1/pool/shorturl/refill", ""),
        ("DELETE /api/v1/pool/shorturl/clear", ""),
        ("POST /api/v1/pool/shorturl/start", ""),
        ("POST /api/v1/pool/shorturl/stop", ""),
        ("GET /metrics", "v"),
    ];
    let server = Server::start(Store::Sqlite);
    let document = server.visit("/api/openapi.json").json(200);
    let keyed = document["paths"]
        .as_object()
        .unwrap()
        .iter()
        .flat_map(|(path, operations)| {
            let keyed = operations
                .as_object()
                .unwrap()
                .iter()
                .filter(|(_, operation)| operation.get("security").is_none());
            keyed.map(move |(method, _)| format!("{} {path}", method.to_uppercase()))
        });
    assert_eq!(
        BTreeSet::from_iter(keyed),
        BTreeSet::from_iter(table.map(|(route, _)| route.to_owned()))
    );

    for role in ["admin", "editor", "creator", "viewer"] {
        let key = server.create_key(json!({"name": format!("the {role}"), "role": role}));
        for (route, roles) in table {
            let (method, path) = route.split_once(' ').unwrap();
            let status = server
                .api_as(&key, method, &path.replace(['{', '}'], ""), Value::Null)
                .status;
            let is_allowed = role == "admin" || roles.contains(&role[..1]);
            assert!(
                if is_allowed {
                    ![401, 403].contains(&status) && status < 500
                } else {
                    status == 403
                },
                "{route} as {role}: {status}"
            );
        }
    }
}

fn an_editor_reaches_only_its_owners_links(store: Store) {
    let server = Server::start(store);
    let [sales, twin, support] = [
        ("sales", "sales"),
        ("twin", "sales"),
        ("support", "support"),
    ]
    .map(|(name, owner)| server.create_key(json!({"name": name, "owner": owner})));
    let make = |key: &str, link: Value| server.api_as(key, "POST", LINKS, link);
    make(
        &sales,
        json!({"url": page(1), "code": "ours", "tags": ["t"]}),
    )
    .json(201);
    make(
        &support,
        json!({"url": page(1), "code": "theirs", "tags": ["t"]}),
    )
    .json(201);
    let plain = [&sales, &support, &twin].map(|key| make(key, json!({"url": page(2)})).status);
    assert_eq!(plain, [201, 201, 200], "reuse stays within an owner");

    for (method, route) in [
        ("GET", ""),
        ("GET", "/stats"),
        ("GET", "/qr"),
        ("GET", "/history"),
        ("PATCH", ""),
        ("DELETE", ""),
    ] {
        let call =
            |code| server.api_as(&twin, method, &format!("{LINKS}/{code}{route}"), json!({}));
        call("theirs").assert_problem(403, "another owner");
        assert!(call("ours").status < 300);
    }
    assert_eq!(
        server.api_as(&twin, "GET", LINKS, Value::Null).json(200)["links"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    server
        .api_as(&twin, "GET", &format!("{LINKS}?owner=support"), Value::Null)
        .assert_problem(403, "owner");
    assert_eq!(
        server
            .api_as(&twin, "DELETE", &format!("{LINKS}?tag=t"), Value::Null)
            .json(200)["links"],
        0
    );
    assert_eq!(server.codes("owner=support&tag=t"), ["theirs"]);

    let retake = json!({"url": page(3), "code": "ours"});
    make(&support, retake.clone()).assert_problem(409, "taken");
    make(&sales, retake.clone()).json(201);
    server.delete("ours");
    assert_eq!(make(server.admin_key(), retake).json(201)["owner"], "admin");
}

fn a_key_works_everywhere_until_it_is_rotated_or_revoked(store: Store) {
    let [first, second] = store.two_nodes("");
    let made = first.api("POST", KEYS, json!({"name": "app"})).json(201);
    let (key, path) = (
        made["key"].as_str().unwrap(),
        format!("{KEYS}/{}", made["id"]),
    );
    let status = |server: &Server, key: &str| {
        server
            .api_as(key, "GET", &format!("{LINKS}/a"), Value::Null)
            .status
    };
    second
        .api_as(key, "POST", LINKS, json!({"url": page(1), "code": "a"}))
        .json(201);
    first
        .api("POST", KEYS, json!({"name": "app"}))
        .assert_problem(409, "name");
    assert!(!second.get(KEYS).to_string().contains(key));

    let rotated = first
        .api("POST", &format!("{path}/rotate"), Value::Null)
        .json(200);
    let new_key = rotated["key"].as_str().unwrap();
    assert_eq!(
        (
            status(&first, key),
            status(&second, new_key),
            status(&second, key)
        ),
        (401, 200, 401)
    );

    assert_eq!(first.api("DELETE", &path, Value::Null).status, 204);
    assert_eq!(status(&first, new_key), 401);
    wait_until("the revocation", || status(&second, new_key) == 401);
    second.restart(None);
    assert_eq!(
        (status(&second, new_key), &second.get(KEYS)["keys"]),
        (401, &json!([]))
    );
    assert_eq!(
        status(&second, &first.create_key(json!({"name": "app"}))),
        200,
        "the owner keeps its links"
    );
}

#[test]
fn a_key_is_stored_hashed_and_keeps_to_its_expiry_and_rate() {
    let server = Server::start(Store::Sqlite);
    let me = |key: &str| server.api_as(key, "GET", "/api/v1/me", Value::Null);
    let end = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(3);
    let brief = json!({"name": "brief", "expires_at": end});
    let brief = server.api("POST", KEYS, brief).json(201);
    let secret = brief["key"].as_str().unwrap();
    wait_until("the key expires", || me(secret).status == 401);
    me(secret).assert_problem(401, "expired");
    server
        .api(
            "POST",
            &format!("{KEYS}/{}/rotate", brief["id"]),
            Value::Null,
        )
        .assert_problem(409, "expired");
    let key = server.create_key(json!({"name": "slow", "role": "viewer", "rate_limit": "2/1h"}));
    assert_eq!(
        me(&key).json(200),
        json!({"name": "slow", "owner": "slow", "role": "viewer"})
    );
    assert_eq!(
        (
            me(&key).status,
            me(&key).status,
            me(server.admin_key()).status
        ),
        (200, 429, 200)
    );
    for (key, cause) in [
        (json!({"name": ""}), "name: "),
        (json!({"name": "admin"}), "built-in"),
        (
            json!({"name": "a", "expires_at": "2001-01-01T00:00:00Z"}),
            "expires_at: ",
        ),
        (json!({"name": "a", "role": "boss"}), "role: "),
        (json!({"name": "a", "rate_limit": "5"}), "rate_limit: "),
    ] {
        server.api("POST", KEYS, key).assert_problem(400, cause);
    }
    let stored = ["links.db", "links.db-wal"]
        .map(|file| std::fs::read(server.data_dir().join(file)).unwrap())
        .concat();
    assert!(
        memchr::memmem::find(&stored, b"2/1h").is_some()
            && memchr::memmem::find(&stored, key.as_bytes()).is_none()
    );
}

#[test]
fn a_new_key_says_whether_its_owner_was_there_before() {
    let server = Server::start(Store::Sqlite);
    let make = |key| server.api("POST", KEYS, key).json(201)["owner_existed"].take();
    assert_eq!(make(json!({"name": "a", "owner": "sales"})), Value::Null);
    assert_eq!(make(json!({"name": "b", "owner": "sales"})), true);
    assert_eq!(make(json!({"name": "sales"})), true);
}

#[test]
fn anonymous_creation_is_off_until_allowed_and_then_limited_by_address() {
    let server = Server::start(Store::Sqlite);
    let create = |address, link: Value| {
        server.request(
            "POST",
            LINKS,
            &[("X-Forwarded-For", address)],
            link.to_string(),
        )
    };
    assert_eq!(create("192.0.2.1", json!({"url": page(1)})).status, 401);

    server.restart(Some(
        "allow_anonymous = true\nanonymous_rate_limit = '3/1h'\ntrusted_proxies = ['127.0.0.1']",
    ));
    assert_eq!(
        create("192.0.2.1", json!({"url": page(1)})).json(201)["owner"],
        "anonymous"
    );
    create("192.0.2.1", json!({"url": page(1), "code": "mine"}))
        .assert_problem(403, "only a `url`");
    create("192.0.2.1", json!({"url": page(1), "forward_path": true}))
        .assert_problem(403, "only a `url`");
    create("192.0.2.1", json!({"url": page(2)})).assert_problem(429, "address");
    create("192.0.2.2", json!({"url": page(2)})).json(201);
    assert_eq!(
        [("GET", LINKS), ("POST", "/api/v1/links/batch")]
            .map(|(method, path)| server.request(method, path, &[], "").status),
        [401; 2]
    );
}

fn history_shows_who_changed_what(store: Store) {
    let server = Server::start(store);
    let key = server.create_key(json!({"name": "app"}));
    server
        .api_as(&key, "POST", LINKS, json!({"url": page(1), "code": "a"}))
        .json(201);
    server
        .edit(
            "a",
            json!({"url": page(2), "enabled": false, "password": "open sesame"}),
        )
        .json(200);
    server.api_as(&key, "DELETE", &format!("{LINKS}/a"), Value::Null);

    let mut answer = server.get(&format!("{LINKS}/a/history"));
    let entries = answer["history"].as_array_mut().unwrap();
    let times = Vec::from_iter(entries.iter_mut().map(|entry| {
        entry
            .as_object_mut()
            .unwrap()
            .remove("at")
            .unwrap()
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .unwrap()
    }));
    assert!(times.is_sorted_by(|newer, older| newer > older));
    let changes = json!({"url": {"from": page(1), "to": page(2)}, "enabled": {"from": true, "to": false}, "password": {"from": false, "to": true}});
    let expected = [
        ("app", "deleted", json!({})),
        ("admin", "updated", changes),
        ("app", "created", json!({})),
    ];
    assert_eq!(
        entries[..],
        expected
            .map(|(by, action, changes)| json!({"by": by, "action": action, "changes": changes}))
    );

    server.create(json!({"url": page(0), "code": "a"}));
    (1..=100).for_each(|n| drop(server.edit("a", json!({"url": page(n)})).json(200)));
    let cursor = server.get(&format!("{LINKS}/a/history"))["next_cursor"].take();
    let last_page = server.get(&format!("{LINKS}/a/history?cursor={cursor}"));
    assert_eq!(
        (
            last_page["history"].as_array().unwrap().len(),
            &last_page["history"][0]["by"]
        ),
        (1, &json!("admin"))
    );
}
