//! The cache's index: open addressing over eight-byte slots.
//!
//! A library's table keeps its tags apart from its slots and hides both. Here a look-up touches
//! one cache line, which can be fetched ahead, and growing reads no record.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const EMPTY: u64 = 0;
const FEWEST_SLOTS: usize = 64;

/// A slot is half of a key's hash, its tag, above the position of its record.
pub struct Table {
    slots: Box<[AtomicU64]>,
    len: usize,
}

impl Table {
    pub fn new() -> Self {
        Self::with_slots(FEWEST_SLOTS)
    }

    fn with_slots(count: usize) -> Self {
        Self {
            slots: (0..count).map(|_| AtomicU64::new(EMPTY)).collect(),
            len: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.slots)
    }

    /// Where the search for this hash begins.
    #[inline]
    pub fn address_of(&self, hash: u64) -> *const u8 {
        std::ptr::from_ref(&self.slots[self.home(tag_of(hash))]).cast()
    }

    /// The first slot for this hash whose position `is_match`.
    #[inline]
    pub fn find(&self, hash: u64, is_match: impl Fn(u32) -> bool) -> Option<usize> {
        let tag = tag_of(hash);
        let mut index = self.home(tag);
        loop {
            match self.slots[index].load(Relaxed) {
                EMPTY => return None,
                slot if slot >> 32 == tag && is_match(slot as u32) => return Some(index),
                _ => index = self.after(index),
            }
        }
    }

    #[inline]
    pub fn position(&self, index: usize) -> u32 {
        self.slots[index].load(Relaxed) as u32
    }

    #[inline]
    pub fn set_position(&self, index: usize, position: u32) {
        let slot = &self.slots[index];
        slot.store(
            slot.load(Relaxed) >> 32 << 32 | u64::from(position),
            Relaxed,
        );
    }

    pub fn insert(&mut self, hash: u64, position: u32) {
        // Runs of taken slots get long when more than three in four are.
        if self.len >= self.slots.len() / 4 * 3 {
            let old = std::mem::replace(self, Self::with_slots(self.slots.len() / 2 * 3));
            old.slots
                .into_iter()
                .map(AtomicU64::into_inner)
                .filter(|&slot| slot != EMPTY)
                .for_each(|slot| self.place(slot));
        }
        self.place(tag_of(hash) << 32 | u64::from(position));
    }

    /// Closes the gap, so that no search stops short of a slot beyond it.
    pub fn remove(&mut self, mut gap: usize) {
        let (mut index, count) = (self.after(gap), self.slots.len());
        while let slot @ 1.. = *self.slots[index].get_mut() {
            let steps_from = |start: usize| {
                if start <= index {
                    index - start
                } else {
                    index + count - start
                }
            };
            if steps_from(self.home(slot >> 32)) >= steps_from(gap) {
                *self.slots[gap].get_mut() = slot;
                gap = index;
            }
            index = self.after(index);
        }
        *self.slots[gap].get_mut() = EMPTY;
        self.len -= 1;
    }

    fn place(&mut self, slot: u64) {
        let mut index = self.home(slot >> 32);
        while *self.slots[index].get_mut() != EMPTY {
            index = self.after(index);
        }
        *self.slots[index].get_mut() = slot;
        self.len += 1;
    }

    #[inline]
    fn home(&self, tag: u64) -> usize {
        ((tag * self.slots.len() as u64) >> 32) as usize
    }

    #[inline]
    fn after(&self, index: usize) -> usize {
        if index + 1 == self.slots.len() {
            0
        } else {
            index + 1
        }
    }
}

/// Never zero, so that no slot in use looks empty.
#[inline]
fn tag_of(hash: u64) -> u64 {
    u64::from(hash as u32 | 1)
}

/// Starts to bring `place` into the CPU's cache, and does not wait for it. Any address will do.
#[inline]
pub fn prefetch(place: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has SSE, and a prefetch changes nothing that a program can see.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(place.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch changes nothing that a program can see.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) place, options(nostack, readonly, preserves_flags));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_exactly_what_is_in_it_through_growth_and_removals() {
        let (mut table, mut random) = (Table::new(), fastrand::Rng::with_seed(1));
        // Few distinct hashes, crowded at the end, make long runs that wrap around.
        let hashes =
            Vec::from_iter((0..300).map(|_| u64::from(u32::MAX - (random.u32(..40) << 24))));
        let mut is_in = [false; 300];
        for _ in 0..20_000 {
            let item = random.usize(..300);
            let found = table.find(hashes[item], |position| position == item as u32);
            assert_eq!(found.is_some(), is_in[item]);
            match found {
                Some(index) => table.remove(index),
                None => table.insert(hashes[item], item as u32),
            }
            is_in[item] ^= true;
        }
        assert_eq!(table.len(), is_in.iter().filter(|&&is_in| is_in).count());
    }
}
