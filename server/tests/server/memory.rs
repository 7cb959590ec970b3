//! Limits in bytes: of a page, of SQLite's log, and of a container.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use hopwire_store::{Database, Sql, Sqlite};

use crate::support::*;

on_both_stores!(pages_of_large_links_end_at_a_size_and_leave_none_out);

const MOST_PAGE_BYTES: usize = 1_500_000;

fn long_rules(n: usize) -> Value {
    let rule = |rule| json!({"query": {"a": format!("{rule}")}, "url": page(format!("{n}/{}", "x".repeat(10_000)))});
    Value::from_iter((0..5).map(rule))
}

/// The items of every page.
fn read_all(server: &Server, path: &str, items: &str) -> Vec<Value> {
    let (mut all, mut cursor) = (Vec::new(), String::new());
    loop {
        let answer = server.api("GET", &format!("{path}{cursor}"), Value::Null);
        assert!(
            answer.body.len() < MOST_PAGE_BYTES,
            "{path}: {}",
            answer.body.len()
        );
        let page = answer.json(200);
        all.extend(page[items].as_array().unwrap().iter().cloned());
        match &page["next_cursor"] {
            Value::Null => return all,
            next => cursor = format!("&cursor={}", next.to_string().trim_matches('"')),
        }
    }
}

fn pages_of_large_links_end_at_a_size_and_leave_none_out(store: Store) {
    let server = Server::start(store);
    let link = |n: usize| match n % 2 {
        0 => {
            json!({"url": page(n), "code": format!("n{n}"), "tags": ["all"], "rules": long_rules(n)})
        }
        _ => json!({"url": page(n), "code": format!("n{n}"), "tags": ["all"]}),
    };
    let made = server.create_all((0..150).map(link));
    let newest_first = Vec::from_iter(
        made.iter()
            .rev()
            .map(|link| (code_of(link), &link["rules"])),
    );
    for path in [
        format!("{LINKS}?limit=1000"),
        "/api/v1/export?tag=all".into(),
    ] {
        let links = read_all(&server, &path, "links");
        let found = Vec::from_iter(links.iter().map(|link| (code_of(link), &link["rules"])));
        assert!(found == newest_first, "{path}");
    }
    (1..=30).for_each(|n| drop(server.edit("n0", json!({"rules": long_rules(n)})).json(200)));
    let history = read_all(&server, &format!("{LINKS}/n0/history?domain="), "history");
    assert_eq!(
        BTreeSet::from_iter(history.iter().map(Value::to_string)).len(),
        31
    );

    // Warm-up reads them in parts too.
    server.restart(None);
    assert!((0..150).all(|n| server.follow(&format!("n{n}")) == Ok(page(n))));
    let deleted = server.api("DELETE", &format!("{LINKS}?tag=all"), Value::Null);
    assert_eq!(deleted.json(200), json!({"links": 150}));
}

#[test]
fn defaults_follow_the_memory_limit_of_the_control_group() {
    // The files of both versions, for this process's group and each above it.
    let script = r#"mount -t tmpfs none /sys/fs/cgroup
        for group in $(cut -d: -f3 /proc/self/cgroup); do
            for root in /sys/fs/cgroup /sys/fs/cgroup/memory; do mkdir -p "$root$group"; done
        done
        for folder in $(find /sys/fs/cgroup -type d); do
            echo 268435456 | tee "$folder/memory.max" >"$folder/memory.limit_in_bytes"
            echo 1 | tee "$folder/memory.current" >"$folder/memory.usage_in_bytes"
            printf 'anon 1\ntotal_rss 1\n' >"$folder/memory.stat"
        done
        exec "$0" config"#;
    let mut command = Command::new("unshare");
    command.args([
        "--user",
        "--map-root-user",
        "--mount",
        "sh",
        "-ec",
        script,
        BINARY,
    ]);
    let settings = run(&mut command, "").ok();
    for line in [
        "cache_size = \"64MiB\"",
        "max_connections = 12500",
        "reuse_links = 25000",
    ] {
        assert!(settings.contains(line), "{settings}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn sqlites_log_stays_bounded_while_there_is_always_a_reader() {
    let folder = tempfile::tempdir().unwrap();
    let (path, log) = (folder.path().join("a.db"), folder.path().join("a.db-wal"));
    let schema = ["CREATE TABLE one (id INTEGER PRIMARY KEY, bytes BLOB)"];
    let database: &dyn Database = &Sqlite::open(&path, &schema, "").unwrap();
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    let readers = std::thread::spawn(move || {
        let mut open = None;
        while !IS_DONE.load(Relaxed) {
            let reader = rusqlite::Connection::open(&path).unwrap();
            reader
                .execute_batch("BEGIN; SELECT 1 FROM one WHERE id = 1")
                .unwrap();
            // The one before ends only now.
            drop(open.replace(reader));
            std::thread::sleep(Duration::from_millis(5));
        }
    });
    let mut largest = 0;
    for _ in 0..50 {
        let sql = Sql::new(
            "INSERT OR REPLACE INTO one VALUES (0, randomblob(4000000))",
            [],
        );
        database.execute(&[sql]).await.unwrap();
        largest = largest.max(log.metadata().unwrap().len());
    }
    IS_DONE.store(true, Relaxed);
    readers.join().unwrap();
    assert!(largest < 140 << 20, "{largest}");
}
