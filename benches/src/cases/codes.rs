//! The codecs and the strategies.

use std::hint::black_box;

use hopwire_core::Target;
use hopwire_core::code::{Alphabet, Encoder, Mapping, Shape, Strategy};

use super::{Entries, SECRET, url, usual_shape};
use crate::Case;

const CODES: usize = 1_000;

pub fn add(entries: &mut Entries) {
    for (name, alphabet) in [
        ("base62", Alphabet::Base62),
        ("base58", Alphabet::Base58),
        ("base36", Alphabet::Base36),
    ] {
        let shape = Shape::new(alphabet, 7).expect("it is a usual length");
        let paths = [
            ("vector", Shape::encode_batch as fn(_, &[u64], &mut _)),
            ("portable", Shape::encode_batch_portable),
        ];
        for (path, encode) in paths {
            entries.gated(&format!("codec/{name} {path}"), CODES, move || {
                let values =
                    Vec::from_iter((0..CODES as u64).map(|n| n * (shape.size() / CODES as u64)));
                Case::new(move || encode(black_box(shape), &values, black_box(&mut Vec::new())))
            });
        }
    }

    let encoder = |strategy| Encoder::new(strategy, usual_shape(), &SECRET, None);
    for (name, strategy) in [
        ("scrambled", Strategy::Scrambled),
        ("sequential", Strategy::Sequential),
        ("hashids", Strategy::Hashids),
    ] {
        entries.gated(&format!("strategy/{name}"), CODES, move || {
            let encoder = encoder(strategy);
            Case::new(move || drop(black_box(encoder.encode(1 << 20..(1 << 20) + CODES as u64))))
        });
    }
    entries.gated("strategy/hash", CODES, move || {
        let encoder = encoder(Strategy::Hash);
        let targets = Vec::from_iter((0..CODES as u64).map(|n| Target::trusted(url(n))));
        Case::new(move || {
            targets
                .iter()
                .for_each(|target| drop(black_box(encoder.code_of(target))))
        })
    });
    entries.gated("strategy/code to id", CODES, move || {
        let block = encoder(Strategy::Scrambled).encode(0..CODES as u64);
        let mapping = Mapping::new(Strategy::Scrambled, usual_shape(), &SECRET);
        Case::new(move || drop(black_box(mapping.ids_of(block.codes()))))
    });
}
