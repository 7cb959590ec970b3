//! The API for links, and what visitors get.

use hopwire_rigs::wait_until;
use jiff::{Timestamp, ToSpan};

use crate::support::*;

on_both_stores!(
    an_edit_changes_only_what_it_names,
    edits_at_once_are_all_kept,
    a_link_works_from_its_start_until_its_expiry,
    a_batch_answers_each_link_in_its_place,
    pages_hold_every_link_once_newest_first,
    a_search_takes_its_text_literally,
    any_two_filters_find_what_both_would,
    links_beyond_the_cache_come_from_the_store,
);

fn an_edit_changes_only_what_it_names(store: Store) {
    let server = Server::start(store);
    let new = json!({"url": page(1), "title": "Plan", "tags": ["a", " b", "a"], "expires_at": "2990-05-01T12:00:00+05:30"});
    let mut link = server.api("POST", LINKS, new).json(201);
    assert_eq!(
        (&link["expires_at"], &link["tags"]),
        (&json!("2990-05-01T06:30:00Z"), &json!(["a", "b"]))
    );
    let code = code_of(&link);
    for (field, value, outcome) in [
        ("title", Value::Null, Ok(page(1))),
        ("enabled", json!(false), Err(410)),
        ("url", json!(page(2)), Err(410)),
        ("enabled", json!(true), Ok(page(2))),
        ("tags", json!(["c"]), Ok(page(2))),
        ("expires_at", json!("2001-01-01T00:00:00Z"), Err(410)),
        ("expires_at", Value::Null, Ok(page(2))),
    ] {
        link[field] = value.clone();
        assert_eq!(server.edit(&code, json!({field: value})).json(200), link);
        assert_eq!(
            server
                .request("HEAD", &format!("/{code}"), &[], "")
                .header("location")
                .map(String::from),
            outcome.ok()
        );
    }
    server
        .edit(&code, json!({"url": null}))
        .assert_problem(400, "url: ");
    server
        .edit(&code, json!({"code": "new"}))
        .assert_problem(400, "unknown field `code`");
    assert_eq!(server.get(&format!("{LINKS}?tag=a"))["links"], json!([]));
    assert_eq!(
        server.get(&format!("{LINKS}?tag=c"))["links"],
        json!([link])
    );
}

fn edits_at_once_are_all_kept(store: Store) {
    let server = Server::start(store);
    let code = server.create(json!({"url": page(0), "tags": ["first"]}));
    for round in 0..10 {
        let changes = [
            json!({"url": page(round)}),
            json!({"title": format!("{round}")}),
            json!({"tags": [format!("{round}")]}),
        ];
        at_once(9, |n| server.edit(&code, changes[n % 3].clone()).json(200));
        let link = &server.get(&format!("{LINKS}?tag={round}"))["links"][0];
        assert_eq!(
            (&link["title"], server.follow(&code)),
            (&json!(format!("{round}")), Ok(page(round)))
        );
    }
}

fn a_link_works_from_its_start_until_its_expiry(store: Store) {
    let server = Server::start(store);
    let (start, end) = (
        Timestamp::now() + 1.second(),
        Timestamp::now() + 2.seconds(),
    );
    let code = server.create(json!({"url": page(1), "starts_at": start, "expires_at": end}));
    wait_until("the expiry", || {
        let (asked, outcome, answered) = (Timestamp::now(), server.follow(&code), Timestamp::now());
        match outcome {
            Err(404) => assert!(asked < start),
            Ok(_) => assert!(answered >= start && asked < end),
            Err(status) => assert!(status == 410 && answered >= end),
        }
        outcome == Err(410)
    });
    let backwards = json!({"starts_at": end, "expires_at": start});
    server
        .edit(&code, backwards)
        .assert_problem(400, "expires_at: must be later");
}

fn a_batch_answers_each_link_in_its_place(store: Store) {
    let server = Server::start(store);
    let results = server.create_all([
        json!({"url": page(0), "code": "one"}),
        json!({"url": "nope"}),
        json!({"url": page(2), "code": "one"}),
        json!({"url": page(3), "colour": "red"}),
        json!(7),
        json!({"url": page(5)}),
        json!({"url": page(5)}),
    ]);
    let statuses = Vec::from_iter(results.iter().map(|result| result["status"].as_u64()));
    assert_eq!(
        statuses,
        [None, Some(400), Some(409), Some(400), Some(400), None, None]
    );
    assert_eq!(results[5], results[6]);
    assert_eq!(
        (server.follow("one"), server.follow(&code_of(&results[5]))),
        (Ok(page(0)), Ok(page(5)))
    );

    let too_many = json!({"links": vec![json!({"url": page(1)}); 10_001]});
    server
        .api("POST", &format!("{LINKS}/batch"), too_many)
        .assert_problem(400, "links: takes at most 10000");
    assert_eq!(server.create_all([]), [] as [Value; 0]);
}

fn pages_hold_every_link_once_newest_first(store: Store) {
    let server = Server::start(store);
    let link = |n: usize| json!({"url": page(n), "tags": ["all"], "code": n.is_multiple_of(3).then(|| format!("a{n}"))});
    let mut codes = Vec::from_iter(
        server
            .create_all((0..41).map(link))
            .iter()
            .map(code_of)
            .rev(),
    );
    server.delete(&codes.remove(7));
    for filter in ["", "&tag=all", "&q=EXAMPLE"] {
        let (mut listed, mut cursor, mut pages) = (Vec::new(), json!(""), 0);
        while let Some(after) = cursor.as_str() {
            let mut page = server.get(&format!("{LINKS}?limit=10&cursor={after}{filter}"));
            listed.extend(page["links"].as_array().unwrap().iter().map(code_of));
            (cursor, pages) = (page["next_cursor"].take(), pages + 1);
        }
        assert_eq!((&listed, pages), (&codes, 4), "{filter}");
    }
}

fn any_two_filters_find_what_both_would(store: Store) {
    // More than a list sifts in its first stretch, and many at one instant.
    const COUNT: usize = 2_500;
    let server = Server::start(store);
    let rows = Vec::from_iter((0..COUNT).map(|n| {
        json!({
            "code": format!("link-{n}"), "url": page(if n % 499 == 0 { "rare" } else { "usual" }),
            "created_at": Timestamp::UNIX_EPOCH + (n as i64 / 700).hours(),
            "title": (n % 97 == 0).then_some("Atlas"), "tags": Vec::from_iter((n % 11 != 1).then_some("most")),
            "owner": (n % 5 == 0).then_some("ada"), "domain": (n % 7 == 0).then_some("b.example"),
            "enabled": n % 3 != 0, "expires_at": (n % 2 == 0).then_some("2001-01-01T00:00:00Z"),
        })
    }));
    let import = "/api/v1/import?add_domains=true";
    server.api("POST", import, json!({"links": rows})).json(200);
    server.delete("link-998");
    server.edit("link-3", json!({"enabled": true})).json(200);
    type Filter = (&'static str, fn(usize) -> bool);
    let filters: [Filter; 10] = [
        ("q=RARE", |n| n % 499 == 0),
        ("title=atlas", |n| n % 97 == 0),
        ("tag=most", |n| n % 11 != 1),
        ("owner=ada", |n| n % 5 == 0),
        ("owner=admin", |n| n % 5 != 0),
        ("domain=b.example", |n| n % 7 == 0),
        ("domain=s.example", |n| n % 7 != 0),
        ("state=disabled", |n| n % 3 == 0 && n != 3),
        ("state=expired", |n| n % 3 != 0 && n % 2 == 0),
        ("state=active", |n| n % 3 != 0 && n % 2 != 0 || n == 3),
    ];
    for (place, (first, fits_first)) in filters.iter().enumerate() {
        let others = filters[place..].iter();
        for (second, fits_second) in others.filter(|(other, _)| other[..3] != first[..3]) {
            let (mut found, mut cursor) = (Vec::new(), Some(String::new()));
            while let Some(after) = cursor {
                let list = server.get(&format!(
                    "{LINKS}?{first}&{second}&limit=900&cursor={after}"
                ));
                let codes = list["links"].as_array().unwrap().iter().map(code_of);
                found.extend(codes.map(|code| code[5..].parse::<usize>().unwrap()));
                cursor = list["next_cursor"].as_str().map(String::from);
            }
            assert!(found.is_sorted_by(|a, b| a / 700 >= b / 700));
            found.sort_unstable();
            let fitting = (0..COUNT).filter(|&n| n != 998 && fits_first(n) && fits_second(n));
            assert_eq!(found, Vec::from_iter(fitting), "{first}&{second}");
        }
    }
}

fn a_search_takes_its_text_literally(store: Store) {
    let server = Server::start(store);
    server.create_all([
        json!({"code": "Sale", "url": page("a"), "title": "50% ÜBER 'all'"}),
        json!({"code": "x_y", "url": page("café menu"), "tags": ["Поход"]}),
        json!({"code": "Ärger", "url": page("xzy"), "title": r"C:\ 505"}),
    ]);
    for (search, code) in [
        ("sALE", "Sale"),
        ("50%25", "Sale"),
        ("%C3%BCber+'all", "Sale"),
        ("x_y", "x_y"),
        ("caf%C3%A9+m", "x_y"),
        ("поход", "x_y"),
        ("%C3%A4rg", "Ärger"),
        ("%5C", "Ärger"),
    ] {
        let found = server.get(&format!("{LINKS}?q={search}"));
        assert_eq!(
            Vec::from_iter(found["links"].as_array().unwrap().iter().map(code_of)),
            [code],
            "{search}"
        );
    }
}

fn links_beyond_the_cache_come_from_the_store(store: Store) {
    let server = Server::with_settings(store, "cache_size = '1MiB'");
    let url = |n| format!("{:x<2000}", page(n));
    let links = server.create_all((0..2_100).map(|n| json!({"url": url(n)})));
    server.restart(None);
    let mut connection = server.connect();
    for (n, link) in links.iter().enumerate().step_by(3) {
        let answer = connection
            .request("GET", &format!("/{}", code_of(link)), &[], b"")
            .unwrap();
        assert_eq!(answer.header("location"), Some(url(n).as_str()));
    }
    assert!(server.metric("cache_bytes") <= 1024.0 * 1024.0);
    let lookups = server.metric("store_lookups_total");
    assert!(lookups > 400.0);

    for n in 0..300 {
        assert_eq!(
            connection
                .request("GET", &format!("/Nope{n:03}"), &[], b"")
                .unwrap()
                .status,
            404
        );
    }
    assert!(
        server.metric("store_lookups_total") - lookups < 3.0,
        "the filter should stop unknown codes"
    );
}

#[test]
fn bad_input_names_its_field_and_stores_nothing() {
    let server = Server::start(Store::Sqlite);
    let key = [("X-Api-Key", server.admin_key())];
    for (body, cause) in [
        ("", "expected a JSON object"),
        (r#"["https://example.com/"]"#, "expected a JSON object"),
        (r#"{"url": "example.com""#, "not valid JSON"),
        (r#"{"url": "example.com"} x"#, "not valid JSON"),
        ("{}", "missing field `url`"),
        (r#"{"url": 7}"#, "url: invalid type"),
        (
            r#"{"url": "example.com", "alias": "a"}"#,
            "unknown field `alias`",
        ),
        (
            r#"{"url": "example.com", "expires_at": "2030-05-01T12:00:00"}"#,
            "expires_at: expected an RFC 3339 time with its offset",
        ),
        (
            r#"{"url": "example.com", "title": "a\u0000"}"#,
            "title: cannot contain",
        ),
        (
            r#"{"url": "example.com", "tags": ["a", 1]}"#,
            "tags[1]: invalid type",
        ),
        (
            r#"{"url": "example.com", "tags": [" "]}"#,
            "tags: each must be",
        ),
        (r#"{"url": "example.com", "pool": "none"}"#, "pool: "),
        (
            r#"{"url": "example.com", "domain": "t.example"}"#,
            "domain: ",
        ),
    ] {
        server
            .request("POST", LINKS, &key, body)
            .assert_problem(400, cause);
    }
    for (query, cause) in [
        ("limit=0", "limit: "),
        ("limit=x", "limit: "),
        ("cursor=1", "cursor: "),
        ("q=a%00", "q: "),
        ("page=2", "`page`"),
    ] {
        server
            .request("GET", &format!("{LINKS}?{query}"), &key, "")
            .assert_problem(400, cause);
    }
    server
        .request(
            "POST",
            &format!("{LINKS}?code=a"),
            &key,
            r#"{"url": "example.com"}"#,
        )
        .assert_problem(400, "`code`");
    server
        .request("PUT", LINKS, &key, "")
        .assert_problem(405, "Allow");
    server
        .request("GET", "/api/v2", &key, "")
        .assert_problem(404, "no such route");
    assert_eq!(server.get(LINKS)["links"], json!([]));
    assert_eq!(
        server
            .request("POST", LINKS, &key, "\u{feff}{\"url\": \"example.com\"}")
            .status,
        201
    );
}

#[test]
fn a_browser_gets_a_page_and_nothing_is_cached() {
    let server = Server::start(Store::Sqlite);
    server.create_all([
        json!({"url": page(1), "code": "on"}),
        json!({"url": page(1), "code": "off", "enabled": false}),
    ]);
    for (path, status, words) in [
        ("/on", 302, ""),
        ("/off", 410, "<h1>This link is gone"),
        ("/%3Cb%3E", 404, "<h1>Link not found"),
    ] {
        let answer = server.request("GET", path, &[("Accept", "text/html,*/*")], "");
        assert_eq!(
            (answer.status, answer.header("cache-control")),
            (status, Some("no-store"))
        );
        assert!(answer.text().contains(words) && !answer.text().contains("<b>"));
    }
    server.visit("/none").assert_problem(404, "no link");
    assert_eq!(
        server
            .api("GET", LINKS, Value::Null)
            .header("cache-control"),
        Some("no-store")
    );
}

#[test]
fn every_documented_route_exists_and_is_guarded_as_it_says() {
    let server = Server::start(Store::Sqlite);
    let document = server.visit("/api/openapi.json").json(200);
    assert!(document["openapi"].as_str().unwrap().starts_with("3.1"));
    let paths = document["paths"].as_object().unwrap();
    assert!(paths.len() > 10);
    for (path, operations) in paths {
        for (method, operation) in operations.as_object().unwrap() {
            let (method, path) = (method.to_uppercase(), path.replace(['{', '}'], ""));
            let is_open = operation.get("security").is_some();
            for key in [&[][..], &[("X-Api-Key", "not-the-key-at-all")]] {
                assert_eq!(
                    server.request(&method, &path, key, "").status != 401,
                    is_open,
                    "{method} {path}"
                );
            }
            let answer = server.api(&method, &path, Value::Null);
            assert!(
                answer.status < 500 && !String::from_utf8_lossy(&answer.body).contains("route"),
                "{method} {path}"
            );
        }
    }
    for name in document.to_string().split("#/components/schemas/").skip(1) {
        let name = name.split('"').next().unwrap();
        assert!(
            document["components"]["schemas"].get(name).is_some(),
            "{name} is not defined"
        );
    }
}

#[test]
fn a_bulk_edit_names_the_links_that_it_could_not_change() {
    let server = Server::start(Store::Sqlite);
    server.create_all(
        ["good", "bad"].map(|code| json!({"url": page(1), "code": code, "tags": ["all"]})),
    );
    server
        .sql(r#"UPDATE links SET details = '{"tags":["all"],"max_clicks":0}' WHERE code = 'bad'"#);
    let path = format!("{LINKS}?tag=all");
    let outcome = server
        .api("PATCH", &path, json!({"enabled": false}))
        .json(200);
    assert_eq!(
        (&outcome["links"], &outcome["failed"]),
        (&json!(1), &json!(1))
    );
    let failure = &outcome["failures"][0];
    assert_eq!(
        (&failure["code"], &failure["problem"]["status"]),
        (&json!("bad"), &json!(400))
    );
    assert_eq!(
        server.api("DELETE", &path, Value::Null).json(200),
        json!({"links": 2})
    );
}

#[test]
fn links_are_found_by_any_host_that_they_could_lead_to() {
    for server in [Store::Sqlite, Store::Postgres].map(Server::start) {
        let link = |code, url| json!({"code": code, "url": url});
        let mut ruled = link("ruled", "https://example.com/");
        ruled["rules"] = json!([{"device": "tv", "url": "https://bad.example/"}]);
        server.create_all([
            link("own", "https://a.bad.example:8443/"),
            link("longer", "https://notbad.example/"),
            link("in-path", "https://example.com/bad.example"),
            ruled,
        ]);
        assert_eq!(server.codes("target_host=Bad.example"), ["ruled", "own"]);
        let first = server.get(&format!("{LINKS}?target_host=bad.example&limit=1"));
        let cursor = first["next_cursor"].as_str().unwrap();
        assert_eq!(
            server.codes(&format!("target_host=bad.example&limit=1&cursor={cursor}")),
            ["own"]
        );
    }
}
