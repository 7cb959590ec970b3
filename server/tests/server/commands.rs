//! `hopwire link` and `hopwire key`.

use hopwire_services::{Port, wait_until};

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
fn completions_cover_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(
            run(&mut hopwire(&["completions", shell]), "")
                .ok()
                .contains("dry-run")
        );
    }
}
