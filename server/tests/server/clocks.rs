//! A machine's clock that is wrong for a moment, by libfaketime.

use std::fs;
use std::process::Command;

use hopwire_rigs::{Options, program, wait_until};
use jiff::{SignedDuration, Timestamp};
use tempfile::TempDir;

use crate::clicks::{STATS, click_many, reach, stats_of};
use crate::support::*;

on_both_stores!(
    a_moment_in_the_future_dates_no_later_link,
    a_click_in_1970_counts_in_a_series_of_the_present,
    a_start_in_the_future_deletes_no_statistics,
);

const A_YEAR_AHEAD: &str = "+365d";
const RIGHT: &str = "+0";

struct Clock(TempDir);

impl Clock {
    fn new() -> Self {
        let clock = Self(tempfile::tempdir().unwrap());
        clock.set(RIGHT);
        clock
    }

    fn set(&self, offset: &str) {
        let [new, file] = ["new", "offset"].map(|name| self.0.path().join(name));
        fs::write(&new, offset)
            .and_then(|()| fs::rename(new, file))
            .unwrap();
    }

    fn server(&self, flags: Vec<String>, settings: &str) -> Server {
        let ask = ["-m", "-f", RIGHT, "printenv", "LD_PRELOAD"];
        let library = run(Command::new(program("faketime")).args(ask), "").ok();
        let options = Options::new()
            .env("LD_PRELOAD", library.trim())
            .env("FAKETIME_TIMESTAMP_FILE", self.0.path().join("offset"))
            .env("FAKETIME_NO_CACHE", "1")
            .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
            .env("NO_FAKE_STAT", "1");
        Server::with_options(options, flags, settings)
    }
}

fn lead_of(time: &Value) -> SignedDuration {
    let time: Timestamp = time.as_str().unwrap().parse().unwrap();
    time.duration_since(Timestamp::now())
}

fn a_moment_in_the_future_dates_no_later_link(store: Store) {
    let clock = Clock::new();
    let server = clock.server(store.flags(), "feed_retention = '1s'");
    let create = |n| server.api("POST", LINKS, json!({"url": page(n)})).json(201);
    clock.set(A_YEAR_AHEAD);
    assert!(lead_of(&create(1)["created_at"]) > SignedDuration::from_hours(8_000));
    clock.set(RIGHT);
    assert!(lead_of(&create(2)["created_at"]).is_negative());
    wait_until("the outbox is trimmed", || {
        server.sql("SELECT count(*) FROM outbox") == "0"
    });

    let (links, other) = (
        server.get("/api/v1/export")["links"].take(),
        Server::start(Store::Sqlite),
    );
    let imported = other
        .api("POST", "/api/v1/import", json!({"links": links}))
        .json(200);
    assert_eq!(other.codes("").len(), 2, "{imported}");
}

fn a_click_in_1970_counts_in_a_series_of_the_present(store: Store) {
    let clock = Clock::new();
    let server = clock.server(store.flags(), "");
    let code = server.create(json!({"url": page(1)}));
    clock.set(&format!("-{}", Timestamp::now().as_second() - 100_000));
    // Workers read the clock for `Date` and for clicks at the same tick.
    let wait_for_year = |is_1970| {
        let has_it = |_| {
            server
                .visit("/healthz")
                .header("date")
                .unwrap()
                .contains(" 1970 ")
                == is_1970
        };
        wait_until("the workers have the time", || (0..20).all(has_it));
    };
    wait_for_year(true);
    click_many(&server, &code, 1);
    clock.set(RIGHT);
    wait_for_year(false);
    click_many(&server, &code, 2);
    for path in [
        stats_of(&code),
        STATS.into(),
        format!("{STATS}?interval=hour"),
    ] {
        let stats = reach(&server, &path, "clicks", 3);
        assert!(stats["series"].as_array().unwrap().len() <= 2, "{stats}");
    }
    let old = server.get(&format!("{STATS}?to=1971-01-01T00:00:00Z"));
    assert_eq!(old["clicks"], 1);
}

fn a_start_in_the_future_deletes_no_statistics(store: Store) {
    let clock = Clock::new();
    let server = clock.server(store.flags(), "click_retention = '30d'");
    let [old, new] = [1, 2].map(|n| server.create(json!({"url": page(n)})));
    click_many(&server, &old, 50);
    reach(&server, STATS, "clicks", 50);
    clock.set(A_YEAR_AHEAD);
    server.restart(None);
    // Old clicks are looked for before the second of these is counted.
    for clicks in 1..=2 {
        click_many(&server, &new, 1);
        reach(&server, &format!("{LINKS}/{new}"), "clicks", clicks);
    }
    clock.set(RIGHT);
    server.restart(None);
    assert_eq!(server.get(&stats_of(&old))["clicks"], 50);
}

#[cfg(feature = "kafka")]
#[test]
fn a_node_that_dies_an_hour_ahead_does_not_keep_the_job_of_sending_to_kafka() {
    let (clock, kafka) = (Clock::new(), hopwire_rigs::Kafka::start());
    let flags = [
        Store::Postgres.flags(),
        vec![format!("--kafka-brokers={}", kafka.brokers())],
    ]
    .concat();
    clock.set("+3600");
    let ahead = clock.server(flags.clone(), "");
    let send_one = |server: &Server, n| {
        server.create(json!({"url": page(n)}));
        wait_until("it sends the event", || {
            server.metric("events_flushed_total") >= 1.0
        });
    };
    wait_until("it has the job", || {
        ahead.sql("SELECT job FROM leases").contains("kafka")
    });
    ahead.kill();
    let other = Server::with_flags(flags, "");
    send_one(&other, 2);

    // As a node of the first release leaves it.
    other.kill();
    other.sql("UPDATE leases SET expires_at = expires_at + 3600000000");
    other.start_again();
    send_one(&other, 3);
}
