//! `hopwire link` and `hopwire key`, and how every command reaches the server.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use hopwire_rigs::{Authority, Port, wait_until};

use crate::support::*;

#[test]
fn a_link_is_made_shown_changed_and_deleted() {
    let server = Server::start(Store::Sqlite);
    let create = [
        "link",
        "create",
        "example.com/1",
        "--code=地图",
        "--title=Map",
        "--tag=a",
        "--tag=b",
        "--expires-at=7d",
    ];
    let short_url = server.run(&create).ok();
    assert_eq!(short_url, "https://s.example/%E5%9C%B0%E5%9B%BE\n");
    server.run(&create).assert_failure(4, "is taken");

    let shown = server.run(&["link", "get", short_url.trim()]).ok();
    let lines = Vec::from_iter(
        shown
            .lines()
            .map(|line| Vec::from_iter(line.split_whitespace()).join(" ")),
    );
    assert_eq!(
        lines[1..4],
        ["url https://example.com/1", "title Map", "tags a, b"]
    );
    assert!(shown.contains("expires_at"));

    let edit = [
        "link",
        "edit",
        "地图",
        "--url",
        &page(2),
        "--clear=expires-at,tags",
        "--json",
    ];
    let link = server.run(&edit).json(0);
    assert_eq!(
        [&link["title"], &link["tags"], &link["expires_at"]],
        [&json!("Map"), &json!([]), &Value::Null]
    );
    server
        .run(&["link", "edit", "地图"])
        .assert_failure(1, "name something to change");
    server
        .run(&["link", "edit", "地图", "--title=x", "--clear=title"])
        .assert_failure(1, "both");

    assert_eq!(server.browse("/%E5%9C%B0%E5%9B%BE", &[]), Ok(page(2)));
    wait_until("the click", || {
        server.run(&["link", "stats", "地图", "--json"]).json(0)["clicks"] == 1
    });
    assert!(
        server
            .run(&["link", "stats", "地图", "--tz=Asia/Tokyo"])
            .ok()
            .contains("Firefox")
    );

    assert_eq!(server.run(&["link", "delete", "地图"]).ok(), "");
    server
        .run(&["link", "get", "地图"])
        .assert_failure(3, "no link");
}

#[test]
fn standard_input_gives_a_line_out_for_each_line_in() {
    let server = Server::start(Store::Sqlite);
    let many = String::from_iter((2..1_200).map(|number| page(number) + "\n"));
    let input = format!("\u{feff}{}\r\n\nnot a url\n{many}", page(1));
    let ran = run(&mut server.command(&["link", "create"]), input);
    ran.assert_failure(1, "line 3: url: is not an absolute URL");
    let codes = Vec::from_iter(
        ran.out
            .lines()
            .map(|url| url.trim_start_matches("https://s.example/")),
    );
    assert_eq!((codes.len(), codes[1], codes[2]), (1_201, "", ""));
    assert_eq!(
        [codes[0], codes[1_200]].map(|code| server.follow(code)),
        [Ok(page(1)), Ok(page(1_199))]
    );

    let all = server.run(&["link", "list", "--all", "--json"]).json(0);
    assert_eq!(all["links"].as_array().unwrap().len(), 1_199);
    let none = server
        .run(&["link", "list", "--tag=none", "--json"])
        .json(0);
    assert_eq!(none, json!({"links": [], "next_cursor": null}));
    let newest = server.run(&["link", "list", "-n1"]).ok();
    assert_eq!(newest.split('\t').nth(3), Some(&*page(1_199)));
}

#[test]
fn keys_are_made_rotated_and_revoked_by_name() {
    let server = Server::start(Store::Sqlite);
    let run_as =
        |key: &str, args: &[&str]| run(server.command(args).env("HOPWIRE_API_KEY", key), "");
    let first = server
        .run(&["key", "create", "site", "--role=creator"])
        .ok();
    run_as(&first, &["link", "create", &page(1)]).ok();
    run_as(&first, &["export"]).assert_failure(5, "an admin");
    assert!(
        server
            .run(&["key", "list"])
            .ok()
            .contains("\tsite\tcreator\t")
    );

    let second = server.run(&["key", "rotate", "site"]).ok();
    run_as(&first, &["link", "create", &page(1)]).assert_failure(5, "not known");
    run_as(&second, &["link", "create", &page(1)]).ok();
    server.run(&["key", "revoke", "site"]).ok();
    run_as(&second, &["link", "create", &page(1)]).assert_failure(5, "revoked");
    server
        .run(&["key", "revoke", "site"])
        .assert_failure(3, "no key has");
}

#[test]
fn the_key_comes_from_the_data_folder_and_faults_name_their_fix() {
    let (server, folder) = (Server::start(Store::Sqlite), tempfile::tempdir().unwrap());
    let list = |url: &str| {
        run(
            hopwire(&["link", "list", "--server", url, "--data-dir"]).arg(folder.path()),
            "",
        )
    };
    list(&server.url()).assert_failure(5, "set HOPWIRE_API_KEY");
    std::fs::write(folder.path().join("admin.key"), server.admin_key()).unwrap();
    list(&server.url()).ok();
    let silent = Port::reserve();
    list(&format!("http://{}", silent.address())).assert_failure(6, "is it running?");
    list("localhost:8080").assert_failure(2, "expected a URL");
}

#[test]
fn https_needs_a_trusted_certificate_for_the_name() {
    let (authority, folder) = (Authority::create(), tempfile::tempdir().unwrap());
    let (path, port) = (folder.path(), Port::reserve());
    authority.issue(&["127.0.0.1"], &path.join("s.crt"), &path.join("s.key"));
    let settings = format!("tls_listen = '{}'\ntls_dir = {path:?}", port.address());
    let server = Server::with_settings(Store::Sqlite, &settings);
    let import = |host: &str, trusted: &Authority| {
        let url = format!("https://{host}:{}", port.address().port());
        let mut command = server.command(&["import", "-", "--server", &url]);
        let file = format!("code,url\nsafe,{}", page(1));
        run(command.env("SSL_CERT_FILE", trusted.ca_file()), file)
    };
    import("127.0.0.1", &Authority::create()).assert_failure(6, "SSL_CERT_FILE");
    import("localhost", &authority).assert_failure(6, "not valid for name");
    assert!(import("127.0.0.1", &authority).ok().contains("1 made"));
}

/// Runs a command against a server that answers with these statuses in turn, and then always with
/// the last. Gives the body of each request.
fn against(statuses: &'static [u16], wait: u64, args: &[&str]) -> (Ran, Vec<Vec<u8>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (bodies, seen) = mpsc::channel();
    std::thread::spawn(move || {
        for (stream, turn) in listener.incoming().zip(0..) {
            let mut stream = BufReader::new(stream.unwrap());
            let head = stream.by_ref().lines().map(Result::unwrap);
            let length = (head.take_while(|line| !line.is_empty()))
                .filter_map(|line| line.strip_prefix("content-length: ")?.parse::<usize>().ok())
                .sum();
            let mut body = vec![0; length];
            stream.read_exact(&mut body).unwrap();
            bodies.send(body).unwrap();
            let status = statuses[turn.min(statuses.len() - 1)];
            let answer = json!({"detail": "busy", "results": [{"status": "made"}]});
            let head = format!("HTTP/1.1 {status} -\r\nRetry-After: {wait}\r\nConnection: close");
            write!(stream.get_mut(), "{head}\r\n\r\n{answer}").unwrap();
        }
    });
    let mut command = hopwire(args);
    command.env("HOPWIRE_URL", url).env("HOPWIRE_API_KEY", "k");
    (run(&mut command, page(1)), seen.try_iter().collect())
}

#[test]
fn a_busy_server_is_asked_again_only_where_that_is_safe() {
    let (import, create) = (["import", "-"], ["link", "create", "example.com/1"]);
    let (ran, bodies) = against(&[429, 503, 200], 0, &import);
    assert!(ran.ok().contains("1 made"));
    assert!(bodies.len() == 3 && bodies.iter().all(|body| *body == bodies[0]));

    // A create that got a 503 may have been stored.
    for (statuses, wait, args, requests) in [
        (&[429, 503, 200][..], 0, &create[..], 2),
        (&[503], 0, &import, 30),
        (&[429], 3_600, &import, 1),
        (&[500, 200], 0, &import, 1),
    ] {
        let (ran, bodies) = against(statuses, wait, args);
        ran.assert_failure(6, "busy");
        assert_eq!(bodies.len(), requests, "{statuses:?}");
    }
}

#[test]
fn an_import_waits_out_its_keys_rate_limit() {
    let server = Server::start(Store::Sqlite);
    let key = server.create_key(json!({"name": "slow", "role": "admin", "rate_limit": "2/1s"}));
    let file = String::from_iter((0..5).map(|number| page(number) + "\n"));
    let mut import = server.command(&["import", "-", "--batch-size=1"]);
    run(import.env("HOPWIRE_API_KEY", key), file).ok();
    assert_eq!(server.codes("").len(), 5);
}

#[test]
fn completions_cover_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(
            run(&mut hopwire(&["completions", shell]), "")
                .ok()
                .contains("dry-run")
        );
    }
}
