//! Whether load balancers should send this node traffic, and whether any is asking.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Longer than load balancers leave between two checks.
const LATELY: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Readiness {
    last_asked: Mutex<Option<Instant>>,
    is_withdrawn: AtomicBool,
}

impl Readiness {
    pub fn ask(&self) -> bool {
        *self.last_asked.lock() = Some(Instant::now());
        !self.is_withdrawn.load(Relaxed)
    }

    pub fn withdraw(&self) {
        self.is_withdrawn.store(true, Relaxed);
    }

    pub fn is_watched(&self) -> bool {
        (self.last_asked.lock()).is_some_and(|asked| asked.elapsed() < LATELY)
    }
}
