//! Deletes what the store no longer needs. Every node does it; doing it twice is harmless.

use std::time::Duration;

use jiff::Timestamp;

use super::Feed;
use crate::node::Base;
use crate::store::StoreError;

const PAUSE: Duration = Duration::from_secs(2);
const RECEIPT_LIFE: Duration = Duration::from_secs(24 * 3_600);
/// About as many as a node's map of edits has room for.
const EDITS_KEPT: usize = 100_000;
/// Small deletes, so that none holds up a commit for long.
const OUTBOX_ROWS: usize = 200;
const RECEIPT_ROWS: usize = 5_000;

pub fn start(base: &'static Base, feed: &'static Feed) {
    base.tasks.every("janitor", PAUSE, move || async move {
        if let Err(error) = sweep(base, feed).await {
            tracing::debug!("could not tidy the store: {error}");
        }
    });
}

async fn sweep(base: &Base, feed: &Feed) -> Result<(), StoreError> {
    let (store, now, position) = (&base.store, Timestamp::now(), feed.position());
    let before = if base.is_shared {
        now - base.settings().feed_retention
    } else {
        now
    };
    while store.trim_outbox(position, before, OUTBOX_ROWS).await? == OUTBOX_ROWS {}
    while store
        .trim_receipts(now - RECEIPT_LIFE, RECEIPT_ROWS)
        .await?
        == RECEIPT_ROWS
    {}
    store.trim_edits(EDITS_KEPT).await
}
