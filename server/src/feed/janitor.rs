//! Deletes what the store no longer needs. Every node does it; doing it twice is harmless.

use std::time::Duration;

use hopwire_core::Version;

use super::Feed;
use crate::node::Base;
use crate::store::StoreError;

const PAUSE: Duration = Duration::from_secs(2);
const RECEIPT_LIFE: Duration = Duration::from_secs(24 * 3_600);
const SUBMISSION_LIFE: Duration = Duration::from_mins(10);
/// About as many as a node's map of edits has room for.
const EDITS_KEPT: usize = 100_000;
/// Small deletes, so that none holds up a commit for long.
const OUTBOX_ROWS: usize = 200;
const RECEIPT_ROWS: usize = 5_000;

pub fn start(base: &'static Base, feed: &'static Feed) {
    base.tasks.spawn("janitor", async move {
        let mut trimmed = Version::default();
        loop {
            if let Err(error) = sweep(base, feed, &mut trimmed).await {
                tracing::debug!("could not tidy the store: {error}");
            }
            tokio::time::sleep(PAUSE).await;
        }
    });
}

async fn sweep(base: &Base, feed: &Feed, trimmed: &mut Version) -> Result<(), StoreError> {
    let (store, now, position) = (&base.store, base.store.surely_now(), feed.position());
    let age = if base.is_shared {
        base.settings().feed_retention
    } else {
        Duration::ZERO
    };
    loop {
        let versions = store
            .trim_outbox(*trimmed..=position, age, OUTBOX_ROWS)
            .await?;
        *trimmed = versions.iter().copied().fold(*trimmed, Version::max);
        if versions.len() < OUTBOX_ROWS {
            break;
        }
    }
    store.trim_submissions(now - SUBMISSION_LIFE).await?;
    while store
        .trim_receipts(now - RECEIPT_LIFE, RECEIPT_ROWS)
        .await?
        == RECEIPT_ROWS
    {}
    store.trim_edits(EDITS_KEPT).await
}
