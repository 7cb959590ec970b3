//! Migrations, under a lock so that nodes can start together.

use std::fmt::Write;
use std::time::Duration;

use anyhow::anyhow;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, IsolationLevel};

use super::first_value;
use crate::database::pending;

/// Holds until the transaction ends. Its key is "hopwire" in ASCII. The role's own time limits are
/// lifted, since building an index takes as long as it takes.
const LOCK: &str = "SET LOCAL client_min_messages = warning;
    SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0;
    SELECT pg_advisory_xact_lock(x'686f7077697265'::bigint)";

const RETRY: Duration = Duration::from_secs(3);

/// How `links` is split. It is fixed at first start.
#[derive(Clone, Copy)]
pub enum Partitions {
    Modulo {
        count: u16,
    },
    /// Ids beyond the last range, as those of aliases are, share one more partition.
    Range {
        count: u16,
        ids: u64,
    },
}

impl Partitions {
    /// Fills in the `{partitions}` of a script.
    pub fn apply(self, script: &str) -> String {
        let (mut sql, bounds): (String, Vec<_>) = match self {
            Self::Modulo { count } => {
                let bound = |n| format!("FOR VALUES WITH (MODULUS {count}, REMAINDER {n})");
                ("HASH (id)".into(), (0..count).map(bound).collect())
            }
            Self::Range { count, ids } => {
                let bound = |n| format!("FOR VALUES FROM ({}) TO ({})", n * ids, (n + 1) * ids);
                (
                    "RANGE (id)".into(),
                    (0..u64::from(count))
                        .map(bound)
                        .chain(["DEFAULT".into()])
                        .collect(),
                )
            }
        };
        for (n, bound) in bounds.iter().enumerate() {
            write!(sql, ";\nCREATE TABLE links_{n} PARTITION OF links {bound}")
                .expect("it is a string");
        }
        script.replace("{partitions}", &sql)
    }
}

/// A script that cannot get its locks at once gives up, so that the nodes' queries do not queue
/// behind it.
pub(super) async fn run(client: &mut Client, migrations: &[String]) -> anyhow::Result<()> {
    const BUSY: [SqlState; 2] = [
        SqlState::LOCK_NOT_AVAILABLE,
        SqlState::T_R_DEADLOCK_DETECTED,
    ];
    let is_busy = |error: &anyhow::Error| {
        let code = error.downcast_ref().and_then(tokio_postgres::Error::code);
        code.is_some_and(|code| BUSY.contains(code))
    };
    loop {
        match try_once(client, migrations).await {
            Err(error) if is_busy(&error) => {
                tracing::warn!("the migration waits for another transaction, such as pg_dump's");
                tokio::time::sleep(RETRY).await;
            }
            done => return done,
        }
    }
}

/// Prepares no statement, since a pooler's sessions are shared.
async fn try_once(client: &mut Client, migrations: &[String]) -> anyhow::Result<()> {
    // At any stricter level, a node that waited for the lock would not see what was done meanwhile.
    let transaction = client
        .build_transaction()
        .isolation_level(IsolationLevel::ReadCommitted)
        .start()
        .await
        .map_err(|error| match error.as_db_error() {
            Some(cause) if cause.message().contains("statement pooling") => {
                anyhow!("it needs transactions; set PgBouncer's pool_mode to transaction")
            }
            _ => error.into(),
        })?;
    let encoding = transaction.simple_query("SHOW server_encoding").await?;
    let encoding = first_value(&encoding).unwrap_or_default();
    anyhow::ensure!(
        ["UTF8", "SQL_ASCII"].contains(&encoding),
        "its encoding, {encoding}, cannot hold every code and title. Create it with ENCODING 'UTF8'"
    );
    transaction
        .batch_execute(&format!(
            "{LOCK}; CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)"
        ))
        .await?;
    let stored = transaction
        .simple_query("SELECT max(version) FROM migrations")
        .await?;
    let stored: i64 = first_value(&stored).map_or(Ok(0), str::parse)?;
    for (script, version) in pending(migrations, stored)?.iter().zip(stored + 1..) {
        transaction.batch_execute(script).await?;
        transaction
            .batch_execute(&format!("INSERT INTO migrations VALUES ({version})"))
            .await?;
    }
    Ok(transaction.commit().await?)
}
