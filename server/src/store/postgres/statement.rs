//! Runs the store's statements, and folds many runs of one into a single statement over arrays.

use std::error::Error;

use bytes::BytesMut;
use deadpool_postgres::Object;
use futures_util::TryStreamExt;
use futures_util::future::{maybe_done, poll_immediate};
use tokio_postgres::Statement;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::store::{Row, Sql, StoreError, Value};

type Rows = Vec<tokio_postgres::Row>;

pub(super) struct Prepared<'a> {
    statement: Statement,
    sql: &'a Sql<'a>,
    takes_arrays: bool,
}

impl<'a> Prepared<'a> {
    pub async fn new(client: &Object, sql: &'a Sql<'a>) -> anyhow::Result<Self> {
        let single = client.prepare_cached(sql.text).await?;
        // Checked here, because a statement that failed to encode would be left out of a
        // pipelined transaction, and the rest would commit.
        for values in sql.runs() {
            let types = single.params();
            let fits =
                values.len() == types.len() && values.iter().zip(types).all(|(v, t)| v.fits(t));
            anyhow::ensure!(fits, "the values do not fit `{}`", sql.text);
        }
        Ok(
            match (sql.runs().len() > 1)
                .then(|| over_arrays(sql.text, single.params()))
                .flatten()
            {
                Some(text) => Self {
                    statement: client.prepare_cached(&text).await?,
                    sql,
                    takes_arrays: true,
                },
                None => Self {
                    statement: single,
                    sql,
                    takes_arrays: false,
                },
            },
        )
    }

    /// Sends all its requests when it is first polled, so that several can be pipelined in order.
    pub async fn run(&self, client: &Object) -> Result<Rows, tokio_postgres::Error> {
        if self.takes_arrays {
            let columns = (0..self.statement.params().len()).map(|column| {
                self.sql
                    .runs()
                    .map(|values| &values[column])
                    .collect::<Vec<_>>()
            });
            let columns: Vec<_> = columns.collect();
            return client
                .query_raw(&self.statement, columns)
                .await?
                .try_collect()
                .await;
        }
        let run = async |values| {
            client
                .query_raw(&self.statement, values)
                .await?
                .try_collect::<Rows>()
                .await
        };
        let runs: Vec<_> = self.sql.runs().map(run).collect();
        let results: Result<Vec<Rows>, _> = in_order(runs).await.into_iter().collect();
        Ok(results?.into_iter().flatten().collect())
    }
}

/// Starts every query at the first poll, in order, and then waits for each. `join_all` makes no
/// such promise for a long list.
pub(super) async fn in_order<F: Future>(queries: impl IntoIterator<Item = F>) -> Vec<F::Output> {
    let mut queries: Vec<_> = queries
        .into_iter()
        .map(|query| Box::pin(maybe_done(query)))
        .collect();
    for query in &mut queries {
        poll_immediate(query).await;
    }
    let mut outputs = Vec::new();
    for mut query in queries {
        query.as_mut().await;
        outputs.extend(query.as_mut().take_output());
    }
    outputs
}

/// The same statement for an array in each parameter, if it has a form that allows that.
fn over_arrays(text: &str, types: &[Type]) -> Option<String> {
    let list =
        |item: &dyn Fn(usize) -> String| Vec::from_iter((1..=types.len()).map(item)).join(", ");
    let arrays = list(&|n| format!("${n}::{}[]", types[n - 1].name()));
    if text.starts_with("SELECT") {
        // OFFSET keeps the planner to one index probe a run, whatever it guesses of the sizes.
        let (names, query) = (list(&|n| format!("p{n}")), text.replace('$', "run.p"));
        return Some(format!(
            "SELECT found.* FROM unnest({arrays}) AS run({names}), LATERAL ({query} OFFSET 0) AS found"
        ));
    }
    let (before, after) = text.split_once(&format!("VALUES ({})", list(&|n| format!("${n}"))))?;
    Some(format!("{before}SELECT * FROM unnest({arrays}){after}"))
}

impl Value<'_> {
    fn fits(&self, column: &Type) -> bool {
        match self {
            Value::Null => true,
            Value::Int(_) => *column == Type::INT8,
            Value::Text(_) => *column == Type::TEXT,
            Value::Blob(_) => *column == Type::BYTEA,
        }
    }
}

impl ToSql for Value<'_> {
    fn to_sql(
        &self,
        column: &Type,
        out: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        match self {
            Value::Null => Ok(IsNull::Yes),
            Value::Int(number) => number.to_sql(column, out),
            Value::Text(text) => text.to_sql(column, out),
            Value::Blob(bytes) => bytes.to_sql(column, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl<'a> FromSql<'a> for Value<'a> {
    fn from_sql(column: &Type, raw: &'a [u8]) -> Result<Self, Box<dyn Error + Sync + Send>> {
        Ok(match *column {
            Type::INT8 => Value::Int(i64::from_sql(column, raw)?),
            Type::TEXT => <&str>::from_sql(column, raw)?.into(),
            _ => Value::Blob(raw),
        })
    }

    fn from_sql_null(_: &Type) -> Result<Self, Box<dyn Error + Sync + Send>> {
        Ok(Value::Null)
    }

    fn accepts(column: &Type) -> bool {
        matches!(*column, Type::INT8 | Type::TEXT | Type::BYTEA)
    }
}

impl Row for tokio_postgres::Row {
    fn value(&self, column: usize) -> Result<Value<'_>, StoreError> {
        self.try_get(column)
            .map_err(|error| StoreError::new(anyhow::Error::from(error)))
    }
}
