//! What one worker has served.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use http::StatusCode;

/// Only its worker writes it, so counting needs no locked instruction and shares no cache line.
#[repr(align(128))]
pub struct Traffic {
    /// By status, from 100.
    responses: [AtomicU64; 500],
    slow_visits: AtomicU64,
    connections: AtomicU64,
}

impl Default for Traffic {
    fn default() -> Self {
        Self {
            responses: [const { AtomicU64::new(0) }; 500],
            slow_visits: 0.into(),
            connections: 0.into(),
        }
    }
}

impl Traffic {
    #[inline]
    pub fn count(&self, status: StatusCode) {
        increase(&self.responses[usize::from(status.as_u16()) - 100]);
    }

    pub fn count_slow_visit(&self) {
        increase(&self.slow_visits);
    }

    pub fn set_connections(&self, count: usize) {
        self.connections.store(count as u64, Relaxed);
    }

    pub fn responses(&self, status: u16) -> u64 {
        self.responses[usize::from(status) - 100].load(Relaxed)
    }

    pub fn slow_visits(&self) -> u64 {
        self.slow_visits.load(Relaxed)
    }

    pub fn connections(&self) -> u64 {
        self.connections.load(Relaxed)
    }
}

#[inline]
fn increase(counter: &AtomicU64) {
    counter.store(counter.load(Relaxed) + 1, Relaxed);
}
