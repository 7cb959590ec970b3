//! Copies a whole SQLite installation into an empty database. Tables and columns come from the
//! files' own schema, so that a later one comes along with no change here.

use std::path::Path;
use std::pin::pin;

use anyhow::{Context, bail, ensure};
use futures_util::TryStreamExt;
use rusqlite::Connection as File;
use tokio_postgres::Client;
use tokio_postgres::binary_copy::{BinaryCopyInWriter, BinaryCopyOutStream};
use tokio_postgres::types::Type;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Connection, Postgres, first_value};
use crate::data_dir::{CLICKS_FILE, LINKS_FILE};
use crate::{Row, Value, snapshot};

/// It ties one file to the other.
const ONLY_IN_SQLITE: &str = "click_installation";
/// It tells the file from its copies. Left empty, the first node fills in the database's own.
const OWN_COLUMN: (&str, &str) = ("installation", "identity");

pub enum Step<'a> {
    /// The rows of all tables. Each is passed twice: to copy it, and to check it.
    Start {
        rows: u64,
    },
    Table {
        name: &'a str,
        is_check: bool,
    },
    Rows(u64),
}

pub struct Copied {
    /// Each table's name and rows.
    pub tables: Vec<(String, u64)>,
    /// An earlier run had done it all.
    pub was_there: bool,
}

struct Table<'a> {
    file: &'a File,
    name: String,
    /// Quoted, with commas between.
    columns: String,
    rows: u64,
}

/// Of a table's rows, in any order.
#[derive(Default, PartialEq)]
struct Digest {
    rows: u64,
    sum: u64,
}

impl Digest {
    fn add(&mut self, values: &[Value<'_>], progress: &dyn Fn(Step<'_>)) {
        let hash = values.iter().fold(0, |seed: u64, value| match value {
            Value::Null => xxh3_64_with_seed(&[], !seed),
            Value::Int(number) => xxh3_64_with_seed(&number.to_le_bytes(), seed),
            Value::Text(text) => xxh3_64_with_seed(text.as_bytes(), seed),
            Value::Blob(bytes) => xxh3_64_with_seed(bytes, seed),
        });
        (self.rows, self.sum) = (self.rows + 1, self.sum.wrapping_add(hash));
        progress(Step::Rows(1));
    }
}

impl Postgres {
    /// One transaction, which commits only once every row has been read back. So an interruption
    /// leaves the database empty, and no node ever sees half of it.
    pub(crate) async fn copy_from(
        &self,
        folder: &Path,
        name: &str,
        progress: &dyn Fn(Step<'_>),
    ) -> anyhow::Result<Copied> {
        let files = [
            snapshot::read_only(&folder.join(LINKS_FILE))?,
            snapshot::read_only(&folder.join(CLICKS_FILE))?,
        ];
        let mut tables = Vec::new();
        for file in &files {
            tables.extend(tables_of(file)?);
        }
        progress(Step::Start {
            rows: tables.iter().map(|table| table.rows).sum(),
        });

        // It is never released, so any failure ends the transaction with it.
        let connection = Connection::take(&self.pool).await?;
        let client: &Client = connection.client();
        // One that nothing was ever written to, and that no node is running on, is as good as none.
        let begin = format!("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0;
            SET LOCAL lock_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0;
            SET LOCAL synchronous_commit = on; LOCK installation IN SHARE ROW EXCLUSIVE MODE;
            SELECT name FROM installation WHERE EXISTS (SELECT FROM feed WHERE head > 0) OR name = '{name}' OR EXISTS (
                SELECT FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()
                AND application_name = current_setting('application_name'))");
        let was_there = match first_value(&client.simple_query(&begin).await?) {
            None => false,
            Some(found) if found == name => true,
            Some(_) => bail!(
                "it holds another installation of Hopwire; give an empty database, on which no node is running"
            ),
        };
        for table in &tables {
            let failed = || format!("cannot copy the table `{}`", table.name);
            let select = format!("SELECT {} FROM {}", table.columns, table.name);
            let statement = client.prepare(&select).await.with_context(failed)?;
            let types = Vec::from_iter(
                statement
                    .columns()
                    .iter()
                    .map(|column| column.type_().clone()),
            );
            progress(Step::Table {
                name: &table.name,
                is_check: false,
            });
            let sent = table.send((!was_there).then_some(client), &select, &types, progress);
            let sent = sent.await.with_context(failed)?;
            progress(Step::Table {
                name: &table.name,
                is_check: true,
            });
            let is_same = sent
                == read_back(client, &select, &types, progress)
                    .await
                    .with_context(failed)?;
            ensure!(
                is_same || !was_there,
                "this installation was moved there before, and one of the two has run since, so nothing was changed. To move it anew, give an empty database"
            );
            ensure!(
                is_same,
                "the copy of `{}` differs from its original, so nothing was kept",
                table.name
            );
        }
        client.batch_execute("COMMIT").await?;
        let tables = tables.into_iter().map(|table| (table.name, table.rows));
        Ok(Copied {
            tables: tables.collect(),
            was_there,
        })
    }
}

fn tables_of(file: &File) -> rusqlite::Result<Vec<Table<'_>>> {
    let sql = "SELECT tables.name, group_concat('\"' || columns.name || '\"', ', ')
        FROM pragma_table_list AS tables, pragma_table_info(tables.name) AS columns
        WHERE tables.type = 'table' AND tables.name NOT LIKE 'sqlite%' AND tables.name <> ?1
            AND (tables.name, columns.name) <> (?2, ?3)
        GROUP BY tables.name";
    let table = |row: &rusqlite::Row<'_>| {
        let name: String = row.get(0)?;
        let rows: i64 = file.query_row(&format!("SELECT count(*) FROM {name}"), [], |row| {
            row.get(0)
        })?;
        Ok(Table {
            file,
            name,
            columns: row.get(1)?,
            rows: rows as u64,
        })
    };
    file.prepare(sql)?
        .query_map([ONLY_IN_SQLITE, OWN_COLUMN.0, OWN_COLUMN.1], table)?
        .collect()
}

impl Table<'_> {
    /// With no client, it only reads.
    async fn send(
        &self,
        client: Option<&Client>,
        select: &str,
        types: &[Type],
        progress: &dyn Fn(Step<'_>),
    ) -> anyhow::Result<Digest> {
        let Self { name, columns, .. } = self;
        let mut writer = None;
        if let Some(client) = client {
            // A new schema has a few rows of its own.
            client.batch_execute(&format!("TRUNCATE {name}")).await?;
            let sink = client
                .copy_in(&format!("COPY {name} ({columns}) FROM STDIN BINARY"))
                .await?;
            writer = Some(Box::pin(BinaryCopyInWriter::new(sink, types)));
        }
        let (mut statement, mut digest) = (self.file.prepare(select)?, Digest::default());
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            let values: Vec<_> = (0..types.len())
                .map(|column| row.value(column))
                .collect::<Result<_, _>>()?;
            digest.add(&values, progress);
            if let Some(writer) = &mut writer {
                writer.as_mut().write_raw(values).await?;
            }
        }
        if let Some((mut writer, client)) = writer.zip(client) {
            writer.as_mut().finish().await?;
            self.finish(client).await?;
        }
        Ok(digest)
    }

    /// Moves the counter of any column that numbers itself past its rows.
    async fn finish(&self, client: &Client) -> Result<(), tokio_postgres::Error> {
        let name = &self.name;
        let counted = format!(
            "SELECT attname FROM pg_attribute WHERE attrelid = '{name}'::regclass AND attidentity <> ''"
        );
        if let Some(column) = first_value(&client.simple_query(&counted).await?) {
            let raise = format!(
                "SELECT setval(pg_get_serial_sequence('{name}', '{column}'), max({column})) FROM {name}"
            );
            client.batch_execute(&raise).await?;
        }
        // Statistics of a table that is still small would mislead the planner once it has grown.
        match self.rows > 10_000 {
            true => client.batch_execute(&format!("ANALYZE {name}")).await,
            false => Ok(()),
        }
    }
}

async fn read_back(
    client: &Client,
    select: &str,
    types: &[Type],
    progress: &dyn Fn(Step<'_>),
) -> anyhow::Result<Digest> {
    let stream = client
        .copy_out(&format!("COPY ({select}) TO STDOUT BINARY"))
        .await?;
    let (mut rows, mut digest) = (
        pin!(BinaryCopyOutStream::new(stream, types)),
        Digest::default(),
    );
    while let Some(row) = rows.try_next().await? {
        let values: Vec<_> = (0..types.len())
            .map(|column| row.try_get(column))
            .collect::<Result<_, _>>()?;
        digest.add(&values, progress);
    }
    Ok(digest)
}
