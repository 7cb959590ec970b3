//! A keyed shuffle of a code space, so that codes cannot be counted through.

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use aes::{Aes128, Block};
use serde::{Deserialize, Serialize};

use super::Shape;

/// An installation's key: made at first start, kept in the store and never shown.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Secret(pub [u8; 16]);

impl Secret {
    /// A number for one `purpose` that tells nothing about the key.
    pub fn derive(&self, purpose: &[u8; 16]) -> u64 {
        let mut block = Block::from(*purpose);
        Aes128::new(&self.0.into()).encrypt_block(&mut block);
        low_bits(&block)
    }
}

/// Six rounds resist chosen-input attacks from both sides. The count must be even, so that the
/// halves end in the places where they began.
const ROUNDS: u8 = 6;
/// Enough blocks to fill the widest AES pipeline.
const LANES: usize = 64;

/// A Feistel network over AES. The halves are added modulo their own sizes, so every result is
/// inside the code space and none has to be tried again.
pub struct Permutation {
    cipher: Aes128,
    /// Sizes of the high and the low half.
    sizes: [u64; 2],
    /// Gives each shape a permutation of its own.
    tweak: [u8; 2],
}

impl Permutation {
    pub fn new(secret: &Secret, shape: Shape) -> Self {
        let (radix, length) = (shape.alphabet().radix(), shape.length() as u32);
        Self {
            cipher: Aes128::new(&secret.0.into()),
            sizes: [radix.pow(length / 2), radix.pow(length - length / 2)],
            tweak: [radix as u8, length as u8],
        }
    }

    /// Replaces each id by its value.
    pub fn scramble(&self, ids: &mut [u64]) {
        self.run(ids, 0..ROUNDS, |half, offset, _| half + offset);
    }

    /// Replaces each value by its id.
    pub fn unscramble(&self, values: &mut [u64]) {
        self.run(values, (0..ROUNDS).rev(), |half, offset, size| {
            half + size - offset
        });
    }

    fn run(
        &self,
        numbers: &mut [u64],
        rounds: impl Iterator<Item = u8> + Clone,
        shift: impl Fn(u64, u64, u64) -> u64,
    ) {
        // A lone number would spend more on clearing the lanes than on the cipher.
        if numbers.len() == 1 {
            return self.run_lanes::<1>(numbers, rounds, &shift);
        }
        for chunk in numbers.chunks_mut(LANES) {
            self.run_lanes::<LANES>(chunk, rounds.clone(), &shift);
        }
    }

    fn run_lanes<const N: usize>(
        &self,
        numbers: &mut [u64],
        rounds: impl Iterator<Item = u8>,
        shift: &impl Fn(u64, u64, u64) -> u64,
    ) {
        let mut halves = [[0; 2]; N];
        let mut blocks = [Block::default(); N];
        let (halves, blocks) = (&mut halves[..numbers.len()], &mut blocks[..numbers.len()]);
        for (pair, number) in halves.iter_mut().zip(&*numbers) {
            *pair = [number / self.sizes[1], number % self.sizes[1]];
        }
        for round in rounds {
            let changed = usize::from(round % 2);
            let size = self.sizes[changed];
            let label = u32::from_le_bytes([round, self.tweak[0], self.tweak[1], 0]);
            for (block, pair) in blocks.iter_mut().zip(&*halves) {
                let input = u128::from(label) << 64 | u128::from(pair[1 - changed]);
                *block = input.to_le_bytes().into();
            }
            match blocks {
                [block] => self.cipher.encrypt_block(block),
                _ => self.cipher.encrypt_blocks(blocks),
            }
            for (block, pair) in blocks.iter().zip(&mut *halves) {
                let offset = (u128::from(low_bits(block)) * u128::from(size)) >> 64;
                let sum = shift(pair[changed], offset as u64, size);
                pair[changed] = sum.min(sum.wrapping_sub(size));
            }
        }
        for (pair, number) in halves.iter().zip(numbers) {
            *number = pair[0] * self.sizes[1] + pair[1];
        }
    }
}

fn low_bits(block: &Block) -> u64 {
    u128::from_le_bytes((*block).into()) as u64
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::code::Alphabet;
    use crate::code::alphabet::tests::any_shape;

    #[test]
    fn neighbours_land_far_apart_and_none_twice() {
        let shape = Shape::new(Alphabet::Base36, 4).unwrap();
        let mut values: Vec<u64> = (0..20_000).collect();
        Permutation::new(&Secret([7; 16]), shape).scramble(&mut values);
        let rising = values.windows(2).filter(|pair| pair[0] < pair[1]).count();
        assert!(
            (9_500..10_500).contains(&rising),
            "{rising} of 20,000 steps rise"
        );
        values.sort_unstable();
        values.dedup();
        assert_eq!(values.len(), 20_000);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn runs_backwards_singly_and_in_batches(shape in any_shape(), key: [u8; 16], ids: Vec<u64>) {
            let permutation = Permutation::new(&Secret(key), shape);
            let ids: Vec<_> = ids.iter().map(|id| id % shape.size()).collect();
            let mut values = ids.clone();
            permutation.scramble(&mut values);
            prop_assert!(values.iter().all(|&value| value < shape.size()));
            values.chunks_mut(1).for_each(|value| permutation.unscramble(value));
            prop_assert_eq!(values, ids);
        }
    }
}
