//! The batches of clicks that Kafka has taken, until they have been counted.

use hopwire_core::clicks::BatchId;

use super::{ClickTables, Result};
use crate::{Row, Sql, insert, values};

#[derive(Clone, Copy)]
pub struct Delivery {
    pub batch: BatchId,
    pub clicks: usize,
    pub partition: i32,
    pub offset: i64,
}

impl ClickTables {
    /// A batch that was sent again counts by its later place.
    pub fn add_deliveries(&self, deliveries: &[Delivery]) -> Result<()> {
        let sql = insert!("click_deliveries",
            (stream: Int, number: Int, clicks: Int, kafka_partition: Int, kafka_offset: Int, sent_at: Int),
            "ON CONFLICT (stream, number) DO UPDATE
             SET kafka_partition = excluded.kafka_partition, kafka_offset = excluded.kafka_offset");
        let now = crate::now();
        let rows = deliveries.iter().map(|one| {
            let (BatchId { stream, number }, partition) = (one.batch, i64::from(one.partition));
            values![stream, number, one.clicks, partition, one.offset, now]
        });
        self.write(sql.rows(rows)).map(drop)
    }

    pub fn oldest_deliveries(&self, most: usize) -> Result<Vec<Delivery>> {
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
        self.rows(Sql::new(sql, values![most]), convert)
    }

    /// Returns the clicks of those that no other node had removed.
    pub fn remove_deliveries(&self, mut batches: Vec<BatchId>) -> Result<usize> {
        // Nodes that lock rows in the same order do not deadlock.
        batches.sort_unstable();
        let sql = "DELETE FROM click_deliveries WHERE stream = $1 AND number = $2 RETURNING clicks";
        let rows = batches.iter().map(|id| values![id.stream, id.number]);
        Ok(self.write(Sql::each(sql, rows))?.iter().sum::<u64>() as usize)
    }
}
