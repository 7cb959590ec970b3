//! Settings, and starts that must not go ahead.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use hopwire_rigs::{Node, Options, Postgres};

use crate::support::*;

/// Runs the binary to its end, and returns whether it succeeded and what it printed.
fn run(arguments: &[&str], environment: &[(&str, &str)], settings: &str) -> (bool, String) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("file.toml"), settings).unwrap();
    let mut command = Command::new(BINARY);
    command
        .current_dir(&folder)
        .env_clear()
        .envs(environment.iter().copied())
        .args(arguments)
        .arg("--config=file.toml");
    let output = command.output().unwrap();
    (
        output.status.success(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[test]
fn a_flag_beats_the_environment_which_beats_the_file() {
    let environment = [("HOPWIRE_WORKERS", "2"), ("HOPWIRE_CACHE_SIZE", "2MiB")];
    let file = "workers = 3\ncache_size = '3MiB'\ntrusted-proxies = ['10.0.0.0/8', '::1']\n[pools.short]\nlength = 5";
    let (_, shown) = run(&["config", "--workers=1"], &environment, file);
    for line in [
        "workers = 1",
        "cache_size = \"2MiB\"",
        "trusted_proxies = [\"10.0.0.0/8\", \"::1\"]",
        "reuse_window = \"6h\"",
        "length = 5",
    ] {
        assert!(
            shown.lines().any(|shown| shown == line),
            "{line} is not in {shown}"
        );
    }
    assert_eq!(
        run(&["config"], &[], &shown),
        (true, shown),
        "what it prints should read back"
    );
}

#[test]
fn secrets_are_never_printed() {
    for settings in [
        "database_url = 'postgres://u:hunter2@h/d?password=hunter2'\nredis_url = 'redis://:hunter2@h'",
        "database_url = 'mysql://u:hunter2@h/d'",
        "database_url = postgres://u:hunter2@h/d",
        "kafka_username = 'u'\nkafka_password = 'hunter2'\n[pool]\nstrategy = 'hashids'\nsalt = 'hunter2'",
    ] {
        let (_, shown) = run(
            &["config"],
            &[("HOPWIRE_ADMIN_KEY", "hunter2-hunter2-hunter2")],
            settings,
        );
        assert!(!shown.is_empty() && !shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn a_bad_setting_stops_the_start_and_is_named() {
    for (settings, words) in [
        ("cache = '1GiB'", "unknown key `cache`"),
        (
            "cache_size = 512",
            "--cache-size <SIZE>': expected a size with its unit",
        ),
        ("reuse_window = 6", "--reuse-window"),
        ("workers = 0", "--workers"),
        ("log = 'loud'", "--log"),
        ("allowed_schemes = ['javascript']", "never allowed"),
        ("listen = '0.0.0.0:0'", "add --base-url"),
        ("base_url = 'https://s.example/go'", "with no path"),
        ("tls_listen = '127.0.0.1:0'", "--tls-dir go together"),
        (
            "listen = '127.0.0.1:0'\ntls_listen = '127.0.0.1:0'\ntls_dir = '.'",
            "holds no certificate",
        ),
        (
            "tls_listen = '127.0.0.1:0'\ntls_dir = '.'\nbase_url = 'http://s.example'",
            "must start with https://",
        ),
        ("acme_webroot = '.'", "needs --tls-listen"),
        ("redis_url = 'redis://127.0.0.1'", "needs --database-url"),
        ("[pool]\nsize = 1", "unknown field `size`"),
        ("[pool]\nlength = 11", "pool.length must be from 4 to 10"),
        (
            "[pool]\nmin_threshold = 5000",
            "pool.min_threshold (5000) must be below pool.local_size (2000)",
        ),
        (
            "[pools.a]\nstrategy = 'random'",
            "pools.a.strategy: unknown variant `random`",
        ),
        (
            "[pools.a]\nalphabet = 'base58'",
            "could hand out the same code",
        ),
    ] {
        let (succeeded, output) = run(&[], &[], settings);
        assert!(!succeeded && output.contains(words), "{settings}: {output}");
    }
    let (succeeded, output) = run(
        &["--listen=127.0.0.1:0"],
        &[("HOPWIRE_ADMIN_KEY", "short")],
        "",
    );
    assert!(
        !succeeded && output.contains("HOPWIRE_ADMIN_KEY must hold 16"),
        "{output}"
    );
}

#[test]
fn a_second_server_gets_neither_the_port_nor_the_folder() {
    let server = Server::start(Store::Sqlite);
    let (_, output) = run(&[&format!("--listen={}", server.address())], &[], "");
    assert!(output.contains("choose another with --listen"), "{output}");
    let (_, output) = run(
        &[
            "--listen=127.0.0.1:0",
            "--data-dir",
            server.data_dir().to_str().unwrap(),
        ],
        &[],
        "",
    );
    assert!(output.contains("another Hopwire is using"), "{output}");
}

#[test]
fn a_store_from_a_newer_version_is_left_alone() {
    let node = Node::start(BINARY);
    node.stop();
    rusqlite::Connection::open(node.data_dir().join("links.db"))
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    assert!(
        node.try_start_again_with(&Options::new())
            .unwrap_err()
            .output
            .contains("newer Hopwire")
    );

    let postgres = Postgres::start();
    let flag = format!("--database-url={}", postgres.url());
    assert!(run(&["migrate", &flag], &[], "").0);
    postgres.sql("INSERT INTO migrations VALUES (99)");
    assert!(
        run(&["--listen=127.0.0.1:0", &flag], &[], "")
            .1
            .contains("newer Hopwire")
    );
}

#[test]
fn the_first_start_makes_a_private_key_that_is_never_logged() {
    let node = Node::start_with(BINARY, &Options::new().without_env("HOPWIRE_ADMIN_KEY"));
    let file = node.data_dir().join("admin.key");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let key = std::fs::read_to_string(&file).unwrap();
    node.stop();
    node.start_again();
    let mut connection = Connection::open(node.address()).unwrap();
    let link = connection
        .request(
            "POST",
            LINKS,
            &[("X-Api-Key", key.trim())],
            br#"{"url": "example.com"}"#,
        )
        .unwrap()
        .json(201);
    assert_eq!(
        link["short_url"],
        format!("{}/{}", node.url(), code_of(&link)),
        "never from the Host header"
    );
    assert!(!node.log().contains(key.trim()));
}
