//! What a restore reads and changes, so that the store gives no number out a second time.

use std::collections::BTreeMap;

use hopwire_core::Version;
use serde::{Deserialize, Serialize};

use super::feed::FEED;
use super::{Row, Sql, Store, StoreError, WriteError, values};

const RAISE: &str = "INSERT INTO sequences (name, next) VALUES ($1, $2)
                     ON CONFLICT (name) DO UPDATE SET next = excluded.next
                     WHERE sequences.next < excluded.next";

/// How far an installation has come.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Counters {
    pub head: u64,
    /// By all pools. It rises when codes are only acquired, which leaves the feed alone.
    pub generated: u64,
    pub sequences: BTreeMap<String, u64>,
}

impl Counters {
    /// Sequences are no guide, since a node that stops gives numbers back.
    pub fn is_past(&self, other: &Self) -> bool {
        (self.head, self.generated) > (other.head, other.generated)
    }
}

/// How the store relates to the one that last handed out codes.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Same,
    /// It has not been noted yet.
    Unknown,
    /// A standby took over, or the server was recovered to a point in time. Commits may be missing.
    OtherTimeline,
    Copy,
}

impl Store {
    pub async fn origin(&self) -> Result<Origin, StoreError> {
        let sql = format!("SELECT identity, {} FROM installation", self.identity);
        let compare = |row: &dyn Row| {
            let (noted, own) = (row.optional_text(0)?, row.text(1)?);
            Ok(match noted {
                None => Origin::Unknown,
                Some(noted) if noted == own => Origin::Same,
                Some(noted) if noted.split('/').next() == own.split('/').next() => {
                    Origin::OtherTimeline
                }
                Some(_) => Origin::Copy,
            })
        };
        self.db.row(Sql::new(&sql, []), compare).await
    }

    pub async fn note_identity(&self) -> Result<(), StoreError> {
        let sql = format!(
            "UPDATE installation SET identity = {} WHERE identity IS NULL",
            self.identity
        );
        Ok(self.db.execute(&[Sql::new(&sql, [])]).await?)
    }

    /// For a store that has lost commits. No node takes codes from it until it has skipped codes.
    pub async fn mark_as_copy(&self) -> Result<(), StoreError> {
        let sql = Sql::new("UPDATE installation SET identity = 'lost commits'", []);
        Ok(self.db.execute(&[sql]).await?)
    }

    /// Runs a statement that hands out numbers or codes, unless the store is a copy that has yet to
    /// skip codes. One transaction does both, so that a failover cannot come between them.
    pub(super) async fn hand_out<T: Send>(
        &self,
        sql: Sql<'_>,
        convert: impl Fn(&dyn Row) -> Result<T, StoreError> + Send + Sync,
    ) -> Result<Vec<T>, StoreError> {
        if sql.is_empty() {
            return Ok(Vec::new());
        }
        // The column refuses NULL.
        let guard = format!(
            "UPDATE installation SET name = NULL WHERE identity <> {}",
            self.identity
        );
        match self
            .db
            .returning(&[Sql::new(&guard, []), sql], convert)
            .await
        {
            Err(WriteError::Conflict) => Err(StoreError::new(
                "it may be a copy, and has yet to skip codes",
            )),
            rows => Ok(rows?),
        }
    }

    pub async fn counters(&self) -> Result<Counters, StoreError> {
        let sql = format!(
            "SELECT head, (SELECT CAST(coalesce(sum(generated), 0) AS BIGINT) FROM pools) FROM {FEED}"
        );
        let (head, generated) = self
            .db
            .row(Sql::new(&sql, []), |row| Ok((row.int(0)?, row.int(1)?)))
            .await?;
        Ok(Counters {
            head,
            generated,
            sequences: self.sequences().await?,
        })
    }

    /// The next number of each sequence.
    async fn sequences(&self) -> Result<BTreeMap<String, u64>, StoreError> {
        let sql = Sql::new("SELECT name, next FROM sequences", []);
        let convert = |row: &dyn Row| Ok((row.text(0)?.to_owned(), row.int(1)?));
        Ok(self.db.rows(sql, convert).await?.into_iter().collect())
    }

    /// The code space of each pool that has ever run.
    pub async fn pool_spaces(&self) -> Result<Vec<String>, StoreError> {
        let convert = |row: &dyn Row| {
            let key = row.text(0)?;
            Ok(key.split_once('/').map_or(key, |(_, space)| space).into())
        };
        let sql = Sql::new("SELECT name FROM pools", []);
        self.db.rows(sql, convert).await
    }

    /// Other connections to the database under this client's name. For Postgres only, and for a
    /// process that makes one call at a time.
    pub async fn other_sessions(&self) -> Result<u64, StoreError> {
        let sql = "SELECT count(*) FROM pg_stat_activity
                   WHERE datname = current_database() AND pid <> pg_backend_pid()
                   AND application_name = current_setting('application_name')";
        self.db.row(Sql::new(sql, []), |row| row.int(0)).await
    }

    /// Raises these sequences, and drops the codes that were made ahead, since they were the first
    /// to go out after the copy was taken. With a `version`, it raises the feed too, and ends all
    /// sessions, some of which may have been ended since.
    pub async fn skip_to(
        &self,
        version: Option<Version>,
        sequences: &BTreeMap<String, u64>,
    ) -> Result<(), StoreError> {
        let note = format!("UPDATE installation SET identity = {}", self.identity);
        let raise = |(name, &next)| Sql::new(RAISE, values![String::as_str(name), next]);
        let mut steps = vec![Sql::new(&note, [])];
        steps.extend(sequences.iter().map(raise));
        steps.push(Sql::new("DELETE FROM blocks", []));
        if let Some(version) = version {
            self.skip_feed_to(version).await?;
            steps.extend(
                ["DELETE FROM leases", "DELETE FROM sessions"].map(|sql| Sql::new(sql, [])),
            );
            // The outbox row takes Kafka's cursor across the gap, which would otherwise count as lag.
            self.commit_steps(steps, &[]).await?;
        } else {
            self.db.execute(&steps).await?;
        }
        self.mark_time().await
    }
}
