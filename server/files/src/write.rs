//! Writes the file of an export.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::sync::LazyLock;

use hopwire_base::json;
use hopwire_core::link::{FieldRef, Row};

use super::spreadsheet;

/// Links of one instant that take more than this are sorted only in parts.
const MOST_TIED_BYTES: usize = 12 << 20;
const BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Csv,
    /// JSON Lines: one object a line
    Jsonl,
}

/// Takes rows in the order that an export gives them.
pub struct Writer<W: Write> {
    sink: Sink<W>,
    /// The store orders links of one instant by id, which differs between installations. Sorted by
    /// code instead, the same links always make the same file.
    tied: Vec<Row>,
    tied_bytes: usize,
}

enum Sink<W: Write> {
    Csv(Box<csv::Writer<W>>, String),
    Lines(BufWriter<W>),
}

/// The first release's. A field that was declared since follows them.
#[rustfmt::skip]
const FIRST_COLUMNS: [&str; 20] = [
    "code", "domain", "short_url", "url", "title", "tags", "created_at", "clicks", "owner", "enabled",
    "starts_at", "expires_at", "max_clicks", "clicks_spent", "password_hash", "redirect_status",
    "forward_query", "forward_path", "rules", "is_alias",
];

static COLUMNS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let row = Row::default();
    let later = row
        .fields()
        .map(|(name, _)| name)
        .filter(|name| !FIRST_COLUMNS.contains(name));
    FIRST_COLUMNS.into_iter().chain(later).collect()
});

fn fill(cell: &mut String, row: &Row, column: &str) {
    match column {
        "code" => put(cell, &row.code),
        "domain" => put(cell, &row.domain),
        "short_url" => put(cell, &row.short_url),
        "url" => cell.push_str(&row.url),
        "created_at" => put(cell, &row.created_at),
        "clicks" => put(cell, &row.clicks),
        "owner" => put(cell, &row.owner),
        "enabled" => put(cell, &row.enabled.map(|_| row.is_open())),
        "clicks_spent" => put(cell, &row.clicks_spent),
        "password_hash" => put(cell, &row.password_hash),
        "is_alias" => put(cell, &row.is_alias),
        _ => match row
            .fields()
            .find(|(name, _)| *name == column)
            .expect("it is declared")
            .1
        {
            FieldRef::Text(text) => put(cell, text),
            FieldRef::List(items) => cell.push_str(&list_of(items)),
            FieldRef::Time(time) => put(cell, time),
            FieldRef::Count(count) => put(cell, count),
            FieldRef::Status(status) => put(cell, status),
            FieldRef::Flag(flag) => put(cell, &Some(flag)),
            FieldRef::Rules(rules) => {
                cell.extend((!rules.is_empty()).then(|| json::to_string(rules)))
            }
        },
    }
}

fn put(cell: &mut String, value: &Option<impl Display>) {
    if let Some(value) = value {
        std::fmt::write(cell, format_args!("{value}")).expect("it is a string");
    }
}

/// `a|b`, or a JSON list where that would not read back the same.
fn list_of(items: &[String]) -> String {
    match items.iter().any(|item| item.contains(['|', ',', ';', '['])) {
        true => json::to_string(&items),
        false => items.join("|"),
    }
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, format: Format) -> io::Result<Self> {
        let mut writer = Self::continuing(out, format);
        if let Sink::Csv(csv, _) = &mut writer.sink {
            csv.write_record(&*COLUMNS).map_err(io_error)?;
        }
        Ok(writer)
    }

    /// For a later part of a file, which has no header.
    pub fn continuing(out: W, format: Format) -> Self {
        let sink = match format {
            Format::Jsonl => Sink::Lines(BufWriter::with_capacity(BUFFER_BYTES, out)),
            Format::Csv => {
                let csv = csv::WriterBuilder::new()
                    .buffer_capacity(BUFFER_BYTES)
                    .from_writer(out);
                Sink::Csv(csv.into(), String::new())
            }
        };
        Self {
            sink,
            tied: Vec::new(),
            tied_bytes: 0,
        }
    }

    pub fn write(&mut self, row: Row) -> io::Result<()> {
        let is_tied = |last: &Row| last.created_at == row.created_at;
        if self.tied_bytes > MOST_TIED_BYTES || !self.tied.last().is_some_and(is_tied) {
            self.write_tied()?;
        }
        self.tied_bytes += row.weight();
        self.tied.push(row);
        Ok(())
    }

    /// The file is not whole without this.
    pub fn finish(mut self) -> io::Result<W> {
        self.write_tied()?;
        match self.sink {
            Sink::Csv(csv, _) => csv.into_inner().map_err(|error| error.into_error()),
            Sink::Lines(out) => out.into_inner().map_err(|error| error.into_error()),
        }
    }

    fn write_tied(&mut self) -> io::Result<()> {
        self.tied_bytes = 0;
        (self.tied).sort_unstable_by(|a, b| (&a.domain, &a.code).cmp(&(&b.domain, &b.code)));
        self.tied
            .drain(..)
            .try_for_each(|row| self.sink.write(&row))
    }
}

impl<W: Write> Sink<W> {
    fn write(&mut self, row: &Row) -> io::Result<()> {
        match self {
            Self::Lines(out) => {
                serde_json::to_writer(&mut *out, row)?;
                out.write_all(b"\n")
            }
            Self::Csv(csv, cell) => {
                for column in &*COLUMNS {
                    cell.clear();
                    fill(cell, row, column);
                    csv.write_field(&*spreadsheet::as_text(cell))
                        .map_err(io_error)?;
                }
                csv.write_record(None::<&[u8]>).map_err(io_error)
            }
        }
    }
}

/// The library's own conversion hides the kind, by which a closed pipe is told.
fn io_error(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}
