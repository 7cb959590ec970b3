//! Cuts a file into the batches that cost the store least.
//!
//! The store has an index by code and one by date. A batch in the file's order, which is usually
//! by date, rewrites a page of the first for each row, and one in the order of codes does that to
//! the second. So a chunk of the file is sorted by code, and a batch touches a small part of each.

use std::sync::mpsc::{Receiver, SyncSender};

use ahash::HashSet;
use hopwire_base::json;
use hopwire_core::Code;
use hopwire_core::link::Row;
use hopwire_files::{Entry, Reader};
use hopwire_store::sorter::{Line, Sorter};
use xxhash_rust::xxh3::xxh3_64;

const BATCH_BYTES: usize = 2 << 20;
/// Among ten million links, a batch then touches about as many pages of one index as of the other.
const MOST_CHUNK_ROWS: usize = 320_000;

pub struct Batch {
    /// In the file's order. The text of a row is its target, if that is kept.
    pub lines: Vec<Line>,
    /// Hashes of its codes.
    pub codes: HashSet<u64>,
    pub body: Vec<u8>,
}

#[derive(Clone, Copy)]
pub struct Batcher {
    pub rows: usize,
    /// A dry run stores nothing, so the server sees that two rows clash only if one batch has both.
    /// The whole file is then one chunk.
    pub is_dry_run: bool,
    pub keeps_urls: bool,
}

impl Batcher {
    /// A fault in the file ends it, after the rows before it have been handed on.
    pub fn read(self, reader: &mut Reader<'_>, chunks: SyncSender<Sorter>) -> anyhow::Result<()> {
        let (mut fault, mut done) = (None, 0);
        let entries = reader.map_while(|entry| entry.map_err(|error| fault = Some(error)).ok());
        let mut lines = entries
            .zip(0..)
            .map(|(entry, place)| self.line(entry, place));
        loop {
            // Chunks start small, so that the server has work at once.
            let size = match self.is_dry_run {
                true => usize::MAX,
                false => done.clamp(self.rows, MOST_CHUNK_ROWS),
            };
            let mut chunk = Sorter::new()?;
            let count = chunk.extend(lines.by_ref().take(size))?;
            done += count;
            if chunks.send(chunk).is_err() || count < size {
                return fault.map_or(Ok(()), |fault| Err(fault.into()));
            }
        }
    }

    pub fn sort(self, chunks: Receiver<Sorter>, batches: SyncSender<Batch>) -> anyhow::Result<()> {
        for chunk in chunks {
            let (mut lines, mut bytes) = (Vec::<Line>::new(), 0);
            chunk.drain(|line| {
                if lines.len() == self.rows || bytes >= BATCH_BYTES {
                    // Rows with one key stay together, unless they fill a batch.
                    let other = lines.iter().rposition(|other| other.key != line.key);
                    let rest = lines.split_off(other.map_or(lines.len(), |last| last + 1));
                    bytes = rest.iter().map(|line| line.text.len()).sum();
                    batches.send(self.batch(std::mem::replace(&mut lines, rest))?)?;
                }
                bytes += line.text.len();
                lines.push(line);
                Ok(())
            })?;
            if !lines.is_empty() {
                batches.send(self.batch(lines)?)?;
            }
        }
        Ok(())
    }

    fn line(self, Entry { line, row }: Entry, place: i64) -> Line {
        let key = row.as_ref().ok().and_then(|row| match &row.code {
            Some(code) => Some(Code::adopt(code).ok()?.as_str().into()),
            // Equal rows without a code get the same one.
            None => self.is_dry_run.then(|| row.url.clone()),
        });
        Line {
            key: key.unwrap_or_default(),
            place,
            number: line as i64,
            is_fault: row.is_err(),
            text: row.map_or_else(|cause| cause, |row| json::to_string(&row)),
        }
    }

    fn batch(self, mut lines: Vec<Line>) -> serde_json::Result<Batch> {
        lines.sort_unstable_by_key(|line| line.place);
        let mut body =
            Vec::with_capacity(lines.iter().map(|line| line.text.len() + 1).sum::<usize>() + 16);
        body.extend(br#"{"links":["#);
        let mut codes = HashSet::default();
        for line in lines.iter_mut().filter(|line| !line.is_fault) {
            let key = std::mem::take(&mut line.key);
            let row = std::mem::take(&mut line.text);
            codes.extend((!key.is_empty()).then(|| xxh3_64(key.as_bytes())));
            body.extend(row.as_bytes());
            body.push(b',');
            if self.keeps_urls {
                line.text = serde_json::from_str::<Row>(&row)?.url;
            }
        }
        body.pop_if(|last| *last == b',');
        body.extend(b"]}");
        Ok(Batch { lines, codes, body })
    }
}
