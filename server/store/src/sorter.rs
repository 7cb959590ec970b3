//! Sorts any number of lines in a few megabytes, through a temporary SQLite database.

use anyhow::Context;
use rusqlite::{Connection, params};

const NO_ROOM: &str = "cannot sort in a temporary file; TMPDIR names another folder for it";

/// A row of the file, or its result.
pub struct Line {
    /// Lines are sorted by this, and then by their place.
    pub key: String,
    /// Counts rows, of which one line can hold several.
    pub place: i64,
    pub number: i64,
    pub text: String,
    /// Whether `text` is why the line could not be read.
    pub is_fault: bool,
}

pub struct Sorter(Connection);

impl Sorter {
    pub fn new() -> anyhow::Result<Self> {
        // With no name it gets a file only once it outgrows its cache, and that is deleted at once.
        let db = Connection::open("")?;
        db.execute_batch(
            "PRAGMA page_size = 8192; PRAGMA cache_size = -1024; PRAGMA journal_mode = OFF;
             BEGIN; CREATE TABLE lines (place INTEGER, key, number, text, is_fault)",
        )?;
        Ok(Self(db))
    }

    /// Says how many there were.
    pub fn extend(&mut self, lines: impl IntoIterator<Item = Line>) -> anyhow::Result<usize> {
        let mut insert = self.0.prepare("INSERT INTO lines VALUES (?, ?, ?, ?, ?)")?;
        lines.into_iter().try_fold(0, |count, line| {
            let values = params![line.place, line.key, line.number, line.text, line.is_fault];
            Ok(count + insert.execute(values).context(NO_ROOM)?)
        })
    }

    pub fn drain(self, mut each: impl FnMut(Line) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let mut select = self.0.prepare("SELECT * FROM lines ORDER BY key, place")?;
        let mut lines = select.query_map([], |row| {
            Ok(Line {
                place: row.get(0)?,
                key: row.get(1)?,
                number: row.get(2)?,
                text: row.get(3)?,
                is_fault: row.get(4)?,
            })
        })?;
        lines.try_for_each(|line| each(line.context(NO_ROOM)?))
    }
}
