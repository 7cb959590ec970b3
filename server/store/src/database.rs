//! The little that the store asks of a database, so that each query is written once for both.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use hopwire_base::priority;
use hopwire_core::{Domain, Error, ErrorKind, LinkId, Owner, Version};
use jiff::Timestamp;

use super::OverArrays;

#[async_trait]
pub trait Database: Send + Sync {
    fn dialect(&self) -> &'static Dialect;

    /// Runs a query. It sees everything that committed before the call.
    async fn read(&self, sql: Sql<'_>, each: &mut EachRow<'_>) -> Result<(), StoreError>;

    /// Runs statements in order, in one durable transaction. `each` gets the rows that they
    /// return, which mean nothing unless the whole call succeeds.
    async fn write(&self, steps: &[Sql<'_>], each: &mut EachRow<'_>) -> Result<(), WriteError>;

    /// Waits until all that has been read is as durable as a write, for an answer that
    /// acknowledges something without writing it.
    async fn confirm_reads(&self) -> Result<(), WriteError> {
        Ok(())
    }

    /// Makes the index `links_by_fingerprint` if it is missing: with no deadline, on one node at a
    /// time, and while the others go on writing.
    async fn index_fingerprints(&self) -> Result<(), StoreError>;

    /// Leaves the database's file complete in itself, at a stop. No later write returns.
    async fn checkpoint(&self) -> Result<(), StoreError> {
        Ok(())
    }

    /// False while calls keep failing.
    fn is_up(&self) -> bool;
}

pub type EachRow<'a> = dyn FnMut(&dyn Row) -> Result<(), StoreError> + Send + 'a;

impl dyn Database + '_ {
    pub async fn rows<T: Send>(
        &self,
        sql: Sql<'_>,
        convert: impl Fn(&dyn Row) -> Result<T, StoreError> + Send + Sync,
    ) -> Result<Vec<T>, StoreError> {
        let mut rows = Vec::new();
        self.read(sql, &mut |row| convert(row).map(|value| rows.push(value)))
            .await?;
        Ok(rows)
    }

    /// For a query that always has one row.
    pub async fn row<T: Send>(
        &self,
        sql: Sql<'_>,
        convert: impl Fn(&dyn Row) -> Result<T, StoreError> + Send + Sync,
    ) -> Result<T, StoreError> {
        self.rows(sql, convert)
            .await?
            .pop()
            .ok_or_else(|| StoreError::new("a row is missing"))
    }

    pub async fn execute(&self, steps: &[Sql<'_>]) -> Result<(), WriteError> {
        self.write(steps, &mut |_| Ok(())).await
    }

    pub async fn returning<T: Send>(
        &self,
        steps: &[Sql<'_>],
        convert: impl Fn(&dyn Row) -> Result<T, StoreError> + Send + Sync,
    ) -> Result<Vec<T>, WriteError> {
        let mut rows = Vec::new();
        self.write(steps, &mut |row| convert(row).map(|value| rows.push(value)))
            .await?;
        Ok(rows)
    }
}

/// Where the two databases differ.
pub struct Dialect {
    pub name: &'static str,
    /// Whether other nodes may be writing too.
    pub is_shared: bool,
    /// `LIKE` that ignores the case of ASCII letters.
    pub like: &'static str,
    /// Ends a subquery that picks rows to claim.
    pub skip_locked: &'static str,
    /// The database's own clock, in microseconds.
    pub now: &'static str,
    /// A query for the bytes that the database takes on disk.
    pub size: &'static str,
}

/// A statement with parameters `$1`, `$2`, …, to be run once for each row of values.
pub struct Sql<'a> {
    pub text: &'a str,
    width: usize,
    rows: usize,
    values: Vec<Value<'a>>,
    pub(crate) over_arrays: Option<&'a OverArrays>,
}

impl<'a> Sql<'a> {
    pub fn new(text: &'a str, values: impl Into<Vec<Value<'a>>>) -> Self {
        let values = values.into();
        Self {
            text,
            width: values.len(),
            rows: 1,
            values,
            over_arrays: None,
        }
    }

    /// One statement for each row. [`Batched`](super::Batched) makes fewer.
    pub fn each<const N: usize>(
        text: &'a str,
        rows: impl IntoIterator<Item = [Value<'a>; N]>,
    ) -> Self {
        let rows = rows.into_iter().inspect(|_| priority::count_step());
        let values = Vec::from_iter(rows).into_flattened();
        Self {
            text,
            width: N,
            rows: values.len() / N,
            values,
            over_arrays: None,
        }
    }

    pub(super) fn or_over_arrays(self, form: &'a OverArrays) -> Self {
        Self {
            over_arrays: (self.rows > 1).then_some(form),
            ..self
        }
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[Value<'a>]> {
        (0..self.rows).map(|row| &self.values[row * self.width..][..self.width])
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }
}

/// One row of parameters.
macro_rules! values {
    ($($value:expr),* $(,)?) => { [$($crate::Value::from($value)),*] };
}
pub(crate) use values;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value<'a> {
    Null,
    Int(i64),
    Text(Cow<'a, str>),
    Blob(&'a [u8]),
}

macro_rules! value_from {
    ($($type:ty: $name:ident => $value:expr;)*) => {$(
        impl<'a> From<$type> for Value<'a> {
            fn from($name: $type) -> Self {
                $value
            }
        }
    )*};
}

value_from! {
    i64: number => Self::Int(number);
    // A hash keeps its bits, and reads back the same.
    u64: number => Self::Int(number as i64);
    u32: number => Self::Int(number.into());
    usize: number => Self::Int(number as i64);
    bool: flag => Self::Int(flag.into());
    Timestamp: time => Self::Int(time.as_microsecond());
    Duration: span => Self::Int(span.as_micros() as i64);
    LinkId: id => id.0.into();
    Version: version => version.0.into();
    Domain: domain => Self::Int(domain.0.into());
    Owner: owner => owner.0.into();
    &'a str: text => Self::Text(text.into());
    String: text => Self::Text(text.into());
    &'a [u8]: bytes => Self::Blob(bytes);
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

pub trait Row {
    fn value(&self, column: usize) -> Result<Value<'_>, StoreError>;
}

impl dyn Row + '_ {
    pub fn optional_int(&self, column: usize) -> Result<Option<u64>, StoreError> {
        match self.value(column)? {
            Value::Null => Ok(None),
            Value::Int(number) => Ok(Some(number as u64)),
            _ => Err(unexpected(column)),
        }
    }

    pub fn int(&self, column: usize) -> Result<u64, StoreError> {
        self.optional_int(column)?.ok_or_else(|| unexpected(column))
    }

    pub fn flag(&self, column: usize) -> Result<bool, StoreError> {
        Ok(self.int(column)? != 0)
    }

    pub fn optional_time(&self, column: usize) -> Result<Option<Timestamp>, StoreError> {
        let time = |micros| Timestamp::from_microsecond(micros as i64).map_err(StoreError::new);
        self.optional_int(column)?.map(time).transpose()
    }

    pub fn time(&self, column: usize) -> Result<Timestamp, StoreError> {
        self.optional_time(column)?
            .ok_or_else(|| unexpected(column))
    }

    pub fn optional_text(&self, column: usize) -> Result<Option<&str>, StoreError> {
        match self.value(column)? {
            Value::Null => Ok(None),
            Value::Text(Cow::Borrowed(text)) => Ok(Some(text)),
            _ => Err(unexpected(column)),
        }
    }

    pub fn text(&self, column: usize) -> Result<&str, StoreError> {
        self.optional_text(column)?
            .ok_or_else(|| unexpected(column))
    }

    pub fn blob(&self, column: usize) -> Result<&[u8], StoreError> {
        match self.value(column)? {
            Value::Blob(bytes) => Ok(bytes),
            _ => Err(unexpected(column)),
        }
    }
}

fn unexpected(column: usize) -> StoreError {
    StoreError::new(format_args!("column {column} has an unexpected type"))
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(Arc<str>);

impl StoreError {
    pub fn new(cause: impl std::fmt::Display) -> Self {
        Self(format!("{cause:#}").into())
    }
}

/// The cause stays in the log: it may name hosts and files.
impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        tracing::warn!("a request failed in the store: {error}");
        ErrorKind::Unavailable.because("the database is not available; try again shortly")
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum WriteError {
    /// Nothing was stored, because another write got there first. Read again and retry.
    #[error("another write got there first")]
    Conflict,
    /// Nothing was stored, so a code may go back to its pool.
    #[error(transparent)]
    NotCommitted(StoreError),
    /// The commit may have happened, so a code must never be issued again.
    #[error(transparent)]
    OutcomeUnknown(StoreError),
}

impl From<WriteError> for StoreError {
    fn from(error: WriteError) -> Self {
        Self::new(error)
    }
}

/// What follows the table in the index of fingerprints.
pub(super) const BY_FINGERPRINT: &str = "(fingerprint) WHERE fingerprint IS NOT NULL";

/// The scripts that a database at schema version `stored` has yet to run.
pub(super) fn pending<T>(scripts: &[T], stored: i64) -> anyhow::Result<&[T]> {
    scripts.get(stored as usize..).ok_or_else(|| {
        anyhow::anyhow!(
            "it was written by a newer Hopwire (schema {stored}; this one knows {}). Run that \
             version, or restore a backup from before the upgrade",
            scripts.len()
        )
    })
}
