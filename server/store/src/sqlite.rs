//! SQLite: one connection that writes, and a few that read beside it.
//!
//! Calls block their thread, so they belong on the tokio runtime and never on a worker.

use std::fs::{self, File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Context, ensure};
use async_trait::async_trait;
use hopwire_base::priority;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, ErrorCode, ToSql, TransactionBehavior};
use tokio::sync::{Mutex, Semaphore};
use tokio::task::block_in_place;

use super::database::{
    BY_FINGERPRINT, Database, Dialect, EachRow, Row, Sql, StoreError, Value, WriteError, pending,
};

const READERS: usize = 6;
/// Of SQLite's virtual machine: some tens of microseconds.
const STEPS_A_PAUSE: i32 = 500;
/// The log starts over by itself only when no reader is in it, which may be never. Past this size,
/// writes wait for the readers.
const MOST_LOG_BYTES: u64 = 64 << 20;
const LOOK_AT_LOG_EVERY: Duration = Duration::from_millis(50);
/// Our own readers take less. A backup takes longer, and the log grows until it is done.
const WAIT_FOR_READERS: Duration = Duration::from_secs(1);
const EMPTY: &str = "it is empty, as a copy may be that was taken without its -wal file";

pub struct Sqlite {
    path: PathBuf,
    writer: Mutex<Connection>,
    idle_readers: parking_lot::Mutex<Vec<Connection>>,
    reader_turns: Semaphore,
    is_up: AtomicBool,
    log_path: PathBuf,
    log_watch: parking_lot::Mutex<LogWatch>,
}

struct LogWatch {
    look_at: Instant,
    /// The size at which the log is next emptied.
    most_bytes: u64,
}

/// What a file keeps when it is renamed, and a copy of it does not have.
pub fn file_identity(file: &Metadata) -> String {
    let born = file
        .created()
        .ok()
        .and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    format!("{}-{}", file.ino(), born.unwrap_or_default().as_nanos())
}

fn beside(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

impl Sqlite {
    /// Opens or makes the file, and runs the migrations that it lacks. `tuning` holds pragmas
    /// for the connection that writes.
    pub fn open(path: &Path, migrations: &[&str], tuning: &str) -> anyhow::Result<Self> {
        let writer = Self::open_file(path, migrations, tuning)
            .with_context(|| format!("cannot open {}", path.display()))?;
        Ok(Self {
            path: path.into(),
            writer: writer.into(),
            idle_readers: Default::default(),
            reader_turns: Semaphore::new(READERS),
            is_up: true.into(),
            log_path: beside(path, "-wal"),
            log_watch: LogWatch {
                look_at: Instant::now(),
                most_bytes: MOST_LOG_BYTES,
            }
            .into(),
        })
    }

    pub fn check_not_empty(path: &Path) -> anyhow::Result<()> {
        // Asked first, since SQLite would delete the log of a file that has no bytes.
        ensure!(path.metadata()?.len() > 0, EMPTY);
        let reader = crate::snapshot::read_only(path)?;
        ensure!(schema_version(&reader)? > 0, EMPTY);
        Ok(())
    }

    fn open_file(path: &Path, migrations: &[&str], tuning: &str) -> anyhow::Result<Connection> {
        // Made aside, so that a file without tables is never a first start that was cut short.
        if !fs::exists(path)? {
            let new = beside(path, ".new");
            Self::open_writer(&new, migrations, tuning)?
                .close()
                .map_err(|(_, error)| error)?;
            fs::rename(new, path)?;
            File::open(std::path::absolute(path)?.with_file_name("."))?.sync_all()?;
        }
        Self::check_not_empty(path)?;
        Self::open_writer(path, migrations, tuning)
    }

    fn open_writer(path: &Path, migrations: &[&str], tuning: &str) -> anyhow::Result<Connection> {
        let mut writer = connect(path)?;
        writer.execute_batch(tuning)?;
        // FULL syncs the log at each commit; anything less can lose one to a power cut.
        writer.execute_batch(
            "PRAGMA journal_mode = WAL;
             PRAGMA synchronous = FULL;
             PRAGMA wal_autocheckpoint = 4000;",
        )?;
        writer.pragma_update(None, "journal_size_limit", MOST_LOG_BYTES as i64)?;
        let transaction = writer.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let stored = schema_version(&transaction)?;
        for script in pending(migrations, stored)? {
            transaction.execute_batch(script)?;
            transaction.pragma_update(None, "user_version", migrations.len() as i64)?;
        }
        transaction.commit()?;
        Ok(writer)
    }

    fn bound_log(&self, writer: &Connection) {
        let watch = &mut *self.log_watch.lock();
        if Instant::now() < watch.look_at {
            return;
        }
        let bytes = self.log_path.metadata().map_or(0, |log| log.len());
        if bytes > watch.most_bytes {
            let left = if empty_log(writer).is_ok() { 0 } else { bytes };
            watch.most_bytes = left + MOST_LOG_BYTES;
        }
        watch.look_at = Instant::now() + LOOK_AT_LOG_EVERY;
    }

    fn read_now(&self, sql: &Sql<'_>, each: &mut EachRow<'_>) -> Result<(), Failure> {
        let idle = self.idle_readers.lock().pop();
        let mut reader = idle.map_or_else(|| connect(&self.path), Ok)?;
        // One transaction spares each run the file locks.
        let transaction = reader.transaction()?;
        run(&transaction, sql, each)?;
        transaction.commit()?;
        self.idle_readers.lock().push(reader);
        Ok(())
    }
}

fn schema_version(connection: &Connection) -> rusqlite::Result<i64> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}

/// Moves all that the log holds into the file.
fn empty_log(writer: &Connection) -> anyhow::Result<()> {
    writer.busy_timeout(WAIT_FOR_READERS)?;
    let is_busy = writer.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| {
        row.get::<_, bool>(0)
    });
    writer.busy_timeout(Duration::from_secs(5))?;
    ensure!(!is_busy?, "another program is reading the database");
    Ok(())
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let mut connection = Connection::open(path)?;
    connection.set_prepared_statement_cache_capacity(64);
    let pause = || {
        priority::yield_if_due();
        false
    };
    connection.progress_handler(STEPS_A_PAUSE, Some(pause))?;
    connection.execute_batch("PRAGMA cache_size = -1024")?;
    Ok(connection)
}

#[async_trait]
impl Database for Sqlite {
    fn dialect(&self) -> &'static Dialect {
        &Dialect {
            name: "sqlite",
            is_shared: false,
            like: "LIKE",
            skip_locked: "",
            now: "CAST(unixepoch('subsec') * 1000000 AS BIGINT)",
            size: "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
        }
    }

    async fn read(&self, sql: Sql<'_>, each: &mut EachRow<'_>) -> Result<(), StoreError> {
        if sql.is_empty() {
            return Ok(());
        }
        let _turn = self.reader_turns.acquire().await;
        block_in_place(|| self.read_now(&sql, each)).map_err(StoreError::new)
    }

    async fn write(&self, steps: &[Sql<'_>], each: &mut EachRow<'_>) -> Result<(), WriteError> {
        let mut writer = self.writer.lock().await;
        let result = block_in_place(|| {
            let transaction = writer
                .transaction_with_behavior(TransactionBehavior::Immediate)
                .map_err(Failure::from)?;
            for sql in steps.iter().filter(|sql| !sql.is_empty()) {
                run(&transaction, sql, each)?;
            }
            let committed = transaction.commit();
            committed.map_err(|error| WriteError::OutcomeUnknown(StoreError::new(error)))?;
            self.bound_log(&writer);
            Ok(())
        });
        self.is_up.store(
            matches!(result, Ok(()) | Err(WriteError::Conflict)),
            Relaxed,
        );
        result
    }

    async fn index_fingerprints(&self) -> Result<(), StoreError> {
        let writer = self.writer.lock().await;
        let sql =
            format!("CREATE INDEX IF NOT EXISTS links_by_fingerprint ON links {BY_FINGERPRINT}");
        block_in_place(move || writer.execute_batch(&sql)).map_err(StoreError::new)
    }

    async fn checkpoint(&self) -> Result<(), StoreError> {
        let mut writer = self.writer.lock().await;
        let connection = &mut *writer;
        let emptied = block_in_place(move || empty_log(connection)).map_err(StoreError::new);
        // Never given back, so that nothing more goes into the log.
        std::mem::forget(writer);
        emptied
    }

    fn is_up(&self) -> bool {
        self.is_up.load(Relaxed)
    }
}

fn run(connection: &Connection, sql: &Sql<'_>, each: &mut EachRow<'_>) -> Result<(), Failure> {
    let mut statement = connection.prepare_cached(sql.text)?;
    // SQLite takes `$2` for a name, and numbers it by where it first appears.
    let place_of = |number| statement.parameter_name(number)?[1..].parse::<usize>().ok();
    let places = Vec::from_iter((1..=statement.parameter_count()).filter_map(place_of));
    for values in sql.rows() {
        let values = places.iter().map(|place| &values[place - 1]);
        let mut rows = statement.query(rusqlite::params_from_iter(values))?;
        while let Some(row) = rows.next()? {
            each(row)?;
        }
    }
    Ok(())
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Row(#[from] StoreError),
}

impl From<Failure> for WriteError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Sqlite(error)
                if error.sqlite_error_code() == Some(ErrorCode::ConstraintViolation) =>
            {
                Self::Conflict
            }
            failure => Self::NotCommitted(StoreError::new(failure)),
        }
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        match self {
            Value::Null => parameter.assign_null(),
            Value::Int(number) => parameter.assign_int(*number),
            Value::Text(text) => parameter.assign_transient_text(text),
            Value::Blob(bytes) => parameter.assign_transient_blob(bytes),
        }
    }
}

impl Row for rusqlite::Row<'_> {
    fn value(&self, column: usize) -> Result<Value<'_>, StoreError> {
        Ok(match self.get_ref(column).map_err(StoreError::new)? {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(number) => Value::Int(number),
            ValueRef::Blob(bytes) => Value::Blob(bytes),
            text => text.as_str().map_err(StoreError::new)?.into(),
        })
    }
}
