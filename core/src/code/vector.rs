//! The AVX2 batch encoder. Each 128-bit half of a vector makes one code.

use std::arch::x86_64::*;

use super::Shape;

/// Five digits stay below 2^30, where one 32-bit multiplication divides exactly.
const HALF_DIGITS: usize = 5;
/// The reciprocal's error is below 2^6, so 30 + 6 bits of it are enough.
const RECIPROCAL_BITS: i32 = 36;

/// Appends the code of each value, with a space after it.
#[target_feature(enable = "avx2")]
pub(super) fn encode_pairs<const RADIX: u64>(shape: Shape, pairs: &[[u64; 2]], out: &mut Vec<u8>) {
    let (length, stride) = (shape.length(), shape.length() + 1);
    let half = RADIX.pow(HALF_DIGITS as u32);
    let radix = _mm256_set1_epi64x(RADIX as i64);
    let reciprocal = _mm256_set1_epi64x((1u64 << RECIPROCAL_BITS).div_ceil(RADIX) as i64);

    // Padded with spaces, so that the value 63 spells the separator.
    let mut spellings = [b' '; 64];
    spellings[..RADIX as usize].copy_from_slice(shape.alphabet().digits().as_bytes());
    let quarters = spellings.as_chunks().0;
    let quarters = [0, 1, 2, 3].map(|i| in_both_halves(quarters[i]));

    // The ten digits arrive in bytes 0..5 and 8..13; the code is the last `length` of them.
    let (mut gather, mut separator) = ([0; 16], [63; 16]);
    for (place, digit) in (2 * HALF_DIGITS - length..2 * HALF_DIGITS).enumerate() {
        gather[place] = (digit / HALF_DIGITS * 8 + digit % HALF_DIGITS) as u8;
        separator[place] = 0;
    }
    let (gather, separator) = (in_both_halves(gather), in_both_halves(separator));

    // Each store is 16 bytes wide, and the next one overwrites its excess.
    let mut at = out.len();
    out.resize(at + 2 * pairs.len() * stride + 16, 0);
    for &[a, b] in pairs {
        let [a_high, a_low, b_high, b_low] = [a / half, a % half, b / half, b % half];
        let mut rest = _mm256_set_epi64x(b_low as i64, b_high as i64, a_low as i64, a_high as i64);
        let mut digits = _mm256_setzero_si256();
        for _ in 0..HALF_DIGITS {
            let quotient = _mm256_srli_epi64::<RECIPROCAL_BITS>(_mm256_mul_epu32(rest, reciprocal));
            let digit = _mm256_sub_epi64(rest, _mm256_mul_epu32(quotient, radix));
            digits = _mm256_or_si256(_mm256_slli_epi64::<8>(digits), digit);
            rest = quotient;
        }
        let digits = _mm256_or_si256(_mm256_shuffle_epi8(digits, gather), separator);

        // A shuffle looks up 16 spellings by a digit's low bits; bits 4 and 5 pick the quarter.
        let bit4 = _mm256_slli_epi16::<3>(digits);
        let bit5 = _mm256_slli_epi16::<2>(digits);
        let spell = |quarter| _mm256_shuffle_epi8(quarters[quarter], digits);
        let low = _mm256_blendv_epi8(spell(0), spell(1), bit4);
        let high = _mm256_blendv_epi8(spell(2), spell(3), bit4);
        let text = _mm256_blendv_epi8(low, high, bit5);

        // SAFETY: both types are 32 bytes in which every bit pattern is valid.
        let codes: [[u8; 16]; 2] = unsafe { std::mem::transmute(text) };
        for code in codes {
            out[at..at + 16].copy_from_slice(&code);
            at += stride;
        }
    }
    out.truncate(at);
}

#[target_feature(enable = "avx2")]
fn in_both_halves(bytes: [u8; 16]) -> __m256i {
    let bits = u128::from_le_bytes(bytes);
    let (high, low) = ((bits >> 64) as i64, bits as i64);
    _mm256_set_epi64x(high, low, high, low)
}
