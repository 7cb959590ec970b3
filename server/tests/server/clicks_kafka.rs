//! Clicks that travel through a real broker.

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use hopwire_rigs::{Kafka, Options, Postgres, wait_until};
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use crate::clicks::{STATS, click_many, reach, stats_of};
use crate::support::*;

fn start_kafka() -> Kafka {
    Kafka::start_with(&Options::new().args(["--override", "group.initial.rebalance.delay.ms=0"]))
}

#[test]
fn an_outage_and_malformed_messages_cost_no_click() {
    let kafka = start_kafka();
    let flags = || vec![format!("--kafka-brokers={}", kafka.brokers())];
    let (server, stranger) = (
        Server::with_flags(flags(), ""),
        Server::with_flags(flags(), ""),
    );
    for (server, clicks) in [(&stranger, 7), (&server, 20_000)] {
        server.create(json!({"url": page(1), "code": "menu"}));
        click_many(server, "menu", clicks);
        reach(server, STATS, "clicks", clicks);
    }
    drop(stranger);

    let producer: BaseProducer = config_for(&kafka).create().unwrap();
    for topic in ["hopwire.clicks", "hopwire.links"] {
        for payload in [&b"\xff not JSON"[..], b"{}\n[1]\n"] {
            producer
                .send(BaseRecord::<(), _>::to(topic).payload(payload))
                .unwrap();
        }
    }
    producer.flush(Duration::from_secs(60)).unwrap();
    wait_until("they are skipped", || {
        server.metric("click_messages_skipped_total") == 4.0
    });

    kafka.kill();
    server.create(json!({"url": page(2)}));
    click_many(&server, "menu", 10_000);
    wait_until("the clicks are spooled", || {
        server.metric("clicks_spooled_total") == 30_000.0
    });
    assert_eq!(server.get(STATS)["clicks"], 20_000);
    kafka.start_again();
    reach(&server, &stats_of("menu"), "clicks", 30_000);
    reach(&server, STATS, "links_made", 2);
    wait_until("the spool is empty", || {
        server.metric("click_spool_bytes") == 0.0
    });
}

/// `hopwire analytics`, which is killed when this is dropped.
struct Analytics(Child);

impl Analytics {
    fn start(flags: &[String]) -> Self {
        let mut command = Command::new(BINARY);
        Self(
            command
                .env_clear()
                .arg("analytics")
                .args(flags)
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        )
    }
}

impl Drop for Analytics {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[test]
fn a_consumer_killed_in_the_middle_of_a_batch_counts_it_once() {
    let (kafka, postgres) = (start_kafka(), Postgres::start());
    let flags = [
        format!("--kafka-brokers={}", kafka.brokers()),
        format!("--database-url={}", postgres.url()),
        "--database-timeout=30s".into(),
    ];
    let server = Server::with_flags(flags.to_vec(), "fold_clicks = false");
    let other = server.sibling();
    let code = server.create(json!({"url": page(1)}));
    // Holds the fold's transaction open. Its COMMIT is already on its way, so the batch will be
    // stored after the consumer has died, with Kafka none the wiser.
    postgres.sql(
        "CREATE TABLE released ();
         CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             WHILE NOT EXISTS (SELECT FROM released) LOOP PERFORM pg_sleep(0.05); END LOOP;
             RETURN NULL;
         END $$;
         CREATE TRIGGER hold AFTER INSERT ON click_runs EXECUTE FUNCTION hold()",
    );
    let click_on_both = |times| {
        [&server, &other]
            .into_iter()
            .for_each(|node| click_many(node, &code, times))
    };
    click_on_both(5_000);
    let analytics = Analytics::start(&flags);
    wait_until("the fold is under way", || {
        !postgres
            .sql("SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
            .is_empty()
    });
    drop(analytics);
    postgres.sql("INSERT INTO released DEFAULT VALUES");

    // These follow the replayed batches in their partitions.
    click_on_both(1);
    // A stop waits only so long for Kafka, and leaves the rest to the next start.
    other.restart(None);
    let _analytics = [Analytics::start(&flags), Analytics::start(&flags)];
    reach(&server, &stats_of(&code), "clicks", 10_002);
    reach(&server, STATS, "links_made", 1);
    assert_eq!(server.metric("clicks_folded_total"), 0.0);
}

fn config_for(kafka: &Kafka) -> ClientConfig {
    ClientConfig::new()
        .set("bootstrap.servers", kafka.brokers())
        .clone()
}

fn admin_of(kafka: &Kafka) -> AdminClient<DefaultClientContext> {
    config_for(kafka).create().unwrap()
}

#[tokio::test]
async fn counting_goes_on_after_the_topics_are_deleted() {
    let kafka = start_kafka();
    let server = Server::with_flags(vec![format!("--kafka-brokers={}", kafka.brokers())], "");
    let (code, mut clicks) = (server.create(json!({"url": page(0)})), 0);
    let mut click_more = |batches| {
        for _ in 0..batches {
            click_many(&server, &code, 10);
            clicks += 10;
            reach(&server, STATS, "clicks", clicks);
        }
    };
    click_more(3);
    kafka.stop();
    kafka.start_again();
    click_more(1);
    let (topics, options) = (["hopwire.clicks", "hopwire.links"], AdminOptions::new());
    for deleted in admin_of(&kafka)
        .delete_topics(&topics, &options)
        .await
        .unwrap()
    {
        deleted.unwrap();
    }
    // Until the broker has heard of it, it takes clicks for the old topic.
    wait_until("the topic is gone", || {
        let client: BaseConsumer = config_for(&kafka).create().unwrap();
        let end = |partition| client.fetch_watermarks(topics[0], partition, Duration::from_secs(1));
        (0..6).all(|partition| !end(partition).is_ok_and(|(_, end)| end > 0))
    });
    click_more(2);
    server.create(json!({"url": page(1)}));
    reach(&server, STATS, "links_made", 2);
    assert_eq!(server.metric("clicks_lost_total"), 0.0);
}

#[tokio::test]
async fn clicks_that_kafka_drops_unread_are_counted_as_lost() {
    let kafka = start_kafka();
    let flags = [
        Store::Postgres.flags(),
        vec![format!("--kafka-brokers={}", kafka.brokers())],
    ]
    .concat();
    let server = Server::with_flags(flags, "kafka_partitions = 1");
    let code = server.create(json!({"url": page(1)}));
    click_many(&server, &code, 7);
    reach(&server, STATS, "clicks", 7);
    server.restart(Some("fold_clicks = false"));
    click_many(&server, &code, 300);
    wait_until("Kafka has them", || {
        server.metric("clicks_spooled_total") == 300.0 && server.metric("click_spool_bytes") == 0.0
    });
    assert!(server.stop().success());

    // Retention does the same.
    let mut all = TopicPartitionList::new();
    all.add_partition_offset("hopwire.clicks", 0, Offset::End)
        .unwrap();
    admin_of(&kafka)
        .delete_records(&all, &AdminOptions::new())
        .await
        .unwrap();
    server.start_again_with_settings("");
    wait_until("the loss is counted", || {
        server.metric("clicks_lost_total") > 0.0
    });
    click_many(&server, &code, 1);
    reach(&server, STATS, "clicks", 8);
    wait_until("all are accounted for", || {
        server.sql("SELECT count(*) FROM click_deliveries") == "0"
    });
    assert_eq!(server.metric("clicks_lost_total"), 300.0);
}
