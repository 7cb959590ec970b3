//! On SQLite, clicks have a file of their own, so that folding never holds up a write to a link,
//! and damage to them stops no redirect.

use std::path::Path;

use anyhow::ensure;
use async_trait::async_trait;

use crate::data_dir::CLICKS_FILE;
use crate::{Database, Dialect, EachRow, Sql, Sqlite, Store, StoreError, WriteError, values};

const MIGRATIONS: [&str; 2] = [
    include_str!("../../../../migrations/sqlite/clicks/0001_clicks.sql"),
    include_str!("../../../../migrations/sqlite/clicks/0002_safeguards.sql"),
];
/// Rows are large, so large pages save calls.
const TUNING: &str = "PRAGMA page_size = 16384";

/// Opens or makes the file in this data folder, and migrates it.
pub fn open_file(folder: &Path) -> anyhow::Result<Sqlite> {
    Sqlite::open(&folder.join(CLICKS_FILE), &MIGRATIONS, TUNING)
}

/// Fails only for the file of another installation. In place of a damaged one it gives a database
/// that is always down, so that clicks wait in the spool and no report passes for zero.
pub async fn open_for(store: &Store, folder: &Path) -> anyhow::Result<Box<dyn Database>> {
    let opening = async {
        let file: Box<dyn Database> = Box::new(open_file(folder)?);
        anyhow::Ok((installation_of(&*file, &store.name).await?, file))
    };
    match opening.await {
        Ok((installation, file)) => {
            ensure!(
                installation == store.name,
                "{} belongs to another installation than the links beside it; move it away",
                folder.join(CLICKS_FILE).display()
            );
            Ok(file)
        }
        Err(error) => {
            tracing::error!(
                "statistics are off, and clicks wait in the spool: {error:#}. Put back a sound \
                 {CLICKS_FILE}, or move it away to start them anew, and restart"
            );
            let cause = StoreError::new(error);
            Ok(Box::new(Damaged {
                cause,
                dialect: store.db.dialect(),
            }))
        }
    }
}

/// A file that names none becomes `own`'s.
async fn installation_of(file: &dyn Database, own: &str) -> Result<String, StoreError> {
    let claim = "INSERT INTO click_installation VALUES (0, $1) ON CONFLICT DO NOTHING";
    file.execute(&[Sql::new(claim, values![own])]).await?;
    let sql = Sql::new("SELECT name FROM click_installation", []);
    file.row(sql, |row| Ok(row.text(0)?.into())).await
}

struct Damaged {
    cause: StoreError,
    dialect: &'static Dialect,
}

#[async_trait]
impl Database for Damaged {
    fn dialect(&self) -> &'static Dialect {
        self.dialect
    }

    async fn read(&self, _: Sql<'_>, _: &mut EachRow<'_>) -> Result<(), StoreError> {
        Err(self.cause.clone())
    }

    async fn write(&self, _: &[Sql<'_>], _: &mut EachRow<'_>) -> Result<(), WriteError> {
        Err(WriteError::NotCommitted(self.cause.clone()))
    }

    async fn index_fingerprints(&self) -> Result<(), StoreError> {
        Err(self.cause.clone())
    }

    fn is_up(&self) -> bool {
        false
    }
}
