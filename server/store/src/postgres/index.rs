//! Builds the index of fingerprints while other nodes write. Postgres cannot do that for a
//! partitioned table as a whole, so each partition gets an index of its own.

use std::time::Duration;

use deadpool::managed::Pool;
use tokio_postgres::SimpleQueryMessage;

use super::primary::Primary;
use super::{Connection, first_value};
use crate::database::BY_FINGERPRINT;

/// Its key is "indexing" in ASCII. Waiting for it would hold a snapshot, for which the node that
/// has it would wait in turn.
const TRY_LOCK: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = 0;
    SELECT pg_try_advisory_xact_lock(x'696e646578696e67'::bigint)";
/// The partitions that have no usable one. A build that was cut short leaves an invalid index.
const UNINDEXED: &str = "SELECT relname FROM pg_inherits JOIN pg_class ON oid = inhrelid
    WHERE inhparent = 'links'::regclass AND NOT EXISTS (
        SELECT FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
        WHERE indrelid = inhrelid AND attname = 'fingerprint' AND indisvalid
    )";

/// Neither connection is released, so their settings and the lock end with them.
pub(super) async fn build(pool: &Pool<Primary>) -> anyhow::Result<()> {
    let (lock, builder) = (Connection::take(pool).await?, Connection::take(pool).await?);
    while first_value(&lock.client().simple_query(TRY_LOCK).await?) != Some("t") {
        lock.client().batch_execute("ROLLBACK").await?;
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    let client = builder.client();
    // A pooler's session is not ours to change.
    if !builder.is_pooled {
        client
            .batch_execute("SET statement_timeout = 0; SET lock_timeout = 0")
            .await?;
    }
    for message in client.simple_query(UNINDEXED).await? {
        let SimpleQueryMessage::Row(row) = message else {
            continue;
        };
        let table = row.get(0).unwrap_or_default();
        tracing::info!(
            "indexing {table} for --reuse-window forever, once older transactions have ended"
        );
        let index = format!("{table}_by_fingerprint");
        client
            .batch_execute(&format!("DROP INDEX CONCURRENTLY IF EXISTS {index}"))
            .await?;
        client
            .batch_execute(&format!(
                "CREATE INDEX CONCURRENTLY {index} ON {table} {BY_FINGERPRINT}"
            ))
            .await?;
    }
    Ok(lock.client().batch_execute("ROLLBACK").await?)
}
