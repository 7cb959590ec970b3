use std::process::Command;

use hopwire_rigs::{Options, Postgres, program};

use crate::lifetime::state;

#[test]
fn a_commit_survives_a_kill() {
    let postgres = Postgres::start();
    assert_eq!(postgres.sql("SHOW fsync"), "on");
    postgres.sql("CREATE TABLE t (n int, s text); INSERT INTO t VALUES (1, 'é'), (2, 'b')");
    let pids = postgres.pids();
    assert!(pids.len() > 1, "{pids:?}");

    postgres.kill();
    assert!(pids.iter().all(|&pid| state(pid).is_none()));
    postgres.start_again();
    assert_eq!(postgres.sql("SELECT * FROM t ORDER BY n"), "1|é\n2|b");
    assert!(postgres.log().contains("automatic recovery"));
}

#[test]
fn freezing_reaches_every_process() {
    let postgres = Postgres::start();
    postgres.freeze();
    let states: Vec<_> = postgres.pids().into_iter().filter_map(state).collect();
    assert!(
        states.len() > 1 && states.iter().all(|&state| state == 'T'),
        "{states:?}"
    );
    postgres.thaw();
    postgres.create_database("other");
    assert_eq!(
        postgres.sql_in("other", "SELECT current_database()"),
        "other"
    );
}

#[test]
fn tls_is_required_and_valid_for_localhost_alone() {
    let postgres = Postgres::start_tls(&Options::new());
    assert_eq!(
        postgres.sql("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"),
        "t"
    );
    for (from, to, complaint) in [
        ("localhost", "127.0.0.1", "does not match host name"),
        ("verify-full", "disable", "no encryption"),
    ] {
        let url = postgres.url().replace(from, to);
        let psql = Command::new(program("psql"))
            .env("LC_ALL", "C")
            .arg(url)
            .output()
            .unwrap();
        let errors = String::from_utf8_lossy(&psql.stderr);
        assert!(errors.contains(complaint), "{errors}");
    }
}
