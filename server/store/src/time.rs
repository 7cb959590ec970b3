//! The times that the store keeps of itself, and leases, which go by the database's clock.

use std::time::{Duration, Instant};

use hopwire_core::clock::SteadyClock;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::{Database, Sql, Store, StoreError, values};

/// Rows of `sequences` that hold a time, not a count: the machine's, and the steady clock's.
const CLOCK: &str = "clock";
const STEADY_CLOCK: &str = "steady clock";

/// Stores keep microseconds, and a time should read back as it was first returned.
pub fn now() -> Timestamp {
    Timestamp::from_microsecond(Timestamp::now().as_microsecond())
        .expect("it is a time of this era")
}

pub(super) struct Clock {
    steady: Mutex<SteadyClock>,
    started: Instant,
}

impl Clock {
    pub async fn resume(db: &dyn Database) -> Result<Self, StoreError> {
        let last = marked(db, STEADY_CLOCK).await?.or(marked(db, CLOCK).await?);
        let steady = SteadyClock::after(last.unwrap_or_else(now));
        Ok(Self {
            steady: steady.into(),
            started: Instant::now(),
        })
    }

    fn read(&self) -> Timestamp {
        let mut steady = self.steady.lock();
        steady.read(now(), self.started.elapsed())
    }
}

async fn marked(db: &dyn Database, name: &str) -> Result<Option<Timestamp>, StoreError> {
    let sql = Sql::new("SELECT next FROM sequences WHERE name = $1", values![name]);
    Ok(db.rows(sql, |row| row.time(0)).await?.pop())
}

impl Store {
    /// A time that has surely come, by which old data may be deleted.
    pub fn surely_now(&self) -> Timestamp {
        self.clock.read().min(now())
    }

    /// Notes that the store was in use now, which tells the age of any copy of it.
    pub async fn mark_time(&self) -> Result<(), StoreError> {
        let sql = "INSERT INTO sequences (name, next) VALUES ($1, $2)
            ON CONFLICT (name) DO UPDATE SET next = excluded.next";
        let marks = [
            values![CLOCK, now()],
            values![STEADY_CLOCK, self.clock.read()],
        ];
        Ok(self.db.execute(&[Sql::each(sql, marks)]).await?)
    }

    /// None if no node has ever run on this store.
    pub async fn marked_time(&self) -> Result<Option<Timestamp>, StoreError> {
        marked(&*self.db, CLOCK).await
    }

    /// Takes or extends the lease on a job, unless another node holds it. Processes stall, so a
    /// lease only saves work: no promise may rest on it alone.
    pub async fn hold_lease(&self, job: &str, term: Duration) -> Result<bool, StoreError> {
        // Alone on the store, any other holder is a process that has ended.
        let (now, is_alone) = (self.db.dialect().now, !self.is_shared());
        // A lease that reaches too far was taken by a wrong clock.
        let sql = format!(
            "INSERT INTO leases (job, holder, expires_at) VALUES ($1, $2, {now} + $3)
             ON CONFLICT (job) DO UPDATE SET holder = $2, expires_at = excluded.expires_at
             WHERE {is_alone} OR leases.holder = $2
                OR leases.expires_at NOT BETWEEN {now} AND {now} + $3 + $3
             RETURNING holder"
        );
        let steps = [Sql::new(&sql, values![job, self.holder, term])];
        Ok(!self.db.returning(&steps, |_| Ok(())).await?.is_empty())
    }

    /// For a job whose term is under a minute.
    pub async fn is_leased(&self, job: &str) -> Result<bool, StoreError> {
        let now = self.db.dialect().now;
        let sql = format!(
            "SELECT 1 FROM leases WHERE job = $1 AND expires_at BETWEEN {now} AND {now} + $2"
        );
        let sql = Sql::new(&sql, values![job, Duration::from_mins(1)]);
        Ok(!self.db.rows(sql, |_| Ok(())).await?.is_empty())
    }

    pub async fn release_lease(&self, job: &str) -> Result<(), StoreError> {
        let sql = "DELETE FROM leases WHERE job = $1 AND holder = $2";
        Ok(self
            .db
            .execute(&[Sql::new(sql, values![job, self.holder])])
            .await?)
    }
}
