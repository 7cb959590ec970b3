//! From ids to codes, and from codes back to the ids that links are stored under.

use std::fmt;
use std::ops::Range;

use harsh::Harsh;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::permutation::Permutation;
use super::{Alphabet, Code, Secret, Shape};
use crate::link::{LinkId, Target};
use crate::pool::Block;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    /// A keyed permutation of the id.
    Scrambled,
    /// The id itself.
    Sequential,
    /// The id as the Hashids libraries write it.
    Hashids,
    /// A hash of the URL, or a scrambled code when that one is taken.
    Hash,
}

/// Turns ids into the codes of one code space. Its `Display` form names that space, and pools
/// that share the name must share a sequence.
pub struct Encoder {
    shape: Shape,
    spelling: Spelling,
    url_seed: Option<u64>,
}

enum Spelling {
    Scrambled(Box<Permutation>),
    Sequential,
    Hashids { hashids: Harsh, salt_hash: u64 },
}

impl Encoder {
    /// `salt` is for Hashids, which otherwise takes one from the secret.
    pub fn new(strategy: Strategy, shape: Shape, secret: &Secret, salt: Option<&str>) -> Self {
        let spelling = match strategy {
            Strategy::Scrambled | Strategy::Hash => {
                Spelling::Scrambled(Box::new(Permutation::new(secret, shape)))
            }
            Strategy::Sequential => Spelling::Sequential,
            Strategy::Hashids => {
                let own_salt = secret.derive(b"salt for hashids").to_string();
                let salt = salt.unwrap_or(&own_salt);
                let builder = Harsh::builder().salt(salt).length(shape.length());
                // The order of an alphabet changes the output, so Base62 keeps the library's.
                let builder = match shape.alphabet() {
                    Alphabet::Base62 => builder,
                    other => builder.alphabet(other.digits()),
                };
                let hashids = builder
                    .build()
                    .expect("every alphabet has 16 digits or more");
                Spelling::Hashids {
                    hashids,
                    salt_hash: xxh3_64(salt.as_bytes()),
                }
            }
        };
        let url_seed = (strategy == Strategy::Hash).then(|| secret.derive(b"codes from a URL"));
        Self {
            shape,
            spelling,
            url_seed,
        }
    }

    /// How many ids have a code of this length.
    pub fn capacity(&self) -> u64 {
        let most = self.shape.size().min(LinkId::CODED);
        let Spelling::Hashids { hashids, .. } = &self.spelling else {
            return most;
        };
        // Hashids keeps some digits as separators, and its codes grow once ids outrun the rest.
        let (mut fits, mut too_long) = (0, most);
        while too_long - fits > 1 {
            let middle = fits.midpoint(too_long);
            if hashids.encode(&[middle]).len() > self.shape.length() {
                too_long = middle;
            } else {
                fits = middle;
            }
        }
        too_long
    }

    /// The codes of `ids`, which must be below [`Encoder::capacity`].
    pub fn encode(&self, ids: Range<u64>) -> Block {
        let mut values: Vec<u64> = ids.collect();
        match &self.spelling {
            Spelling::Scrambled(permutation) => permutation.scramble(&mut values),
            Spelling::Sequential => {}
            Spelling::Hashids { hashids, .. } => {
                return values.iter().map(|&id| hashids.encode(&[id])).collect();
            }
        }
        let mut text = Vec::new();
        self.shape.encode_batch(&values, &mut text);
        Block::from_text(String::from_utf8(text).expect("digits are ASCII"))
    }

    /// The code that the hash strategy tries first.
    pub fn code_of(&self, target: &Target) -> Option<Code> {
        self.code_of_hash(xxh3_64_with_seed(
            target.as_str().as_bytes(),
            self.url_seed?,
        ))
    }

    /// A code of this shape, unless a route would hide it.
    pub fn code_of_hash(&self, hash: u64) -> Option<Code> {
        let code = self.shape.encode(hash % self.shape.size());
        super::route_named(code.as_str()).is_none().then_some(code)
    }
}

impl fmt::Display for Encoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.spelling {
            Spelling::Scrambled(_) => write!(f, "scrambled-{}", self.shape),
            Spelling::Sequential => write!(f, "sequential-{}", self.shape),
            Spelling::Hashids { salt_hash, .. } => {
                write!(f, "hashids-{}-{:08x}", self.shape, salt_hash >> 32)
            }
        }
    }
}

/// Finds a link's id from its code alone, so that such codes need no index. It is fixed at first
/// start; every other code has a row in `aliases`.
///
/// It covers only the low ids, which the counter reaches first. Other shorteners' codes often have
/// our shape and decode to ids all over the space; rows stored there would each dirty a page.
pub struct Mapping {
    shape: Shape,
    permutation: Option<Permutation>,
    ids: u64,
}

impl Mapping {
    pub fn new(strategy: Strategy, shape: Shape, secret: &Secret) -> Self {
        let permutation =
            (strategy != Strategy::Sequential).then(|| Permutation::new(secret, shape));
        // For default codes, the first 13,756,307,055. Stored links rest on this arithmetic.
        let ids = (shape.size() / 256).clamp(1 << 32, LinkId::CODED);
        Self {
            shape,
            permutation,
            ids,
        }
    }

    /// The id that each code decodes to, if any.
    pub fn ids_of<'a>(&self, codes: impl Iterator<Item = &'a str>) -> Vec<Option<u64>> {
        let mut ids: Vec<_> = codes.map(|code| self.shape.decode(code)).collect();
        let mut values: Vec<_> = ids.iter().flatten().copied().collect();
        if let Some(permutation) = &self.permutation {
            permutation.unscramble(&mut values);
        }
        for (id, value) in ids.iter_mut().filter(|id| id.is_some()).zip(values) {
            *id = (value < self.ids).then_some(value);
        }
        ids
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: Secret = Secret(*b"0123456789abcdef");

    fn encoder(strategy: Strategy, alphabet: Alphabet, length: usize) -> Encoder {
        let shape = Shape::new(alphabet, length).unwrap();
        Encoder::new(strategy, shape, &SECRET, Some("hopwire"))
    }

    /// Stored links are found through this mapping, so it must never change.
    #[test]
    fn scrambled_codes_are_the_same_in_every_build() {
        let block = encoder(Strategy::Scrambled, Alphabet::Base62, 7).encode(0..3);
        assert_eq!(block.as_text(), "NuBodOF EAymGZo FDaPIem ");
    }

    #[test]
    fn the_mapping_finds_the_id_of_a_generated_code() {
        for strategy in [Strategy::Scrambled, Strategy::Sequential, Strategy::Hash] {
            let encoder = encoder(strategy, Alphabet::Base58, 6);
            let block = encoder.encode(41..43);
            let codes = ["no-shape"].into_iter().chain(block.codes());
            let ids = Mapping::new(strategy, encoder.shape, &SECRET).ids_of(codes);
            assert_eq!(ids, [None, Some(41), Some(42)]);
        }
    }

    #[test]
    fn only_codes_of_low_ids_have_one() {
        for (length, ids) in [(6, 1 << 32), (7, 13_756_307_055), (10, 1 << 47)] {
            let shape = Shape::new(Alphabet::Base62, length).unwrap();
            let codes = [ids - 1, ids].map(|id| shape.encode(id));
            let mapping = Mapping::new(Strategy::Sequential, shape, &SECRET);
            assert_eq!(
                mapping.ids_of(codes.iter().map(Code::as_str)),
                [Some(ids - 1), None]
            );
        }
    }

    /// The right values are what the Python library `hashids` 1.3.1 prints for the same settings.
    #[test]
    fn hashids_match_the_reference_library() {
        for (alphabet, length, id, code) in [
            (Alphabet::Base62, 7, 0, "bgm1PzM"),
            (Alphabet::Base62, 7, 1, "eZD65nJ"),
            (Alphabet::Base62, 7, 123_456_789, "D6rVEaW"),
            (Alphabet::Base62, 7, 7_256_313_855, "A666666"),
            (Alphabet::Base62, 4, 99, "zAJe"),
            (Alphabet::Base62, 10, 5_000, "bgm101WzMw"),
            (Alphabet::Base58, 7, 0, "ynq3wqe"),
            (Alphabet::Base58, 8, 987_654_321, "dLr77XKR"),
            (Alphabet::Base36, 6, 1, "4yrk6o"),
            (Alphabet::Base36, 9, 31_415_926_535, "dbomzakj7"),
        ] {
            let block = encoder(Strategy::Hashids, alphabet, length).encode(id..id + 1);
            assert_eq!(block.codes().collect::<Vec<_>>(), [code]);
        }
    }

    #[test]
    fn hashids_stop_before_their_codes_grow() {
        // One character is the lottery, and 44 of the 62 are digits.
        assert_eq!(
            encoder(Strategy::Hashids, Alphabet::Base62, 7).capacity(),
            44u64.pow(6)
        );
    }

    #[test]
    fn only_the_hash_strategy_takes_a_code_from_the_url() {
        let [a, b] = ["https://example.com/a", "https://example.com/b"].map(Target::trusted);
        let hash = encoder(Strategy::Hash, Alphabet::Base62, 7);
        assert_eq!(hash.code_of(&a).unwrap().as_str().len(), 7);
        assert_ne!(hash.code_of(&a), hash.code_of(&b));
        assert_eq!(
            encoder(Strategy::Scrambled, Alphabet::Base62, 7).code_of(&a),
            None
        );
    }
}
