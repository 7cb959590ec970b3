//! Deadlines. One sweep a tick is cheaper than a timer a read, and shutting a socket down ends
//! its pending read or write without cancelling anything.

use std::cell::{Cell, RefCell};
use std::os::fd::RawFd;
use std::rc::Rc;
use std::time::{Duration, Instant};

use rustix::net::Shutdown;

pub struct Watchdog {
    watches: RefCell<Vec<Rc<Watch>>>,
    started: Instant,
    /// Milliseconds from the start to the last sweep.
    now: Cell<u64>,
}

pub struct Watch {
    socket: RawFd,
    /// Its place in the list.
    place: Cell<usize>,
    wait: Cell<Wait>,
    deadline: Cell<u64>,
    pub has_expired: Cell<bool>,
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
            started: Instant::now(),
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

    /// Ends the waits that are past their deadline and, when stopping, the idle ones.
    pub fn sweep(&self, is_stopping: bool) {
        // Deadlines count from the sweep before, so comparing with that one never ends a wait early.
        let then = self.now.replace(self.started.elapsed().as_millis() as u64);
        for watch in self.watches.borrow().iter() {
            let is_late = watch.deadline.get() < then;
            let how = match watch.wait.get() {
                Wait::Idle if is_late || is_stopping => Shutdown::Read,
                // Only the reading side, so that a 408 can still go out.
                Wait::Read if is_late => Shutdown::Read,
                Wait::Write if is_late => Shutdown::Both,
                _ => continue,
            };
            watch.has_expired.set(true);
            super::socket::shut_down(&watch.socket, how);
        }
    }
}

impl Watch {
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
