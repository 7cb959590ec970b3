//! Runs the store's statements.

use std::error::Error;

use bytes::BytesMut;
use deadpool_postgres::ClientWrapper;
use futures_util::TryStreamExt;
use futures_util::future::{maybe_done, poll_immediate};
use tokio_postgres::Statement;
use tokio_postgres::types::{BorrowToSql, FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::{Row, Sql, StoreError, Value};

pub(super) type Rows = Vec<tokio_postgres::Row>;

pub(super) struct Prepared<'a> {
    form: Form<'a>,
    sql: &'a Sql<'a>,
}

enum Form<'a> {
    /// Parsed and planned once, and kept in the session.
    Named(Statement),
    /// Sent whole each time, for a pooler. A parameter that is always NULL is `UNKNOWN`.
    Unnamed(&'a str, Vec<Type>),
}

impl<'a> Prepared<'a> {
    pub async fn new(
        client: &ClientWrapper,
        sql: &'a Sql<'a>,
        is_pooled: bool,
    ) -> anyhow::Result<Self> {
        let text = sql.over_arrays.map_or(sql.text, |form| &form.text);
        let named = match is_pooled {
            true => None,
            false => Some(client.prepare_cached(text).await?),
        };
        let types = match (sql.over_arrays, &named) {
            (Some(form), _) => form.types.iter().map(|&kind| kind.into()).collect(),
            (None, Some(statement)) => statement.params().into(),
            (None, None) => types_of(sql),
        };
        // Checked here, because a statement that failed to encode would be left out of a
        // pipelined transaction, and the rest would commit.
        for values in sql.rows() {
            let fits =
                values.len() == types.len() && values.iter().zip(&types).all(|(v, t)| v.fits(t));
            anyhow::ensure!(fits, "the values do not fit `{}`", sql.text);
        }
        let form = match named {
            Some(statement) => Form::Named(statement),
            None if sql.over_arrays.is_some() => {
                Form::Unnamed(text, types.iter().map(array_of).collect())
            }
            None => Form::Unnamed(text, types),
        };
        Ok(Self { form, sql })
    }

    /// Sends all its requests when it is first polled, so that several can be pipelined in order.
    pub async fn run(&self, client: &ClientWrapper) -> Result<Rows, tokio_postgres::Error> {
        if let Some(form) = self.sql.over_arrays {
            let array = |column| Vec::from_iter(self.sql.rows().map(|row| &row[column]));
            let arrays = Vec::from_iter((0..form.types.len()).map(array));
            return self.query(client, arrays.into_iter()).await;
        }
        let queries = self.sql.rows().map(|row| self.query(client, row.iter()));
        let queries = Vec::from_iter(queries);
        let results: Result<Vec<Rows>, _> = in_order(queries).await.into_iter().collect();
        Ok(results?.into_iter().flatten().collect())
    }

    async fn query(
        &self,
        client: &ClientWrapper,
        values: impl ExactSizeIterator<Item: BorrowToSql>,
    ) -> Result<Rows, tokio_postgres::Error> {
        let rows = match &self.form {
            Form::Named(statement) => client.query_raw(statement, values).await?,
            Form::Unnamed(text, types) => {
                let values = values.zip(types.clone());
                client.query_typed_raw(text, values).await?
            }
        };
        rows.try_collect().await
    }
}

fn types_of(sql: &Sql<'_>) -> Vec<Type> {
    let width = sql.rows().next().map_or(0, <[_]>::len);
    let type_of = |column: usize| sql.rows().find_map(|row| row[column].kind());
    Vec::from_iter((0..width).map(|column| type_of(column).unwrap_or(Type::UNKNOWN)))
}

fn array_of(item: &Type) -> Type {
    match *item {
        Type::INT8 => Type::INT8_ARRAY,
        Type::TEXT => Type::TEXT_ARRAY,
        _ => Type::BYTEA_ARRAY,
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

impl From<crate::Type> for Type {
    fn from(kind: crate::Type) -> Self {
        match kind {
            crate::Type::Int => Self::INT8,
            crate::Type::Text => Self::TEXT,
            crate::Type::Blob => Self::BYTEA,
        }
    }
}

impl Value<'_> {
    fn kind(&self) -> Option<Type> {
        match self {
            Value::Null => None,
            Value::Int(_) => Some(Type::INT8),
            Value::Text(_) => Some(Type::TEXT),
            Value::Blob(_) => Some(Type::BYTEA),
        }
    }

    fn fits(&self, column: &Type) -> bool {
        self.kind().is_none_or(|kind| kind == *column)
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
