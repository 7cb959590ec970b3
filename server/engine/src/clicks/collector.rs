//! Classifies the workers' buffers, and writes them to the spool as numbered batches.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use hopwire_base::thread::Thread;
use hopwire_base::{Tasks, leak, memory, priority, random};
use hopwire_core::clicks::{Batch, BatchId, Buffer, Classifier, Clicks};
use hopwire_core::code::Secret;
use parking_lot::Mutex;

use super::Counters;
use super::countries::Countries;
use super::spool::Spool;

/// At most 80 MB, and five seconds of one core's clicks, for when the disk stalls. Each worker
/// adds a place, so that they can all hand over at once.
const WAITING_BUFFERS: usize = 128;
/// From here on, workers give up names to save clicks. Varied user agents fill some 60 buffers a
/// second at 50,000 clicks a second, so a stall of a second loses no name.
const WAITING_WHEN_BEHIND: usize = 64;
/// Workers hand over at the same tick. Their buffers share a batch while it is small, since even
/// a file with one click takes a block of the disk.
const SHARE_WITHIN: Duration = Duration::from_millis(10);
const NAMES_IN_A_SMALL_BATCH: usize = 256;

pub struct Collector {
    /// `None` asks for a stop, behind the buffers that are waiting.
    full: SyncSender<Option<Buffer>>,
    spare: &'static Mutex<Vec<Buffer>>,
    waiting: &'static AtomicUsize,
    behind_from: usize,
    counters: &'static Counters,
    thread: Thread,
}

impl Collector {
    pub fn start(
        tasks: &'static Tasks,
        secret: &Secret,
        countries: Option<Countries>,
        spool: &'static Spool,
        counters: &'static Counters,
        workers: usize,
    ) -> Self {
        let (full, buffers) = sync_channel(memory::scaled(WAITING_BUFFERS) + workers);
        let spare = leak(Mutex::new(Vec::new()));
        let waiting = leak(AtomicUsize::new(0));
        let work = Work {
            classifier: Classifier::new(secret),
            countries,
            // A stream of its own for each start, so that no number is ever used twice.
            batch: Batch {
                id: BatchId {
                    stream: u64::from_le_bytes(random()),
                    number: 0,
                },
                clicks: Clicks::default(),
            },
            spool,
            counters,
            spare,
            most_spare: 2 * workers,
        };
        let thread = Thread::start(tasks, "click collector", move |_| {
            work.run(&buffers, waiting)
        });
        let behind_from = memory::scaled(WAITING_WHEN_BEHIND) + workers;
        Self {
            full,
            spare,
            waiting,
            behind_from,
            counters,
            thread,
        }
    }

    pub fn is_behind(&self) -> bool {
        self.waiting.load(Relaxed) >= self.behind_from
    }

    /// Takes a worker's buffer, and leaves an empty one in its place.
    #[cold]
    pub fn exchange(&self, buffer: &mut Buffer) {
        let empty = self
            .spare
            .try_lock()
            .and_then(|mut spare| spare.pop())
            .unwrap_or_default();
        let clicks = buffer.len();
        self.waiting.fetch_add(1, Relaxed);
        if self
            .full
            .try_send(Some(std::mem::replace(buffer, empty)))
            .is_err()
        {
            self.waiting.fetch_sub(1, Relaxed);
            self.counters
                .lose(clicks, "they come faster than the spool takes them");
        }
    }

    pub async fn stop(&self) {
        // An error means that the thread has ended already.
        let _ = tokio::task::block_in_place(|| self.full.send(None));
        self.thread.stop().await;
    }
}

struct Work {
    classifier: Classifier,
    countries: Option<Countries>,
    batch: Batch,
    spool: &'static Spool,
    counters: &'static Counters,
    spare: &'static Mutex<Vec<Buffer>>,
    most_spare: usize,
}

impl Work {
    fn run(mut self, buffers: &Receiver<Option<Buffer>>, waiting: &AtomicUsize) {
        loop {
            let patience = if self.batch.clicks.list.is_empty() {
                Duration::MAX
            } else {
                SHARE_WITHIN
            };
            match buffers.recv_timeout(patience) {
                Ok(Some(buffer)) => {
                    priority::keep_core(waiting.fetch_sub(1, Relaxed) > 1);
                    self.take(buffer);
                }
                Err(RecvTimeoutError::Timeout) => self.write(),
                Ok(None) | Err(RecvTimeoutError::Disconnected) => return self.write(),
            }
        }
    }

    fn take(&mut self, mut buffer: Buffer) {
        if self.batch.clicks.list.len() + buffer.len() > Buffer::MOST_CLICKS {
            self.write();
        }
        let locate = |address| self.countries.as_mut()?.locate(address);
        self.classifier
            .classify(&buffer, locate, &mut self.batch.clicks);
        if buffer.is_full() || self.batch.clicks.names.texts().len() > NAMES_IN_A_SMALL_BATCH {
            self.write();
        }
        buffer.clear();
        let mut spare = self.spare.lock();
        if spare.len() < self.most_spare {
            spare.push(buffer);
        }
    }

    fn write(&mut self) {
        let clicks = self.batch.clicks.list.len();
        if clicks == 0 {
            return;
        }
        match self.spool.push(&self.batch) {
            Ok(()) => {
                self.counters.spooled.fetch_add(clicks as u64, Relaxed);
                self.batch.id.number += 1;
            }
            Err(error) => self.counters.lose(clicks, error),
        }
        self.batch.clicks.clear();
    }
}
