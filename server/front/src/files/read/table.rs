//! Delimited text: with a header or without, or a bare list of URLs.

use std::io::{self, Read};

use csv::{ByteRecord, ReaderBuilder, Terminator};

use super::guess::{self, Kind};
use super::{Cells, Column, Layout, MOST_ROW_BYTES, Mapping, NOT_UTF8, ReadError};
use crate::files::spreadsheet;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// No text has it, so each line is one cell and a URL keeps its commas.
const NO_DELIMITER: u8 = 0;
const SAMPLE_ROWS: usize = 200;

pub(super) struct Table<R> {
    pub layout: Layout,
    csv: csv::Reader<Watched<R>>,
    record: ByteRecord,
    delimiter: u8,
    /// Rows still to pass over: the header, and any titles above it.
    above: usize,
}

struct Shape {
    delimiter: u8,
    above: usize,
    layout: Layout,
}

impl<R: Read> Table<R> {
    pub fn open(sample: &str, input: R, mappings: &[Mapping]) -> Result<Self, ReadError> {
        let shape = match with_header(sample, mappings) {
            Some(shape) => shape,
            None => without_header(sample, mappings),
        };
        let Shape {
            delimiter,
            above,
            layout,
        } = shape.map_err(ReadError::File)?;
        let names = Vec::from_iter(layout.columns.iter().map(|(name, _)| name.clone()));
        if let Some(lost) = mappings
            .iter()
            .find(|mapping| mapping.place_in(&names).is_none())
        {
            let (name, names) = (&lost.from, names.join(", "));
            return Err(ReadError::File(format!(
                "it has no column `{name}`, only: {names}"
            )));
        }
        Ok(Self {
            csv: records(sample, input, delimiter),
            record: ByteRecord::new(),
            layout,
            delimiter,
            above,
        })
    }

    pub fn read(&mut self, cells: &mut Cells) -> Result<bool, ReadError> {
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
            cells.start(self.csv.position().line() - breaks - u64::from(!is_unended));
            match self.fill(cells, breaks, is_unended) {
                Ok(false) => continue,
                filled => cells.fault = filled.err(),
            }
            return Ok(true);
        }
    }

    /// False for a row that is not meant as a link.
    fn fill(&self, cells: &mut Cells, breaks: u64, is_unended: bool) -> Result<bool, String> {
        let (columns, count) = (&self.layout.columns, self.record.len());
        let (mut is_blank, mut is_header) = (true, true);
        for (place, cell) in self.record.iter().enumerate() {
            let cell = str::from_utf8(cell).map_err(|_| format!("it {NOT_UTF8}"))?;
            if breaks > 0 && self.has_swallowed_rows(cell) {
                let last = cells.line + breaks - u64::from(is_unended && cell.ends_with('\n'));
                return Err(format!(
                    "a quote is not closed, so all up to line {last} is one row"
                ));
            }
            let (cell, column) = (self.unpadded(cell), columns.get(place));
            let text = cell.trim().trim_start_matches('\u{feff}');
            if place == 0 && count == 1 && text.starts_with('#') {
                return Ok(false);
            }
            is_blank &= text.is_empty();
            is_header &= column.is_none_or(|(name, _)| name == text);
            match column {
                Some((_, Some(column))) => cells.put(*column, spreadsheet::without_mark(cell)),
                // A spreadsheet pads the header too, when a row is too long.
                Some((name, None)) if !name.is_empty() || place == 0 => {}
                _ if text.is_empty()
                    || columns.iter().skip(place).any(|(name, _)| !name.is_empty()) => {}
                _ => {
                    let delimiter = char::from(self.delimiter);
                    return Err(format!(
                        "it has more cells than there are columns; put quotes around text that contains {delimiter:?}"
                    ));
                }
            }
        }
        if is_unended && count < columns.len() && !is_blank {
            let width = columns.len();
            return Err(format!(
                "it has {count} of {width} cells, and the file ends there: was it cut short?"
            ));
        }
        Ok(!is_blank && !is_header)
    }

    /// Our own files are never padded, so there a space and a quote are part of the text.
    fn unpadded<'a>(&self, cell: &'a str) -> &'a str {
        match cell.starts_with(' ') && self.layout.has(Column::IsAlias) {
            true => cell,
            false => unpadded(cell),
        }
    }

    /// A title may run over several lines, but not over lines that are links themselves.
    fn has_swallowed_rows(&self, cell: &str) -> bool {
        let delimiter = char::from(self.delimiter);
        let is_row = |line: &str| {
            (line.contains(delimiter) || self.layout.columns.len() == 1)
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
fn with_header(sample: &str, mappings: &[Mapping]) -> Option<Result<Shape, String>> {
    let candidates = DELIMITERS.into_iter().flat_map(|delimiter| {
        let rows = first_rows(sample, delimiter).into_iter().take(30);
        let rows = rows.take_while(|row| !row.iter().any(|cell| guess::is_url(cell)));
        rows.enumerate().map(move |(index, names)| Shape {
            delimiter,
            above: index + 1,
            layout: Layout::named(&names, mappings),
        })
    });
    let mut shape =
        (candidates.filter(|shape| shape.layout.has(Column::Url))).min_by_key(|shape| {
            std::cmp::Reverse((
                shape.layout.known(),
                shape.layout.columns.len(),
                shape.above,
            ))
        })?;
    let columns = &shape.layout.columns;
    if columns.len() == 1 {
        shape.delimiter = NO_DELIMITER;
    }
    if shape.layout.has(Column::Code) || shape.layout.has(Column::ShortUrl) {
        return Some(Ok(shape));
    }
    // To give these rows new codes would break every short link that is already in print.
    let rows = &first_rows(sample, shape.delimiter)[shape.above..];
    let names = Vec::from_iter(columns.iter().map(|(name, _)| name.clone()));
    let is_mapped =
        |place| (mappings.iter()).any(|mapping| mapping.place_in(&names) == Some(place));
    let unread =
        (0..columns.len()).filter(|&place| columns[place].1.is_none() && !is_mapped(place));
    let doubt = unread
        .into_iter()
        .find_map(|place| match guess::kind_at(rows, place) {
            Kind::Code => Some((place, "code")),
            Kind::Url => Some((place, "short_url")),
            _ => None,
        });
    Some(match doubt {
        None => Ok(shape),
        Some((place, field)) => {
            let (name, number) = (&names[place], place + 1);
            Err(format!(
                "no column is known to hold the codes, but `{name}` might; use --column {number}={field}, \
                 or --column {number}=ignore to give the links new codes"
            ))
        }
    })
}

fn without_header(sample: &str, mappings: &[Mapping]) -> Result<Shape, String> {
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
    let Some((width, delimiter, mut rows)) = widest else {
        let layout = Layout {
            columns: vec![("column 1".into(), Some(Column::Url))],
            is_guessed: true,
        };
        let (delimiter, above) = (NO_DELIMITER, 0);
        return Ok(Shape {
            delimiter,
            above,
            layout,
        });
    };
    let above = rows.iter().take_while(|row| !has_url(row)).count();
    let filled = |row: &Vec<String>| row.iter().filter(|cell| !cell.is_empty()).count();
    let titles = rows[..above]
        .iter()
        .take_while(|row| filled(row) <= 1)
        .count();
    let is_header = |row: &&Vec<String>| filled(row) >= width;
    if let Some(names) = rows[..above].iter().rfind(is_header) {
        let names = names.join(", ");
        return Err(format!(
            "no column is known to hold the targets; name one with --column NAME=url. It has: {names}"
        ));
    }
    rows.retain(has_url);
    let layout = guess::layout(&rows, width, mappings)?;
    if !layout.has(Column::Url) {
        return Err("no column holds URLs; name one with --column NUMBER=url".into());
    }
    Ok(Shape {
        delimiter,
        above: titles,
        layout,
    })
}

fn first_rows(sample: &str, delimiter: u8) -> Vec<Vec<String>> {
    let records = records(sample, sample.as_bytes(), delimiter).into_records();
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

fn records<R: Read>(sample: &str, input: R, delimiter: u8) -> csv::Reader<Watched<R>> {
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
struct Watched<R> {
    input: R,
    /// Lines end as on the old Mac OS, which some spreadsheets still write.
    has_bare_returns: bool,
    row_bytes: usize,
    is_at_end: bool,
}

impl<R: Read> Read for Watched<R> {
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
