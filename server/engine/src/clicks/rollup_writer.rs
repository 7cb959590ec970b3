//! The thread that folds: twice a second it counts what has arrived, and tidies in between.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use hopwire_base::thread::{Stop, Thread};
use hopwire_base::{Tasks, priority};
use hopwire_core::clicks::Quarter;
use hopwire_store::Store;
use hopwire_store::clicks::{ClickTables, Result};
use jiff::Timestamp;

use super::Counters;
use super::fold::{Fold, Limits};
use super::pending::{LinksMade, Pending};
use super::retention::Retention;
use super::spool::Spool;
use crate::feed::Feed;

/// With the workers' half second, a click shows after one.
const FOLD_EVERY: Duration = Duration::from_millis(500);
/// After this, new clicks come first.
const TIDY_FOR: Duration = Duration::from_millis(250);
const EXPIRE_EVERY: Duration = Duration::from_secs(3_600);

/// Where clicks come from.
pub trait Source: Send + 'static {
    /// Adds what arrives by `deadline`. It may return earlier when `pending` is full.
    fn fill(&mut self, pending: &mut Pending, deadline: Instant, stop: &Stop);
    /// Everything that it has added is stored.
    fn acknowledge(&mut self);
}

pub struct RollupWriter {
    store: &'static Store,
    fold: Fold,
    retention: Retention,
    expire_at: Instant,
    counters: &'static Counters,
}

impl RollupWriter {
    pub fn new(
        store: &'static Store,
        tables: ClickTables,
        retention: Retention,
        counters: &'static Counters,
    ) -> Self {
        Self {
            store,
            fold: Fold::new(tables, Limits::default()),
            retention,
            expire_at: Instant::now(),
            counters,
        }
    }

    pub fn start(self, tasks: &'static Tasks, source: impl Source) -> Thread {
        Thread::start(tasks, "rollup writer", |stop| self.run(source, stop))
    }

    fn run(mut self, mut source: impl Source, stop: &Stop) {
        let (mut pending, mut deadline) = (Pending::default(), Instant::now());
        let mut was_behind = false;
        loop {
            let is_stopping = stop.is_asked();
            source.fill(&mut pending, deadline, stop);
            let (began, is_behind) = (Instant::now(), pending.is_full());
            // One full round is only a busy half second. A second in a row is a backlog.
            priority::keep_core(std::mem::replace(&mut was_behind, is_behind) && is_behind);
            deadline = if is_behind { began } else { began + FOLD_EVERY };
            match self
                .count(&mut pending, &mut source)
                .and_then(|()| self.tidy(stop))
            {
                Ok(()) if is_stopping && !is_behind => return,
                Ok(()) => {}
                Err(_) if is_stopping => return,
                Err(error) => {
                    tracing::warn!("clicks are waiting for the store: {error}");
                    stop.sleep_until(began + FOLD_EVERY);
                }
            }
        }
    }

    fn count(&mut self, pending: &mut Pending, source: &mut impl Source) -> Result<()> {
        if !pending.is_empty() {
            self.counters
                .folded
                .fetch_add(self.fold.append(pending)? as u64, Relaxed);
        }
        source.acknowledge();
        Ok(())
    }

    fn tidy(&mut self, stop: &Stop) -> Result<()> {
        let began = Instant::now();
        if self.expire_at <= began {
            self.fold.expire(self.retention, self.store.surely_now())?;
            self.expire_at = began + EXPIRE_EVERY;
        }
        while began.elapsed() < TIDY_FOR && !stop.is_asked() && self.fold.tidy()? {}
        Ok(())
    }
}

/// The route without Kafka.
pub struct FromSpool {
    spool: &'static Spool,
    /// None if no links are being made.
    feed: Option<&'static Feed>,
    counters: &'static Counters,
    /// Batches that are pending.
    taken: usize,
    links: u64,
}

impl FromSpool {
    pub fn new(
        spool: &'static Spool,
        feed: Option<&'static Feed>,
        counters: &'static Counters,
    ) -> Self {
        Self {
            spool,
            feed,
            counters,
            taken: 0,
            links: 0,
        }
    }
}

impl Source for FromSpool {
    fn fill(&mut self, pending: &mut Pending, deadline: Instant, stop: &Stop) {
        stop.sleep_until(deadline);
        let links = self.feed.map_or(0, |feed| feed.state().links);
        if std::mem::replace(&mut self.links, links) != links {
            pending.add_links(
                Quarter::at(Timestamp::now().as_second()),
                LinksMade::UpTo(links),
            );
        }
        while !pending.is_full()
            && let Some(batch) = self.spool.next(&mut self.taken, self.counters)
        {
            pending.add(&batch);
        }
    }

    fn acknowledge(&mut self) {
        self.spool.remove(std::mem::take(&mut self.taken));
    }
}
