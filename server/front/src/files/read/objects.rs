//! JSON: an object a line, or a document with a list of objects, as an API answers.

use std::io::{BufRead, BufReader, Read};

use hopwire_base::json;
use serde_json::{Map, Value};

use super::{Cells, Column, Layout, MOST_ROW_BYTES, Mapping, NOT_UTF8, ReadError};

const MOST_NAMES: usize = 200;

type Object = Map<String, Value>;

pub(super) struct Objects<R> {
    pub layout: Layout,
    input: BufReader<R>,
    mappings: Vec<Mapping>,
    /// The columns of each set of names so far. A file has few.
    layouts: Vec<Layout>,
    /// None for JSON Lines, where a broken line leaves the next one readable.
    document: Option<Document>,
    line: u64,
    text: Vec<u8>,
}

/// A place in a document, which may be too large to hold.
#[derive(Default)]
struct Document {
    /// The brackets that are open.
    open: Vec<u8>,
    /// Whether the outermost objects are the links, rather than those in a list.
    is_bare: bool,
    is_in_string: bool,
    is_escaped: bool,
    has_links: bool,
}

impl<R: Read> Objects<R> {
    pub fn open(sample: &str, input: R, mappings: &[Mapping]) -> Self {
        let is_link = |object: Object| {
            let mut columns = std::iter::zip(layout_of(&object, mappings).columns, object.values());
            columns.any(|((_, column), value)| column == Some(Column::Url) && value.is_string())
        };
        let is_line = |line: &str| serde_json::from_str(line).is_ok_and(is_link);
        let mut lines = sample
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty());
        let first = lines.next().unwrap_or_default();
        // A broken first line must not be taken for the start of a document's list.
        let opens_list = first.contains('[') && !first.ends_with('}');
        let is_lines = is_line(first) || !opens_list && lines.next().is_some_and(is_line);
        let mut values = serde_json::Deserializer::from_str(sample).into_iter();
        let document = (!is_lines).then(|| Document {
            is_bare: values.next().is_some_and(|first| first.is_ok_and(is_link)),
            ..Document::default()
        });
        Self {
            layout: Layout::default(),
            input: BufReader::new(input),
            mappings: mappings.into(),
            layouts: Vec::new(),
            document,
            line: 1,
            text: Vec::new(),
        }
    }

    pub fn read(&mut self, cells: &mut Cells) -> Result<bool, ReadError> {
        let line = match self.document {
            Some(_) => self.next_in_document()?,
            None => self.next_line()?,
        };
        let Some(line) = line else {
            return Ok(false);
        };
        cells.start(line);
        match str::from_utf8(&self.text).map(serde_json::from_str) {
            Ok(Ok(object)) => self.fill(&object, cells),
            Ok(Err(error)) => {
                let cause = json::without_position(&error);
                cells.fault = Some(format!("it is not a JSON object: {cause}"));
            }
            Err(_) => cells.fault = Some(format!("it {NOT_UTF8}")),
        }
        Ok(true)
    }

    fn fill(&mut self, object: &Object, cells: &mut Cells) {
        let fits = |layout: &Layout| {
            layout
                .columns
                .iter()
                .map(|(name, _)| name)
                .eq(object.keys())
        };
        let known = self.layouts.iter().position(fits).unwrap_or_else(|| {
            let layout = layout_of(object, &self.mappings);
            for column in &layout.columns {
                if self.layout.columns.len() < MOST_NAMES && !self.layout.columns.contains(column) {
                    self.layout.columns.push(column.clone());
                }
            }
            self.layouts.truncate(MOST_NAMES);
            self.layouts.push(layout);
            self.layouts.len() - 1
        });
        for ((_, column), value) in self.layouts[known].columns.iter().zip(object.values()) {
            match (*column, value) {
                (None, _) | (_, Value::Null) => {}
                (Some(column), Value::String(text)) => cells.put(column, text),
                (Some(column), value) => cells.put(column, &value.to_string()),
            }
        }
    }

    /// Leaves the line in `text`, and returns its number.
    fn next_line(&mut self) -> Result<Option<u64>, ReadError> {
        loop {
            self.text.clear();
            let mut input = (&mut self.input).take(MOST_ROW_BYTES as u64);
            match input.read_until(b'\n', &mut self.text)? {
                0 => return Ok(None),
                MOST_ROW_BYTES => return Err(too_long(self.line)),
                _ => self.line += 1,
            }
            if !self.text.trim_ascii().is_empty() {
                return Ok(Some(self.line - 1));
            }
        }
    }

    /// Likewise the next object that stands in a list.
    fn next_in_document(&mut self) -> Result<Option<u64>, ReadError> {
        let place = self.document.as_mut().expect("it is a document");
        // The depth and the line at which the object began.
        let mut began = None;
        self.text.clear();
        for byte in (&mut self.input).bytes() {
            let (byte, depth) = (byte?, place.open.len());
            self.line += u64::from(byte == b'\n');
            let is_wanted = place.is_bare || place.open.last() == Some(&b'[');
            place.pass(byte);
            if began.is_none() && is_wanted && byte == b'{' && !place.is_in_string {
                began = Some((depth, self.line));
            }
            if self.text.len().max(depth) == MOST_ROW_BYTES {
                return Err(too_long(self.line));
            }
            if let Some((depth, line)) = began {
                self.text.push(byte);
                if place.open.len() == depth {
                    place.has_links = true;
                    return Ok(Some(line));
                }
            }
        }
        let fault = match () {
            () if !place.open.is_empty() => {
                "the JSON ends before its brackets close: was it cut short?"
            }
            () if !place.has_links => "the JSON has no list of objects, and no object with a `url`",
            () => return Ok(None),
        };
        Err(ReadError::File(fault.into()))
    }
}

impl Document {
    fn pass(&mut self, byte: u8) {
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'\\' => self.is_escaped = self.is_in_string,
            b'"' => self.is_in_string = !self.is_in_string,
            _ if self.is_in_string => {}
            b'{' | b'[' => self.open.push(byte),
            b'}' | b']' => drop(self.open.pop()),
            _ => {}
        }
    }
}

fn layout_of(object: &Object, mappings: &[Mapping]) -> Layout {
    Layout::named(&Vec::from_iter(object.keys().cloned()), mappings)
}

fn too_long(line: u64) -> ReadError {
    ReadError::File(format!("line {line}: the object is longer than 1 MiB"))
}
