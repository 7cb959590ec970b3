//! A cluster comes back from `pg_dump`, while Redis and Kafka remember what came after it.

use std::process::Command;

use hopwire_rigs::{Postgres, Redis, program, wait_until};

use super::{Issued, Vault, start_again};
use crate::clicks::{click_many, reach, stats_of};
use crate::support::*;

const SETTINGS: &str = "redis_timeout = '30s'
    [pool]\nlocal_size = 100\nshared_size = 1000\nbatch_size = 100";

struct Cluster {
    postgres: Postgres,
    url: String,
    vault: Vault,
}

impl Cluster {
    fn start() -> Self {
        let postgres = Postgres::start();
        let url = postgres.create_database("links");
        let vault = Vault::new(&format!("database_url = '{url}'\n{SETTINGS}"));
        Self {
            postgres,
            url,
            vault,
        }
    }

    fn node(&self, flag: String) -> Server {
        Server::with_flags(vec![format!("--database-url={}", self.url), flag], SETTINGS)
    }

    fn tool(&self, name: &str, args: &[&str]) {
        let mut command = Command::new(program(name));
        command.args(["--dbname", &self.url]).args(args);
        run(command.current_dir(self.vault.path("")), "").ok();
    }

    fn dump(&self) {
        self.tool("pg_dump", &["--format=custom", "--file=saved"]);
    }

    fn in_place(&self) -> Ran {
        (self.vault).run(&self.vault.path("unused"), &["restore", "--in-place"])
    }

    /// As the manual has it.
    fn recover(&self, node: &Server) {
        node.kill();
        self.load();
        self.in_place().ok();
    }

    fn load(&self) {
        self.postgres.sql("DROP DATABASE links WITH (FORCE)");
        self.postgres.create_database("links");
        self.tool("pg_restore", &["--single-transaction", "saved"]);
    }

    fn number(&self, query: &str) -> u64 {
        self.postgres.sql_in("links", query).parse().unwrap()
    }
}

#[test]
fn nothing_from_after_the_dump_comes_back_from_redis() {
    let (cluster, redis, mut issued) = (Cluster::start(), Redis::start(), Issued::default());
    cluster
        .in_place()
        .assert_failure(1, "no server has ever run");
    let node = cluster.node(format!("--redis-url={}", redis.url()));
    node.create(json!({"url": page("first"), "code": "menu"}));
    click_many(&node, "menu", 5);
    reach(&node, &stats_of("menu"), "clicks", 5);
    let wait_for_blocks = || {
        wait_until("blocks wait in the store", || {
            cluster.number("SELECT count(*) FROM blocks") >= 5
        })
    };
    wait_for_blocks();
    cluster.dump();
    let name = cluster
        .postgres
        .sql_in("links", "SELECT name FROM installation");

    for _ in 0..2 {
        issued.draw(&node, "default", 1_500);
        node.edit("menu", json!({"url": page("lost")})).json(200);
        node.create(json!({"url": page("lost"), "code": "lost"}));
        wait_until("Redis has the lost link", || {
            redis.command(&["EXISTS", &format!("hopwire:{name}:link:0:lost")]) == "1"
        });
        wait_for_blocks();
        // It lists blocks that are about to go out.
        let stale = redis.snapshot();
        issued.draw(&node, "default", 1_500);
        let lost = [
            "SELECT head FROM feed",
            "SELECT link FROM aliases WHERE code = 'lost'",
            "SELECT next FROM sequences WHERE name = 'blocks'",
        ]
        .map(|query| cluster.number(query));

        cluster.recover(&node);
        assert!(cluster.number("SELECT head FROM feed") > lost[0]);
        let next =
            |name| cluster.number(&format!("SELECT next FROM sequences WHERE name = '{name}'"));
        assert!(next("aliases") > lost[1] - hopwire_core::LinkId::CODED);
        assert!(next("blocks") > lost[2]);
        redis.restore(&stale);
        start_again(&node);
        assert_eq!(node.follow("lost"), Err(404));
        assert_eq!(node.follow("menu"), Ok(page("first")));
    }
    issued.draw(&node, "default", 3_000);
    cluster.in_place().assert_failure(1, "stop every node");
}

#[test]
fn a_node_notices_a_loaded_dump_by_itself() {
    let (cluster, mut issued) = (Cluster::start(), Issued::default());
    let flag = || "--reuse-window=off".to_owned();
    let first = cluster.node(flag());
    issued.draw(&first, "default", 100);
    assert!(first.stop().success());
    cluster.dump();
    start_again(&first);
    issued.draw(&first, "default", 3_000);
    first.kill();

    // With a new data folder, it has only the database to go by.
    cluster.load();
    let second = cluster.node(flag());
    issued.draw(&second, "default", 3_000);
    assert!(second.log().contains("the store is a copy"));

    // This time under a node that goes on running.
    second.freeze();
    cluster.load();
    second.thaw();
    wait_until("it skips again", || {
        second.log().matches("the store is a copy").count() >= 2
    });
    wait_until("it makes links", || {
        second.api("POST", LINKS, json!({"url": page(0)})).status == 201
    });
    issued.draw(&second, "default", 3_000);
}

#[test]
fn a_standby_that_was_behind_gives_no_code_again() {
    let (primary, mut issued) = (Postgres::start(), Issued::default());
    let node_on = |postgres: &Postgres| {
        Server::with_flags(vec![format!("--database-url={}", postgres.url())], SETTINGS)
    };
    let node = node_on(&primary);
    wait_until("blocks wait in the store", || {
        !primary.sql("SELECT 1 FROM blocks OFFSET 4").is_empty()
    });
    let standby = primary.start_standby();
    primary.sql("ALTER SYSTEM SET synchronous_standby_names = ''");
    primary.sql("SELECT pg_reload_conf()");
    standby.stop();
    issued.draw(&node, "default", 3_000);
    node.kill();
    primary.kill();

    standby.start_again();
    standby.promote();
    let node = node_on(&standby);
    issued.draw(&node, "default", 3_000);
    assert!(node.log().contains("new timeline"));
}

#[cfg(feature = "kafka")]
#[test]
fn events_get_new_ids_and_new_clicks_count() {
    use hopwire_rigs::{Kafka, Options};
    use rdkafka::consumer::{BaseConsumer, Consumer};
    use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

    use crate::clicks::STATS;

    let at_once = ["--override", "group.initial.rebalance.delay.ms=0"];
    let (cluster, kafka) = (
        Cluster::start(),
        Kafka::start_with(&Options::new().args(at_once)),
    );
    let node = cluster.node(format!("--kafka-brokers={}", kafka.brokers()));
    // One code, so that its events share a partition.
    let make_and_click = |target: &str, links: u64| {
        node.create(json!({"url": page(target), "code": "menu"}));
        click_many(&node, "menu", 5);
        reach(&node, &stats_of("menu"), "clicks", 5);
        // Lost links count too, if Kafka had not heard that they were counted.
        wait_until("the link is counted", || {
            node.get(STATS)["links_made"].as_u64() >= Some(links)
        });
    };
    node.create(json!({"url": page("kept"), "code": "kept"}));
    reach(&node, STATS, "links_made", 1);
    cluster.dump();
    node.create(json!({"url": page("filler")}));
    make_and_click("lost", 3);
    // A clean stop leaves the group at once.
    assert!(node.stop().success());

    cluster.recover(&node);
    start_again(&node);
    wait_until("the gap in the feed is not lag", || {
        node.metric("outbox_lag_batches") == 0.0
    });
    make_and_click("new", 2);

    let consumer: BaseConsumer = (ClientConfig::new().set("bootstrap.servers", kafka.brokers()))
        .set("group.id", "unused")
        .create()
        .unwrap();
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_range("hopwire.links", 0, 5);
    partitions.set_all_offsets(Offset::Beginning).unwrap();
    consumer.assign(&partitions).unwrap();
    let mut versions = std::collections::HashMap::new();
    wait_until("all four events are read", || {
        if let Some(Ok(message)) = consumer.poll(std::time::Duration::from_millis(50)) {
            let event: Value = serde_json::from_slice(message.payload().unwrap()).unwrap();
            versions.insert(event["link"]["url"].to_string(), event["version"].as_u64());
        }
        versions.len() == 4
    });
    let version = |target| versions[&json!(page(target)).to_string()];
    assert!(version("new") > version("lost"));
}
