//! Counts distinct visitors in at most 16 KiB: one by one while they are few, then by HyperLogLog.

use std::f64::consts::LN_2;

/// 2^15 registers have a standard error of 0.57%, which puts 2% three and a half deviations out.
const REGISTER_BITS: usize = 15;
/// A register then holds 0 to 15, and is stored in half a byte.
const RANK_BITS: usize = 14;
pub(super) const VISITOR_BITS: usize = REGISTER_BITS + RANK_BITS;

const REGISTERS: usize = 1 << REGISTER_BITS;
const STORED_BYTES: usize = REGISTERS / 2;
/// So a stored list is always shorter than stored registers, and its length tells which it is.
const MOST_LISTED: usize = STORED_BYTES / size_of::<u32>() - 1;

#[derive(Clone, Debug, Default)]
pub(super) struct Sketch {
    /// May repeat a visitor until it is settled. Unused once there are registers.
    listed: Vec<u32>,
    registers: Option<Box<[u8; REGISTERS]>>,
}

impl Sketch {
    #[inline]
    pub fn insert(&mut self, visitor: u32) {
        if let Some(registers) = &mut self.registers {
            let rank = (visitor | 1 << RANK_BITS).trailing_zeros() as u8 + 1;
            let register = &mut registers[(visitor >> RANK_BITS) as usize % REGISTERS];
            *register = rank.max(*register);
        } else {
            self.listed.push(visitor);
            if self.listed.len() > 2 * MOST_LISTED {
                self.settle();
            }
        }
    }

    /// Adds the visitors of a stored sketch.
    pub fn absorb(&mut self, stored: &[u8]) {
        if stored.len() == STORED_BYTES {
            let (low, high) = self.registers().split_at_mut(STORED_BYTES);
            for ((low, high), both) in low.iter_mut().zip(high).zip(stored) {
                (*low, *high) = ((both & 15).max(*low), (both >> 4).max(*high));
            }
        } else {
            for visitor in stored.as_chunks().0 {
                self.insert(u32::from_le_bytes(*visitor));
            }
        }
    }

    pub fn store(&mut self, out: &mut Vec<u8>) {
        self.settle();
        out.extend(self.listed.iter().flat_map(|visitor| visitor.to_le_bytes()));
        if let Some(registers) = &self.registers {
            let (low, high) = registers.split_at(STORED_BYTES);
            out.extend(low.iter().zip(high).map(|(low, high)| low | high << 4));
        }
    }

    /// Uses the improved raw estimator of Otmar Ertl's "New cardinality estimation algorithms for
    /// HyperLogLog sketches", which needs no table of corrections.
    pub fn count(&mut self) -> u64 {
        self.settle();
        let Some(registers) = &self.registers else {
            return self.listed.len() as u64;
        };
        let mut shares = [0.0; RANK_BITS + 2];
        for &rank in registers.iter() {
            shares[usize::from(rank)] += 1.0 / REGISTERS as f64;
        }
        let [empty, between @ .., full] = shares;
        let sum = between
            .iter()
            .rfold(tau(1.0 - full), |sum, share| (sum + share) / 2.0);
        (REGISTERS as f64 / (2.0 * LN_2) / (sum + sigma(empty))).round() as u64
    }

    fn settle(&mut self) {
        self.listed.sort_unstable();
        self.listed.dedup();
        if self.listed.len() > MOST_LISTED {
            self.registers();
        }
    }

    fn registers(&mut self) -> &mut [u8; REGISTERS] {
        if self.registers.is_none() {
            self.registers = Some(Box::new([0; REGISTERS]));
            for visitor in std::mem::take(&mut self.listed) {
                self.insert(visitor);
            }
        }
        self.registers.as_mut().expect("just made")
    }
}

/// Corrects for the registers that are still empty.
fn sigma(share: f64) -> f64 {
    let terms = (1..40).map(|k| share.powf(2_f64.powi(k)) * 2_f64.powi(k - 1));
    share + terms.sum::<f64>()
}

/// Corrects for the registers that can rise no further.
fn tau(share: f64) -> f64 {
    let terms = (1..40).map(|k| (1.0 - share.powf(0.5_f64.powi(k))).powi(2) * 0.5_f64.powi(k));
    (1.0 - share - terms.sum::<f64>()) / 3.0
}
