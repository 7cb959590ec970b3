//! Sequences, blocks of codes, and each pool's cluster-wide state.

use std::ops::Range;
use std::time::Duration;

use hopwire_core::pool::Block;
use jiff::Timestamp;

use super::{Row, Sql, Store, StoreError, insert, values};

pub struct StoredBlock {
    /// Never used twice, so that an old copy in Redis cannot claim a newer block.
    pub id: u64,
    pub codes: Block,
}

#[derive(Clone, Copy, Default)]
pub struct PoolState {
    pub is_stopped: bool,
    pub clears: u64,
    /// Blocks in the table, and the codes in them.
    pub blocks: u64,
    pub codes: u64,
    pub generated: u64,
    pub batches: u64,
    pub busy: Duration,
    pub generated_at: Option<Timestamp>,
}

fn block_of(row: &dyn Row) -> Result<StoredBlock, StoreError> {
    Ok(StoredBlock {
        id: row.int(0)?,
        codes: Block::from_text(row.text(1)?.into()),
    })
}

impl Store {
    /// The next `count` numbers of a sequence, which its row's lock gives to no one else.
    pub async fn reserve(&self, sequence: &str, count: u64) -> Result<Range<u64>, StoreError> {
        let sql = "INSERT INTO sequences (name, next) VALUES ($1, $2)
                   ON CONFLICT (name) DO UPDATE SET next = sequences.next + $2 RETURNING next";
        let end = self
            .hand_out(Sql::new(sql, values![sequence, count]), |row| row.int(0))
            .await?[0];
        Ok(end - count..end)
    }

    /// Gives unused numbers back, if none were reserved after them.
    pub async fn unreserve(&self, sequence: &str, ids: Range<u64>) -> Result<(), StoreError> {
        let sql = "UPDATE sequences SET next = $2 WHERE name = $1 AND next = $3";
        Ok(self
            .db
            .execute(&[Sql::new(sql, values![sequence, ids.start, ids.end])])
            .await?)
    }

    pub async fn add_pool(&self, pool: &str) -> Result<(), StoreError> {
        let sql = "INSERT INTO pools (name) VALUES ($1) ON CONFLICT DO NOTHING";
        Ok(self.db.execute(&[Sql::new(sql, values![pool])]).await?)
    }

    pub async fn pool_state(&self, pool: &str) -> Result<PoolState, StoreError> {
        let sql = "SELECT is_stopped, clears, blocks, codes, generated, batches, busy_micros, generated_at
                   FROM pools, (SELECT count(*) AS blocks, CAST(coalesce(sum(size), 0) AS BIGINT) AS codes
                                FROM blocks WHERE pool = $1) AS level
                   WHERE name = $1";
        let convert = |row: &dyn Row| {
            Ok(PoolState {
                is_stopped: row.flag(0)?,
                clears: row.int(1)?,
                blocks: row.int(2)?,
                codes: row.int(3)?,
                generated: row.int(4)?,
                batches: row.int(5)?,
                busy: Duration::from_micros(row.int(6)?),
                generated_at: row.optional_time(7)?,
            })
        };
        self.db.row(Sql::new(sql, values![pool]), convert).await
    }

    pub async fn stop_pool(&self, pool: &str, is_stopped: bool) -> Result<(), StoreError> {
        let sql = "UPDATE pools SET is_stopped = $2 WHERE name = $1";
        Ok(self
            .db
            .execute(&[Sql::new(sql, values![pool, is_stopped])])
            .await?)
    }

    pub async fn clear_pool(&self, pool: &str) -> Result<(), StoreError> {
        let steps = [
            Sql::new("DELETE FROM blocks WHERE pool = $1", values![pool]),
            Sql::new(
                "UPDATE pools SET clears = clears + 1 WHERE name = $1",
                values![pool],
            ),
        ];
        Ok(self.db.execute(&steps).await?)
    }

    /// `made_in` is the time spent on blocks that were generated, not offered or returned.
    pub async fn add_blocks(
        &self,
        pool: &str,
        blocks: &[StoredBlock],
        made_in: Option<Duration>,
    ) -> Result<(), StoreError> {
        let codes: usize = blocks.iter().map(|block| block.codes.len()).sum();
        let steps = [
            insert!("blocks", (id: Int, pool: Text, size: Int, codes: Text)).rows(
                blocks
                    .iter()
                    .map(|block| values![block.id, pool, block.codes.len(), block.codes.as_text()]),
            ),
            Sql::each(
                "UPDATE pools SET generated = generated + $2, batches = batches + $3,
                 busy_micros = busy_micros + $4, generated_at = $5 WHERE name = $1",
                made_in.map(|time| {
                    values![
                        pool,
                        codes,
                        blocks.len(),
                        time.as_micros() as u64,
                        Timestamp::now()
                    ]
                }),
            ),
        ];
        Ok(self.db.execute(&steps).await?)
    }

    /// Deletes these blocks' rows, and returns the ids of those that were still there.
    pub async fn claim_blocks(
        &self,
        ids: impl Iterator<Item = u64>,
    ) -> Result<Vec<u64>, StoreError> {
        let sql = Sql::each(
            "DELETE FROM blocks WHERE id = $1 RETURNING id",
            ids.map(|id| values![id]),
        );
        self.hand_out(sql, |row| row.int(0)).await
    }

    /// Deletes and returns the oldest blocks.
    pub async fn take_blocks(
        &self,
        pool: &str,
        count: usize,
    ) -> Result<Vec<StoredBlock>, StoreError> {
        // Materialised, or Postgres may run the subquery again and take more than `count`.
        let sql = format!(
            "WITH oldest AS MATERIALIZED (SELECT id FROM blocks WHERE pool = $1 ORDER BY id LIMIT $2 {})
             DELETE FROM blocks WHERE id IN (SELECT id FROM oldest) RETURNING id, codes",
            self.db.dialect().skip_locked
        );
        let mut blocks = self
            .hand_out(Sql::new(&sql, values![pool, count]), block_of)
            .await?;
        blocks.sort_by_key(|block| block.id);
        Ok(blocks)
    }

    /// Reads up to `limit` blocks from `first` on, without taking them.
    pub async fn scan_blocks(
        &self,
        pool: &str,
        first: u64,
        limit: usize,
    ) -> Result<Vec<StoredBlock>, StoreError> {
        let sql = "SELECT id, codes FROM blocks WHERE pool = $1 AND id >= $2 ORDER BY id LIMIT $3";
        self.db
            .rows(Sql::new(sql, values![pool, first, limit]), block_of)
            .await
    }
}
