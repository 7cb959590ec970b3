//! What a restore reads and changes, so that the store gives no number out a second time.

use std::collections::BTreeMap;

use hopwire_core::Version;
use jiff::Timestamp;

use super::{Row, Sql, Store, StoreError, values};

/// The row of `sequences` that holds a time, not a count.
const CLOCK: &str = "clock";

const RAISE: &str = "INSERT INTO sequences (name, next) VALUES ($1, $2)
                     ON CONFLICT (name) DO UPDATE SET next = excluded.next
                     WHERE sequences.next < excluded.next";

impl Store {
    /// Notes that the store was in use now, which tells the age of any copy of it.
    pub async fn mark_time(&self) -> Result<(), StoreError> {
        let sql = "INSERT INTO sequences (name, next) VALUES ($1, $2)
                   ON CONFLICT (name) DO UPDATE SET next = $2";
        let mark = Sql::new(sql, values![CLOCK, Timestamp::now()]);
        Ok(self.db.execute(&[mark]).await?)
    }

    /// None if no node has ever run on this store.
    pub async fn marked_time(&self) -> Result<Option<Timestamp>, StoreError> {
        let sql = Sql::new("SELECT next FROM sequences WHERE name = $1", values![CLOCK]);
        Ok(self.db.rows(sql, |row| row.time(0)).await?.pop())
    }

    /// The next number of each sequence.
    pub async fn sequences(&self) -> Result<BTreeMap<String, u64>, StoreError> {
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

    /// Raises the feed and these sequences, and drops the codes that were made ahead, since they
    /// were the first to go out after the copy was taken.
    pub async fn leap_to(
        &self,
        version: Version,
        sequences: &BTreeMap<String, u64>,
    ) -> Result<(), StoreError> {
        self.skip_feed_to(version).await?;
        let raise = |(name, &next)| Sql::new(RAISE, values![String::as_str(name), next]);
        let mut steps = Vec::from_iter(sequences.iter().map(raise));
        steps.push(Sql::new("DELETE FROM blocks", []));
        steps.push(Sql::new("DELETE FROM leases", []));
        // The outbox row takes Kafka's cursor across the gap, which would otherwise count as lag.
        self.commit_steps(steps, &[]).await?;
        self.mark_time().await
    }
}
