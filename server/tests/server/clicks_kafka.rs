//! Clicks that travel through a real broker.

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use hopwire_services::{Kafka, Options, Postgres, wait_until};
use rdkafka::ClientConfig;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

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

    let producer: BaseProducer = ClientConfig::new()
        .set("bootstrap.servers", kafka.brokers())
        .create()
        .unwrap();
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
