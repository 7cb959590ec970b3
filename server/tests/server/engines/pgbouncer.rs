//! Postgres behind PgBouncer.

use hopwire_rigs::{PgBouncer, Postgres, wait_until};

use super::{UNHURRIED, refusal};
use crate::cluster::traffic::Traffic;
use crate::support::*;

/// Fewer sessions than the nodes have connections, and another for each transaction.
const SHARED: &str = "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1";
/// What another client could find changed in its session.
const SESSION: &str = "SELECT count(*) FROM pg_prepared_statements
    UNION ALL SELECT count(*) FROM pg_settings WHERE source = 'session'
        AND name NOT IN ('application_name', 'client_encoding')
    UNION ALL SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()";

fn node_at(bouncer: &PgBouncer, settings: &str) -> Server {
    Server::with_flags(
        vec![format!("--database-url={}", bouncer.url())],
        &[UNHURRIED, settings].concat(),
    )
}

/// Makes each write of links fail unless it is planned and limited as we ask.
fn demand_settings(postgres: &Postgres) {
    postgres.sql(
        "CREATE FUNCTION demand() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             ASSERT current_setting('enable_seqscan') = 'off' AND current_setting('jit') = 'off';
             ASSERT current_setting('statement_timeout') <> '0';
             RETURN NULL;
         END $$;
         CREATE TRIGGER demand AFTER INSERT ON outbox EXECUTE FUNCTION demand()",
    );
}

fn serves_and_leaves_nothing_in_the_sessions(settings: &str) {
    let postgres = Postgres::start();
    let bouncer = PgBouncer::start(&postgres, settings);
    let nodes = at_once(2, |_| node_at(&bouncer, "reuse_window = 'forever'"));
    let nodes: [Server; 2] = nodes.try_into().ok().unwrap();
    demand_settings(&postgres);

    Traffic::during(&nodes, |traffic| {
        for _ in 0..6 {
            assert_eq!(bouncer.sql(SESSION), "0\n0\n0");
        }
        bouncer.kill();
        bouncer.start_again();
        traffic.wait_served();
    });

    // In the first batch some columns are NULL throughout, and in the second only here and there.
    let [first, second] = &nodes;
    first.create_all((0..50).map(|n| json!({"url": page(n)})));
    let link = |n| match n % 2 {
        0 => json!({"url": page(n), "title": "Menu", "tags": ["food"], "code": format!("m{n}")}),
        _ => json!({"url": page(n)}),
    };
    let links = first.create_all((50..100).map(link));
    for (n, link) in (50..).zip(&links) {
        assert_eq!(second.follow(&code_of(link)), Ok(page(n)));
    }
    assert_eq!(second.codes("tag=food&q=menu&limit=100").len(), 25);
    let again = json!({"url": page(1), "code": "m50"});
    second
        .api("POST", LINKS, again)
        .assert_problem(409, "taken");
    wait_until("clicks are counted", || {
        first.browse("/m50", &[]).unwrap();
        first.get(&format!("{LINKS}/m50"))["clicks"].as_u64() > Some(0)
    });
}

#[test]
fn transaction_mode_works() {
    serves_and_leaves_nothing_in_the_sessions(SHARED);
}

#[test]
fn transaction_mode_works_where_startup_options_are_dropped_silently() {
    let settings = format!("{SHARED}\nignore_startup_parameters = options");
    serves_and_leaves_nothing_in_the_sessions(&settings);
}

#[test]
fn session_mode_works_even_with_no_reset_between_clients() {
    let settings = "pool_mode = session\ndefault_pool_size = 40\nserver_reset_query =";
    serves_and_leaves_nothing_in_the_sessions(settings);
}

#[test]
fn statement_mode_is_refused_with_the_fix() {
    let postgres = Postgres::start();
    let bouncer = PgBouncer::start(&postgres, "pool_mode = statement");
    let output = refusal(&[format!("--database-url={}", bouncer.url())]);
    assert!(output.contains("pool_mode to transaction"), "{output}");
}

#[test]
fn a_pooler_that_turns_to_a_standby_is_not_believed_until_that_is_promoted() {
    let postgres = Postgres::start();
    let standby = postgres.start_standby();
    let bouncer = PgBouncer::start(&postgres, SHARED);
    let node = node_at(&bouncer, "");
    standby.sql("SELECT pg_wal_replay_pause()");
    node.create_alias("menu");

    bouncer.point_at(&standby);
    node.wait_dependency("postgres", false);
    assert_eq!(node.follow("unknown"), Err(503));
    postgres.kill();
    standby.promote();
    assert_eq!(node.follow_when_known("unknown"), Err(404));
    assert_eq!(node.codes(""), ["menu"]);
    assert!(!node.log().contains("lost commits"));
}
