//! Limits on what waiting for clients may cost, in time and in memory. One sweep a tick is cheaper
//! than a timer a read, and shutting a socket down ends its pending read or write without
//! cancelling anything.

use std::cell::{Cell, RefCell};
use std::os::fd::RawFd;
use std::rc::Rc;
use std::time::{Duration, Instant};

use hopwire_base::memory;
use rustix::net::{Shutdown, sockopt};

use super::{TICK, wire};

/// Buffers up to this size are bounded well enough by the number of connections.
const USUAL_BYTES: usize = 6 * 1024;
/// What larger ones may take on a worker, while they wait for their clients.
const MOST_HELD_BYTES: usize = 32 << 20;
/// So that a few large answers, such as an export's, are never cut off for their size alone.
const MOST_COUNTED_BYTES: usize = MOST_HELD_BYTES / 16;

pub struct Watchdog {
    watches: RefCell<Vec<Rc<Watch>>>,
    swept_at: Cell<Instant>,
    /// Milliseconds, up to the last sweep. A late sweep adds only a tick, or a wait that began just
    /// before it would be charged for all of the delay.
    now: Cell<u64>,
}

pub struct Watch {
    socket: RawFd,
    /// Its place in the list.
    place: Cell<usize>,
    wait: Cell<Wait>,
    deadline: Cell<u64>,
    pub has_expired: Cell<bool>,
    /// The bytes in its buffers.
    pub held: Cell<usize>,
}

/// What a connection is waiting for.
#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    /// A request that has not begun.
    Idle,
    /// The rest of a request.
    Read,
    Write,
    /// The server's own work, which has its own deadlines.
    Work,
}

impl Watchdog {
    pub fn new() -> Self {
        Self {
            watches: RefCell::default(),
            swept_at: Instant::now().into(),
            now: Cell::new(0),
        }
    }

    pub fn len(&self) -> usize {
        self.watches.borrow().len()
    }

    /// The socket must stay open until [`Watchdog::remove`].
    pub fn add(&self, socket: RawFd) -> Rc<Watch> {
        let watch = Rc::new(Watch {
            socket,
            place: self.len().into(),
            wait: Wait::Work.into(),
            deadline: 0.into(),
            has_expired: false.into(),
            held: 0.into(),
        });
        self.watches.borrow_mut().push(watch.clone());
        watch
    }

    pub fn remove(&self, watch: &Watch) {
        let (mut watches, place) = (self.watches.borrow_mut(), watch.place.get());
        watches.swap_remove(place);
        if let Some(moved) = watches.get(place) {
            moved.place.set(place);
        }
    }

    #[inline]
    pub fn deadline_in(&self, time: Duration) -> u64 {
        self.now.get() + time.as_millis() as u64
    }

    /// Deadlines count from the sweep before, so they get a tick's grace and never end early.
    pub fn is_past(&self, deadline: u64) -> bool {
        deadline + (TICK.as_millis() as u64) < self.now.get()
    }

    /// Ends the waits that are past their deadline or hold too much, and if asked the idle ones.
    pub fn sweep(&self, ends_idle: bool) {
        let passed = self.swept_at.replace(Instant::now()).elapsed().min(TICK);
        self.now.set(self.deadline_in(passed));
        let (watches, mut heavy) = (self.watches.borrow(), Vec::new());
        for watch in watches.iter() {
            match watch.wait.get() {
                Wait::Work => {}
                Wait::Idle if ends_idle => watch.expire(),
                _ if self.is_past(watch.deadline.get()) => watch.expire(),
                _ if watch.held.get() > USUAL_BYTES => heavy.push(watch),
                _ => {}
            }
        }
        let weight = |watch: &Watch| watch.held.get().min(MOST_COUNTED_BYTES);
        let mut held: usize = heavy.iter().map(|watch| weight(watch)).sum();
        let most = memory::scaled(MOST_HELD_BYTES).max(2 * MOST_COUNTED_BYTES);
        if held > most {
            // An idle connection loses nothing. Then go those with the least time left.
            heavy.sort_unstable_by_key(|watch| {
                (watch.wait.get() != Wait::Idle, watch.deadline.get())
            });
            for watch in heavy {
                watch.expire();
                held -= weight(watch);
                if held <= most {
                    break;
                }
            }
        }
    }
}

impl Watch {
    fn expire(&self) {
        self.has_expired.set(true);
        if self.wait.get() == Wait::Write {
            // Or the kernel would go on holding the unsent bytes after the close.
            let _ = sockopt::set_socket_linger(wire::borrow(&self.socket), Some(Duration::ZERO));
            wire::shut_down(&self.socket, Shutdown::Both);
        } else {
            // Only the reading side, so that a 408 can still go out.
            wire::shut_down(&self.socket, Shutdown::Read);
        }
    }

    #[inline]
    pub fn begin(&self, wait: Wait, deadline: u64) {
        self.wait.set(wait);
        self.deadline.set(deadline);
    }

    #[inline]
    pub fn end(&self) {
        self.wait.set(Wait::Work);
    }
}
