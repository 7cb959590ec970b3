//! A node whose view of the feed breaks off.

use std::process::Command;

use hopwire_rigs::{Postgres, wait_until};

use super::rig::*;
use crate::support::*;

/// A copy of Postgres's files.
struct Backup<'a>(&'a Postgres);

impl<'a> Backup<'a> {
    fn of(postgres: &'a Postgres) -> Self {
        Self::while_down(postgres, "cp -a data backup");
        Self(postgres)
    }

    fn restore(self) {
        Self::while_down(self.0, "rm -r data && mv backup data");
    }

    fn while_down(postgres: &Postgres, script: &str) {
        postgres.kill();
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).current_dir(postgres.folder());
        assert!(shell.status().unwrap().success());
        postgres.start_again();
    }
}

#[test]
fn a_node_that_falls_behind_the_retained_feed_rebuilds() {
    let services = Services::start();
    let [first, second] = services.nodes(&format!("{PATIENT}feed_retention = '1s'"));
    for alias in ["edited", "deleted"] {
        first.create_alias(alias);
        assert_eq!(second.follow(alias), Ok(page(alias)));
    }
    assert_eq!(second.follow("new"), Err(404));

    second.freeze();
    first.retarget("edited", "other");
    assert_eq!(first.delete("deleted").status, 204);
    first.create_alias("new");
    wait_until("the feed is trimmed", || {
        number(&services.postgres, "SELECT count(*) FROM outbox") == 0
    });
    second.thaw();

    assert_eq!(second.follow_when_known("new"), Ok(page("new")));
    assert_eq!(second.follow("edited"), Ok(page("other")));
    assert_eq!(second.follow("deleted"), Err(410));
    assert!(second.metric("feed_resets_total") >= 1.0);
    second.wait_warm();
    assert_eq!(second.follow("new"), Ok(page("new")));
}

#[test]
fn running_nodes_follow_a_database_that_went_backwards() {
    let services = Services::start();
    #[cfg(feature = "kafka")]
    let settings = super::events::brokers_setting(super::events::KAFKA.brokers());
    #[cfg(not(feature = "kafka"))]
    let settings = "";
    let nodes: [_; 2] = services.nodes(&format!("{PATIENT}{settings}"));
    nodes[0].create_alias("kept");
    let backup = Backup::of(&services.postgres);
    for node in &nodes {
        assert_eq!(node.follow_when_known("lost"), Err(404));
    }
    nodes[0].retarget("kept", "lost");
    nodes[0].create_alias("lost");
    assert_eq!(nodes[1].follow("lost"), Ok(page("lost")));

    backup.restore();
    for node in &nodes {
        assert_eq!(node.follow_when_known("no-such-code"), Err(404));
        assert_eq!(node.follow_when_known("lost"), Err(404));
        assert_eq!(node.follow("kept"), Ok(page("kept")));
    }
    nodes[1].create(json!({"url": page("again"), "code": "lost"}));
    assert_eq!(nodes[0].follow("lost"), Ok(page("again")));
    #[cfg(feature = "kafka")]
    {
        use super::events::{Events, KAFKA};
        Events::read(&KAFKA, &installation(&services.postgres), |events| {
            let last = events.by_code.get("lost").and_then(|all| all.last());
            last.is_some_and(|event| event["link"]["url"] == page("again"))
        });
    }
}

#[test]
fn a_node_started_on_a_restored_database_does_not_believe_redis() {
    let services = Services::start();
    let node = services.node(PATIENT);
    let backup = Backup::of(&services.postgres);
    assert_eq!(node.follow_when_known("lost"), Err(404));
    node.create_alias("lost");
    services.wait_cached("lost");
    node.kill();
    backup.restore();

    // Redis keeps the lost link, under a version that the restored database has yet to give.
    node.start_again();
    wait_until("the loss is noticed", || {
        node.metric("feed_resets_total") > 0.0
    });
    assert_eq!(node.follow("lost"), Err(404));
    assert!(number(&services.postgres, "SELECT head FROM feed") > 1);
}
