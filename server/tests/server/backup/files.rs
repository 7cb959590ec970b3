//! `hopwire backup` and `hopwire restore`, on SQLite.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use hopwire_rigs::wait_until;

use super::{Vault, names_in, start_again};
use crate::clicks::{STATS, click_many, reach, stats_of};
use crate::support::*;

fn with_a_backup() -> (Server, Vault) {
    let (server, vault) = (Server::start(Store::Sqlite), Vault::new(""));
    server.create(json!({"url": page("kept"), "code": "kept"}));
    vault.back_up(&server);
    (server, vault)
}

#[test]
fn a_backup_under_load_has_all_that_came_before_it() {
    let (server, vault) = (Server::start(Store::Sqlite), Vault::new(""));
    server.create(json!({"url": page("menu"), "code": "menu"}));
    let (rounds, is_done) = (AtomicUsize::new(0), AtomicBool::new(false));
    let (mut rounds_before, mut clicks_before) = (0, 0.0);
    let ran = std::thread::scope(|scope| {
        scope.spawn(|| {
            for round in (0..2_000).take_while(|_| !is_done.load(SeqCst)) {
                let link =
                    |n| json!({"url": page(n), "tags": ["load"], "code": format!("{round}-{n}")});
                server.create_all((0..10).map(link));
                click_many(&server, "menu", 50);
                rounds.fetch_add(1, SeqCst);
            }
        });
        wait_until("some clicks are counted", || {
            server.metric("clicks_folded_total") > 0.0
        });
        (rounds_before, clicks_before) =
            (rounds.load(SeqCst), server.metric("clicks_spooled_total"));
        let ran = vault.run(&server.data_dir(), &["backup", "saved"]);
        is_done.store(true, SeqCst);
        ran
    });
    ran.ok();
    let mode = fs::metadata(vault.path("saved")).unwrap().permissions();
    assert_eq!(mode.mode() & 0o777, 0o600);
    assert_eq!(names_in(&vault.path("")), ["hopwire.toml", "saved"]);

    vault.recover(&server, &[]);
    let links = server.metric("store_links") as usize;
    assert!(links > 10 * rounds_before && links % 10 == 1, "{links}");
    assert_eq!(server.follow(&format!("{}-9", links / 10 - 1)), Ok(page(9)));
    wait_until("the spool is counted", || {
        server.metric("click_spool_bytes") == 0.0
    });
    let clicks = server.get(&stats_of("menu"))["clicks"].as_u64().unwrap() as usize;
    assert!((clicks_before as usize..=50 * (links / 10)).contains(&clicks));
    assert_eq!(server.metric("click_messages_skipped_total"), 0.0);

    click_many(&server, "menu", 7);
    server.create(json!({"url": page("new")}));
    reach(&server, &stats_of("menu"), "clicks", clicks + 7);
    reach(&server, STATS, "links_made", links + 1);
}

#[test]
fn clicks_that_wait_in_the_spool_are_kept_and_counted_once() {
    let (server, vault) = with_a_backup();
    let spool = server.data_dir().join("spool");
    // While this holds the statistics' lock, batches cannot leave the spool.
    let holder = rusqlite::Connection::open(server.data_dir().join("clicks.db")).unwrap();
    wait_until("the lock is free", || {
        holder.execute_batch("BEGIN IMMEDIATE").is_ok()
    });
    click_many(&server, "kept", 30);
    wait_until("the clicks are spooled", || {
        server.metric("clicks_spooled_total") == 30.0
    });
    let read = |name: String| (fs::read(spool.join(&name)).unwrap(), name);
    let batches = Vec::from_iter(names_in(&spool).into_iter().map(read));
    fs::write(spool.join("0000000000000001-0"), &batches[0].0[..10]).unwrap();
    vault.back_up(&server);
    drop(holder);
    vault.recover(&server, &[]);
    reach(&server, &stats_of("kept"), "clicks", 30);
    assert_eq!(server.metric("click_messages_skipped_total"), 0.0);

    // As if they were counted between the copy of the spool and that of the statistics.
    assert!(server.stop().success());
    for (bytes, name) in &batches {
        fs::write(spool.join(name), bytes).unwrap();
    }
    vault.back_up(&server);
    server.start_again();
    vault.recover(&server, &[]);
    click_many(&server, "kept", 1);
    reach(&server, &stats_of("kept"), "clicks", 31);
}

#[test]
fn a_restore_leaves_a_running_server_and_old_data_alone() {
    let (server, vault) = with_a_backup();
    let data = server.data_dir();
    server.create(json!({"url": page("later"), "code": "later"}));
    let replace = || vault.run(&data, &["restore", "saved", "--replace"]);
    replace().assert_failure(1, "another Hopwire is using");
    server.kill();
    let plain = vault.run(&data, &["restore", "saved"]);
    plain.assert_failure(1, "has data already; add --replace");

    // As a power cut in the middle of a restore leaves it.
    fs::write(data.join("restoring"), "").unwrap();
    let start = vault.run(&data, &["serve", "--listen=127.0.0.1:0"]);
    start.assert_failure(1, "did not finish; run it again");
    let said = replace().ok();
    start_again(&server);
    assert_eq!(server.follow("kept"), Ok(page("kept")));
    assert_eq!(server.follow("later"), Err(404));

    let aside = said.split_once("The old data is in ").unwrap().1;
    let old = format!("{}/links.db", aside.strip_suffix(".\n").unwrap());
    let old = rusqlite::Connection::open(old).unwrap();
    let links = old.query_row("SELECT count(*) FROM links", [], |row| row.get(0));
    assert_eq!(links, Ok(2));
}

#[test]
fn a_file_that_cannot_be_restored_is_named_and_changes_nothing() {
    let (server, vault) = with_a_backup();
    server.kill();
    let (data, whole) = (server.data_dir(), fs::read(vault.path("saved")).unwrap());
    let said = vault.run(&data, &["restore", "--check", "saved"]).ok();
    assert!(said.starts_with("Whole, as of 2") && said.ends_with(": 1.\n"));
    let mut changed = whole.clone();
    changed[whole.len() / 2] ^= 1;
    let mut faults = vec![
        (whole[..whole.len() / 2].to_vec(), "cut short or damaged"),
        (changed, "cut short or damaged"),
        (Vec::new(), "it is empty"),
        (b"code,url\n".into(), "use `hopwire import`"),
        (b"\x1f\x8b\x08".into(), "it is compressed"),
        (b"PGDMP\x01".into(), "it is from pg_dump"),
        (
            fs::read(data.join("links.db")).unwrap(),
            "an SQLite database",
        ),
    ];
    for name in ["links.db", "clicks.db"] {
        let database = rusqlite::Connection::open(data.join(name)).unwrap();
        let version: i64 =
            (database.pragma_query_value(None, "user_version", |row| row.get(0))).unwrap();
        database.pragma_update(None, "user_version", 99).unwrap();
        vault.back_up(&server);
        faults.push((
            fs::read(vault.path("saved")).unwrap(),
            "newer Hopwire (schema 99",
        ));
        database
            .pragma_update(None, "user_version", version)
            .unwrap();
    }

    let before = names_in(&data);
    for (bytes, words) in faults {
        for flag in ["--replace", "--check"] {
            let ran = run(&mut vault.command(&data, &["restore", "-", flag]), &bytes);
            ran.assert_failure(1, words);
        }
    }
    let missing = vault.run(&data, &["restore", "absent", "--replace"]);
    missing.assert_failure(1, "cannot restore absent: No such file");
    assert_eq!(names_in(&data), before);
    start_again(&server);
    assert_eq!(server.follow("kept"), Ok(page("kept")));
}

#[test]
fn a_backup_that_fails_leaves_the_last_one_and_nothing_else() {
    let (server, vault) = with_a_backup();
    // From here on, every backup has the same size.
    server.kill();
    vault.back_up(&server);
    let (data, whole) = (server.data_dir(), fs::read(vault.path("saved")).unwrap());
    // A limit on a file's size stands in for a full disk: in a database's copy, then at the end.
    for blocks in [128, whole.len() / 512 - 8] {
        let script = format!(r#"trap '' XFSZ; ulimit -f {blocks}; exec "$@""#);
        let mut limited = Command::new("sh");
        limited.args(["-c", &script, "sh", BINARY, "backup", "saved", "--data-dir"]);
        limited.arg(&data).current_dir(vault.path("")).env_clear();
        run(&mut limited, "").assert_failure(1, "cannot back up to saved");
    }
    let mut piped = vault.command(&data, &["backup", "-"]);
    let full = fs::File::options().write(true).open("/dev/full").unwrap();
    run(piped.stdout(full), "").assert_failure(1, "No space left");

    fs::write(vault.path("notes"), "mine").unwrap();
    for (args, words) in [
        (&["backup", "notes"][..], "is not a backup"),
        (&["backup", "absent/saved"], "cannot write in"),
        (
            &["backup", "saved", "--database-url=postgres://127.0.0.1:1/x"],
            "pg_dump",
        ),
    ] {
        vault.run(&data, args).assert_failure(1, words);
    }
    let no_store = vault.run(&vault.path("absent"), &["backup", "saved"]);
    no_store.assert_failure(1, "has no links.db");
    assert_eq!(
        names_in(&vault.path("")),
        ["hopwire.toml", "notes", "saved"]
    );
    assert!(fs::read(vault.path("saved")).unwrap() == whole);
}

#[test]
fn an_interrupted_restore_leaves_nothing_behind() {
    let vault = Vault::new("");
    let data = vault.path("data");
    let mut restore = vault.command(&data, &["restore", "-"]);
    let mut child = (restore.stdin(Stdio::piped()).stderr(Stdio::null()).spawn()).unwrap();
    let mut input = child.stdin.take().unwrap();
    std::io::Write::write_all(&mut input, b"hopwire-backup.json").unwrap();
    wait_until("it is unpacking", || {
        let mut names = data.exists().then(|| names_in(&data)).into_iter().flatten();
        names.any(|name| data.join(name).join("spool").exists())
    });
    let pid = rustix::process::Pid::from_child(&child);
    rustix::process::kill_process(pid, rustix::process::Signal::INT).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert_eq!(names_in(&data), ["lock"]);
}

#[test]
fn a_pipe_carries_the_admin_key_to_a_folder_that_has_none() {
    let (server, vault) = with_a_backup();
    fs::write(server.data_dir().join("admin.key"), "the backup's key").unwrap();
    let backup = vault.command(&server.data_dir(), &["backup", "-"]).output();
    let (backup, data) = (backup.unwrap().stdout, vault.path("data"));
    let key_after_restore = || {
        let mut restore = vault.command(&data, &["restore", "--replace", "-"]);
        run(&mut restore, &backup).ok();
        fs::read_to_string(data.join("admin.key")).unwrap()
    };
    assert_eq!(key_after_restore(), "the backup's key");
    for name in ["admin.key", "links.db"] {
        let mode = fs::metadata(data.join(name)).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600);
    }
    fs::write(data.join("admin.key"), "a later key").unwrap();
    assert_eq!(key_after_restore(), "a later key");
}
