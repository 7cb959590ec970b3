//! A server that is started on a copy, or on part of its files, with no `hopwire restore`.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::{Issued, Vault, start_again};
use crate::clicks::{STATS, click_many, reach, stats_of};
use crate::support::*;

const NOTICED: &str = "the store is a copy";

/// Into files that are there already, as `cp` does.
fn copy(from: &Path, to: &Path) {
    run(Command::new("cp").arg("-aT").args([from, to]), "").ok();
}

#[test]
fn after_a_clean_stop_each_file_is_complete_in_itself() {
    let server = Server::start(Store::Sqlite);
    let (code, data) = (server.create(json!({"url": page(1)})), server.data_dir());
    click_many(&server, &code, 3);
    assert!(server.stop().success());
    for name in [
        "links.db-wal",
        "links.db-shm",
        "clicks.db-wal",
        "clicks.db-shm",
    ] {
        fs::remove_file(data.join(name)).unwrap();
    }
    start_again(&server);
    assert_eq!(server.follow(&code), Ok(page(1)));
    assert_eq!(server.get(&stats_of(&code))["clicks"], 3);
    assert!(!server.log().contains(NOTICED));
}

#[test]
fn a_start_without_the_links_or_with_anothers_clicks_is_refused() {
    let [server, other] = [(); 2].map(|()| Server::start(Store::Sqlite));
    let code = server.create(json!({"url": page(1)}));
    assert!(server.stop().success() && other.stop().success());
    let (data, aside) = (server.data_dir(), server.folder().join("aside"));
    let (links, clicks) = (data.join("links.db"), data.join("clicks.db"));

    fs::rename(&links, &aside).unwrap();
    assert!(server.refusal().contains("but no links.db"));
    fs::write(&links, "").unwrap();
    assert!(server.refusal().contains("it is empty"));
    // What the first release left in the file, with all else in its log.
    rusqlite::Connection::open(&links)
        .unwrap()
        .execute_batch("PRAGMA journal_mode = WAL")
        .unwrap();
    assert!(server.refusal().contains("it is empty"));
    fs::rename(&aside, &links).unwrap();

    fs::copy(other.data_dir().join("clicks.db"), &clicks).unwrap();
    assert!(server.refusal().contains("belongs to another installation"));
    fs::remove_file(clicks).unwrap();
    start_again(&server);
    assert_eq!(server.follow(&code), Ok(page(1)));
}

#[test]
fn damaged_statistics_stop_no_redirect_and_lose_no_new_click() {
    let server = Server::start(Store::Sqlite);
    let (code, file) = (
        server.create(json!({"url": page(1)})),
        server.data_dir().join("clicks.db"),
    );
    click_many(&server, &code, 1);
    assert!(server.stop().success());
    let sound = fs::read(&file).unwrap();
    let from = |start| [&sound[..start], &vec![0xa5; sound.len() - start]].concat();
    for damaged in [from(0), from(16_384), sound[..20_000].into(), Vec::new()] {
        fs::write(&file, damaged).unwrap();
        start_again(&server);
        click_many(&server, &code, 1);
        assert_eq!(server.get(&format!("{LINKS}/{code}")).get("clicks"), None);
        server
            .api("GET", STATS, Value::Null)
            .assert_problem(503, "clicks.db");
        assert!(server.visit("/readyz").text().contains("degraded"));
        assert!(server.stop().success());
    }
    fs::write(&file, sound).unwrap();
    start_again(&server);
    reach(&server, &stats_of(&code), "clicks", 5);
}

#[test]
fn no_way_of_putting_old_files_back_issues_a_code_again() {
    let ways: [fn(&Path, &Path); 4] = [
        |old, data| fs::remove_dir_all(data).map(|()| copy(old, data)).unwrap(),
        copy,
        |old, data| copy(&old.join("links.db"), &data.join("links.db")),
        |old, data| {
            fs::remove_dir_all(data)
                .and_then(|()| fs::create_dir(data))
                .unwrap();
            copy(&old.join("links.db"), &data.join("links.db"));
        },
    ];
    for put_back in ways {
        let (server, mut issued) = (Server::start(Store::Sqlite), Issued::default());
        let (data, old) = (server.data_dir(), server.folder().join("old"));
        issued.draw(&server, "default", 100);
        assert!(server.stop().success());
        copy(&data, &old);
        start_again(&server);
        issued.draw(&server, "default", 3_000);
        assert!(server.stop().success());
        assert!(!server.log().contains(NOTICED));

        put_back(&old, &data);
        start_again(&server);
        issued.draw(&server, "default", 3_000);
        assert!(server.log().contains(NOTICED));
    }
}

#[test]
fn a_copy_with_a_small_code_space_waits_for_a_count() {
    let settings = "[pool]\nalphabet = 'base36'\nlength = 4\nlocal_size = 100\nshared_size = 1000\nbatch_size = 100";
    let (server, vault) = (
        Server::with_settings(Store::Sqlite, settings),
        Vault::new(settings),
    );
    let (data, old) = (server.data_dir(), vault.path("old"));
    assert!(server.stop().success());
    fs::rename(&data, &old).unwrap();
    copy(&old, &data);
    let refusal = server.refusal();
    assert!(
        refusal.contains("hopwire restore --in-place") && refusal.contains("--skip"),
        "{refusal}"
    );
    vault
        .run(&data, &["restore", "--in-place", "--skip=0"])
        .ok();
    start_again(&server);
}

#[test]
fn replacing_data_keeps_its_revocations_and_blocks() {
    let (server, vault) = (Server::start(Store::Sqlite), Vault::new(""));
    let keys = ["revoked", "rotated", "kept"].map(|name| {
        server
            .api("POST", "/api/v1/keys", json!({"name": name}))
            .json(201)
    });
    let path = |key: &Value| format!("/api/v1/keys/{}", key["id"]);
    server.create(json!({"url": "https://bad.example/", "code": "bad"}));
    vault.back_up(&server);
    assert_eq!(
        server.api("DELETE", &path(&keys[0]), Value::Null).status,
        204
    );
    let rotated = server
        .api("POST", &(path(&keys[1]) + "/rotate"), Value::Null)
        .json(200);
    server
        .api(
            "POST",
            "/api/v1/blocked-hosts",
            json!({"host": "bad.example"}),
        )
        .json(201);

    server.kill();
    let said = vault
        .run(&server.data_dir(), &["restore", "saved", "--replace"])
        .ok();
    assert!(said.contains("keys, 2; blocked hosts, 1."), "{said}");
    start_again(&server);
    let status = |key: &Value| {
        server
            .api_as(
                key["key"].as_str().unwrap(),
                "GET",
                "/api/v1/me",
                Value::Null,
            )
            .status
    };
    assert_eq!(
        [&keys[0], &keys[1], &keys[2], &rotated].map(status),
        [401, 401, 200, 200]
    );
    assert_eq!(server.follow("bad"), Err(410));

    assert!(!server.log().contains(NOTICED));
}
