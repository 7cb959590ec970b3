//! Each format cuts its text into records. None knows what a column means.

mod json_shape;
pub mod nginx;
pub mod objects;
pub mod redirects;
pub mod sql;
pub mod table;
mod tokens;
pub mod workbook;

use std::sync::{Arc, OnceLock};

use csv::StringRecord;

use super::{Layout, ReadError, ReadOptions, Source};

/// Judging columns costs their number squared.
const MOST_COLUMNS: usize = 500;

pub trait Format: Send {
    /// False at the end of the file.
    fn read(&mut self, record: &mut Record) -> Result<bool, ReadError>;
}

#[derive(Default)]
pub struct Header {
    pub names: Vec<String>,
    /// The file has none, and these only number its columns.
    pub is_made_up: bool,
    /// Every record of the file has this one.
    pub is_fixed: bool,
    /// Set if the format itself tells the product.
    pub source: Option<&'static Source>,
    layout: OnceLock<Layout>,
}

impl Header {
    fn fixed(names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self {
            names: names.into_iter().map(Into::into).collect(),
            is_fixed: true,
            ..Self::default()
        }
    }
}

#[derive(Default)]
pub struct Record {
    pub line: u64,
    pub header: Arc<Header>,
    pub cells: StringRecord,
    /// Why it is no link, whatever its columns mean.
    pub fault: Option<String>,
}

impl Record {
    fn start(&mut self, line: u64, header: &Arc<Header>) {
        self.cells.clear();
        (self.line, self.header, self.fault) = (line, header.clone(), None);
    }

    /// The first record of each header settles it, by `rows`, and adds it to `shown`.
    pub fn layout(
        &self,
        rows: &[&Self],
        options: &ReadOptions,
        shown: &mut Layout,
    ) -> Result<&Layout, ReadError> {
        if let Some(layout) = self.header.layout.get() {
            return Ok(layout);
        }
        if self.header.names.len() > MOST_COLUMNS {
            let fault = format!("line {}: it has over {MOST_COLUMNS} columns", self.line);
            return Err(ReadError::File(fault));
        }
        let layout = Layout::settle(&self.header, rows, options)?;
        shown.add(&layout);
        Ok(self.header.layout.get_or_init(|| layout))
    }
}

/// The lines that are neither empty nor comments.
fn statements(sample: &str) -> impl Iterator<Item = &str> + Clone {
    let lines = sample.lines().map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#'))
}

fn most_are(lines: impl Iterator<Item: AsRef<str>>, is: impl Fn(&str) -> bool) -> bool {
    let votes = lines
        .take(200)
        .map(|line| if is(line.as_ref()) { 1 } else { -1 });
    votes.sum::<i32>() > 0
}
