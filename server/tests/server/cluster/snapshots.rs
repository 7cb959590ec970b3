//! Postgres while another program keeps a transaction open.

use std::io::Write;
use std::process::{Child, Stdio};

use hopwire_rigs::wait_until;

use crate::support::*;

/// It ends when this is dropped.
struct Transaction(Child);

impl Transaction {
    fn open(server: &Server, statements: &str) -> Self {
        let mut psql = server.postgres_client("psql");
        let psql = psql
            .arg("-X")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        writeln!(
            psql.stdin.as_ref().unwrap(),
            "{statements}; SELECT 'holding';"
        )
        .unwrap();
        wait_for_query(server, "SELECT ''holding''");
        Self(psql)
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        self.0.wait().unwrap();
    }
}

fn wait_for_query(server: &Server, words: &str) {
    let sql = format!(
        "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid() AND query LIKE '%{words}%'"
    );
    wait_until(words, || !server.sql(&sql).is_empty());
}

#[test]
fn a_commit_does_not_read_all_that_an_open_snapshot_keeps() {
    let server = Server::start(Store::Postgres);
    let _dump = Transaction::open(&server, "BEGIN ISOLATION LEVEL REPEATABLE READ");
    (0..500).for_each(|n| drop(server.create(json!({"url": page(n)}))));
    assert!(server.stop().success());
    let figure = |name, view| {
        let sql = format!(
            "SELECT coalesce(sum({name}), 0) FROM pg_stat_user_{view} WHERE relname = 'feed'"
        );
        server.sql(&sql).parse::<u64>().unwrap()
    };
    wait_until("the statistics are in", || {
        figure("n_tup_upd", "tables") >= 500
    });
    let scans = figure("seq_scan", "tables");
    assert!(scans < 10, "{scans}");
    let (scans, read) = (
        figure("idx_scan", "indexes"),
        figure("idx_tup_read", "indexes"),
    );
    assert!(read < 3 * scans, "{read} rows in {scans} scans");
}

#[test]
fn other_nodes_go_on_writing_while_one_builds_the_index_for_reuse() {
    let flags = Store::Postgres.flags();
    let server = Server::with_flags(flags.clone(), "");
    let code = server.create(json!({"url": page(1)}));
    // A slow write keeps the build from ending.
    let slow = Transaction::open(&server, "BEGIN; LOCK links IN ROW EXCLUSIVE MODE");
    std::thread::scope(|scope| {
        let start = || Server::with_flags(flags.clone(), "reuse_window = 'forever'");
        let starting = [scope.spawn(start), scope.spawn(start)];
        wait_for_query(&server, "CREATE INDEX");
        server.create(json!({"url": page(2)}));
        drop(slow);
        for node in starting {
            let again = node
                .join()
                .unwrap()
                .api("POST", LINKS, json!({"url": page(1)}));
            assert_eq!(code_of(&again.json(200)), code);
        }
    });
    let valid = "SELECT count(*) FROM pg_index WHERE indisvalid AND indexrelid::regclass::text LIKE '%fingerprint%'";
    assert_eq!(server.sql(valid), "8");
}
