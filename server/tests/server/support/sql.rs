//! A server's store, behind its back.

use std::process::Command;

use hopwire_rigs::program;
use rusqlite::types::Value;

use super::{Server, run};

impl Server {
    /// One of Postgres's programs, for this server's database.
    pub fn postgres_client(&self, name: &str) -> Command {
        let mut command = Command::new(program(name));
        command.arg(self.store_flags[0].replace("--database-url", "--dbname"));
        command
    }

    /// Runs one statement, and returns the first column of its rows, a line each.
    #[track_caller]
    pub fn sql(&self, statement: &str) -> String {
        if self
            .store_flags
            .first()
            .is_some_and(|flag| flag.starts_with("--database-url"))
        {
            let printed = run(self.postgres_client("psql").args(["-XqAtc", statement]), "").ok();
            return printed.trim_end().into();
        }
        let links = rusqlite::Connection::open(self.data_dir().join("links.db")).unwrap();
        let text = |row: &rusqlite::Row<'_>| {
            Ok(match row.get(0)? {
                Value::Integer(number) => number.to_string(),
                Value::Text(text) => text,
                _ => String::new(),
            })
        };
        let mut statement = links.prepare(statement).unwrap();
        let rows = statement.query_map([], text).unwrap();
        Vec::from_iter(rows.map(Result::unwrap)).join("\n")
    }
}
