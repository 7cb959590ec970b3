//! A disk that fills up: writes get a 503, redirects go on, and all recovers when space returns.
//!
//! The disk is a small tmpfs. The service mounts it in a user and mount namespace of its own,
//! which takes no privilege and ends with the process.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::time::Instant;

use hopwire_rigs::{Node, Options, Postgres, Service, wait_until};

use super::check::assert_kept;
use super::client::{Client, number_after, text};
use super::history::{Answer, History, Kind, Op};
use crate::support::*;

/// Runs a service with a disk on `folder`, inside its own. `redirection` is for its output.
fn on_a_small_disk(folder: &str, redirection: &str) -> Options {
    let script = format!(
        r#"mkdir -p {folder} && mount -t tmpfs -o size=24m,mode=700 small {folder} &&
           : > {folder}/filler && exec "$@" {redirection}"#
    );
    let unshare = ["unshare", "--map-current-user", "--keep-caps", "--mount"];
    Options::new().through(unshare.into_iter().chain(["sh", "-c", &script, "sh"]))
}

/// The file that takes up the free space, as seen from outside the namespace.
struct Filler(File);

impl Filler {
    fn of(service: &Service, folder: &str) -> Self {
        let path = service.folder().join(folder).join("filler");
        let path = format!("/proc/{}/root{}", service.pid(), path.display());
        Self(File::options().append(true).open(path).unwrap())
    }

    fn fill(&mut self) {
        let error =
            std::iter::repeat_with(|| self.0.write_all(&[1; 1 << 16])).find_map(Result::err);
        assert_eq!(error.unwrap().kind(), ErrorKind::StorageFull);
    }

    fn free(self) {
        self.0.set_len(0).unwrap();
    }
}

/// Fills the disk and frees it again, with `while_full` between. Returns the clicks that were served.
fn fill_and_free(
    node: &Node,
    mut filler: Filler,
    while_full: impl Fn(&mut Client) -> bool,
) -> usize {
    let (mut client, mut numbers) = (Client::new(0, node, Instant::now()), 0..);
    // Long and with no pattern, so that it needs new pages.
    let mut url = || {
        let noise = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(12_000));
        page(format!("{}/{noise}", numbers.next().unwrap()))
    };
    let was_refused = |client: &Client| {
        matches!(
            client.ops.last().unwrap().answer,
            Answer::Unavailable { .. }
        )
    };
    let kept = client.create(&page("kept"), None).unwrap();
    let edited = client.create(&page("edited"), None).unwrap();

    // Files have some room to spare inside, and the service may free some.
    wait_until("a create and an edit are refused", || {
        assert_eq!(node.exit_status(), None);
        filler.fill();
        client.create(&url(), None);
        let create_was_refused = was_refused(&client);
        client.edit(&edited, &url());
        create_was_refused && was_refused(&client)
    });
    let mut rounds = 0..;
    wait_until("the outage has run its course", || {
        filler.fill();
        client.create(&url(), None);
        for code in [&kept, &edited, "unknown"] {
            assert!(client.visit(code), "{code} got no answer");
        }
        assert!(!client.list().is_empty());
        while_full(&mut client) && rounds.next() > Some(5)
    });

    filler.free();
    wait_until("creates work again", || {
        client.create(&url(), None).is_some()
    });
    assert!(client.edit(&edited, &page("after")));
    wait_until("the node is well", || {
        client.read("/readyz")["status"] == "ok"
    });

    // Each link that was acknowledged or is stored must be there, and have no refused target.
    let stored = client.list();
    let made = client
        .ops
        .iter()
        .filter(|op| op.is_create() && op.succeeded());
    let made = Vec::from_iter(made.map(|op| op.name.clone()));
    let codes = BTreeSet::from_iter(stored.iter().map(code_of).chain(made));
    for code in codes {
        let reply = client.api("GET", &format!("{LINKS}/{code}"), &Value::Null);
        let link = reply.json();
        client.note(Kind::Stored, &code, text(&link["url"]), &reply);
        assert!(client.visit(&code));
    }
    let is_click = |op: &&Op| op.kind == Kind::Visit && op.succeeded();
    let clicks = client.ops.iter().filter(is_click).count();
    let history = History {
        ops: client.ops,
        ..History::default()
    };
    assert_kept(&history, 0);
    clicks
}

fn clicks_lost(client: &mut Client) -> usize {
    let reply = client.api("GET", "/metrics", &Value::Null);
    number_after("hopwire_clicks_lost_total ", &reply.body).unwrap() as usize
}

/// Every click must end up either in the statistics or in the count of those lost, which it returns.
fn account_for(node: &Node, clicks: usize) -> usize {
    let mut client = Client::new(0, node, Instant::now());
    wait_until("every click is counted or lost", || {
        let counted = client.read("/api/v1/stats")["clicks"].as_u64().unwrap() as usize;
        let both = counted + clicks_lost(&mut client);
        assert!(both <= clicks, "{both} clicks of {clicks}");
        both == clicks
    });
    let lost = clicks_lost(&mut client);
    assert!(node.stop().success());
    lost
}

#[test]
fn sqlite_its_spool_and_its_log_outlast_a_full_disk() {
    // The log goes to the filler itself, so that not one more line of it fits.
    let options = on_a_small_disk("data", "2>> data/filler");
    let node = Node::start_with(BINARY, &options);
    let filler = Filler::of(&node, "data");
    let clicks = fill_and_free(&node, filler, |client| clicks_lost(client) > 0);
    assert!(account_for(&node, clicks) < clicks);
}

#[test]
fn a_postgres_that_is_out_of_space_costs_no_click() {
    // A vacuum can outdate a cache file, and Postgres lets nobody in until it has written that anew.
    let options = on_a_small_disk("disk", "").args(["-c", "autovacuum=off"]);
    let postgres = Postgres::start_with(&options);
    let place = postgres.folder().join("disk");
    postgres.sql(&format!(
        "CREATE TABLESPACE small LOCATION '{}'",
        place.display()
    ));
    postgres.sql("CREATE DATABASE small TABLESPACE small");
    let url = postgres.url().replace("/postgres", "/small");
    let node = Node::start_with(BINARY, &Options::new().args(["--database-url", &url]));
    let filler = Filler::of(&postgres, "disk");
    let clicks = fill_and_free(&node, filler, |_| {
        postgres.log().contains("No space left on device")
    });
    assert_eq!(account_for(&node, clicks), 0);
}
