//! Writes the file of an export.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use super::{Row, spreadsheet};
use crate::json;

/// Links of one instant that take more than this are sorted only in parts.
const MOST_TIED_BYTES: usize = 12 << 20;
const BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Csv,
    /// JSON Lines: one object a line
    Jsonl,
}

/// Takes rows in the order that [`export`](super::export()) gives them.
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

type Cell = fn(&Row, &mut String);

const CELLS: [(&str, Cell); 20] = [
    ("code", |row, cell| put(cell, &row.code)),
    ("domain", |row, cell| put(cell, &row.domain)),
    ("short_url", |row, cell| put(cell, &row.short_url)),
    ("url", |row, cell| cell.push_str(&row.url)),
    ("title", |row, cell| put(cell, &row.title)),
    ("tags", |row, cell| cell.push_str(&tags_of(row))),
    ("created_at", |row, cell| put(cell, &row.created_at)),
    ("clicks", |row, cell| put(cell, &row.clicks)),
    ("owner", |row, cell| put(cell, &row.owner)),
    ("enabled", |row, cell| put(cell, &row.enabled)),
    ("starts_at", |row, cell| put(cell, &row.starts_at)),
    ("expires_at", |row, cell| put(cell, &row.expires_at)),
    ("max_clicks", |row, cell| put(cell, &row.max_clicks)),
    ("clicks_spent", |row, cell| put(cell, &row.clicks_spent)),
    ("password_hash", |row, cell| put(cell, &row.password_hash)),
    ("redirect_status", |row, cell| {
        put(cell, &row.redirect_status)
    }),
    ("forward_query", |row, cell| {
        put(cell, &Some(row.forward_query))
    }),
    ("forward_path", |row, cell| {
        put(cell, &Some(row.forward_path))
    }),
    ("rules", |row, cell| {
        cell.extend((!row.rules.is_empty()).then(|| json::to_string(&row.rules)))
    }),
    ("is_alias", |row, cell| put(cell, &row.is_alias)),
];

fn put(cell: &mut String, value: &Option<impl Display>) {
    if let Some(value) = value {
        std::fmt::write(cell, format_args!("{value}")).expect("it is a string");
    }
}

/// `a|b`, or a JSON list where that would not read back the same.
fn tags_of(row: &Row) -> String {
    match row
        .tags
        .iter()
        .any(|tag| tag.contains(['|', ',', ';', '[']))
    {
        true => json::to_string(&row.tags),
        false => row.tags.join("|"),
    }
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, format: Format) -> io::Result<Self> {
        let mut writer = Self::continuing(out, format);
        if let Sink::Csv(csv, _) = &mut writer.sink {
            csv.write_record(CELLS.map(|(name, _)| name))
                .map_err(io_error)?;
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
                for (_, fill) in CELLS {
                    cell.clear();
                    fill(row, cell);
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
