//! A worker's end of the statistics. It takes no lock for a click, and never waits.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use hopwire_core::clicks::{Buffer, Visit};
use jiff::Timestamp;

use super::Clicks;
use super::collector::Collector;

/// With a worker's tick on top, this is what `kill -9` can lose.
const HAND_OVER_EVERY: Duration = Duration::from_millis(350);

pub struct Recorder {
    collector: &'static Collector,
    buffer: RefCell<Buffer>,
    unix_second: Cell<i64>,
    hand_over_at: Cell<Instant>,
}

impl Recorder {
    /// None when statistics are off.
    pub fn new(clicks: &'static Clicks) -> Option<Self> {
        clicks.is_counting.then(|| Self {
            collector: &clicks.collector,
            buffer: RefCell::default(),
            unix_second: Timestamp::now().as_second().into(),
            hand_over_at: Instant::now().into(),
        })
    }

    /// The time of a click, as of the last tick.
    #[inline]
    pub fn unix_second(&self) -> i64 {
        self.unix_second.get()
    }

    #[inline]
    pub fn record(&self, visit: &Visit<'_>) {
        let mut buffer = self.buffer.borrow_mut();
        buffer.record(visit);
        // In a flood of new user agents or referrers, it is better to lose names than clicks.
        if buffer.is_full() && !(buffer.has_room_for_a_click() && self.collector.is_behind()) {
            self.collector.exchange(&mut buffer);
        }
    }

    /// Call it several times a second.
    pub fn tick(&self) {
        self.unix_second.set(Timestamp::now().as_second());
        if self.hand_over_at.get() <= Instant::now() {
            self.hand_over();
        }
    }

    pub fn hand_over(&self) {
        self.hand_over_at.set(Instant::now() + HAND_OVER_EVERY);
        let mut buffer = self.buffer.borrow_mut();
        if !buffer.is_empty() {
            self.collector.exchange(&mut buffer);
        }
    }
}
