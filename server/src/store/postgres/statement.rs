//! Runs the store's statements, and folds many runs of one into a single statement over arrays.

use std::borrow::Cow;
use std::error::Error;

use bytes::BytesMut;
use deadpool_postgres::ClientWrapper;
use futures_util::TryStreamExt;
use futures_util::future::{maybe_done, poll_immediate};
use tokio_postgres::Statement;
use tokio_postgres::types::{BorrowToSql, FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::store::{Row, Sql, StoreError, Value};

pub(super) type Rows = Vec<tokio_postgres::Row>;

pub(super) struct Prepared<'a> {
    form: Form<'a>,
    sql: &'a Sql<'a>,
    takes_arrays: bool,
}

enum Form<'a> {
    /// Parsed and planned once, and kept in the session.
    Named(Statement),
    /// Sent whole each time, for a pooler. A parameter that is NULL in every run is `UNKNOWN`.
    Unnamed(Cow<'a, str>, Vec<Type>),
}

impl Form<'_> {
    fn types(&self) -> &[Type] {
        match self {
            Self::Named(statement) => statement.params(),
            Self::Unnamed(_, types) => types,
        }
    }
}

impl<'a> Prepared<'a> {
    pub async fn new(
        client: &ClientWrapper,
        sql: &'a Sql<'a>,
        is_pooled: bool,
    ) -> anyhow::Result<Self> {
        let single = match is_pooled {
            true => Form::Unnamed(sql.text.into(), types_of(sql)),
            false => Form::Named(client.prepare_cached(sql.text).await?),
        };
        // Checked here, because a statement that failed to encode would be left out of a
        // pipelined transaction, and the rest would commit.
        let types = single.types();
        for values in sql.runs() {
            let fits =
                values.len() == types.len() && values.iter().zip(types).all(|(v, t)| v.fits(t));
            anyhow::ensure!(fits, "the values do not fit `{}`", sql.text);
        }
        let folded = (sql.runs().len() > 1)
            .then(|| over_arrays(sql.text, types))
            .flatten();
        Ok(Self {
            takes_arrays: folded.is_some(),
            form: match folded {
                None => single,
                Some(text) if is_pooled => {
                    Form::Unnamed(text.into(), types.iter().map(array_of).collect())
                }
                Some(text) => Form::Named(client.prepare_cached(&text).await?),
            },
            sql,
        })
    }

    /// Sends all its requests when it is first polled, so that several can be pipelined in order.
    pub async fn run(&self, client: &ClientWrapper) -> Result<Rows, tokio_postgres::Error> {
        if self.takes_arrays {
            let mut columns: Vec<Box<dyn ToSql + Send + Sync>> = Vec::new();
            for (column, kind) in self.form.types().iter().enumerate() {
                columns.push(match *kind {
                    Type::UNKNOWN => Box::new(Value::Null),
                    _ => Box::new(Vec::from_iter(self.sql.runs().map(|run| &run[column]))),
                });
            }
            return self.query(client, columns.into_iter()).await;
        }
        let runs = self.sql.runs().map(|run| self.query(client, run.iter()));
        let runs = Vec::from_iter(runs);
        let results: Result<Vec<Rows>, _> = in_order(runs).await.into_iter().collect();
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
    let width = sql.runs().next().map_or(0, <[_]>::len);
    let type_of = |column: usize| sql.runs().find_map(|run| run[column].kind());
    Vec::from_iter((0..width).map(|column| type_of(column).unwrap_or(Type::UNKNOWN)))
}

fn array_of(item: &Type) -> Type {
    match *item {
        Type::INT8 => Type::INT8_ARRAY,
        Type::TEXT => Type::TEXT_ARRAY,
        Type::BYTEA => Type::BYTEA_ARRAY,
        _ => Type::UNKNOWN,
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

/// The same statement for an array in each parameter, if it has a form that allows that. An array
/// needs a type, so a parameter without one stays a single NULL.
fn over_arrays(text: &str, types: &[Type]) -> Option<String> {
    let list = |item: &dyn Fn(usize) -> Option<String>| {
        Vec::from_iter((1..=types.len()).filter_map(item)).join(", ")
    };
    let is_typed = |n: usize| types[n - 1] != Type::UNKNOWN;
    let arrays = list(&|n| is_typed(n).then(|| format!("${n}::{}[]", types[n - 1].name())));
    let names = list(&|n| is_typed(n).then(|| format!("p{n}")));
    let runs = (!arrays.is_empty()).then(|| format!("unnest({arrays}) AS run({names})"))?;
    if text.starts_with("SELECT") {
        // OFFSET keeps the planner to one index probe a run, whatever it guesses of the sizes.
        let query = text.replace('$', "run.p");
        return (!types.contains(&Type::UNKNOWN))
            .then(|| format!("SELECT found.* FROM {runs}, LATERAL ({query} OFFSET 0) AS found"));
    }
    let values = format!("VALUES ({}", list(&|n| Some(format!("${n}"))));
    let (before, rest) = text.split_once(&values)?;
    let mut depth = 1;
    let (constants, after) = rest.split_once(|sign| {
        depth += i32::from(sign == '(') - i32::from(sign == ')');
        depth == 0
    })?;
    let columns = list(&|n| Some(format!("{}{n}", if is_typed(n) { "run.p" } else { "$" })));
    Some(format!(
        "{before}SELECT {columns}{constants} FROM {runs}{after}"
    ))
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
