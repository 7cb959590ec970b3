//! A numbered batch of clicks, as the spool holds it and as Kafka carries it.

use std::io::Write;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::click::COLUMNS;
use super::sketch::VISITOR_BITS;
use super::{Buffer, Click, Clicks, Malformed, Quarter, run};
use crate::link::LinkId;

const NAME_BYTES: usize = 256;

/// A process numbers its batches from 0, in a stream of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BatchId {
    pub stream: u64,
    pub number: u64,
}

#[derive(Debug)]
pub struct Batch {
    pub id: BatchId,
    pub clicks: Clicks,
}

/// The first line of a message.
#[derive(Serialize, Deserialize)]
struct Heading {
    /// In hexadecimal, since many JSON readers would round a number this large.
    stream: String,
    batch: u64,
    clicks: usize,
    names: Vec<CompactString>,
}

/// Every other line: link, generation, time, visitor (none for a bot) and the names.
type Line = (u64, u16, i64, Option<u32>, [u32; COLUMNS]);

impl Batch {
    /// A checksum, the length of the index, and a run.
    pub fn to_bytes(&self) -> Vec<u8> {
        let run = run::encode(&self.clicks.list, &self.clicks.names);
        let length = (run.index.len() as u32).to_le_bytes();
        let mut bytes = [&[0; 8][..], &length, &run.index, &run.body].concat();
        let checksum = xxh3_64(&bytes[8..]);
        bytes[..8].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    pub fn from_bytes(id: BatchId, bytes: &[u8]) -> Result<Self, Malformed> {
        let parts = || {
            let (checksum, rest) = bytes.split_first_chunk()?;
            let (length, run) = rest.split_first_chunk()?;
            let parts = run.split_at_checked(u32::from_le_bytes(*length) as usize);
            parts.filter(|_| u64::from_le_bytes(*checksum) == xxh3_64(rest))
        };
        let (index, body) = parts().ok_or_else(|| Malformed::new("the checksum is wrong"))?;
        let mut clicks = Clicks::default();
        clicks.list.reserve(Buffer::MOST_CLICKS);
        run::decode(index, body, |_| true, &mut clicks)?;
        Ok(Self { id, clicks })
    }

    pub fn to_json_lines(&self) -> Vec<u8> {
        fn write(out: &mut Vec<u8>, line: &impl Serialize) {
            serde_json::to_writer(out.by_ref(), line).expect("a vector takes any amount");
            out.push(b'\n');
        }
        let mut out = Vec::with_capacity(self.clicks.list.len() * 48);
        let heading = Heading {
            stream: format!("{:016x}", self.id.stream),
            batch: self.id.number,
            clicks: self.clicks.list.len(),
            names: self.clicks.names.texts().to_vec(),
        };
        write(&mut out, &heading);
        for click in &self.clicks.list {
            let time = i64::from(click.quarter.0) * Quarter::SECONDS;
            let visitor = (!click.is_bot).then_some(click.visitor);
            let line: Line = (click.link.0, click.generation, time, visitor, click.names);
            write(&mut out, &line);
        }
        out
    }

    /// Takes a message whole or not at all.
    pub fn from_json_lines(message: &[u8]) -> Result<Self, Malformed> {
        let (first, rest) = message.split_at(memchr::memchr(b'\n', message).unwrap_or(0));
        let heading: Heading = serde_json::from_slice(first).map_err(Malformed::new)?;
        let stream = u64::from_str_radix(&heading.stream, 16).map_err(Malformed::new)?;
        if heading.names.iter().any(|name| name.len() > NAME_BYTES) {
            return Err(Malformed::new("a name is too long"));
        }
        let mut clicks = Clicks::default();
        let places: Vec<_> = heading
            .names
            .iter()
            .map(|name| clicks.names.place(name))
            .collect();
        for line in serde_json::Deserializer::from_slice(rest).into_iter() {
            let click = checked(line.map_err(Malformed::new)?, &places);
            clicks
                .list
                .push(click.ok_or_else(|| Malformed::new("a number is out of range"))?);
        }
        if clicks.list.len() != heading.clicks {
            return Err(Malformed::new(
                "the lines are not as many as the first one says",
            ));
        }
        Ok(Self {
            id: BatchId {
                stream,
                number: heading.batch,
            },
            clicks,
        })
    }
}

fn checked(line: Line, places: &[u32]) -> Option<Click> {
    let (link, generation, time, visitor, mut names) = line;
    for name in &mut names {
        *name = *places.get(*name as usize)?;
    }
    let click = Click {
        link: LinkId(link),
        generation,
        is_bot: visitor.is_none(),
        quarter: Quarter::at(time),
        visitor: visitor.unwrap_or(0),
        names,
    };
    let is_in_range = i64::try_from(link).is_ok()
        && time >= 0
        && click.quarter < Quarter::END
        && click.visitor >> VISITOR_BITS == 0;
    is_in_range.then_some(click)
}
