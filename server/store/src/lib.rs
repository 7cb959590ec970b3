//! Every query and wire format: SQLite, Postgres, Redis, Kafka, and the files of the data folder.
//! Each query is written once, and runs on both databases.
//!
//! It stores what it is given. It decides nothing about links, and knows of no caller.

mod batched;
pub mod clicks;
mod commit;
pub mod data_dir;
mod database;
pub mod events;
mod feed;
mod history;
mod indexes;
#[cfg(feature = "kafka")]
pub mod kafka;
mod links;
mod list;
mod outlines;
mod pools;
mod postgres;
pub mod redis;
mod registry;
mod replaced;
mod restore;
mod service_url;
mod sessions;
mod settings;
pub mod snapshot;
pub mod sorter;
mod spent;
mod sqlite;
mod time;

use std::path::Path;
use std::sync::atomic::AtomicU64;

use anyhow::Context;
pub(crate) use batched::{Batched, OverArrays, Type, insert, once, select};
pub(crate) use database::values;
pub use database::{Database, Dialect, EachRow, Row, Sql, StoreError, Value, WriteError};
pub use feed::{Backlog, FLUSHER_JOB, FeedState, OutboxLag, OutboxRow};
use hopwire_base::{memory, random};
use hopwire_core::code::{Mapping, Secret, Shape, Strategy};
pub use list::{Count, Cursor, LinkState, Listing, Page};
pub use outlines::{Outlines, PAGE_BYTES};
pub use pools::{PoolState, StoredBlock};
use postgres::Postgres;
pub use postgres::{Copied, Step};
pub use registry::BlockedHost;
pub use replaced::{Kept, Replaced};
pub use restore::{Counters, Origin};
pub use service_url::ServiceUrl;
pub use sessions::StoredSession;
pub use settings::{KafkaSettings, PostgresSettings, RedisSettings};
pub use spent::Submission;
pub use sqlite::{Sqlite, file_identity};
pub use time::now;
use tokio::sync::Semaphore;

use crate::data_dir::LINKS_FILE;

const SQLITE_MIGRATIONS: &[&str] = &[
    include_str!("../../../migrations/sqlite/0001_links.sql"),
    include_str!("../../../migrations/sqlite/0002_safeguards.sql"),
];
const POSTGRES_MIGRATIONS: [&str; 3] = [
    include_str!("../../../migrations/postgres/0001_links.sql"),
    include_str!("../../../migrations/postgres/0002_clicks.sql"),
    include_str!("../../../migrations/postgres/0003_safeguards.sql"),
];
/// A search may read every link, and must leave connections for redirects and writes.
const LISTINGS_AT_ONCE: usize = 2;
/// Pages that are held until their answers are written. Each takes up to about 10 MiB.
const PAGES_AT_ONCE: usize = 16;

pub struct Store {
    pub db: Box<dyn Database>,
    /// Tells this installation from others that use the same Redis or Kafka.
    pub name: String,
    pub secret: Secret,
    pub mapping: Mapping,
    /// Codes that were looked up for a redirect.
    pub lookups: AtomicU64,
    listing_turns: Semaphore,
    page_turns: Semaphore,
    /// This process, as the holder of leases.
    holder: u64,
    clock: time::Clock,
    /// SQL for what tells this file or database from a copy of it.
    identity: String,
}

impl Store {
    /// Opens the database that the settings name, or else SQLite in `folder`, and migrates it. The codes of
    /// the default pool, as they are at first start, are those that decode to a link's id.
    pub async fn open(
        folder: &Path,
        settings: &PostgresSettings,
        codes: (Strategy, Shape),
    ) -> anyhow::Result<Self> {
        let Some(url) = &settings.database_url else {
            data_dir::check_has_links(folder)?;
            let path = folder.join(LINKS_FILE);
            let db = Sqlite::open(&path, SQLITE_MIGRATIONS, "PRAGMA cache_size = -8192")?;
            let identity = format!("'{}'", file_identity(&path.metadata()?));
            return Self::new(Box::new(db), identity, codes).await;
        };
        let db = open_postgres(url, settings).await?;
        let identity = db.identity().await?;
        Self::new(Box::new(db), identity, codes).await
    }

    /// Reads what was fixed at first start, and fixes it if this is the first.
    async fn new(
        db: Box<dyn Database>,
        identity: String,
        codes: (Strategy, Shape),
    ) -> anyhow::Result<Self> {
        let (name, secret) = (hex::encode(random::<6>()), random::<16>());
        let mapping = serde_json::to_string(&codes)?;
        let install =
            "INSERT INTO installation (only_row, name, secret, mapping) VALUES (0, $1, $2, $3)
                       ON CONFLICT DO NOTHING";
        db.execute(&[Sql::new(install, values![name, &secret[..], mapping])])
            .await?;

        let read = Sql::new("SELECT name, secret, mapping FROM installation", []);
        let (name, secret, (strategy, shape)): (_, _, (Strategy, Shape)) = db
            .row(read, |row| {
                let secret = Secret(row.blob(1)?.try_into().map_err(StoreError::new)?);
                let mapping = serde_json::from_str(row.text(2)?).map_err(StoreError::new)?;
                Ok((row.text(0)?.to_owned(), secret, mapping))
            })
            .await
            .context("cannot read the store's `installation` table")?;
        Ok(Self {
            clock: time::Clock::resume(&*db).await?,
            identity,
            db,
            name,
            mapping: Mapping::new(strategy, shape, &secret),
            secret,
            lookups: AtomicU64::new(0),
            listing_turns: Semaphore::new(LISTINGS_AT_ONCE),
            page_turns: Semaphore::new(memory::scaled(PAGES_AT_ONCE).max(LISTINGS_AT_ONCE)),
            holder: u64::from_le_bytes(random()),
        })
    }

    /// Copies this store, which is SQLite in `folder`, and its statistics into an empty database.
    pub async fn copy_to_postgres(
        &self,
        folder: &Path,
        url: &ServiceUrl,
        settings: &PostgresSettings,
        progress: &dyn Fn(Step<'_>),
    ) -> anyhow::Result<Copied> {
        let copied = open_postgres(url, settings)
            .await?
            .copy_from(folder, &self.name, progress)
            .await;
        copied.context("cannot move to that database")
    }

    /// Whether other nodes may be writing too.
    pub fn is_shared(&self) -> bool {
        self.db.dialect().is_shared
    }

    pub async fn bytes_on_disk(&self) -> Result<u64, StoreError> {
        self.db
            .row(Sql::new(self.db.dialect().size, []), |row| row.int(0))
            .await
    }
}

async fn open_postgres(url: &ServiceUrl, settings: &PostgresSettings) -> anyhow::Result<Postgres> {
    let migrations = POSTGRES_MIGRATIONS.map(|script| settings.partitions().apply(script));
    let connections = settings.database_connections.into();
    Postgres::open(url, connections, settings.database_timeout, &migrations).await
}
