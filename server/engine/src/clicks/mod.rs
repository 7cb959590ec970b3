//! Click statistics. `hopwire_core::clicks` has the arithmetic; here are the threads and the I/O.
//!
//! ```text
//!  worker ─► Recorder ─► collector ─► spool ─┬──────────────────────────┬─► rollup writer ─► tables
//!            a buffer    classifies   on disk └─► sender ─► Kafka ──────┘
//! ```
//!
//! To *fold* clicks is to add them to the stored statistics.
//!
//! A batch leaves the spool, and Kafka's offsets move, only after it has been stored. So it may
//! arrive twice, and the transaction that counts it also notes its number.

mod collector;
mod countries;

mod fold;
#[cfg(feature = "kafka")]
mod kafka;

mod pending;
mod read;
mod recorder;
mod reports;
mod retention;
mod rollup_writer;
mod rollups;
mod settings;
mod spool;
#[cfg(test)]
mod store_tests;

use std::fmt::Display;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Context;
use collector::Collector;
pub use countries::Countries;
use hopwire_base::thread::Thread;
use hopwire_base::{Tasks, leak};
use hopwire_store::clicks::ClickTables;
use hopwire_store::data_dir::{CLICKS_FILE, SPOOL_FOLDER};
#[cfg(feature = "kafka")]
use hopwire_store::kafka::Kafka;
use hopwire_store::{Database, Store};
pub use recorder::Recorder;
pub use reports::{Reports, Scope};
use retention::Retention;
use rollup_writer::{FromSpool, RollupWriter};
pub use settings::ClickSettings;
use spool::Spool;

use crate::feed::Feed;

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
    is_counting: bool,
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
    pub async fn start(
        tasks: &'static Tasks,
        store: &'static Store,
        feed: &'static Feed,
        #[cfg(feature = "kafka")] kafka: Option<Kafka>,
        settings: &ClickSettings,
        folder: &Path,
        workers: usize,
    ) -> anyhow::Result<&'static Self> {
        let file: Option<&'static dyn Database> = match store.is_shared() {
            true => None,
            false => Some(Box::leak(
                hopwire_store::clicks::open_for(store, folder).await?,
            )),
        };
        let tables = ClickTables::new(file.unwrap_or(&*store.db));
        let counters = leak(Counters::default());
        let spool = open_spool(folder, settings)?;
        let countries = settings
            .country_file
            .as_deref()
            .map(Countries::open)
            .transpose()?;
        let collector = Collector::start(
            tasks,
            &store.secret,
            countries.clone(),
            spool,
            counters,
            workers,
        );
        let writer = RollupWriter::new(store, tables.clone(), Retention::of(settings), counters);
        let from_spool = FromSpool::new(spool, Some(feed), counters);
        let threads = cfg_select! {
        feature = "kafka" => match kafka {
        Some(kafka) => {
        let sender = kafka::start_sender(tasks, kafka, spool, tables.clone(), counters);
        let source = settings.fold_clicks.then(|| kafka::FromKafka::new(kafka, counters));
        let folding = source.transpose()?.map(|source| writer.start(tasks, source));
        [sender].into_iter().chain(folding).collect()
        }
        None => vec![writer.start(tasks, from_spool)],
        },
        _ => vec![writer.start(tasks, from_spool)],
        };
        let reports = Reports::new(tables, Retention::of(settings));
        Ok(leak(Self {
            is_counting: settings.statistics,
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

fn open_spool(folder: &Path, settings: &ClickSettings) -> anyhow::Result<&'static Spool> {
    let path = folder.join(SPOOL_FOLDER);
    let spool = Spool::open(&path, settings.click_spool_size as u64);
    Ok(leak(spool.with_context(|| {
        format!("cannot open {}", path.display())
    })?))
}

/// Folds the clicks that a server on SQLite left in its spool.
pub async fn fold_spool(
    store: &'static Store,
    settings: &ClickSettings,
    folder: &Path,
) -> anyhow::Result<()> {
    let file = Box::leak(hopwire_store::clicks::open_for(store, folder).await?);
    anyhow::ensure!(
        file.is_up(),
        "{CLICKS_FILE} is damaged; put back a sound one, or move it away to leave the statistics behind"
    );
    let (spool, counters) = (open_spool(folder, settings)?, leak(Counters::default()));
    if spool.bytes() > 0 {
        let writer = RollupWriter::new(
            store,
            ClickTables::new(file),
            Retention::of(settings),
            counters,
        );
        writer
            .start(
                leak(Tasks::on_this_runtime()),
                FromSpool::new(spool, None, counters),
            )
            .stop()
            .await;
    }
    anyhow::ensure!(
        spool.bytes() == 0,
        "the clicks in the spool could not be stored in {CLICKS_FILE}"
    );
    Ok(())
}

/// Folds what the nodes send to Kafka until `until`, and does nothing else.
#[cfg(feature = "kafka")]
pub async fn fold_alone<T>(
    tasks: &'static Tasks,
    store: &'static Store,
    kafka: Kafka,
    settings: &ClickSettings,
    until: impl Future<Output = T>,
) -> anyhow::Result<T> {
    let counters = leak(Counters::default());
    let writer = RollupWriter::new(
        store,
        ClickTables::new(&*store.db),
        Retention::of(settings),
        counters,
    );
    let thread = writer.start(tasks, kafka::FromKafka::new(kafka, counters)?);
    let result = until.await;
    // What is not yet stored stays in Kafka.
    let _ = tokio::time::timeout(hopwire_store::kafka::DEADLINE, thread.stop()).await;
    Ok(result)
}
