//! Reads a file of links, whoever wrote it. The start of the file settles its format and columns;
//! the rest streams past. A row that could mean two things is refused, never guessed at.

mod columns;
mod dates;
mod guess;
mod objects;
mod rows;
mod table;
#[cfg(test)]
mod tests;
mod values;

use std::collections::VecDeque;
use std::io::{self, Cursor, Read};

pub use columns::{Column, Layout, Mapping};
pub use dates::DateOrder;
use hopwire_core::link::Row;
use jiff::tz::TimeZone;

use self::dates::Dates;
use self::objects::Objects;
use self::table::Table;

/// How much of the file is looked at before the first row is read.
const SAMPLE_BYTES: usize = 1 << 20;
/// Several times what the largest link needs.
const MOST_ROW_BYTES: usize = 1 << 20;
const NOT_UTF8: &str =
    "is not UTF-8 text; save the file as \"CSV UTF-8\", or convert it with iconv";

#[derive(Clone, Default)]
pub struct ReadOptions {
    /// These come before the known names.
    pub columns: Vec<Mapping>,
    /// For times that name no zone. By default, UTC.
    pub timezone: Option<TimeZone>,
    /// For dates like `03/04/2024`. By default, whatever other dates in the file prove.
    pub date_order: Option<DateOrder>,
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
}

/// One row's text, under the columns that matter.
#[derive(Default)]
struct Cells {
    line: u64,
    texts: [String; Column::COUNT],
    fault: Option<String>,
}

impl Cells {
    fn start(&mut self, line: u64) {
        self.texts.iter_mut().for_each(String::clear);
        (self.line, self.fault) = (line, None);
    }

    fn put(&mut self, column: Column, text: &str) {
        self.texts[column as usize].push_str(text);
    }

    fn get(&self, column: Column) -> &str {
        &self.texts[column as usize]
    }
}

enum Source<R> {
    Table(Box<Table<R>>),
    Objects(Box<Objects<R>>),
}

impl<R: Read> Source<R> {
    fn open(sample: &str, input: R, options: &ReadOptions) -> Result<Self, ReadError> {
        if is_json_under_remark(sample) {
            let fault = "it is JSON, which has no comments or fences; remove them from its start";
            return Err(ReadError::File(fault.into()));
        }
        Ok(match sample.trim_start().starts_with(['{', '[']) {
            true => Self::Objects(Objects::open(sample, input, &options.columns).into()),
            false => Self::Table(Table::open(sample, input, &options.columns)?.into()),
        })
    }

    /// False at the end of the file.
    fn read(&mut self, cells: &mut Cells) -> Result<bool, ReadError> {
        match self {
            Self::Table(table) => table.read(cells),
            Self::Objects(objects) => objects.read(cells),
        }
    }
}

pub struct Reader<R> {
    source: Source<io::Chain<Cursor<Vec<u8>>, R>>,
    dates: Dates,
    cells: Cells,
    ready: VecDeque<Entry>,
    has_ended: bool,
}

impl<R: Read> Reader<R> {
    pub fn new(mut input: R, options: &ReadOptions) -> Result<Self, ReadError> {
        let mut start = Vec::new();
        (&mut input)
            .take(SAMPLE_BYTES as u64)
            .read_to_end(&mut start)?;
        if start.starts_with("\u{feff}".as_bytes()) {
            start.drain(..3);
        }
        let sample = text_of(&start)?.to_owned();

        let (mut cells, mut dates) = (Cells::default(), Dates::new(options));
        let mut ahead = Source::open(&sample, sample.as_bytes(), options)?;
        while let Ok(true) = ahead.read(&mut cells) {
            dates.learn_order(&cells);
        }
        Ok(Self {
            source: Source::open(&sample, Cursor::new(start).chain(input), options)?,
            dates,
            cells,
            ready: VecDeque::new(),
            has_ended: false,
        })
    }

    /// What each column is taken for. In JSON, the names that have been met so far.
    pub fn layout(&self) -> &Layout {
        match &self.source {
            Source::Table(table) => &table.layout,
            Source::Objects(objects) => &objects.layout,
        }
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = Result<Entry, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ready.is_empty() && !self.has_ended {
            let read = self.source.read(&mut self.cells);
            self.has_ended = !matches!(read, Ok(true));
            match read {
                Ok(true) => rows::of(&self.cells, &self.dates, &mut self.ready),
                Ok(false) => {}
                Err(error) => return Some(Err(error)),
            }
        }
        self.ready.pop_front().map(Ok)
    }
}

/// Taken for a table, each of its lines would be refused for a cause that is not the real one.
fn is_json_under_remark(sample: &str) -> bool {
    let is_remark = |line: &&str| ["//", "#", "```"].iter().any(|mark| line.starts_with(mark));
    let lines = sample.lines().map(str::trim);
    let mut lines = lines.filter(|line| !line.is_empty()).peekable();
    let is_json = |line: &str| line == "[" || line.starts_with('{') || line.starts_with("[{");
    lines.next_if(is_remark).is_some() && lines.find(|line| !is_remark(line)).is_some_and(is_json)
}

fn text_of(start: &[u8]) -> Result<&str, ReadError> {
    let fault = |fault: String| Err(ReadError::File(fault));
    if start.starts_with(b"PK\x03\x04") {
        return fault("it is a workbook or an archive; save the links as \"CSV UTF-8\"".into());
    }
    let text = start.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    // A full sample may end inside a character. UTF-16 has a NUL in each ASCII letter.
    let is_cut = start.len() + 3 >= SAMPLE_BYTES && start.len() - text.len() < 4;
    let bad = (text.len() < start.len() && !is_cut).then_some(text.len());
    match text.find('\0').or(bad) {
        Some(at) => fault(format!(
            "line {} {NOT_UTF8}",
            text[..at].matches('\n').count() + 1
        )),
        None if text.trim().is_empty() => fault("it is empty".into()),
        None => Ok(text),
    }
}
