//! Deletes what the store no longer needs. Every node does it; doing it twice is harmless.

use std::time::Duration;

use hopwire_base::Tasks;
use hopwire_core::Version;
use hopwire_store::{Store, StoreError};

use super::Feed;

const PAUSE: Duration = Duration::from_secs(2);
const RECEIPT_LIFE: Duration = Duration::from_secs(24 * 3_600);
const SUBMISSION_LIFE: Duration = Duration::from_mins(10);
/// About as many as a node's map of edits has room for.
const EDITS_KEPT: usize = 100_000;
/// Small deletes, so that none holds up a commit for long.
const OUTBOX_ROWS: usize = 200;
const RECEIPT_ROWS: usize = 5_000;

/// Other nodes get `retention` to read the outbox.
pub fn start(
    tasks: &'static Tasks,
    store: &'static Store,
    feed: &'static Feed,
    retention: Duration,
) {
    let age = if store.is_shared() {
        retention
    } else {
        Duration::ZERO
    };
    tasks.spawn("janitor", async move {
        let mut trimmed = Version::default();
        loop {
            if let Err(error) = sweep(store, feed, age, &mut trimmed).await {
                tracing::debug!("could not tidy the store: {error}");
            }
            tokio::time::sleep(PAUSE).await;
        }
    });
}

async fn sweep(
    store: &Store,
    feed: &Feed,
    age: Duration,
    trimmed: &mut Version,
) -> Result<(), StoreError> {
    let (now, position) = (store.surely_now(), feed.position());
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
