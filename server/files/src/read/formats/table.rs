//! Delimited text: with a header or without, or a bare list of URLs.

use std::cmp::Reverse;
use std::io::{self, Read};
use std::sync::Arc;

use csv::{ByteRecord, ReaderBuilder, Terminator};

use super::{Format, Header, MOST_COLUMNS, Record};
use crate::read::input::{Input, NOT_UTF8};
use crate::read::{Column, Layout, MOST_ROW_BYTES, ReadError, ReadOptions, guess};
use crate::spreadsheet;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// No text has it, so each line is one cell and a URL keeps its commas.
const NO_DELIMITER: u8 = 0;
const SAMPLE_ROWS: usize = 200;

struct Table<'a> {
    header: Arc<Header>,
    csv: csv::Reader<Watched<'a>>,
    record: ByteRecord,
    delimiter: u8,
    /// Rows still to pass over: the header, and any titles above it.
    above: usize,
    /// Up to the last column that is named or mapped. A spreadsheet pads the header too, when a row
    /// is too long.
    width: usize,
    /// Our own files are never padded, so there a space and a quote are part of the text.
    is_ours: bool,
}

struct Shape {
    delimiter: u8,
    above: usize,
    header: Header,
}

pub fn open<'a>(sample: &str, input: Input<'a>, options: &ReadOptions) -> Box<dyn Format + 'a> {
    let Shape {
        delimiter,
        above,
        header,
    } = with_header(sample, options).unwrap_or_else(|| without_header(sample));
    let layout = Layout::by_names(
        &header.names[..header.names.len().min(MOST_COLUMNS)],
        options,
    );
    let last = layout
        .columns
        .iter()
        .rposition(|(name, to)| !name.is_empty() || to.is_some());
    Box::new(Table {
        header: header.into(),
        csv: records(sample, input, delimiter),
        record: ByteRecord::new(),
        delimiter,
        above,
        width: last.unwrap_or(0) + 1,
        is_ours: layout.has(Column::IsAlias),
    })
}

impl Format for Table<'_> {
    fn read(&mut self, record: &mut Record) -> Result<bool, ReadError> {
        loop {
            let first_line = self.csv.position().line();
            self.csv.get_mut().row_bytes = 0;
            match self.csv.read_byte_record(&mut self.record) {
                Ok(true) if is_empty_line(&self.record) => continue,
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(error) => return Err(ReadError::File(format!("line {first_line}: {error}"))),
            }
            if self.above > 0 {
                self.above -= 1;
                continue;
            }
            // Counted back from its end, since empty lines before a record are read as part of it.
            let is_unended = self.csv.get_ref().is_at_end;
            let breaks = memchr::memchr_iter(b'\n', self.record.as_slice()).count() as u64;
            record.start(
                self.csv.position().line() - breaks - u64::from(!is_unended),
                &self.header,
            );
            match self.fill(record, breaks, is_unended) {
                Ok(false) => continue,
                filled => record.fault = filled.err(),
            }
            return Ok(true);
        }
    }
}

impl Table<'_> {
    /// False for a row that is not meant as a link.
    fn fill(&self, record: &mut Record, breaks: u64, is_unended: bool) -> Result<bool, String> {
        let (names, count) = (&self.header.names, self.record.len());
        let (mut is_blank, mut is_header) = (true, true);
        for (place, cell) in self.record.iter().enumerate() {
            let cell = str::from_utf8(cell).map_err(|_| format!("it {NOT_UTF8}"))?;
            if breaks > 0 && self.has_swallowed_rows(cell) {
                let last = record.line + breaks - u64::from(is_unended && cell.ends_with('\n'));
                return Err(format!(
                    "a quote is not closed, so all up to line {last} is one row"
                ));
            }
            let cell = if self.is_ours && cell.starts_with(' ') {
                cell
            } else {
                unpadded(cell)
            };
            let text = cell.trim().trim_start_matches('\u{feff}');
            if place == 0 && count == 1 && text.starts_with('#') {
                return Ok(false);
            }
            is_blank &= text.is_empty();
            is_header &= names.get(place).is_none_or(|name| name == text);
            if place < self.width {
                record.cells.push_field(spreadsheet::without_mark(cell));
            } else if !text.is_empty() {
                let delimiter = char::from(self.delimiter);
                return Err(format!(
                    "it has more cells than there are columns; put quotes around text that contains {delimiter:?}"
                ));
            }
        }
        if is_unended && count < names.len() && !is_blank {
            let width = names.len();
            return Err(format!(
                "it has {count} of {width} cells, and the file ends there: was it cut short?"
            ));
        }
        Ok(!is_blank && !is_header)
    }

    /// A title may run over several lines, but not over lines that are links themselves.
    fn has_swallowed_rows(&self, cell: &str) -> bool {
        let delimiter = char::from(self.delimiter);
        let is_row = |line: &str| {
            (line.contains(delimiter) || self.header.names.len() == 1)
                && line
                    .split(delimiter)
                    .any(|cell| guess::is_url(cell.trim_matches([' ', '"'])))
        };
        cell.lines().skip(1).any(is_row)
    }
}

/// The parser passes over an empty line that ends with LF, but not one that ends with CRLF.
fn is_empty_line(record: &ByteRecord) -> bool {
    record.len() == 1 && record.as_slice() == b"\r"
}

/// Without the rest of a CRLF, or the quotes that `a, "b"` leaves in its second cell.
fn unpadded(cell: &str) -> &str {
    let cell = cell.strip_suffix('\r').unwrap_or(cell);
    let quoted = cell
        .strip_prefix(" \"")
        .and_then(|rest| rest.strip_suffix('"'));
    quoted.filter(|text| !text.contains('"')).unwrap_or(cell)
}

/// The row that names the most columns, among those above the first URL.
fn with_header(sample: &str, options: &ReadOptions) -> Option<Shape> {
    let candidates = DELIMITERS.into_iter().flat_map(|delimiter| {
        let rows = first_rows(sample, delimiter).into_iter().take(30);
        let rows = rows.take_while(|row| !row.iter().any(|cell| guess::is_url(cell)));
        rows.zip(1..).filter_map(move |(names, above)| {
            let layout = Layout::by_names(&names[..names.len().min(MOST_COLUMNS)], options);
            let rank = (layout.known(), names.len(), above);
            let delimiter = if names.len() == 1 {
                NO_DELIMITER
            } else {
                delimiter
            };
            let header = Header::fixed(names);
            layout.has(Column::Url).then_some((
                rank,
                Shape {
                    delimiter,
                    above,
                    header,
                },
            ))
        })
    });
    candidates
        .min_by_key(|(rank, _)| Reverse(*rank))
        .map(|(_, shape)| shape)
}

/// Or with one that names no column that we know.
fn without_header(sample: &str) -> Shape {
    let numbered = |width| Header {
        is_made_up: true,
        ..Header::fixed((1..=width).map(|number| format!("column {number}")))
    };
    let has_url = |row: &Vec<String>| row.iter().any(|cell| guess::is_url(cell));
    // A delimiter cuts most rows into the same number of cells.
    let split = |delimiter| {
        let rows = first_rows(sample, delimiter);
        let mut widths = Vec::from_iter(rows.iter().filter(|row| has_url(row)).map(Vec::len));
        widths.sort_unstable();
        let width = *widths.get(widths.len().saturating_sub(1) / 2)?;
        (width > 1).then_some((width, delimiter, rows))
    };
    let widest = DELIMITERS
        .into_iter()
        .filter_map(split)
        .max_by_key(|(width, ..)| *width);
    let Some((width, delimiter, rows)) = widest else {
        return Shape {
            delimiter: NO_DELIMITER,
            above: 0,
            header: numbered(1),
        };
    };
    let above = rows.iter().take_while(|row| !has_url(row)).count();
    let filled = |row: &Vec<String>| row.iter().filter(|cell| !cell.is_empty()).count();
    let titles = rows[..above]
        .iter()
        .take_while(|row| filled(row) <= 1)
        .count();
    match rows[..above].iter().rposition(|row| filled(row) >= width) {
        Some(place) => Shape {
            delimiter,
            above: place + 1,
            header: Header::fixed(&rows[place]),
        },
        None => Shape {
            delimiter,
            above: titles,
            header: numbered(width),
        },
    }
}

fn first_rows(sample: &str, delimiter: u8) -> Vec<Vec<String>> {
    let records = records(sample, Box::new(sample.as_bytes()), delimiter).into_records();
    let cells = |record: csv::StringRecord| {
        Vec::from_iter(record.iter().map(|cell| unpadded(cell).trim().to_owned()))
    };
    records
        .map_while(Result::ok)
        .filter(|record| !is_empty_line(record.as_byte_record()))
        .take(SAMPLE_ROWS)
        .map(cells)
        .collect()
}

fn records<'a>(sample: &str, input: Input<'a>, delimiter: u8) -> csv::Reader<Watched<'a>> {
    let watched = Watched {
        input,
        has_bare_returns: sample.matches('\r').count() > 2 * sample.matches('\n').count(),
        row_bytes: 0,
        is_at_end: false,
    };
    ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        // With one byte to end a record, its line is known exactly.
        .terminator(Terminator::Any(b'\n'))
        .from_reader(watched)
}

/// Stands between the file and the CSV parser, which would hold a row of any size.
struct Watched<'a> {
    input: Input<'a>,
    /// Lines end as on the old Mac OS, which some spreadsheets still write.
    has_bare_returns: bool,
    row_bytes: usize,
    is_at_end: bool,
}

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.row_bytes > MOST_ROW_BYTES {
            return Err(io::Error::other(
                "the row is longer than 1 MiB; is a quote not closed?",
            ));
        }
        let count = self.input.read(buffer)?;
        (self.row_bytes, self.is_at_end) = (self.row_bytes + count, count == 0);
        if self.has_bare_returns {
            let returns = buffer[..count].iter_mut().filter(|byte| **byte == b'\r');
            returns.for_each(|byte| *byte = b'\n');
        }
        Ok(count)
    }
}
