//! Postgres through the promotion of a synchronous standby.

use hopwire_rigs::{Postgres, wait_until};

use super::{UNHURRIED, refusal};
use crate::cluster::rig::{number, wait_followed};
use crate::cluster::traffic::Traffic;
use crate::support::*;

fn flags(hosts: [&Postgres; 2]) -> Vec<String> {
    let [first, second] = hosts.map(|host| host.address());
    let url = format!("postgres://hopwire@{first},{second}/postgres?target_session_attrs=primary");
    vec![format!("--database-url={url}")]
}

fn nodes(hosts: [&Postgres; 2], settings: &str) -> [Server; 2] {
    [(); 2].map(|()| Server::with_flags(flags(hosts), settings))
}

fn assert_the_feed_went_on(nodes: &[Server; 2], promoted: &Postgres) {
    wait_followed(promoted, nodes);
    for node in nodes {
        assert!(!node.log().contains("lost commits"));
    }
}

#[test]
fn nodes_move_to_the_promoted_standby_of_a_killed_primary() {
    let primary = Postgres::start();
    let standby = primary.start_standby();
    let nodes = nodes([&standby, &primary], UNHURRIED);
    Traffic::during(&nodes, |_| {
        primary.kill();
        nodes[0].wait_dependency("postgres", false);
        let output = refusal(&flags([&standby, &primary]));
        assert!(output.contains("no host is the primary"), "{output}");
        standby.promote();
    });
    assert_the_feed_went_on(&nodes, &standby);
}

#[test]
fn nodes_leave_a_frozen_primary_and_do_not_go_back_when_it_wakes() {
    let primary = Postgres::start();
    let standby = primary.start_standby();
    let nodes = nodes([&primary, &standby], "database_timeout = '4s'");
    Traffic::during(&nodes, |traffic| {
        primary.freeze();
        standby.promote();
        traffic.wait_served();

        // Now both take themselves for the primary, and only the old one answers.
        primary.thaw();
        standby.kill();
        for node in &nodes {
            node.wait_dependency("postgres", false);
            assert_eq!(node.follow("unknown"), Err(503));
        }
        standby.start_again();
    });
    assert_the_feed_went_on(&nodes, &standby);

    wait_until("a link is made", || {
        let link = json!({"url": page("late"), "code": "late"});
        nodes[0].api("POST", LINKS, link).status != 503
    });
    let newcomer = Server::with_flags(flags([&primary, &standby]), UNHURRIED);
    assert_eq!(newcomer.follow("late"), Ok(page("late")));
}

#[test]
fn nodes_leave_a_primary_that_is_made_read_only() {
    let primary = Postgres::start();
    let standby = primary.start_standby();
    let node = Server::with_flags(flags([&primary, &standby]), UNHURRIED);
    node.create_alias("early");
    primary.sql("ALTER SYSTEM SET default_transaction_read_only = on");
    primary.sql("SELECT pg_reload_conf()");
    node.wait_dependency("postgres", false);
    standby.promote();
    node.wait_dependency("postgres", true);
    wait_until("a create succeeds", || {
        node.api("POST", LINKS, json!({"url": page("late")})).status < 300
    });
    assert_eq!(number(&standby, "SELECT count(*) FROM links"), 2);
}

#[test]
fn a_commit_that_missed_the_standby_is_never_acknowledged() {
    let primary = Postgres::start();
    // So lax that, if we went by it, no commit would wait.
    primary.sql("ALTER DATABASE postgres SET synchronous_commit = local");
    primary.sql("ALTER DATABASE postgres SET client_min_messages = error");
    let standby = primary.start_standby();
    let nodes = nodes([&primary, &standby], UNHURRIED);
    let [first, second] = &nodes;
    first.create_alias("early");
    let link = json!({"url": page("menu")});

    standby.kill();
    // As a job that ends slow queries would.
    let cancelled = |request: &(dyn Fn() -> Response + Sync)| {
        std::thread::scope(|scope| {
            let request = scope.spawn(request);
            wait_until("the request ends", || {
                primary.sql(
                    "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'",
                );
                request.is_finished()
            });
            request.join().unwrap()
        })
    };
    // Background writes are cancelled too, and the breaker may refuse a try outright.
    wait_until("the link is in the primary", || {
        assert_eq!(cancelled(&|| first.create_once("key", &link)).status, 503);
        number(&primary, "SELECT count(*) FROM links") == 2
    });
    wait_followed(&primary, &nodes);
    // Neither a repeat nor reuse may answer from it.
    let repeats: [&(dyn Fn() -> Response + Sync); 2] =
        [&|| first.create_once("key", &link), &|| {
            second.api("POST", LINKS, link.clone())
        }];
    for repeat in repeats {
        wait_until("a repeat gets as far as its commit", || {
            let answer = cancelled(repeat);
            assert_eq!(answer.status, 503, "{}", answer.text());
            answer.text().contains("may have been stored")
        });
    }
    let lost = primary.sql("SELECT code FROM links WHERE code <> 'early'");
    assert_eq!(second.follow_when_known(&lost), Ok(page("menu")));

    primary.kill();
    standby.start_again();
    standby.promote();
    let mut answer = None;
    wait_until("the repeat is taken", || {
        answer.insert(first.create_once("key", &link)).status != 503
    });
    assert_eq!(number(&standby, "SELECT count(*) FROM links"), 2);
    let code = code_of(&serde_json::from_slice(&answer.unwrap().body).unwrap());
    for node in &nodes {
        assert_eq!(node.follow_when_known("unknown"), Err(404));
        assert_eq!(node.follow_when_known(&code), Ok(page("menu")));
        assert_eq!(node.follow_when_known("early"), Ok(page("early")));
        wait_until("the lost link is forgotten", || {
            node.follow(&lost) == Err(404)
        });
    }
}

#[test]
fn writes_that_wait_for_a_missing_standby_do_not_use_up_the_connections() {
    let primary = Postgres::start();
    let standby = primary.start_standby();
    let node = Server::with_flags(flags([&primary, &standby]), UNHURRIED);
    // Each visit spends a click in a row of its own, so no lock keeps one behind another.
    let codes = [(); 5].map(|()| node.create(json!({"url": page(1), "max_clicks": 9})));
    node.restart(Some("database_timeout = '2s'"));
    standby.kill();
    let waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    let counts = codes.each_ref().map(|code| {
        node.wait_dependency("postgres", true);
        assert_eq!(node.browse(&format!("/{code}"), &[]), Err(503));
        number(&primary, waiting)
    });
    assert!(counts[4] <= counts[0] + 1, "{counts:?}");

    standby.start_again();
    wait_until("it redirects again", || {
        node.browse(&format!("/{}", codes[0]), &[]) == Ok(page(1))
    });
}
