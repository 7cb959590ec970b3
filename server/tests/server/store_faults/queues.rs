//! While the store hangs, each queue in front of it fills, and then refuses without waiting.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hopwire_core::clicks::Subject;
use hopwire_core::{Error, LinkId};

use super::*;

/// More than the loader and the click limiter queue, with the batches that they have in hand.
const MANY: usize = 20_000;

/// Holds statements with these words. The first of the requests to end must be a 503, and those
/// that were queued must succeed once the store goes on.
async fn overfill<T>(
    faults: &Faults,
    words: &'static str,
    requests: impl Iterator<Item = impl Future<Output = Result<T, Error>>>,
) {
    let gate = faults.gate.write().await;
    *faults.held.lock() = Some(words);
    let mut requests = FuturesUnordered::from_iter(requests);
    let first = tokio::time::timeout(Duration::from_secs(90), requests.next()).await;
    let first = first.expect("the queue took them all").unwrap();
    assert_eq!(first.err(), Some(Error::overloaded()));

    drop(gate);
    let mut served = 0;
    while let Some(result) = requests.next().await {
        match result {
            Ok(_) => served += 1,
            Err(problem) => assert_eq!(problem, Error::overloaded()),
        }
    }
    assert!(served > 0);
}

fn key(number: usize) -> LinkKey {
    LinkKey {
        domain: Domain::DEFAULT,
        code: Code::trusted(&format!("code-{number}")),
    }
}

#[test]
fn each_queue_has_a_bound() {
    with_node(Store::Sqlite, async |node, faults| {
        let loads = (0..MANY).map(async |number| node.parts.finder.loader.load(&key(number)).await);
        overfill(faults, "FROM aliases", loads).await;

        let subject = Subject {
            link: LinkId(1),
            generation: 0,
        };
        let clicks = (0..MANY).map(|_| node.parts.click_limits.spend(subject, 1, None));
        overfill(faults, "INSERT INTO spent", clicks).await;

        // The writer counts bytes: these are only twelve requests, of 10 MiB each.
        let edit = Edit {
            target: Some(Target::trusted(page("x".repeat(10 << 10)))),
            ..Edit::default()
        };
        let edits = (0..12).map(|_| {
            node.parts
                .writer
                .edit(Caller::ADMIN, (0..1_024).map(key), edit.clone())
        });
        overfill(faults, "FROM aliases", edits).await;
        assert_eq!(follow(node, "a").await, Ok(page("old")));
    });
}
