//! Starting on Postgres, reaching it, and losing it mid-call.

use hopwire_rigs::{Node, Options, Postgres, Relay, wait_until};

use super::rig::*;
use crate::support::*;

fn node_at(url: &str, settings: &str) -> Server {
    Server::with_flags(vec![format!("--database-url={url}")], settings)
}

#[track_caller]
fn assert_refused(url: &str, words: &str) {
    let started = Node::try_start(BINARY, &Options::new().args(["--database-url", url]));
    let output = started.err().expect("the start fails").output;
    assert!(output.contains(words), "{words:?} is not in {output}");
}

#[test]
fn nodes_that_start_together_migrate_once_whatever_the_default_isolation() {
    let strict = "?options=-c%20default_transaction_isolation%3Dserializable";
    let flags = vec![Store::Postgres.flags().remove(0) + strict];
    let nodes = at_once(4, |_| {
        Server::with_flags(flags.clone(), &format!("{PATIENT}reuse_window = 'forever'"))
    });
    for (n, node) in nodes.iter().enumerate() {
        let code = node.create(json!({"url": page(n)}));
        assert!(nodes.iter().all(|node| node.follow(&code) == Ok(page(n))));
    }
}

#[test]
fn links_are_partitioned_as_chosen_at_first_start() {
    /// So that ids count up from 0.
    const ON_THE_SPOT: &str = "[pool]\nenabled = false";
    let postgres = Postgres::start();
    for (method, partitions) in [("modulo", 4), ("range", 5)] {
        let settings = format!(
            "{PATIENT}partition_by = '{method}'\npartitions = 4\npartition_ids = 500\n{ON_THE_SPOT}"
        );
        let node = node_at(&postgres.create_database(method), &settings);
        let mut links = node.create_all((0..2_100).map(|n| json!({"url": page(n)})));
        links.push(
            node.api("POST", LINKS, json!({"url": page("a"), "code": "a"}))
                .json(201),
        );
        let in_use = "SELECT count(DISTINCT tableoid) FROM links";
        let made = "SELECT count(*) FROM pg_inherits WHERE inhparent = 'links'::regclass";
        assert_eq!(postgres.sql_in(method, in_use), partitions.to_string());

        node.restart(Some(&format!("{PATIENT}partitions = 2")));
        assert_eq!(postgres.sql_in(method, made), partitions.to_string());
        assert_eq!(node.metric("cache_links"), 2_101.0);
        for code in links.iter().step_by(300).map(code_of) {
            node.retarget(&code, "other");
            assert_eq!(node.follow(&code), Ok(page("other")));
        }
    }
}

#[test]
fn verify_full_checks_the_name_and_the_authority() {
    let [postgres, stranger] = [(); 2].map(|()| Postgres::start_tls(&Options::new()));
    let (url, roots) = (postgres.url(), postgres.ca_file().display().to_string());
    let by_address = url.replace("localhost", "127.0.0.1");
    let unchecked = by_address.split('?').next().unwrap();
    for url in [&url, unchecked, &format!("{unchecked}?sslmode=require")] {
        let node = node_at(url, PATIENT);
        let code = node.create(json!({"url": page(url.len())}));
        assert_eq!(node.follow(&code), Ok(page(url.len())));
    }

    assert_refused(&by_address, "not valid for name");
    let other_roots = stranger.ca_file().display().to_string();
    assert_refused(
        &url.replace(&roots, &other_roots),
        "invalid peer certificate",
    );
    assert_refused(&format!("{unchecked}?sslmode=verify-full"), "certificate");
    assert_refused(&format!("{unchecked}?sslrootcert=system"), "certificate");
    assert_refused(&format!("{unchecked}?sslmode=disable"), "no encryption");
    let plain = Store::Postgres.flags()[0].replace("--database-url=", "");
    assert_refused(&format!("{plain}?sslmode=require"), "TLS");
}

#[test]
fn a_certificate_of_the_first_version_does_where_none_is_checked() {
    let postgres = Postgres::start_tls(&Options::new());
    postgres.stop();
    let strip = "openssl x509 -in server.crt -x509toreq -key server.key \
                 | openssl x509 -req -key server.key -out server.crt";
    let mut shell = std::process::Command::new("sh");
    let stripped = shell.args(["-c", strip]).current_dir(postgres.folder());
    assert!(stripped.output().unwrap().status.success());
    postgres.start_again();
    let node = node_at(postgres.url().split('?').next().unwrap(), PATIENT);
    assert_eq!(
        node.follow(&node.create(json!({"url": page(1)}))),
        Ok(page(1))
    );
}

#[test]
fn a_read_only_server_is_refused_because_it_may_lag() {
    let postgres = Postgres::start();
    let node = node_at(&postgres.url(), PATIENT);
    postgres.sql(
        "ALTER DATABASE postgres SET default_transaction_read_only = on;
         COMMIT;
         SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'hopwire'",
    );
    node.wait_dependency("postgres", false);
    assert_eq!(node.follow("unknown"), Err(503));
}

#[test]
fn a_commit_whose_outcome_is_unknown_is_a_503_and_safe_to_repeat() {
    let postgres = Postgres::start();
    let relay = Relay::to(postgres.address());
    let node = node_at(&postgres.url_through(&relay), PATIENT);
    let other = node_at(&postgres.url(), PATIENT);
    let link = json!({"url": page(1), "reuse": false});

    let stall = Stall::at(&postgres, "INSERT ON outbox");
    let answer = std::thread::scope(|scope| {
        let request = scope.spawn(|| node.create_once("key", &link));
        stall.wait_caught();
        relay.hold_replies();
        stall.release();
        wait_until("the commit", || {
            number(&postgres, "SELECT count(*) FROM links") == 1
        });
        relay.cut();
        request.join().unwrap()
    });
    answer.assert_problem(503, "may have been stored");
    let code = postgres.sql("SELECT code FROM links");
    assert_eq!(other.follow(&code), Ok(page(1)));
    assert_eq!(node.follow(&code), Err(503));

    relay.restore();
    assert_eq!(node.follow_when_known(&code), Ok(page(1)));
    assert_eq!(code_of(&node.create_once("key", &link).json(200)), code);
    assert!((0..20).all(|_| !node.acquire("count=10").contains(&code)));
    assert_eq!(number(&postgres, "SELECT count(*) FROM links"), 1);
}

#[test]
fn a_read_that_is_given_up_does_not_go_on_in_postgres() {
    let postgres = Postgres::start();
    let node = node_at(&postgres.url(), IMPATIENT);
    postgres.sql(
        "ALTER TABLE links RENAME TO real_links;
         CREATE VIEW links AS SELECT * FROM real_links WHERE (SELECT pg_sleep(600)::text) = ''",
    );
    assert_eq!(
        node.api("GET", &format!("{LINKS}?q=slow"), Value::Null)
            .status,
        503
    );
    let asleep = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    wait_until("the query ends", || number(&postgres, asleep) == 0);
}

#[test]
fn an_empty_outbox_is_read_by_its_index_in_case_it_grows() {
    let postgres = Postgres::start();
    let node = node_at(&postgres.url(), PATIENT);
    postgres.sql("VACUUM ANALYZE outbox");
    let polls = node.metric("feed_polls_total");
    wait_until("the plan is fixed", || {
        node.metric("feed_polls_total") > polls + 10.0
    });
    // A backend reports its counts when it ends.
    assert!(node.stop().success());
    let backends = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'hopwire'";
    wait_until("its connections end", || number(&postgres, backends) == 0);
    let scans = "SELECT seq_scan FROM pg_stat_user_tables WHERE relname = 'outbox'";
    assert!(number(&postgres, scans) < 5);
}
