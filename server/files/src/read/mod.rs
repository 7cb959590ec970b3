//! Reads a file of links, whoever wrote it.
//!
//! ```text
//!  bytes ─► input ─► a format ─► Record ─► its Layout ─► Cells ─► Row
//!           unpacks  cuts rows   text by   which column  text by
//!                                name      is what       field
//! ```
//!
//! The start of the file settles its format and columns, and a doubt there stops all. The rest
//! streams past. A row that could mean two things is refused, never guessed at.

mod columns;
mod dates;
mod formats;
mod guards;
mod guess;
mod input;
mod judge;
mod layout;
mod rows;
mod sources;
mod targeting;
#[cfg(test)]
mod tests;
mod values;

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::Arc;

use ahash::HashMap;
pub use columns::Column;
pub use dates::DateOrder;
use hopwire_core::link::Row;
use jiff::tz::TimeZone;
pub use layout::{Layout, Mapping, Unclear};
use serde::Serialize;
pub use sources::Source;

use self::dates::Dates;
use self::formats::{Format, Record};
use self::rows::Cells;

/// How much of the file is looked at before the first row is read.
const SAMPLE_BYTES: usize = 1 << 20;
/// Of the sample, the rows by whose content a column is judged.
const JUDGED_ROWS: usize = 200;
/// Several times what the largest link needs.
const MOST_ROW_BYTES: usize = 1 << 20;
const MOST_WARNINGS: usize = 100;

#[derive(Clone, Default)]
pub struct ReadOptions {
    /// These come before the known names.
    pub columns: Vec<Mapping>,
    /// The product that wrote the file. By default, its columns tell.
    pub source: Option<&'static Source>,
    /// Which sheet, table or list to read, if the file has several.
    pub table: Option<String>,
    /// For rows that name none.
    pub domain: Option<String>,
    /// Where the shortener ran, for rows that have no short URL to show it.
    pub folder: Option<String>,
    /// For times that name no zone. By default, UTC.
    pub timezone: Option<TimeZone>,
    /// For dates like `03/04/2024`. By default, whatever other dates in the file prove.
    pub date_order: Option<DateOrder>,
    /// Lowers the limit on what a packed file may hold.
    pub most_unpacked_bytes: Option<u64>,
}

/// A link, or why a line is none. A line with several short links gives an entry for each.
#[derive(Debug, PartialEq)]
pub struct Entry {
    pub line: u64,
    pub row: Result<Row, String>,
}

/// A fault of the whole file, after which nothing more is read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{0}")]
    File(String),
    #[error("{}; {}", .0.cause, .0.fix)]
    Columns(Box<Unclear>),
    /// [`ReadOptions::table`] settles it.
    #[error("{0}; name one with --table")]
    Tables(String),
}

/// Flaws that cost a row one of its minor fields.
#[derive(Debug, Default, Serialize)]
pub struct Warnings {
    pub count: u64,
    /// The first hundred.
    pub first: Vec<Warning>,
}

#[derive(Debug, Serialize)]
pub struct Warning {
    pub line: u64,
    pub cause: String,
}

impl Warnings {
    fn add(&mut self, line: u64, cause: String) {
        self.count += 1;
        if self.first.len() < MOST_WARNINGS {
            self.first.push(Warning { line, cause });
        }
    }
}

pub struct Reader<'a> {
    format: Box<dyn Format + 'a>,
    options: ReadOptions,
    sample: VecDeque<Record>,
    /// How the file ends, once that is known.
    end: Option<Result<(), ReadError>>,
    record: Record,
    cells: Cells,
    dates: Dates,
    ready: VecDeque<Entry>,
    /// What each column is taken for. In JSON, the names that have been met so far.
    pub layout: Layout,
    pub warnings: Warnings,
}

impl<'a> Reader<'a> {
    pub fn new(input: impl Read + Send + 'a, options: &ReadOptions) -> Result<Self, ReadError> {
        Self::open(Box::new(input), options)
    }

    fn open(input: input::Input<'a>, options: &ReadOptions) -> Result<Self, ReadError> {
        let mut reader = Self {
            format: input::open(input, options)?,
            options: options.clone(),
            sample: VecDeque::new(),
            end: None,
            record: Record::default(),
            cells: Cells::default(),
            dates: Dates::new(options),
            ready: VecDeque::new(),
            layout: Layout::default(),
            warnings: Warnings::default(),
        };
        reader.read_sample()?;
        reader.judge_sample()?;
        Ok(reader)
    }

    fn read_sample(&mut self) -> Result<(), ReadError> {
        let mut bytes = 0;
        while bytes < SAMPLE_BYTES && self.end.is_none() {
            let mut record = Record::default();
            match self.format.read(&mut record) {
                Ok(true) => {
                    bytes += record.cells.as_slice().len().max(20);
                    self.sample.push_back(record);
                }
                Ok(false) if self.sample.is_empty() => {
                    return Err(ReadError::File("it holds no link".into()));
                }
                Ok(false) => self.end = Some(Ok(())),
                Err(error @ ReadError::Tables(_)) => return Err(error),
                Err(error) if self.sample.is_empty() => return Err(error),
                // The rows before a break are sound.
                Err(error) => self.end = Some(Err(error)),
            }
        }
        Ok(())
    }

    fn judge_sample(&mut self) -> Result<(), ReadError> {
        let mut alike = HashMap::<_, Vec<_>>::default();
        for record in &self.sample {
            let rows = alike.entry(Arc::as_ptr(&record.header)).or_default();
            rows.extend((rows.len() < JUDGED_ROWS).then_some(record));
        }
        for record in &self.sample {
            let rows = &alike[&Arc::as_ptr(&record.header)];
            let layout = record.layout(rows, &self.options, &mut self.layout)?;
            // Further down, a guard would stop the import half-way.
            guards::check(layout, record, self.end.is_none() && record.header.is_fixed)?;
            self.cells.fill(layout, record);
            self.dates.learn_order(&self.cells);
        }
        let is_all_known = self.end.is_some() || self.sample[0].header.is_fixed;
        match is_all_known {
            true => self.layout.check_mappings(&self.options.columns),
            false => Ok(()),
        }
    }

    /// False at the end of the file.
    fn read_row(&mut self) -> Result<bool, ReadError> {
        if let Some(record) = self.sample.pop_front() {
            self.record = record;
        } else if let Some(end) = &mut self.end {
            return std::mem::replace(end, Ok(())).map(|()| false);
        } else if !self.format.read(&mut self.record)? {
            return Ok(false);
        }
        let record = &self.record;
        let layout = record.layout(&[record], &self.options, &mut self.layout)?;
        guards::check(layout, record, false)?;
        self.cells.fill(layout, record);
        let fields = rows::Fields::new(&self.cells, layout, &self.options, &self.dates);
        let rows = match &record.fault {
            Some(fault) => Err(fault.clone()),
            None => fields.rows(&mut |flaw| self.warnings.add(record.line, flaw)),
        };
        let line = record.line;
        match rows {
            Ok(rows) => (self.ready).extend(rows.map(|row| Entry { line, row: Ok(row) })),
            Err(cause) => self.ready.push_back(Entry {
                line,
                row: Err(cause),
            }),
        }
        Ok(true)
    }
}

impl Iterator for Reader<'_> {
    type Item = Result<Entry, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ready.is_empty()
            && let read @ (Ok(false) | Err(_)) = self.read_row()
        {
            self.end = Some(Ok(()));
            return read.err().map(Err);
        }
        self.ready.pop_front().map(Ok)
    }
}
