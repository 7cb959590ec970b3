//! The outbox on its way to Kafka.

use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use hopwire_rigs::{Kafka, Port, Postgres, Relay, wait_until};
use parking_lot::{Mutex, MutexGuard};

use super::events::{Events, KAFKA, brokers_setting};
use super::rig::*;
use crate::support::*;

fn node_on(postgres: &Postgres, brokers: impl std::fmt::Display) -> Server {
    let flags = vec![format!("--database-url={}", postgres.url())];
    Server::with_flags(flags, &(brokers_setting(brokers) + PATIENT))
}

/// The shared broker's relay, for one test at a time.
fn relay() -> MutexGuard<'static, &'static Relay> {
    static RELAY: LazyLock<Mutex<&Relay>> = LazyLock::new(|| Mutex::new(KAFKA.relay()));
    let relay = RELAY.lock();
    relay.restore();
    relay
}

fn wait_flushed(node: &Server, events: usize) {
    wait_until("events are flushed", || {
        node.metric("events_flushed_total") >= events as f64
    });
}

/// The events of one code of a node on SQLite, once there are so many.
fn history_of(node: &Server, code: &str, count: usize) -> Vec<Value> {
    let installation: String = rusqlite::Connection::open(node.data_dir().join("links.db"))
        .and_then(|db| db.query_row("SELECT name FROM installation", [], |row| row.get(0)))
        .unwrap();
    let has_all = |events: &Events| events.by_code.get(code).map(Vec::len) >= Some(count);
    let mut events = Events::read(&KAFKA, &installation, has_all);
    events.by_code.remove(code).unwrap()
}

#[test]
fn sqlite_sends_each_kind_of_event_across_a_crash() {
    let node = Server::with_settings(Store::Sqlite, &brokers_setting(KAFKA.brokers()));
    let created = node.api(
        "POST",
        LINKS,
        json!({"url": page(1), "code": "a", "title": "{\"x\"}"}),
    );
    node.retarget("a", "other");
    node.kill();
    node.start_again();
    assert_eq!(node.delete("a").status, 204);
    node.create_alias("a");

    let history = history_of(&node, "a", 4);
    let types = [
        "link.created",
        "link.updated",
        "link.deleted",
        "link.created",
    ];
    assert_eq!(
        Vec::from_iter(history.iter().map(|event| &event["type"])),
        types
    );
    for field in ["code", "short_url", "url", "title", "created_at"] {
        assert_eq!(history[0]["link"][field], created.json(201)[field]);
    }
    assert!(
        history[0]["at"]
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .is_ok()
    );
    wait_until("no lag", || node.metric("outbox_lag_batches") == 0.0);
}

/// An event that the brokers refuse for its size would hold up the outbox for good.
#[test]
fn the_largest_link_makes_an_event_of_under_half_of_what_brokers_take() {
    let node = Server::with_settings(Store::Sqlite, &brokers_setting(KAFKA.brokers()));
    let tags = Vec::from_iter((10..60).map(|n| format!("{n}{}", "🎉".repeat(98))));
    let create = |bytes: usize| {
        // Nothing grows more in JSON than a control character, which takes six bytes.
        let query = json!({"q": "\u{1}".repeat(bytes)});
        let (device, system) = (vec!["tv"; 50_000], vec!["ios"; 50_000]);
        let rule = json!({"device": device, "system": system, "query": query, "url": page(2)});
        let link = json!({"url": page(1), "code": "large", "title": "🎉".repeat(1_024), "tags": tags, "rules": [rule]});
        node.api("POST", LINKS, link)
    };
    create(60 * 1_024).assert_problem(400, "rules: together with `url`");
    create(60 * 1_024 - 100).json(201);
    let bytes = history_of(&node, "large", 1)[0].to_string().len();
    assert!(bytes < 500_000, "{bytes}");
}

#[test]
fn sasl_ssl_works_with_each_mechanism_and_not_with_a_wrong_password_or_name() {
    let start = |brokers: &str, mechanism: &str, password: &str| {
        let settings = format!(
            "{}kafka_tls = true\nkafka_ca_file = '{}'\nkafka_sasl_mechanism = '{mechanism}'
             kafka_username = '{}'\nkafka_password = '{password}'",
            brokers_setting(brokers),
            KAFKA.ca_file().display(),
            Kafka::USER,
        );
        let node = Server::with_settings(Store::Sqlite, &settings);
        node.create_alias("secure");
        node
    };
    let brokers = KAFKA.secure_brokers();
    let by_address = brokers.replace("localhost", "127.0.0.1");
    let refused = [
        (
            start(&brokers, "PLAIN", "a-wrong-one"),
            "Authentication failed",
        ),
        (
            start(&by_address, "PLAIN", Kafka::PASSWORD),
            "certificate verify failed",
        ),
    ];
    for mechanism in ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] {
        history_of(&start(&brokers, mechanism, Kafka::PASSWORD), "secure", 1);
    }
    for (node, cause) in refused {
        wait_until("the cause is logged", || node.log().contains(cause));
        assert_eq!(node.metric("events_flushed_total"), 0.0);
        assert!(!node.log().contains("a-wrong-one"));
    }
}

#[test]
fn kafka_is_not_detached_from_under_a_node_or_from_the_wrong_store() {
    let detach = |flag: &str| run(&mut hopwire(&["migrate", "--detach-kafka", flag]), "");
    let folder = tempfile::tempdir().unwrap();
    detach(&format!("--data-dir={}", folder.path().display())).assert_failure(1, "no events");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);

    let postgres = Postgres::start();
    let (node, url) = (
        node_on(&postgres, KAFKA.brokers()),
        format!("--database-url={}", postgres.url()),
    );
    node.create_alias("sent");
    wait_flushed(&node, 1);
    detach(&url).assert_failure(1, "still sends");
    node.restart(Some(PATIENT));
    wait_until("the lease is over", || {
        number(
            &postgres,
            "SELECT count(*) FROM leases WHERE job = 'kafka flusher' AND expires_at / 1e6 > extract(epoch FROM now())",
        ) == 0
    });
    detach(&url).ok();
    detach(&url).assert_failure(1, "no events");
}

#[test]
fn a_full_outbox_refuses_creates_until_kafka_catches_up_or_is_detached() {
    let (nowhere, limit) = (Port::reserve(), "outbox_limit = '4KiB'\n");
    let unreachable = brokers_setting(nowhere.address()) + limit;
    let node = Server::with_settings(Store::Sqlite, &unreachable);
    let create = || node.api("POST", LINKS, json!({"url": page(1), "reuse": false}));
    let fill = || {
        node.create_all((0..50).map(|n| json!({"url": page(n), "reuse": false})));
        wait_until("the limit", || node.metric("outbox_lag_bytes") > 4_096.0);
        create().assert_problem(503, "--outbox-limit");
    };
    node.create_alias("first");
    fill();
    node.retarget("first", "edits-still-work");

    node.restart(Some(&(brokers_setting(KAFKA.brokers()) + limit)));
    history_of(&node, "first", 2);
    wait_until("creates resume", || create().status == 201);
    wait_until("no lag", || node.metric("outbox_lag_bytes") == 0.0);

    // Leaving the flag out is not enough, or one badly set up node would drop events.
    node.restart(Some(limit));
    fill();
    assert!(node.stop().success());
    let mut migrate = Command::new(BINARY);
    migrate
        .env_clear()
        .args(["migrate", "--detach-kafka", "--data-dir"]);
    assert!(
        migrate
            .arg(node.data_dir())
            .output()
            .unwrap()
            .status
            .success()
    );
    node.start_again();
    create().json(201);
}

#[test]
fn a_flusher_killed_before_it_moves_its_cursor_repeats_the_same_events() {
    let postgres = Postgres::start();
    let first = node_on(&postgres, KAFKA.brokers());
    let stall = Stall::at(&postgres, "UPDATE ON flushed");
    let links = first.create_all((0..200).map(|n| json!({"url": page(n)})));
    stall.wait_caught();
    first.kill();
    stall.abort();

    let second = node_on(&postgres, KAFKA.brokers());
    second.retarget(&code_of(&links[0]), "other");
    wait_flushed(&second, 201);
    Events::read_all(&KAFKA, &postgres);
    Events::read(&KAFKA, &installation(&postgres), |events| {
        events.repeats >= 200
    });
}

#[test]
fn a_flusher_frozen_mid_batch_wakes_up_fenced() {
    let (postgres, relay) = (Postgres::start(), relay());
    let first = node_on(&postgres, relay.address());
    first.create_alias("link");
    wait_flushed(&first, 1);
    let second = node_on(&postgres, KAFKA.brokers());

    relay.hold();
    first.retarget("link", "older");
    // Several rounds of the flusher, so that it has the edit in hand.
    let polls = first.metric("feed_polls_total");
    wait_until("the batch is begun", || {
        first.metric("feed_polls_total") > polls + 10.0
    });
    first.freeze();
    second.retarget("link", "newer");
    wait_flushed(&second, 2);

    relay.restore();
    first.thaw();
    wait_until("it gives up", || first.metric("flusher_active") == 0.0);
    assert_eq!(first.metric("events_flushed_total"), 1.0);
    let events = Events::read_all(&KAFKA, &postgres);
    assert_eq!(
        events.by_code["link"][2]["version"],
        events.last_read["link"]
    );
    first.wait_dependency("kafka", true);

    // A clean stop hands the job back.
    assert!(second.stop().success());
    first.retarget("link", "newest");
    Events::read_all(&KAFKA, &postgres);
}

#[test]
fn a_flusher_keeps_its_job_while_kafka_is_slow() {
    /// The flusher's lease. One call to the brokers may take three times as long.
    const LEASE_MICROS: u64 = 3_000_000;
    let (postgres, relay) = (Postgres::start(), relay());
    relay.hold();
    let first = node_on(&postgres, relay.address());
    let (lease, mut end) = (
        "SELECT expires_at FROM leases WHERE job = 'kafka flusher'",
        None,
    );
    wait_until("the lease is renewed in the middle of a call", || {
        let earlier = std::mem::replace(&mut end, postgres.sql(lease).parse::<u64>().ok());
        (earlier.zip(end)).is_some_and(|(old, new)| (old + 1..old + LEASE_MICROS).contains(&new))
    });

    // Connecting now takes longer than a lease, so nodes that took turns would never send.
    relay.restore();
    relay.delay(Duration::from_millis(300));
    let _second = node_on(&postgres, relay.address());
    first.create_alias("slow");
    Events::read_all(&KAFKA, &postgres);
}

#[test]
fn a_node_that_cannot_reach_kafka_says_so_and_hands_the_job_on() {
    let (postgres, nowhere) = (Postgres::start(), Port::reserve());
    let cut_off = node_on(&postgres, nowhere.address());
    cut_off.create_alias("link");
    wait_until("it has the job", || cut_off.metric("flusher_active") == 1.0);
    let _other = node_on(&postgres, KAFKA.brokers());
    wait_until("the outage is logged", || {
        cut_off.log().contains("kafka is down")
    });
    Events::read_all(&KAFKA, &postgres);
}
