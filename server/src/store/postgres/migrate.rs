//! Migrations, under a lock so that nodes can start together.

use std::fmt::Write;

use deadpool_postgres::Object;

use crate::store::database::pending;

/// Holds until the transaction ends. Its key is "hopwire" in ASCII.
pub(super) const LOCK: &str = "SET LOCAL client_min_messages = warning; SELECT pg_advisory_xact_lock(x'686f7077697265'::bigint)";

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

pub(super) async fn run(client: &mut Object, migrations: &[String]) -> anyhow::Result<()> {
    let transaction = client.transaction().await?;
    let encoding: String = transaction
        .query_one("SHOW server_encoding", &[])
        .await?
        .get(0);
    anyhow::ensure!(
        ["UTF8", "SQL_ASCII"].contains(&encoding.as_str()),
        "its encoding, {encoding}, cannot hold every code and title. Create it with ENCODING 'UTF8'"
    );
    transaction
        .batch_execute(&format!(
            "{LOCK}; CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)"
        ))
        .await?;
    let stored: i64 = transaction
        .query_one("SELECT coalesce(max(version), 0) FROM migrations", &[])
        .await?
        .get(0);
    for (script, version) in pending(migrations, stored)?.iter().zip(stored + 1..) {
        transaction.batch_execute(script).await?;
        transaction
            .execute("INSERT INTO migrations VALUES ($1)", &[&version])
            .await?;
    }
    Ok(transaction.commit().await?)
}
