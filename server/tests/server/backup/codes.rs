//! After a restore, no code that went out since the backup goes out again.

use std::fs;

use hopwire_rigs::wait_until;

use super::{Issued, Vault, start_again};
use crate::support::*;

const SIZES: &str = "local_size = 100\nshared_size = 1000\nbatch_size = 100\n";
const POOLS: [(&str, &str); 5] = [
    ("pool", ""),
    ("pools.counted", "strategy = 'sequential'\nlength = 6"),
    (
        "pools.hashids",
        "strategy = 'hashids'\nlength = 8\nsalt = 'ours'",
    ),
    ("pools.hashed", "strategy = 'hash'"),
    (
        "pools.spot",
        "alphabet = 'base36'\nlength = 9\nenabled = false",
    ),
];
const SMALL: &str = "[pool]\nalphabet = 'base36'\nlength = 4\n";

#[test]
fn no_pool_repeats_a_code_when_the_disk_is_lost_twice() {
    let table = |(name, keys)| format!("[{name}]\n{SIZES}{keys}\n");
    let settings = POOLS.map(table).concat();
    let (server, vault) = (
        Server::with_settings(Store::Sqlite, &settings),
        Vault::new(&settings),
    );
    let mut issued = Issued::default();
    let mut draw_from_all = |more: &[&str]| {
        for pool in [&["default", "counted", "hashids", "hashed", "spot"], more].concat() {
            issued.draw(&server, pool, 1_500);
        }
    };
    draw_from_all(&[]);
    let offered = server.api("POST", &format!("{POOL}/offer"), json!(["offered"]));
    assert_eq!(offered.json(200)["accepted"], 1);
    wait_until("blocks wait in the store", || {
        server.get(&format!("{POOL}/status"))["store"]["size"].as_u64() >= Some(500)
    });
    vault.back_up(&server);

    // Neither the backup nor the restore's settings know of this pool.
    let later = settings + &table(("pools.later", "length = 10"));
    server.restart(Some(&later));
    for _ in 0..2 {
        draw_from_all(&["later"]);
        let head = server.metric("feed_position");
        vault.recover(&server, &[]);
        assert!(server.metric("feed_position") > head);
    }
    draw_from_all(&["later"]);
}

#[test]
fn a_small_code_space_needs_a_count_or_its_later_data() {
    let settings = format!("{SMALL}{SIZES}");
    let (server, vault) = (
        Server::with_settings(Store::Sqlite, &settings),
        Vault::new(&settings),
    );
    let mut issued = Issued::default();
    vault.back_up(&server);
    issued.draw(&server, "default", 3_000);

    let elsewhere = vault.path("elsewhere");
    let refused = vault.run(&elsewhere, &["restore", "saved"]);
    refused.assert_failure(1, "scrambled-base36-4 has 16");
    refused.assert_failure(1, "Add --skip COUNT");
    assert_eq!(super::names_in(&elsewhere), ["lock"]);

    server.kill();
    let replace = ["restore", "saved", "--replace"];
    vault.run(&server.data_dir(), &replace).ok();
    start_again(&server);
    issued.draw(&server, "default", 3_000);

    let said = vault.recover(&server, &["--skip=100000"]);
    assert!(
        said.contains("scrambled-base36-4 skipped: 100000."),
        "{said}"
    );
    issued.draw(&server, "default", 3_000);

    let said = vault.recover(&server, &["--skip=2000000"]);
    assert!(said.contains("Left: 0. Give its pool a greater"), "{said}");
    let refused = server.api("POST", LINKS, json!({"url": page("more")}));
    refused.assert_problem(507, "greater length");
}

#[test]
fn a_folder_that_another_tool_put_back_is_restored_in_place() {
    let (server, vault) = (Server::start(Store::Sqlite), Vault::new(""));
    let (data, mut issued) = (server.data_dir(), Issued::default());
    let in_place = || vault.run(&data, &["restore", "--in-place"]);
    in_place().assert_failure(1, "another Hopwire is using");
    assert!(server.stop().success());
    let files = ["links.db", "links.db-wal"].map(|name| (name, fs::read(data.join(name))));
    start_again(&server);
    issued.draw(&server, "default", 3_000);

    server.kill();
    fs::remove_dir_all(&data).unwrap();
    in_place().assert_failure(1, "has no links.db");
    fs::create_dir(&data).unwrap();
    for (name, bytes) in files {
        fs::write(data.join(name), bytes.unwrap_or_default()).unwrap();
    }
    in_place().ok();
    start_again(&server);
    issued.draw(&server, "default", 3_000);
}
