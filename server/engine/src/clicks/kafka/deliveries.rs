//! Accounts for each batch that Kafka has taken, so that clicks which it drops unread, by its
//! retention or with a deleted topic, are counted as lost.

use std::collections::HashSet;
use std::collections::hash_map::{Entry, HashMap};
use std::time::{Duration, Instant};

use hopwire_core::clicks::BatchId;
use hopwire_store::StoreError;
use hopwire_store::clicks::{ClickTables, Delivery};
use hopwire_store::kafka::{Kafka, Probe};

use crate::clicks::Counters;

const AUDIT_EVERY: Duration = Duration::from_secs(3);

const AUDITED_AT_ONCE: usize = 10_000;
/// Half a day's, for while the store is down. Later ones go unaccounted for.
const MOST_UNSAVED: usize = 100_000;

pub struct Deliveries {
    kafka: Kafka,
    tables: ClickTables,
    counters: &'static Counters,
    unsaved: Vec<Delivery>,
    audit_at: Instant,
    /// Not yet counted at the last audit. Only these are worth asking Kafka about.
    late: HashSet<BatchId>,
    /// Out of reach at the last audit. A consumer may have read them and be about to store them.
    suspects: HashSet<BatchId>,
}

impl Deliveries {
    pub fn new(kafka: Kafka, tables: ClickTables, counters: &'static Counters) -> Self {
        Self {
            kafka,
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
        let saved = self.tables.add_deliveries(&self.unsaved);
        let mut result = saved
            .map(|()| self.unsaved.clear())
            .map_err(anyhow::Error::from);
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
        let mut waiting = self.tables.oldest_deliveries(AUDITED_AT_ONCE)?;
        self.tables
            .remove_deliveries(self.take_counted(&mut waiting)?)?;
        let late = std::mem::replace(
            &mut self.late,
            waiting.iter().map(|one| one.batch).collect(),
        );
        waiting.retain(|one| late.contains(&one.batch));
        let out_of_reach = self.out_of_reach(&waiting)?;
        let suspects = std::mem::replace(&mut self.suspects, out_of_reach);
        let lost = suspects.intersection(&self.suspects).copied();
        if let clicks @ 1.. = self.tables.remove_deliveries(lost.collect())? {
            self.counters
                .lose(clicks, "Kafka dropped them before they were read");
        }
        Ok(())
    }

    /// Those that Kafka no longer has, or that the consumers have passed.
    fn out_of_reach(&self, deliveries: &[Delivery]) -> anyhow::Result<HashSet<BatchId>> {
        let mut found = HashSet::new();
        if !deliveries.is_empty() {
            let probe = Probe::new(self.kafka)?;
            for partition in HashSet::<i32>::from_iter(deliveries.iter().map(|one| one.partition)) {
                let unread = probe.unread_offsets(partition)?;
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
}
