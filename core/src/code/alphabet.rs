//! Numbers as fixed-width text.

use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::Code;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Alphabet {
    Base62,
    /// Leaves out `0`, `O`, `I` and `l`, which look alike.
    Base58,
    /// Lower case only, for codes that are spoken.
    Base36,
}

const BASE62: &str = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const BASE58: &str = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz";
const BASE36: &str = "0123456789abcdefghijklmnopqrstuvwxyz";

const NOT_A_DIGIT: u8 = u8::MAX;

const fn values_of(digits: &str) -> [u8; 256] {
    let mut values = [NOT_A_DIGIT; 256];
    let mut value = 0;
    while value < digits.len() {
        values[digits.as_bytes()[value] as usize] = value as u8;
        value += 1;
    }
    values
}

/// Calls a function that is generic over the radix, so that its divisions become multiplications.
macro_rules! with_radix {
    ($alphabet:expr, $($function:ident)::+($($argument:expr),*)) => {
        match $alphabet {
            Alphabet::Base62 => $($function)::+::<62>($($argument),*),
            Alphabet::Base58 => $($function)::+::<58>($($argument),*),
            Alphabet::Base36 => $($function)::+::<36>($($argument),*),
        }
    };
}

impl Alphabet {
    pub(super) const fn digits(self) -> &'static str {
        match self {
            Self::Base62 => BASE62,
            Self::Base58 => BASE58,
            Self::Base36 => BASE36,
        }
    }

    pub(super) const fn radix(self) -> u64 {
        self.digits().len() as u64
    }

    fn values(self) -> &'static [u8; 256] {
        match self {
            Self::Base62 => &const { values_of(BASE62) },
            Self::Base58 => &const { values_of(BASE58) },
            Self::Base36 => &const { values_of(BASE36) },
        }
    }
}

/// The alphabet and length of generated codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    alphabet: Alphabet,
    length: usize,
}

impl Shape {
    /// Ten Base62 digits are the most that fit 64 bits.
    pub const LENGTHS: RangeInclusive<usize> = 4..=10;

    pub fn new(alphabet: Alphabet, length: usize) -> Option<Self> {
        Self::LENGTHS
            .contains(&length)
            .then_some(Self { alphabet, length })
    }

    pub(super) fn alphabet(self) -> Alphabet {
        self.alphabet
    }

    pub(super) fn length(self) -> usize {
        self.length
    }

    /// How many codes have this shape.
    pub fn size(self) -> u64 {
        self.alphabet.radix().pow(self.length as u32)
    }

    /// The code of `value`, which must be below [`Shape::size`].
    pub fn encode(self, value: u64) -> Code {
        let mut buffer = [0; *Self::LENGTHS.end()];
        let code = &mut buffer[..self.length];
        with_radix!(self.alphabet, write_digits(self.alphabet, value, code));
        Code::trusted(str::from_utf8(code).expect("digits are ASCII"))
    }

    /// The value of `code`, if it has this shape.
    pub fn decode(self, code: &str) -> Option<u64> {
        if code.len() != self.length {
            return None;
        }
        let (values, radix) = (self.alphabet.values(), self.alphabet.radix());
        code.bytes().try_fold(0, |sum, byte| {
            let value = values[usize::from(byte)];
            (value != NOT_A_DIGIT).then(|| sum * radix + u64::from(value))
        })
    }

    /// Appends the code of each value, with a space after it. Uses AVX2 where the CPU has it.
    pub fn encode_batch(self, values: &[u64], out: &mut Vec<u8>) {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            let (pairs, rest) = values.as_chunks();
            // SAFETY: the CPU has AVX2, which is all that `encode_pairs` asks.
            unsafe { with_radix!(self.alphabet, super::vector::encode_pairs(self, pairs, out)) };
            return self.encode_batch_portable(rest, out);
        }
        self.encode_batch_portable(values, out);
    }

    /// The same bytes as [`Shape::encode_batch`], on any CPU.
    pub fn encode_batch_portable(self, values: &[u64], out: &mut Vec<u8>) {
        let (start, stride) = (out.len(), self.length + 1);
        out.resize(start + values.len() * stride, b' ');
        for (&value, slot) in values.iter().zip(out[start..].chunks_exact_mut(stride)) {
            let code = &mut slot[..self.length];
            with_radix!(self.alphabet, write_digits(self.alphabet, value, code));
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "base{}-{}", self.alphabet.radix(), self.length)
    }
}

#[inline]
fn write_digits<const RADIX: u64>(alphabet: Alphabet, mut value: u64, code: &mut [u8]) {
    let digits = &alphabet.digits().as_bytes()[..RADIX as usize];
    for byte in code.iter_mut().rev() {
        *byte = digits[(value % RADIX) as usize];
        value /= RADIX;
    }
    debug_assert_eq!(value, 0, "the value is too large for the shape");
}

#[cfg(test)]
pub(super) mod tests {
    use proptest::prelude::*;

    use super::*;

    pub fn any_shape() -> impl Strategy<Value = Shape> {
        let alphabets = vec![Alphabet::Base62, Alphabet::Base58, Alphabet::Base36];
        (prop::sample::select(alphabets), Shape::LENGTHS)
            .prop_map(|(alphabet, length)| Shape { alphabet, length })
    }

    #[test]
    fn writes_known_values() {
        for (alphabet, value, code) in [
            (Alphabet::Base62, 0, "0000"),
            (Alphabet::Base62, 62 * 10 + 61, "00Az"),
            (Alphabet::Base58, 58, "1121"),
            (Alphabet::Base36, 36 * 36 * 36 * 36 - 1, "zzzz"),
        ] {
            assert_eq!(
                Shape::new(alphabet, 4).unwrap().encode(value).as_str(),
                code
            );
        }
    }

    #[test]
    fn decodes_only_its_own_shape() {
        let shape = Shape::new(Alphabet::Base58, 4).unwrap();
        for code in ["abc", "abcde", "ab0c", "ab-c", "éé"] {
            assert_eq!(shape.decode(code), None, "{code}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn decoding_undoes_encoding(shape in any_shape(), value: u64) {
            let value = value % shape.size();
            prop_assert_eq!(shape.decode(shape.encode(value).as_str()), Some(value));
        }

        #[test]
        fn every_encoder_gives_the_same_bytes(shape in any_shape(), values: Vec<u64>) {
            let edges = [0, shape.size() - 1];
            let values: Vec<_> =
                edges.into_iter().chain(values.iter().map(|v| v % shape.size())).collect();
            let singly: String = values.iter().map(|&v| format!("{} ", shape.encode(v))).collect();
            for encode in [Shape::encode_batch, Shape::encode_batch_portable] {
                let mut out = b"before ".to_vec();
                encode(shape, &values, &mut out);
                prop_assert_eq!(String::from_utf8(out).unwrap(), format!("before {singly}"));
            }
        }
    }
}
