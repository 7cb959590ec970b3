//! `hopwire migrate --to-database-url`.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};

use hopwire_rigs::{Postgres, wait_until};

use super::data_sets::PASSING_TABLES;
use super::{Issued, example};
use crate::clicks::{STATS, click_many, reach, stats_of};
use crate::support::*;

fn migrate(old: &Server, url: &str) -> Command {
    let mut command = hopwire(&["migrate", "--to-database-url", url, "--data-dir"]);
    command.arg(old.data_dir());
    command
}

fn rows_in_sqlite(server: &Server) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for name in ["links.db", "clicks.db"] {
        let file = rusqlite::Connection::open(server.data_dir().join(name)).unwrap();
        let mut tables = file
            .prepare("SELECT name FROM sqlite_schema WHERE type = 'table'")
            .unwrap();
        for table in tables
            .query_map([], |row| row.get::<_, String>(0))
            .unwrap()
            .flatten()
        {
            let count = file.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| {
                row.get::<_, i64>(0)
            });
            counts.insert(table, count.unwrap() as u64);
        }
    }
    counts
}

fn rows_in(postgres: &Postgres) -> BTreeMap<String, u64> {
    let tables = "SELECT relname FROM pg_class
        WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition";
    let count = |table: &str| {
        postgres
            .sql(&format!("SELECT count(*) FROM {table}"))
            .trim()
            .parse()
            .unwrap()
    };
    postgres
        .sql(tables)
        .lines()
        .map(|table| (table.into(), count(table)))
        .collect()
}

#[test]
fn every_table_comes_along_and_the_cluster_answers_as_the_one_node_did() {
    let (old, postgres) = (
        Server::with_settings(Store::Sqlite, example::SETTINGS),
        Postgres::start(),
    );
    let (probes, mut issued) = (example::fill(&old), Issued::default());
    for pool in example::POOLS {
        issued.draw(&old, pool, 300);
    }
    reach(
        &old,
        STATS,
        "links_made",
        old.sql("SELECT count(*) FROM links").parse().unwrap(),
    );
    let is_read = |path: &str| path.starts_with("/api/") && !path.contains("generation-stats");
    let (reads, visits): (Vec<_>, Vec<_>) = probes.iter().partition(|probe| is_read(&probe.path));
    let answers = Vec::from_iter(reads.iter().map(|probe| probe.ask(&old)));
    run(&mut migrate(&old, &postgres.url()), "").assert_failure(1, "stop it");
    assert!(old.stop().success());
    let ran = run(&mut migrate(&old, &postgres.url()), "");
    assert!(ran.err.contains("copying links") && ran.ok().contains("reads back the same"));

    // A table that only one of the schemas has, or that the example leaves empty, fails here.
    let (mut before, mut after) = (rows_in_sqlite(&old), rows_in(&postgres));
    assert!(before.remove("click_installation").is_some() && after.remove("migrations").is_some());
    assert_eq!(before, after);
    after.retain(|table, rows| *rows == 0 && !PASSING_TABLES.contains(&&**table));
    assert_eq!(after, BTreeMap::new());

    let new = Server::with_flags(
        vec![format!("--database-url={}", postgres.url())],
        example::SETTINGS,
    );
    for (probe, answer) in reads.iter().zip(answers) {
        // The end of a report's range is now.
        let without_end = |mut answer: Value| {
            answer.as_object_mut().map(|fields| fields.remove("to"));
            answer
        };
        assert_eq!(
            without_end(probe.ask(&new)),
            without_end(answer),
            "{}",
            probe.path
        );
    }
    for visit in visits {
        visit.ask(&new);
    }
    for pool in example::POOLS {
        issued.draw(&new, pool, 500);
    }
    assert!(!new.log().contains("is a copy"));
    let clicks = new.get(&stats_of("busy"))["clicks"].as_u64().unwrap() as usize;
    click_many(&new, "busy", 3);
    reach(&new, &stats_of("busy"), "clicks", clicks + 3);

    run(&mut migrate(&old, &postgres.url()), "").assert_failure(1, "nothing was changed");
    let other = Server::start(Store::Sqlite);
    other.kill();
    run(&mut migrate(&other, &postgres.url()), "").assert_failure(1, "another installation");
    assert_eq!(new.follow("retaken"), Ok(page("anew")));
}

#[test]
fn a_move_that_is_cut_short_or_spoiled_keeps_nothing_and_can_be_run_again() {
    let (old, postgres) = (Server::start(Store::Sqlite), Postgres::start());
    old.create(json!({"url": page("busy"), "code": "busy", "tags": ["print"]}));
    old.kill();
    example::spool(&old, 0..50);
    // A database that has only been prepared counts as empty.
    run(
        &mut hopwire(&["migrate", "--database-url", &postgres.url()]),
        "",
    )
    .ok();
    let meddle = |statement: &str| {
        postgres.sql(&format!(
            "CREATE OR REPLACE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {statement}; RETURN NEW; END';
             CREATE OR REPLACE TRIGGER meddle BEFORE INSERT ON tags FOR EACH ROW EXECUTE FUNCTION meddle()"
        ))
    };

    meddle("PERFORM pg_sleep(3)");
    let mut running = migrate(&old, &postgres.url())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let sleepers = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    wait_until("the last table", || postgres.sql(sleepers).trim() == "1");
    running.kill().unwrap();
    running.wait().unwrap();
    assert_eq!(rows_in(&postgres)["links"], 0);

    meddle("NEW.tag = upper(NEW.tag)");
    run(&mut migrate(&old, &postgres.url()), "").assert_failure(1, "`tags` differs");
    assert_eq!(rows_in(&postgres)["links"], 0);

    meddle("NULL");
    for words in ["Copied", "An earlier run had copied"] {
        assert!(
            run(&mut migrate(&old, &postgres.url()), "")
                .ok()
                .starts_with(words)
        );
    }
    let new = Server::with_flags(vec![format!("--database-url={}", postgres.url())], "");
    assert_eq!(new.get(&format!("{LINKS}/busy"))["clicks"], 50);
}
