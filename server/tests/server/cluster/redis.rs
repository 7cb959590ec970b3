//! Redis as the tier between memory and Postgres.

use std::collections::HashSet;
use std::time::Duration;

use hopwire_rigs::{Node, Options, Port, Postgres, Redis, Relay, wait_until};
use jiff::Timestamp;

use super::rig::*;
use crate::support::*;

const HOUR: i64 = 3_600;

/// Adds a link that cannot be read, and that every later warm-up meets before any alias.
fn spoil_warm_up(services: &Services, node: &Server) {
    let code = node.create(json!({"url": page("unreadable")}));
    let spoil = format!("UPDATE links SET details = '?' WHERE code = '{code}'");
    services.postgres.sql(&spoil);
}

#[test]
fn links_are_filled_on_create_and_by_warm_up_with_their_lifetimes() {
    let services = Services::start();
    let node = services.node(PATIENT);
    let links = node.create_all((0..10).map(|n| json!({"url": page(n)})));
    let expires_at = Timestamp::now() + Duration::from_secs(HOUR as u64);
    let brief = node.create(json!({"url": page("brief"), "expires_at": expires_at}));
    let check = || {
        let lives = links
            .iter()
            .map(|link| services.wait_cached(&code_of(link)));
        let lives = HashSet::<i64>::from_iter(lives);
        assert!(
            lives
                .iter()
                .all(|life| (21 * HOUR..=24 * HOUR).contains(life))
        );
        let spread = lives.iter().max().unwrap() - lives.iter().min().unwrap();
        assert!(spread > 300, "{lives:?}");
        assert!((HOUR - 300..=HOUR).contains(&services.wait_cached(&brief)));
    };
    check();
    services.redis.command(&["FLUSHALL"]);
    node.restart(None);
    check();
}

#[test]
fn an_unknown_code_is_remembered_for_half_an_hour_but_not_past_its_creation() {
    let services = Services::start();
    let node = services.node(PATIENT);
    // Once it is warm, a node's filter answers for unknown codes.
    spoil_warm_up(&services, &node);
    assert!(node.stop().success());
    node.start_again();

    assert_eq!(node.follow("later"), Err(404));
    assert!((1_500..=1_800).contains(&services.wait_cached("later")));
    let snapshot = services.redis.snapshot();
    node.create_alias("later");
    node.kill();
    services.redis.restore(&snapshot);
    node.start_again();
    assert_eq!(node.follow("later"), Ok(page("later")));
}

#[test]
fn a_link_outlives_a_restart_and_a_flushed_redis() {
    let services = Services::start();
    let node = services.node(PATIENT);
    node.create_alias("menu");
    node.restart(None);
    services.redis.command(&["FLUSHALL"]);
    assert_eq!(node.follow("menu"), Ok(page("menu")));
    let again = json!({"url": page("other"), "code": "menu"});
    node.api("POST", LINKS, again).assert_problem(409, "taken");
}

#[test]
fn an_old_copy_in_redis_never_brings_a_target_back() {
    let services = Services::start();
    let [first, second] = services.nodes(PATIENT);
    spoil_warm_up(&services, &first);
    for is_restarted in [false, true] {
        let [same, edited, deleted] =
            ["same", "edited", "deleted"].map(|name| format!("{name}-{is_restarted}"));
        for alias in [&same, &edited, &deleted] {
            first.create_alias(alias);
            services.wait_cached(alias);
        }
        let snapshot = services.redis.snapshot();
        first.retarget(&edited, "other");
        assert_eq!(first.delete(&deleted).status, 204);
        if is_restarted {
            second.kill();
            second.start_again();
        }
        wait_followed(&services.postgres, [&second]);
        services.redis.restore(&snapshot);
        for node in [&first, &second] {
            wait_until("Redis answers", || node.tier("redis", "size") > 0);
        }

        assert_eq!(second.follow(&same), Ok(page(&same)));
        assert_eq!(second.metric("redis_hits_total"), 1.0);
        assert_eq!(second.follow(&edited), Ok(page("other")));
        assert_eq!(second.follow(&deleted), Err(410));
    }
}

#[test]
fn a_cold_hot_link_costs_the_cluster_one_read() {
    let services = Services::start();
    let (writer, relay) = (
        services.node(PATIENT),
        Relay::to(services.postgres.address()),
    );
    let flags = vec![
        format!("--database-url={}", services.postgres.url_through(&relay)),
        format!("--redis-url={}", services.redis.url()),
    ];
    let nodes = [(); 2].map(|()| Server::with_flags(flags.clone(), PATIENT));
    let reads = || -> f64 {
        nodes
            .iter()
            .map(|node| node.metric("store_lookups_total"))
            .sum()
    };
    // Long enough for both nodes to miss Redis before either has the link.
    relay.delay(Duration::from_millis(10));

    // On a busy machine one node may come late, or run out of patience with the other.
    let mut aliases = (0..).map(|round| format!("hot-{round}"));
    wait_until("one node waits for the other's read", || {
        let (alias, before) = (aliases.next().unwrap(), reads());
        writer.create_alias(&alias);
        services.wait_cached(&alias);
        wait_followed(&services.postgres, &nodes);
        services.redis.command(&["FLUSHALL"]);
        services.redis.command(&["CONFIG", "RESETSTAT"]);
        at_once(16, |n| {
            assert_eq!(nodes[n % 2].follow(&alias), Ok(page(&alias)))
        });
        let reads = reads() - before;
        assert!(reads == 1.0 || reads == 2.0, "{reads}");
        // Each node looks once, and again with its claim. Any further look is that of a wait.
        let stats = services.redis.command(&["INFO", "commandstats"]);
        let (_, looks) = stats.split_once("cmdstat_mget:calls=").unwrap();
        reads == 1.0 && looks.split(',').next().unwrap().parse::<u32>().unwrap() > 4
    });
}

#[test]
fn links_in_redis_redirect_while_reads_of_postgres_hang() {
    let services = Services::start();
    let [first, second] = services.nodes(PATIENT);
    let uncached = Vec::from_iter((0..8).map(|n| format!("uncached-{n}")));
    for alias in &uncached {
        first.create_alias(alias);
        services.wait_cached(alias);
    }
    services.redis.command(&["FLUSHALL"]);
    first.create_alias("cached");
    services.wait_cached("cached");
    wait_followed(&services.postgres, [&second]);

    let redis_misses = || {
        let stats = services.redis.command(&["INFO", "stats"]);
        let line = stats
            .lines()
            .find(|line| line.starts_with("keyspace_misses"));
        line.unwrap().to_owned()
    };
    services.postgres.freeze();
    let waiting = Vec::from_iter(uncached.iter().map(|alias| {
        let mut connection = second.connect();
        let request = format!("GET /{alias} HTTP/1.1\r\nHost: s.example\r\n\r\n");
        // One at a time, so that each is a batch of its own.
        let misses = redis_misses();
        connection.send(request).unwrap();
        wait_until("a visit has missed Redis", || redis_misses() != misses);
        connection
    }));
    assert_eq!(second.follow("cached"), Ok(page("cached")));
    services.postgres.thaw();
    for mut connection in waiting {
        assert_eq!(connection.read().unwrap().status, 302);
    }
}

#[test]
fn redis_is_reached_over_tls_with_a_password() {
    // Its certificate serves for Redis too.
    let (postgres, port) = (Postgres::start_tls(&Options::new()), Port::reserve());
    let _redis = Redis::start_with(
        &Options::new()
            .args(["--requirepass", "open-sesame", "--tls-auth-clients", "no"])
            .args(["--tls-port", &port.number().to_string(), "--tls-cert-file"])
            .args([
                postgres.folder().join("server.crt"),
                "--tls-key-file".into(),
            ])
            .args([postgres.folder().join("server.key")]),
    );
    let url = format!("rediss://:open-sesame@localhost:{}", port.number());
    let options = Options::new()
        .args(["--database-url", &postgres.url(), "--redis-url", &url])
        .args(["--database-timeout=30s", "--redis-timeout=30s"])
        .env("SSL_CERT_FILE", postgres.ca_file());
    let node = Node::start_with(BINARY, &options);
    wait_until("the pool is in Redis", || {
        let (path, headers) = (format!("{POOL}/status"), [("X-Api-Key", node.admin_key())]);
        let mut connection = Connection::open(node.address()).unwrap();
        let status = connection.request("GET", &path, &headers, b"").unwrap();
        status.json(200)["redis"]["size"].as_u64() > Some(0)
    });
}
