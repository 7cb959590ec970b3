//! Click statistics. `hopwire_core::clicks` has the arithmetic; here are the threads and the I/O.
//!
//! ```text
//!  worker ─► Recorder ─► collector ─► spool ─┬──────────────────────────┬─► folder ─► tables ─► read
//!            a buffer    classifies   on disk └─► sender ─► Kafka ──────┘   one for every route
//! ```
//!
//! A batch leaves the spool, and Kafka's offsets move, only after it has been stored. So it may
//! arrive twice, and the transaction that counts it also notes its number.

mod collector;
mod countries;

mod file;
mod fold;
mod folder;
#[cfg(feature = "kafka")]
mod kafka;

mod pending;
mod read;
mod recorder;
mod reports;
mod retention;
mod rollups;
mod spool;
mod tables;
#[cfg(test)]
mod tests;
mod thread;

use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::Context;

use collector::Collector;
pub use countries::Countries;
pub use file::{CLICKS_FILE, open_file};
use folder::{Folder, FromSpool};
#[cfg(feature = "kafka")]
pub use kafka::Offsets;
pub use recorder::Recorder;
pub use reports::{Reports, Scope};
use retention::Retention;
use spool::Spool;
use tables::Tables;
use thread::Thread;

use crate::feed::Feed;
use crate::forever;
use crate::node::Base;
use crate::store::Database;

/// Inside the data folder.
pub const SPOOL_FOLDER: &str = "spool";

#[derive(Default)]
pub struct Counters {
    pub spooled: AtomicU64,
    pub lost: AtomicU64,
    pub folded: AtomicU64,
    pub malformed: AtomicU64,
}

impl Counters {
    fn lose(&self, clicks: usize, cause: impl Display) {
        let total = self.lost.fetch_add(clicks as u64, Relaxed) + clicks as u64;
        tracing::warn!("{total} clicks have been lost so far: {cause}");
    }

    fn skip(&self, what: &str, cause: impl Display) {
        let total = self.malformed.fetch_add(1, Relaxed) + 1;
        tracing::warn!("skipped {what} ({total} so far): {cause}");
    }
}

pub struct Clicks {
    pub reports: Reports,
    pub countries: Option<Countries>,
    pub counters: &'static Counters,
    /// The statistics' own database, unless they are in Postgres.
    pub file: Option<&'static dyn Database>,
    spool: &'static Spool,
    collector: Collector,
    /// In the order in which clicks pass through them.
    threads: Vec<Thread>,
}

impl Clicks {
    pub async fn start(base: &'static Base, feed: &'static Feed) -> anyhow::Result<&'static Self> {
        let (settings, store, tasks) = (base.settings(), &base.store, &base.tasks);
        let file: Option<&'static dyn Database> = match store.is_shared() {
            true => None,
            false => Some(Box::leak(file::open_for(store, &settings.data_dir).await?)),
        };
        let (tables, counters) = (
            Tables::new(file.unwrap_or(&*store.db)),
            forever(Counters::default()),
        );
        let path = settings.data_dir.join(SPOOL_FOLDER);
        let spool = Spool::open(&path, settings.click_spool_size as u64);
        let spool = forever(spool.with_context(|| format!("cannot open {}", path.display()))?);
        let countries = settings
            .country_file
            .as_deref()
            .map(Countries::open)
            .transpose()?;
        let collector = Collector::start(base, countries.clone(), spool, counters)?;

        let folder = Folder::new(store, tables.clone(), Retention::of(settings), counters);
        let mut threads = Vec::new();
        if settings.kafka_brokers.is_empty() {
            threads.push(folder.start(tasks, FromSpool::new(spool, feed, counters)));
        } else {
            #[cfg(feature = "kafka")]
            {
                threads.push(kafka::start_sender(base, spool, tables.clone(), counters));
                if settings.fold_clicks {
                    threads.push(
                        folder.start(tasks, kafka::FromKafka::new(settings, store, counters)?),
                    );
                }
            }
        }
        let reports = Reports::new(tables, Retention::of(settings));
        Ok(forever(Self {
            reports,
            countries,
            counters,
            file,
            spool,
            collector,
            threads,
        }))
    }

    pub fn spool_bytes(&self) -> u64 {
        self.spool.bytes()
    }

    /// Puts every click on disk. The workers must have stopped.
    pub async fn save(&self) {
        self.collector.stop().await;
    }

    /// Delivers what it can of the spool. The next start delivers the rest.
    pub async fn stop(&self) {
        for thread in &self.threads {
            thread.stop().await;
        }
    }
}

/// Folds what the nodes send to Kafka until `until`, and does nothing else.
#[cfg(feature = "kafka")]
pub async fn fold_alone<T>(
    settings: &'static crate::config::Settings,
    store: &'static crate::store::Store,
    tasks: &'static crate::tasks::Tasks,
    until: impl Future<Output = T>,
) -> anyhow::Result<T> {
    let counters = forever(Counters::default());
    let folder = Folder::new(
        store,
        Tables::new(&*store.db),
        Retention::of(settings),
        counters,
    );
    let thread = folder.start(tasks, kafka::FromKafka::new(settings, store, counters)?);
    let result = until.await;
    // What is not yet stored stays in Kafka.
    let _ = tokio::time::timeout(crate::kafka::DEADLINE, thread.stop()).await;
    Ok(result)
}
