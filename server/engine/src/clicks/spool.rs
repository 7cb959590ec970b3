//! Batches on local disk, a file each, until the store or Kafka has them.
//!
//! Files are not synced: they outlive the process, which is what is promised. One that a power cut
//! tears fails its checksum.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::Result;
use hopwire_base::priority;
use hopwire_core::clicks::{Batch, BatchId};
use parking_lot::Mutex;

use super::Counters;

/// The least that a file takes on most file systems.
const BLOCK_BYTES: u64 = 4_096;

pub struct Spool {
    folder: PathBuf,
    most_bytes: u64,
    files: Mutex<Files>,
}

#[derive(Default)]
struct Files {
    /// Oldest first within each stream, with the room that each takes.
    queue: VecDeque<(BatchId, u64)>,
    bytes: u64,
}

impl Files {
    fn push(&mut self, id: BatchId, length: u64) {
        let bytes = length.next_multiple_of(BLOCK_BYTES);
        self.queue.push_back((id, bytes));
        self.bytes += bytes;
    }
}

impl Spool {
    /// Takes over what earlier processes left in `folder`.
    pub fn open(folder: &Path, most_bytes: u64) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        let mut files = Files::default();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            if let Some(id) = entry.file_name().to_str().and_then(parse_name) {
                files.push(id, entry.metadata()?.len());
            }
        }
        files.queue.make_contiguous().sort_unstable();
        Ok(Self {
            folder: folder.to_owned(),
            most_bytes,
            files: files.into(),
        })
    }

    pub fn bytes(&self) -> u64 {
        self.files.lock().bytes
    }

    pub fn push(&self, batch: &Batch) -> Result<()> {
        let (path, bytes) = (self.path(batch.id), batch.to_bytes());
        priority::yield_if_due();
        let has_room = self.bytes() + bytes.len() as u64 <= self.most_bytes;
        anyhow::ensure!(
            has_room,
            "the spool is full; --click-spool-size sets its size"
        );
        fs::write(&path, &bytes).inspect_err(|_| drop(fs::remove_file(&path)))?;
        self.files.lock().push(batch.id, bytes.len() as u64);
        Ok(())
    }

    /// The first sound batch from `place` on. Moves `place` past it.
    pub fn next(&self, place: &mut usize, counters: &Counters) -> Option<Batch> {
        loop {
            let (id, _) = self.files.lock().queue.get(*place).copied()?;
            let path = self.path(id);
            let bytes = match fs::read(&path) {
                Ok(bytes) => bytes,
                Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
                // Too many open files, say. A later try may do better.
                Err(error) => {
                    tracing::warn!("cannot read {}: {error}", path.display());
                    return None;
                }
            };
            *place += 1;
            match Batch::from_bytes(id, &bytes) {
                Ok(batch) => return Some(batch),
                Err(error) => counters.skip(&path.to_string_lossy(), error),
            }
        }
    }

    /// Removes the first `count` batches.
    pub fn remove(&self, count: usize) {
        for _ in 0..count {
            let mut files = self.files.lock();
            let (id, bytes) = files.queue.pop_front().expect("it was read from the queue");
            files.bytes -= bytes;
            drop(files);
            // A file that stays is sent again after a restart, and then counts for nothing.
            let _ = fs::remove_file(self.path(id));
        }
    }

    fn path(&self, BatchId { stream, number }: BatchId) -> PathBuf {
        self.folder.join(format!("{stream:016x}-{number}"))
    }
}

fn parse_name(name: &str) -> Option<BatchId> {
    let (stream, number) = name.split_once('-')?;
    Some(BatchId {
        stream: u64::from_str_radix(stream, 16).ok()?,
        number: number.parse().ok()?,
    })
}
