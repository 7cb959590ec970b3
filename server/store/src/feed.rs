//! The outbox, as the nodes follow it and as Kafka gets it.

use std::ops::RangeInclusive;
use std::time::Duration;

use hopwire_core::{Code, Domain, LinkKey, Version};

use super::{Row, Sql, Store, StoreError, values};

/// One read takes the next row, and then rows up to these limits.
const READ_ROWS: u64 = 1_024;
const READ_BYTES: u64 = 4 << 20;

/// The one row of `feed`, and a condition that finds it for an update. While any snapshot is open,
/// Postgres keeps each version that the row has had, and any other way would read them all.
pub(super) const FEED: &str = "(SELECT * FROM feed ORDER BY head DESC LIMIT 1) AS feed";
pub(super) const IS_FEED: &str = "head >= (SELECT max(head) FROM feed)";
const FLUSHED: &str = "(SELECT * FROM flushed ORDER BY version DESC LIMIT 1) AS flushed";
/// The lease of the node that sends the outbox to Kafka.
pub const FLUSHER_JOB: &str = "kafka flusher";

#[derive(Clone, Copy, Default)]
pub struct FeedState {
    pub head: Version,
    /// Rows in `links`, deleted ones too.
    pub links: u64,
    /// None unless Kafka is attached.
    pub backlog: Option<Backlog>,
}

impl FeedState {
    pub fn outbox_lag(&self) -> Option<OutboxLag> {
        let Backlog { flushed, bytes } = self.backlog?;
        Some(OutboxLag {
            batches: self.head.0.saturating_sub(flushed.0),
            bytes,
        })
    }
}

#[derive(Clone, Copy, Default)]
pub struct OutboxLag {
    pub batches: u64,
    pub bytes: u64,
}

/// What Kafka has yet to get.
#[derive(Clone, Copy)]
pub struct Backlog {
    pub flushed: Version,
    pub bytes: u64,
}

pub struct OutboxRow {
    pub version: Version,
    /// All that was written to the outbox up to this row.
    pub total_bytes: u64,
    pub data: Vec<u8>,
}

impl Store {
    pub async fn feed_state(&self) -> Result<FeedState, StoreError> {
        Ok(self.changes_after(Version(i64::MAX as u64)).await?.0)
    }

    /// The feed's state and the next rows' changes, as of one moment.
    pub async fn changes_after(
        &self,
        version: Version,
    ) -> Result<(FeedState, Vec<OutboxRow>), StoreError> {
        self.outbox_after("changes", version).await
    }

    /// The same, with their events.
    pub async fn events_after(
        &self,
        version: Version,
    ) -> Result<(FeedState, Vec<OutboxRow>), StoreError> {
        self.outbox_after("events", version).await
    }

    async fn outbox_after(
        &self,
        column: &str,
        version: Version,
    ) -> Result<(FeedState, Vec<OutboxRow>), StoreError> {
        // Unless it is told that they have one row, Postgres guesses thousands, and then spends
        // 70 ms compiling each run to machine code. SQLite copies every row of the subquery, so
        // both limits are inside it.
        let first = "FROM outbox WHERE version > $1 ORDER BY version LIMIT 1";
        let sql = format!(
            "SELECT feed.head, feed.links, flushed.version, feed.bytes - flushed.bytes,
                    next.version, next.bytes, next.{column}
             FROM {FEED} LEFT JOIN {FLUSHED} ON true
             LEFT JOIN (SELECT version, bytes, {column} FROM outbox
                        WHERE version > $1 AND version < {READ_ROWS} + (SELECT version {first})
                        AND bytes <= {READ_BYTES} + (SELECT bytes {first})
                        ORDER BY version LIMIT {READ_ROWS}) AS next ON true"
        );
        let (mut state, mut rows) = (FeedState::default(), Vec::new());
        let mut each = |row: &dyn Row| {
            let backlog = row.optional_int(2)?.zip(row.optional_int(3)?);
            state = FeedState {
                head: Version(row.int(0)?),
                links: row.int(1)?,
                backlog: backlog.map(|(version, bytes)| Backlog {
                    flushed: Version(version),
                    bytes,
                }),
            };
            if let Some(version) = row.optional_int(4)? {
                rows.push(OutboxRow {
                    version: Version(version),
                    total_bytes: row.int(5)?,
                    data: row.blob(6)?.into(),
                });
            }
            Ok(())
        };
        self.db
            .read(Sql::new(&sql, values![version]), &mut each)
            .await?;
        rows.sort_by_key(|row| row.version);
        Ok((state, rows))
    }

    /// Moves the feed's counter to `version` or beyond. The gap makes every node start afresh.
    pub async fn skip_feed_to(&self, version: Version) -> Result<(), StoreError> {
        let sql = format!(
            "UPDATE feed SET head = $1, edits_floor = $1 WHERE {IS_FEED} AND head + 0 < $1"
        );
        Ok(self.db.execute(&[Sql::new(&sql, values![version])]).await?)
    }

    /// The latest edits, and the version after which none is left out.
    pub async fn recent_edits(&self) -> Result<(Version, Vec<(Version, LinkKey)>), StoreError> {
        let convert = |row: &dyn Row| {
            let key = LinkKey {
                domain: Domain(row.int(1)? as u16),
                code: Code::trusted(row.text(2)?),
            };
            Ok((Version(row.int(0)?), key))
        };
        let edits = self
            .db
            .rows(
                Sql::new("SELECT version, domain, code FROM edits", []),
                convert,
            )
            .await?;
        // Read second: if a trim came between, the floor is higher than it need be, never lower.
        let floor = self
            .db
            .row(
                Sql::new(&format!("SELECT edits_floor FROM {FEED}"), []),
                |row| row.int(0),
            )
            .await?;
        Ok((Version(floor), edits))
    }

    pub async fn trim_edits(&self, keep: usize) -> Result<(), StoreError> {
        let sql = Sql::new(
            "SELECT version FROM edits ORDER BY version DESC LIMIT 1 OFFSET $1",
            values![keep],
        );
        if let Some(floor) = self.db.rows(sql, |row| row.int(0)).await?.pop() {
            let raise =
                format!("UPDATE feed SET edits_floor = $1 WHERE {IS_FEED} AND edits_floor < $1");
            let steps = [
                Sql::new("DELETE FROM edits WHERE version <= $1", values![floor]),
                Sql::new(&raise, values![floor]),
            ];
            self.db.execute(&steps).await?;
        }
        Ok(())
    }

    /// Deletes up to `limit` rows in `range` that are older than `age` and not owed to Kafka, and
    /// returns their versions. The start spares it the rows that an open snapshot keeps.
    pub async fn trim_outbox(
        &self,
        range: RangeInclusive<Version>,
        age: Duration,
        limit: usize,
    ) -> Result<Vec<Version>, StoreError> {
        let now = self.db.dialect().now;
        // A row from the future was dated by a wrong clock, and must not keep all later ones.
        let sql = format!(
            "DELETE FROM outbox WHERE version >= $1 AND version <= (
                SELECT max(version) FROM (
                    SELECT version, created_at FROM outbox WHERE version >= $1 ORDER BY version LIMIT $4
                ) AS oldest
                WHERE version <= $2 AND version <= coalesce((SELECT version FROM {FLUSHED}), $2)
                    AND created_at NOT BETWEEN {now} - $3 AND {now} + $5
             ) RETURNING version"
        );
        let values = values![
            *range.start(),
            *range.end(),
            age,
            limit,
            Duration::from_mins(1)
        ];
        Ok(self
            .db
            .returning(&[Sql::new(&sql, values)], |row| row.int(0).map(Version))
            .await?)
    }

    /// From now on, the outbox keeps each row until Kafka has it.
    pub async fn attach_kafka(&self) -> Result<(), StoreError> {
        let sql = "INSERT INTO flushed (only_row, version, bytes) SELECT 0, head, bytes FROM feed WHERE true
                   ON CONFLICT DO NOTHING";
        Ok(self.db.execute(&[Sql::new(sql, [])]).await?)
    }

    pub async fn detach_kafka(&self) -> Result<(), StoreError> {
        Ok(self
            .db
            .execute(&[Sql::new("DELETE FROM flushed", [])])
            .await?)
    }

    /// Records that Kafka has everything through `row`.
    pub async fn mark_flushed(&self, row: &OutboxRow) -> Result<(), StoreError> {
        let sql = "UPDATE flushed SET version = $1, bytes = $2 WHERE version < $1";
        Ok(self
            .db
            .execute(&[Sql::new(sql, values![row.version, row.total_bytes])])
            .await?)
    }
}
