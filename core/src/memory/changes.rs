//! When each key last changed, to tell whether something read earlier still holds.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use crate::feed::Version;

/// One mebibyte. Keys share slots, so a doubt can cost a needless load but never a stale answer.
const SLOTS: usize = 1 << 17;

pub struct Changes {
    slots: Box<[AtomicU64]>,
    /// Nothing is known about changes up to this version.
    floor: AtomicU64,
}

impl Changes {
    pub fn new(floor: Version) -> Self {
        Self {
            // SAFETY: zeros are a valid number. Zeroed pages take no memory until they are written.
            slots: unsafe { Box::new_zeroed_slice(SLOTS).assume_init() },
            floor: floor.0.into(),
        }
    }

    pub fn record(&self, hash: u64, version: Version) {
        self.slot(hash).fetch_max(version.0, SeqCst);
    }

    /// Whether the key has surely not changed since `stamp`, as far as this node has heard.
    pub fn is_current(&self, hash: u64, stamp: Version) -> bool {
        stamp.0 >= self.slot(hash).load(SeqCst) && stamp.0 >= self.floor.load(SeqCst)
    }

    /// Forgets all changes, and distrusts whatever was read before `floor`.
    pub fn reset(&self, floor: Version) {
        self.floor.store(u64::MAX, SeqCst);
        self.slots.iter().for_each(|slot| slot.store(0, SeqCst));
        self.floor.store(floor.0, SeqCst);
    }

    fn slot(&self, hash: u64) -> &AtomicU64 {
        &self.slots[hash as usize % SLOTS]
    }
}
