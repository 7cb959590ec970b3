//! Creates: checking one, committing a batch on SQLite, and the whole way through the writer.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use hopwire::node::Node;
use hopwire_core::Caller;
use hopwire_core::feed::Change;
use hopwire_core::pool::Slot;
use hopwire_core::write::{Batch, Draft};
use hopwire_front::api::extract::parse_link;
use jiff::Timestamp;

use super::{Entries, RUNTIME, links, node, url};
use crate::Case;

/// As many as 256 connections bring to one commit.
const LINKS: usize = 256;

pub fn add(entries: &mut Entries) {
    entries.gated("create/check", LINKS, || {
        let (node, bodies) = (node(&[]), bodies());
        Case::new(move || drop(black_box(RUNTIME.block_on(drafts(node, &bodies)))))
    });
    entries.gated("create/commit", LINKS, || {
        let node = node(&[]);
        let batch = &*Box::leak(Box::new(Mutex::new(Batch::default())));
        let commit = move || {
            let batch = batch.lock().expect("nothing panics");
            let changes = Change::encode_all(&Vec::from_iter(
                batch.links.iter().map(|link| Change::of(link)),
            ));
            RUNTIME
                .block_on(
                    node.parts
                        .store
                        .commit(&batch, &changes, &[], Timestamp::now()),
                )
                .expect("the store is up");
        };
        Case::new(commit).after(|| {
            batch.lock().expect("nothing panics").links =
                links(fresh_ids()).into_iter().map(Arc::new).collect()
        })
    });
    entries.timed_only("create/group commit", LINKS, || {
        let node = node(&[]);
        let create = async move || {
            node.parts
                .writer
                .create(Slot::Background, drafts(node, &bodies()).await)
                .await
        };
        Case::new(move || {
            assert!(
                RUNTIME
                    .block_on(create())
                    .is_ok_and(|outcomes| outcomes.iter().all(Result::is_ok))
            )
        })
    });
}

fn fresh_ids() -> std::ops::Range<u64> {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let first = NEXT.fetch_add(LINKS as u64, Relaxed);
    first..first + LINKS as u64
}

fn bodies() -> Vec<String> {
    fresh_ids()
        .map(|id| format!(r#"{{"url":"{}"}}"#, url(id)))
        .collect()
}

async fn drafts(node: &Node, bodies: &[String]) -> Vec<Draft> {
    let mut drafts = Vec::with_capacity(bodies.len());
    for body in bodies {
        let link = parse_link(body.as_bytes()).expect("it is valid");
        drafts.push(
            node.service
                .links
                .draft(&Caller::ADMIN, link, None)
                .await
                .expect("it is valid"),
        );
    }
    drafts
}
