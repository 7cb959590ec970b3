//! Moving in and out, through the command. The crate `hopwire-files` tests the spellings of files.

use hopwire_rigs::wait_until;

use crate::support::*;

on_both_stores!(
    codes_dates_and_totals_are_kept_and_a_second_run_changes_nothing,
    rows_without_a_code_never_double,
    an_export_makes_the_same_links_elsewhere,
);

fn import(server: &Server, flags: &[&str], file: &str) -> Ran {
    run(server.command(&["import", "-", "--json"]).args(flags), file)
}

/// Made, existing, deleted and refused.
fn counts(summary: &Value) -> [u64; 4] {
    ["made", "existing", "deleted", "refused"].map(|count| summary[count].as_u64().unwrap())
}

fn codes_dates_and_totals_are_kept_and_a_second_run_changes_nothing(store: Store) {
    let file = "\
Link,Custom Link,Date created,Title,Destination URL,Engagements
old.example/7Hq2LmZ,brand.example/fair,2023-11-02 08:15:00 +0000 UTC,Book fair,https://example.com/1,1500
old.example/r&d,,2023-11-03,,https://example.com/2,0
old.example/docs/start,,2023-11-04,,https://example.com/2,0
old.example/api/x,,2023-11-05,,https://example.com/3,0
old.example/bad,,2023-11-06,,javascript:alert(1),0
old.example/mine,,2023-11-07,,https://example.com/4,0
old.example/fair,,2023-11-08,,https://example.com/5,0
";
    let [server, other] = store.two_nodes("");
    server.create(json!({"url": page("mine"), "code": "mine"}));
    let rehearsal = import(&server, &["--dry-run"], file).json(1);
    assert_eq!(server.codes(""), ["mine"]);
    let summary = import(&server, &["--batch-size=2"], file).json(1);
    assert_eq!(counts(&summary), [4, 0, 0, 4]);
    assert_eq!(
        (counts(&rehearsal), &rehearsal["refusals"]),
        (counts(&summary), &summary["refusals"])
    );
    assert_eq!(
        summary["unknown_domains"],
        json!({"old.example": 3, "brand.example": 1})
    );
    for (index, words) in [
        "name of a route",
        "never allowed",
        "taken by",
        "register old.example",
    ]
    .into_iter()
    .enumerate()
    {
        let refusal = &summary["refusals"][index];
        assert!(
            refusal["line"] == index + 5 && refusal["cause"].as_str().unwrap().contains(words),
            "{refusal}"
        );
    }
    for (code, target) in [
        ("7Hq2LmZ", "1"),
        ("fair", "1"),
        ("r&d", "2"),
        ("docs/start", "2"),
        ("mine", "mine"),
    ] {
        assert_eq!(other.follow(code), Ok(page(target)));
    }

    server.browse("/7Hq2LmZ", &[]).unwrap();
    let link = || server.get(&format!("{LINKS}/7Hq2LmZ"));
    wait_until("the click", || link()["clicks"] == 1_501);
    assert_eq!(
        [&link()["created_at"], &link()["title"]],
        ["2023-11-02T08:15:00Z", "Book fair"]
    );

    server
        .edit("docs%2Fstart", json!({"url": page("new")}))
        .json(200);
    server.run(&["link", "delete", "r&d"]).ok();
    assert_eq!(counts(&import(&other, &[], file).json(1)), [0, 3, 1, 4]);
    assert_eq!(
        [other.follow("docs/start"), other.follow("r&d")],
        [Ok(page("new")), Err(410)]
    );
    assert_eq!(link()["clicks"], 1_501);
    assert_eq!(
        counts(&import(&other, &["--retake-deleted"], file).json(1)),
        [1, 3, 0, 4]
    );
    assert_eq!(other.follow("r&d"), Ok(page(2)));
}

fn rows_without_a_code_never_double(store: Store) {
    // Among so few codes, some rows are all but sure to try the same one first.
    let settings = "reuse_window = 'off'\n[pool]\nlength = 4\nalphabet = 'base36'";
    let (server, folder) = (
        Server::with_settings(store, settings),
        tempfile::tempdir().unwrap(),
    );
    let list = |count| String::from_iter((0..count).map(|number| page(number) + "\n"));
    let output = folder.path().join("short.csv");
    let flags = ["--output", output.to_str().unwrap()];
    let codes = || {
        let rows = std::fs::read_to_string(&output).unwrap();
        let code = |row: &str| {
            row.split(',')
                .nth(2)
                .unwrap()
                .replace("https://s.example/", "")
        };
        Vec::from_iter(rows.lines().skip(1).map(code))
    };

    assert_eq!(
        counts(&import(&server, &flags, &list(3_000)).json(0)),
        [3_000, 0, 0, 0]
    );
    let first = codes();
    server
        .edit(&first[0], json!({"url": page("new")}))
        .json(200);
    server.restart(None);
    assert_eq!(
        counts(&import(&server, &flags, &list(6_000)).json(0)),
        [3_000, 3_000, 0, 0]
    );
    let all = codes();
    assert_eq!(all[..3_000], first);
    assert_eq!(std::collections::BTreeSet::from_iter(&all).len(), 6_000);
    assert_eq!(server.follow(&all[5_999]), Ok(page(5_999)));
}

/// From SQLite, which is how one machine grows into a cluster.
fn an_export_makes_the_same_links_elsewhere(store: Store) {
    let old = Server::start(Store::Sqlite);
    old.api("POST", "/api/v1/domains", json!({"host": "go.example"}))
        .json(201);
    let sales = old.create_key(json!({"name": "sales"}));
    let rules = json!([{"system": "ios", "url": page("ios")}, {"split": [{"url": page("a")}, {"url": page("b"), "weight": 3}]}]);
    for link in [
        json!({"url": page("a,b;c"), "code": "menu", "title": "=1+1", "tags": ["a, b", "c|d", "@e"]}),
        json!({"url": page(1), "code": "menu", "domain": "go.example", "title": " '=<script>\"x\" ", "tags": ["-1", "NULL"]}),
        json!({"url": page(2), "code": "twice", "max_clicks": 2, "title": "NULL"}),
        json!({"url": page(3), "code": "locked", "password": "sesame"}),
        json!({"url": page(4), "code": "-007", "rules": rules, "redirect_status": 308, "forward_query": true, "forward_path": true}),
        json!({"url": page(5), "enabled": false, "starts_at": "2020-01-01T00:00:00.5Z", "expires_at": "2021-01-01T00:00:00Z"}),
    ] {
        old.api_as(&sales, "POST", LINKS, link).json(201);
    }
    // More than a page, all of one instant, with codes that each installation gives other ids.
    let tied =
        (0..5_100).map(|number| format!("t{number:06},{},2022-02-02,{number}\n", page(number)));
    import(
        &old,
        &[],
        &format!("code,url,date,clicks\n{}", String::from_iter(tied)),
    )
    .json(0);
    old.browse("/twice", &[]).unwrap();
    wait_until("the click", || {
        old.get(&format!("{LINKS}/twice"))["clicks"] == 1
    });

    let (csv, folder) = (old.run(&["export"]).ok(), tempfile::tempdir().unwrap());
    assert!(csv.lines().count() == 5_107 && csv.contains(",'=1+1,") && csv.contains("\n'-007,"));
    assert!(csv.contains(",2022-02-02T00:00:00Z,5099,admin,"));
    let path = folder.path().join("links.jsonl");
    old.run(&["export", "--output", path.to_str().unwrap()])
        .ok();
    let lines = std::fs::read_to_string(path).unwrap();

    for file in [&csv, &lines] {
        let new = Server::start(store);
        assert_eq!(
            counts(&import(&new, &["--dry-run"], file).json(0)),
            [5_106, 0, 0, 0]
        );
        assert_eq!(new.get("/api/v1/domains")["domains"][1], Value::Null);
        assert_eq!(
            import(&new, &[], file).json(0)["added_domains"],
            json!(["go.example"])
        );
        assert!(new.run(&["export"]).ok() == csv && new.run(&["export", "--json"]).ok() == lines);

        assert_eq!(new.browse("/menu", &[("Host", "go.example")]), Ok(page(1)));
        assert_eq!(
            [(); 2].map(|()| new.browse("/twice", &[])),
            [Ok(page(2)), Err(410)]
        );
        let unlock = |body| {
            new.request("POST", "/locked", &[], body)
                .header("location")
                .map(String::from)
        };
        assert_eq!(
            [unlock("password=guess"), unlock("password=sesame")],
            [None, Some(page(3))]
        );
        let sales = new.create_key(json!({"name": "sales"}));
        let own = new.api_as(&sales, "GET", LINKS, Value::Null).json(200);
        assert_eq!(own["links"].as_array().unwrap().len(), 6);
    }
}

#[test]
fn a_link_never_arrives_less_protected_than_it_was() {
    let server = Server::start(Store::Sqlite);
    let costly = "$argon2id$v=19$m=4000000,t=2,p=1$c29tZXNhbHRzb21lc2FsdA$c29tZWhhc2hzb21laGFzaHNvbWVoYXNoc29tZWhhc2g";
    let rows = json!({"data": [
        {"address": "secret", "target": page(1), "password": true},
        {"address": "spam", "target": page(2), "banned": true},
        {"address": "once", "target": page(3), "max_clicks": 1, "visit_count": 1},
        {"address": "bcrypt", "target": page(4), "password_hash": "$2a$12$abcdefghijklmnopqrstuv"},
        {"address": "costly", "target": page(5), "password_hash": costly},
    ]});
    let summary = import(&server, &[], &rows.to_string()).json(1);
    assert_eq!(
        (counts(&summary), &summary["lacking_password"]),
        ([3, 0, 0, 2], &json!(1))
    );
    for (path, status) in [
        ("/secret", 410),
        ("/spam", 410),
        ("/once", 410),
        ("/bcrypt", 404),
        ("/costly", 404),
    ] {
        assert_eq!(server.browse(path, &[]), Err(status), "{path}");
    }
}

#[test]
fn short_urls_work_as_they_did_there() {
    let server = Server::start(Store::Sqlite);
    let dub = format!(
        "Short link,Destination URL\nhttps://s.example/Big-Fair,{}\n",
        page(1)
    );
    let ran = run(&mut server.command(&["import", "-"]), dub).ok();
    assert!(ran.contains("Read as a file of Dub"), "{ran}");
    import(
        &server,
        &["--folder=go"],
        &format!("/menu/ {} 301\n/docs/* {}/:splat 302\n", page(2), page(3)),
    )
    .json(0);
    for (path, target) in [
        ("/BIG-fair?a=1", "1?a=1"),
        ("/go/menu/", "2"),
        ("/go/docs/a/b", "3/a/b"),
    ] {
        assert_eq!(server.browse(path, &[]), Ok(page(target)), "{path}");
    }

    let file = format!("code,url,created\nmap,{},soon\n", page(4));
    import(&server, &["--domain=t.example"], &file).assert_failure(1, "--add-domains");
    let summary = import(&server, &["--domain=T.example", "--add-domains"], &file).json(0);
    assert_eq!(
        [
            &summary["made"],
            &summary["warned"],
            &summary["warnings"][0]["line"]
        ],
        [1, 1, 2]
    );
    assert_eq!(server.browse("/map", &[("Host", "t.example")]), Ok(page(4)));
}

#[test]
fn a_doubt_makes_no_link() {
    let server = Server::start(Store::Sqlite);
    let file = format!(
        "code,url,good until\nopen,{},\nclosed,{},2020-01-01\n",
        page(1),
        page(2)
    );
    import(&server, &[], &file).assert_failure(1, "--column gooduntil=");
    import(&server, &[], "code,url\n").assert_failure(1, "no link");
    assert!(server.codes("").is_empty());
    import(&server, &["--column=gooduntil=expires_at"], &file).json(0);
    assert_eq!(
        [server.follow("open"), server.follow("closed")],
        [Ok(page(1)), Err(410)]
    );
}

#[test]
fn a_blocked_link_stays_closed_elsewhere() {
    let old = Server::start(Store::Sqlite);
    old.create(json!({"code": "bad", "url": page(1), "rules": [{"language": "de", "url": "https://bad.example/"}]}));
    old.create(json!({"code": "good", "url": page(2)}));
    old.api(
        "POST",
        "/api/v1/blocked-hosts",
        json!({"host": "bad.example"}),
    )
    .json(201);
    let [from_csv, from_lines, from_api] = [(); 3].map(|()| Server::start(Store::Sqlite));
    import(&from_csv, &[], &old.run(&["export"]).ok()).json(0);
    import(&from_lines, &[], &old.run(&["export", "--json"]).ok()).json(0);
    let rows = json!({"links": old.get("/api/v1/export")["links"]});
    from_api.api("POST", "/api/v1/import", rows).json(200);
    for new in [from_csv, from_lines, from_api] {
        assert_eq!(
            [new.follow("bad"), new.follow("good")],
            [Err(410), Ok(page(2))]
        );
    }
}

#[test]
fn rows_sent_out_of_order_are_judged_and_listed_in_order() {
    let (server, folder) = (Server::start(Store::Sqlite), tempfile::tempdir().unwrap());
    // Each of 200 codes comes three times, far apart: first, with another target, and again.
    let row = |n: usize| format!("c{},{}\n", n * 77 % 200, page(n % 400));
    let twice = format!(",{}\n", page("no-code"));
    let file = format!(
        "code,url\n{twice}{}{twice}",
        String::from_iter((0..600).map(row))
    );
    let output = folder.path().join("rows.csv");
    let outcomes = [&["--dry-run"][..], &[]].map(|mode| {
        let flags = [mode, &["--batch-size=16", "-o", output.to_str().unwrap()]].concat();
        let summary = import(&server, &flags, &file).json(1);
        assert_eq!(counts(&summary), [201, 201, 0, 200], "{mode:?}");
        let refusals = summary["refusals"].as_array().unwrap().iter();
        assert!(
            refusals
                .map(|row| row["line"].as_u64().unwrap())
                .eq(203..303)
        );
        std::fs::read_to_string(&output).unwrap()
    });
    assert_eq!(outcomes[0], outcomes[1]);
    for (n, line) in (0..600).zip(outcomes[1].lines().skip(2)) {
        let status = ["made", "refused", "existing"][n / 200];
        assert!(line.starts_with(&format!("{},{status},", n + 3)), "{line}");
        assert!(line.contains(&format!(",{},", page(n % 400))), "{line}");
    }
    assert_eq!(server.follow("c77"), Ok(page(1)));
}

#[test]
fn the_summary_names_lines_and_domains() {
    let server = Server::start(Store::Sqlite);
    let file = "short url;target;ip\nhttps://a.example/x;example.com/1;\nhttps://b.example/x;example.com/2;\n;\x1b[2Jnope;\n";
    let ran = run(&mut server.command(&["import", "-", "--add-domains"]), file);
    ran.assert_failure(1, "some rows were refused");
    let lines = Vec::from_iter(ran.out.lines());
    assert!(
        lines[0].starts_with("line 4: url: contains a control character"),
        "{ran:?}"
    );
    assert_eq!(
        lines[1..],
        [
            "Columns that were not read: ip.",
            "New domain: a.example.",
            "New domain: b.example.",
            "2 made, 0 already there, 1 refused."
        ]
    );
    assert_eq!(server.browse("/x", &[("Host", "b.example")]), Ok(page(2)));

    let cut = format!(
        r#"[{{"code": "whole", "url": "{}"}}, {{"code": "cut", "ur"#,
        page(3)
    );
    import(&server, &[], &cut).assert_failure(1, "cut short");
    assert_eq!(server.follow("whole"), Ok(page(3)));

    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    server
        .run(&["import", path, "--output", path])
        .assert_failure(1, "would overwrite");
    let mut from_stdin = server.command(&["import", "-", "--output", path]);
    let ended = from_stdin.stdin(file.reopen().unwrap()).output().unwrap();
    assert!(String::from_utf8_lossy(&ended.stderr).contains("would overwrite"));
}

#[test]
fn an_export_follows_a_symbolic_link_and_replaces_nothing_but_a_file() {
    let (server, folder) = (Server::start(Store::Sqlite), tempfile::tempdir().unwrap());
    let [file, link, pipe] = ["file", "link", "pipe"].map(|name| folder.path().join(name));
    std::fs::write(&file, "old").unwrap();
    std::os::unix::fs::symlink(&file, &link).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, rustix::fs::Mode::RWXU).unwrap();
    let export = |path: &std::path::Path| server.run(&["export", "-o", path.to_str().unwrap()]);
    export(&link).ok();
    assert!(link.is_symlink() && std::fs::read_to_string(file).unwrap().contains("code,"));
    export(&pipe).assert_failure(1, "not a regular file");
}
