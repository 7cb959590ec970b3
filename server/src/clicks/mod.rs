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
mod fold;
mod folder;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "kafka")]
mod offsets;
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

use std::sync::atomic::AtomicU64;

use anyhow::Context;

use collector::Collector;
pub use countries::Countries;
use folder::{Folder, FromSpool};
#[cfg(feature = "kafka")]
pub use offsets::Offsets;
pub use recorder::Recorder;
pub use reports::{Reports, Scope};
use retention::Retention;
use spool::Spool;
use tables::Tables;
use thread::Thread;

use crate::config::Settings;
use crate::feed::Feed;
use crate::forever;
use crate::node::Base;
use crate::store::{Sqlite, Store};

/// Inside the data folder.
pub const SPOOL_FOLDER: &str = "spool";
pub const CLICKS_FILE: &str = "clicks.db";

const SQLITE_MIGRATIONS: [&str; 1] = [include_str!(
    "../../../migrations/sqlite/clicks/0001_clicks.sql"
)];
/// Rows are large, so large pages save calls.
const SQLITE_TUNING: &str = "PRAGMA page_size = 16384";

#[derive(Default)]
pub struct Counters {
    pub spooled: AtomicU64,
    pub lost: AtomicU64,
    pub folded: AtomicU64,
    pub malformed: AtomicU64,
}

pub struct Clicks {
    pub reports: Reports,
    pub countries: Option<Countries>,
    pub counters: &'static Counters,
    spool: &'static Spool,
    collector: Collector,
    /// In the order in which clicks pass through them.
    threads: Vec<Thread>,
}

impl Clicks {
    pub fn start(base: &'static Base, feed: &'static Feed) -> anyhow::Result<&'static Self> {
        let (settings, store, tasks) = (base.settings(), &base.store, &base.tasks);
        let (tables, counters) = (tables(settings, store)?, forever(Counters::default()));
        let path = settings.data_dir.join(SPOOL_FOLDER);
        let spool = Spool::open(&path, settings.click_spool_size as u64);
        let spool = forever(spool.with_context(|| format!("cannot open {}", path.display()))?);
        let countries = settings
            .country_file
            .as_deref()
            .map(Countries::open)
            .transpose()?;
        let collector = Collector::start(base, countries.clone(), spool, counters)?;

        let folder = Folder::new(tables.clone(), Retention::of(settings), counters);
        let mut threads = Vec::new();
        if settings.kafka_brokers.is_empty() {
            threads.push(folder.start(tasks, FromSpool::new(spool, feed, counters)));
        } else {
            #[cfg(feature = "kafka")]
            {
                threads.push(kafka::start_sender(base, spool, counters));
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
    settings: &'static Settings,
    store: &'static Store,
    tasks: &'static crate::tasks::Tasks,
    until: impl Future<Output = T>,
) -> anyhow::Result<T> {
    let counters = forever(Counters::default());
    let folder = Folder::new(tables(settings, store)?, Retention::of(settings), counters);
    let thread = folder.start(tasks, kafka::FromKafka::new(settings, store, counters)?);
    let result = until.await;
    // What is not yet stored stays in Kafka.
    let _ = tokio::time::timeout(crate::kafka::DEADLINE, thread.stop()).await;
    Ok(result)
}

/// On SQLite, clicks have a file of their own, so that folding never holds up a write to a link.
fn tables(settings: &Settings, store: &'static Store) -> anyhow::Result<Tables> {
    if store.is_shared() {
        return Ok(Tables::new(&*store.db));
    }
    Ok(Tables::new(forever(open_file(&settings.data_dir)?)))
}

/// Opens or makes the file in this data folder, and migrates it.
pub fn open_file(folder: &std::path::Path) -> anyhow::Result<Sqlite> {
    Sqlite::open(&folder.join(CLICKS_FILE), &SQLITE_MIGRATIONS, SQLITE_TUNING)
}
