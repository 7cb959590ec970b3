//! Many clicks as two blobs, at some ten bytes a click.
//!
//! ```text
//! index   for each stretch of one subject, as varints:
//!         link, less the one before | 2 × clicks + has more | generation, bots (if it has more)
//! body    header with the names used | for each click, in as few bits as this run needs:
//!         visitor | is a bot | quarter | names
//! ```
//!
//! A link's total needs only the index, and its clicks are found without reading the others'.

use std::array;

use serde::{Deserialize, Serialize};

use super::click::COLUMNS;
use super::sketch::VISITOR_BITS;
use super::{Click, Clicks, Counts, Malformed, Names, Quarter, Subject};
use crate::link::LinkId;

/// Bits are read and written eight bytes at a time, so that many follow the last.
const PADDING: usize = 8;

pub struct Run {
    pub index: Vec<u8>,
    pub body: Vec<u8>,
    pub oldest: Quarter,
}

#[derive(Serialize, Deserialize)]
struct Header<'a> {
    oldest: u32,
    quarters: u32,
    #[serde(borrow)]
    names: [Vec<&'a str>; COLUMNS],
}

impl Header<'_> {
    /// The widths of a click's quarter and names, and of the whole click.
    fn widths(&self) -> (usize, [usize; COLUMNS], usize) {
        let bits =
            |values: usize| (usize::BITS - values.saturating_sub(1).leading_zeros()) as usize;
        let quarter = bits(self.quarters as usize);
        let names = self.names.each_ref().map(|names| bits(names.len()));
        (
            quarter,
            names,
            VISITOR_BITS + 1 + quarter + names.iter().sum::<usize>(),
        )
    }
}

/// Takes clicks in any order, but is smallest when they are sorted by subject.
pub fn encode(clicks: &[Click], names: &Names) -> Run {
    const UNUSED: u32 = u32::MAX;
    let mut codes = vec![[UNUSED; COLUMNS]; names.texts().len()];
    let mut used: [Vec<&str>; COLUMNS] = Default::default();
    let (mut oldest, mut newest) = (Quarter::END, Quarter(0));
    for click in clicks {
        (oldest, newest) = (oldest.min(click.quarter), newest.max(click.quarter));
        for (column, &name) in click.names.iter().enumerate() {
            let code = &mut codes[name as usize][column];
            if *code == UNUSED {
                *code = used[column].len() as u32;
                used[column].push(&names.texts()[name as usize]);
            }
        }
    }
    let quarters = newest.0.saturating_sub(oldest.0) + 1;
    let header = Header {
        oldest: oldest.0,
        quarters,
        names: used,
    };
    let (quarter_bits, name_bits, click_bits) = header.widths();
    let mut body = postcard::to_stdvec(&header).expect("a vector takes any amount");

    let (mut at, mut pending, mut pending_bits) = (body.len(), 0, 0);
    body.resize(at + (clicks.len() * click_bits).div_ceil(8) + PADDING, 0);
    let mut put = |value: u64, bits: usize| {
        pending |= value << pending_bits;
        pending_bits += bits;
        body[at..at + 8].copy_from_slice(&u64::to_le_bytes(pending));
        at += pending_bits / 8;
        pending >>= pending_bits / 8 * 8;
        pending_bits %= 8;
    };
    for click in clicks {
        let flagged = u64::from(click.visitor) | u64::from(click.is_bot) << VISITOR_BITS;
        let quarter = u64::from(click.quarter.0 - oldest.0);
        put(
            flagged | quarter << (VISITOR_BITS + 1),
            VISITOR_BITS + 1 + quarter_bits,
        );
        for (column, &name) in click.names.iter().enumerate() {
            put(codes[name as usize][column].into(), name_bits[column]);
        }
    }
    Run {
        index: encode_index(clicks),
        body,
        oldest,
    }
}

fn encode_index(clicks: &[Click]) -> Vec<u8> {
    let mut index = Vec::with_capacity(clicks.len() * 4);
    let mut put = |mut value: u64| {
        while value >= 0x80 {
            index.push(value as u8 | 0x80);
            value >>= 7;
        }
        index.push(value as u8);
    };
    let mut previous = 0;
    for stretch in clicks.chunk_by(Click::same_subject) {
        let (Subject { link, generation }, counts) = (stretch[0].subject(), Counts::of(stretch));
        let step = link.0.wrapping_sub(previous) as i64;
        previous = link.0;
        let has_more = generation != 0 || counts.bots != 0;
        put((step << 1 ^ step >> 63) as u64);
        put(counts.clicks << 1 | u64::from(has_more));
        if has_more {
            put(generation.into());
            put(counts.bots);
        }
    }
    index
}

/// The stretches that an index lists.
pub fn stretches(mut index: &[u8]) -> impl Iterator<Item = (Subject, Counts)> {
    let mut take = move || {
        let mut value = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = *index.split_off_first()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        Some(value)
    };
    let mut link = LinkId(0);
    std::iter::from_fn(move || {
        let step = take()?;
        link.0 = link.0.wrapping_add(step >> 1 ^ (step & 1).wrapping_neg());
        let clicks = take()?;
        let (generation, bots) = match clicks & 1 {
            0 => (0, 0),
            _ => (take()? as u16, take()?),
        };
        Some((
            Subject { link, generation },
            Counts {
                clicks: clicks >> 1,
                bots,
            },
        ))
    })
}

/// Appends the clicks of the subjects that are `wanted`.
pub fn decode(
    index: &[u8],
    body: &[u8],
    mut wanted: impl FnMut(Subject) -> bool,
    out: &mut Clicks,
) -> Result<(), Malformed> {
    let mut reader = None;
    let mut first = 0_u64;
    for (subject, counts) in stretches(index) {
        let end = first
            .saturating_add(counts.clicks)
            .saturating_add(counts.bots);
        if wanted(subject) {
            let reader = match &mut reader {
                Some(reader) => reader,
                unread => unread.insert(Reader::new(body, &mut out.names)?),
            };
            for number in first..end {
                let click = reader.click(subject, number as usize);
                out.list
                    .push(click.ok_or_else(|| Malformed::new("a run is damaged"))?);
            }
        }
        first = end;
    }
    Ok(())
}

struct Reader<'a> {
    bits: &'a [u8],
    oldest: u32,
    widths: (usize, [usize; COLUMNS], usize),
    places: [Vec<u32>; COLUMNS],
}

impl<'a> Reader<'a> {
    fn new(body: &'a [u8], names: &mut Names) -> Result<Self, Malformed> {
        let (header, bits) = postcard::take_from_bytes::<Header>(body).map_err(Malformed::new)?;
        let place_all = |column: usize| {
            header.names[column]
                .iter()
                .map(|name| names.place(name))
                .collect()
        };
        Ok(Self {
            bits,
            oldest: header.oldest,
            widths: header.widths(),
            places: array::from_fn(place_all),
        })
    }

    #[inline]
    fn click(&self, subject: Subject, number: usize) -> Option<Click> {
        let (quarter_bits, name_bits, click_bits) = self.widths;
        let mut at = number.checked_mul(click_bits)?;
        let mut take = |bits: usize| {
            let word = u64::from_le_bytes(*self.bits.get(at / 8..)?.first_chunk()?) >> (at % 8);
            at += bits;
            Some((word & ((1 << bits) - 1)) as u32)
        };
        let flagged = take(VISITOR_BITS + 1)?;
        let quarter = Quarter(self.oldest.checked_add(take(quarter_bits)?)?);
        let mut names = [0; COLUMNS];
        for (column, name) in names.iter_mut().enumerate() {
            *name = *self.places[column].get(take(name_bits[column])? as usize)?;
        }
        Some(Click {
            link: subject.link,
            generation: subject.generation,
            is_bot: flagged >> VISITOR_BITS != 0,
            quarter,
            visitor: flagged & ((1 << VISITOR_BITS) - 1),
            names,
        })
    }
}
