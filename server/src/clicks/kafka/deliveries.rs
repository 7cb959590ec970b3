//! Accounts for each batch that Kafka has taken, so that clicks which it drops unread, by its
//! retention or with a deleted topic, are counted as lost.

use std::collections::HashSet;
use std::collections::hash_map::{Entry, HashMap};
use std::time::{Duration, Instant};

use hopwire_core::clicks::BatchId;

use super::TOPIC;
use super::probe::Probe;
use crate::clicks::Counters;
use crate::clicks::tables::Tables;
use crate::node::Base;
use crate::store::{Row, Sql, StoreError, insert, values};

const AUDIT_EVERY: Duration = Duration::from_secs(3);

const AUDITED_AT_ONCE: usize = 10_000;
/// Half a day's, for while the store is down. Later ones go unaccounted for.
const MOST_UNSAVED: usize = 100_000;

#[derive(Clone, Copy)]
pub struct Delivery {
    pub batch: BatchId,
    pub clicks: usize,
    pub partition: i32,
    pub offset: i64,
}

pub struct Deliveries {
    base: &'static Base,
    tables: Tables,
    counters: &'static Counters,
    unsaved: Vec<Delivery>,
    audit_at: Instant,
    /// Not yet counted at the last audit. Only these are worth asking Kafka about.
    late: HashSet<BatchId>,
    /// Out of reach at the last audit. A consumer may have read them and be about to store them.
    suspects: HashSet<BatchId>,
}

impl Deliveries {
    pub fn new(base: &'static Base, tables: Tables, counters: &'static Counters) -> Self {
        Self {
            base,
            tables,
            counters,
            unsaved: Vec::new(),
            audit_at: Instant::now(),
            late: HashSet::new(),
            suspects: HashSet::new(),
        }
    }

    pub fn note(&mut self, delivery: Delivery) {
        if self.unsaved.len() < MOST_UNSAVED {
            self.unsaved.push(delivery);
        }
    }

    /// Call it often. At a stop it only saves what has been noted.
    pub fn keep_account(&mut self, is_stopping: bool) {
        let is_due = self.audit_at <= Instant::now();
        if !is_due && !is_stopping {
            return;
        }
        let mut result = self.save().map_err(anyhow::Error::from);
        if result.is_ok() && !is_stopping {
            result = self.audit();
        }
        if let Err(error) = result {
            tracing::debug!("could not account for the clicks in Kafka: {error:#}");
            self.suspects.clear();
        }
        self.audit_at = Instant::now() + AUDIT_EVERY;
    }

    fn audit(&mut self) -> anyhow::Result<()> {
        let mut waiting = self.oldest()?;
        self.forget(self.take_counted(&mut waiting)?)?;
        let late = std::mem::replace(
            &mut self.late,
            waiting.iter().map(|one| one.batch).collect(),
        );
        waiting.retain(|one| late.contains(&one.batch));
        let out_of_reach = self.out_of_reach(&waiting)?;
        let suspects = std::mem::replace(&mut self.suspects, out_of_reach);
        let lost = suspects.intersection(&self.suspects).copied();
        if let clicks @ 1.. = self.forget(lost.collect())? {
            self.counters
                .lose(clicks, "Kafka dropped them before they were read");
        }
        Ok(())
    }

    /// Those that Kafka no longer has, or that the consumers have passed.
    fn out_of_reach(&self, deliveries: &[Delivery]) -> anyhow::Result<HashSet<BatchId>> {
        let mut found = HashSet::new();
        if !deliveries.is_empty() {
            let probe = Probe::new(self.base.settings(), &self.base.store.name)?;
            for partition in HashSet::<i32>::from_iter(deliveries.iter().map(|one| one.partition)) {
                let unread = probe.unread_offsets(TOPIC, partition)?;
                let gone = deliveries
                    .iter()
                    .filter(|one| one.partition == partition && !unread.contains(&one.offset));
                found.extend(gone.map(|one| one.batch));
            }
        }
        Ok(found)
    }

    fn take_counted(&self, deliveries: &mut Vec<Delivery>) -> Result<Vec<BatchId>, StoreError> {
        let mut seen = HashMap::new();
        for Delivery { batch, .. } in &*deliveries {
            if let Entry::Vacant(unread) = seen.entry(batch.stream) {
                unread.insert(self.tables.seen(batch.stream)?);
            }
        }
        let counted =
            deliveries.extract_if(.., |one| seen[&one.batch.stream].contains(one.batch.number));
        Ok(counted.map(|one| one.batch).collect())
    }

    fn save(&mut self) -> Result<(), StoreError> {
        // A batch that was sent again counts by its later place.
        let sql = insert!("click_deliveries",
            (stream: Int, number: Int, clicks: Int, kafka_partition: Int, kafka_offset: Int, sent_at: Int),
            "ON CONFLICT (stream, number) DO UPDATE
             SET kafka_partition = excluded.kafka_partition, kafka_offset = excluded.kafka_offset");
        let now = crate::store::now();
        let rows = self.unsaved.iter().map(|one| {
            values![
                one.batch.stream,
                one.batch.number,
                one.clicks,
                i64::from(one.partition),
                one.offset,
                now
            ]
        });
        self.write(sql.rows(rows))?;
        self.unsaved.clear();
        Ok(())
    }

    fn oldest(&self) -> Result<Vec<Delivery>, StoreError> {
        let sql =
            "SELECT stream, number, clicks, kafka_partition, kafka_offset FROM click_deliveries
            ORDER BY sent_at LIMIT $1";
        let convert = |row: &dyn Row| {
            Ok(Delivery {
                batch: BatchId {
                    stream: row.int(0)?,
                    number: row.int(1)?,
                },
                clicks: row.int(2)? as usize,
                partition: row.int(3)? as i32,
                offset: row.int(4)? as i64,
            })
        };
        self.tables
            .rows(Sql::new(sql, values![AUDITED_AT_ONCE]), convert)
    }

    /// Returns the clicks of those that no other node had removed.
    fn forget(&self, mut batches: Vec<BatchId>) -> Result<usize, StoreError> {
        // Nodes that lock rows in the same order do not deadlock.
        batches.sort_unstable();
        let sql = "DELETE FROM click_deliveries WHERE stream = $1 AND number = $2 RETURNING clicks";
        self.write(Sql::each(
            sql,
            batches.iter().map(|id| values![id.stream, id.number]),
        ))
    }

    /// Returns the sum of the numbers that the statement returns.
    fn write(&self, sql: Sql<'_>) -> Result<usize, StoreError> {
        if sql.is_empty() {
            return Ok(0);
        }
        let (Tables { db, runtime }, steps) = (&self.tables, [sql]);
        let numbers = runtime.block_on(db.returning(&steps, |row| row.int(0)))?;
        Ok(numbers.iter().sum::<u64>() as usize)
    }
}
