//! The few bytes of a link that a redirect needs, as the cache and Redis hold them.
//!
//! ```text
//! flags u8 | code length u16 | target length u16 | id u64 | code | target | start, end i64?
//!     | creator u32? | steering length u16, steering? | generation u16?
//! ```

use jiff::Timestamp;

use crate::clicks::Subject;
use crate::link::{Link, LinkId};
use crate::steering::Steering;

const HEADER_BYTES: usize = 13;
const PERIOD_BYTES: usize = 16;
const GENERATION_BYTES: usize = 2;
const CREATOR_BYTES: usize = 4;

const ALIAS: u8 = 1;
const GONE: u8 = 2;
const HAS_PERIOD: u8 = 4;
const HAS_GENERATION: u8 = 8;
const HAS_STEERING: u8 = 16;
const HAS_CREATOR: u8 = 32;
/// Its code is one with which no link may answer.
const HIDDEN: u8 = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Record<'a>(&'a [u8]);

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Live,
    /// Not yet started, or under a path that links may not have.
    Absent,
    /// Deleted, disabled or expired.
    Gone,
}

impl<'a> Record<'a> {
    /// Raise it whenever these bytes or the steering's change their meaning, so that nodes of two
    /// versions never read each other's records.
    pub const FORMAT: u8 = 2;

    /// Appends the record of `link`.
    pub fn write(link: &Link, out: &'a mut Vec<u8>) -> Self {
        let details = &link.details;
        let is_gone = link.is_deleted || details.disabled;
        let has_period = details.starts_at.is_some() || details.expires_at.is_some();
        let code = link.code.as_str();
        let target = if is_gone { "" } else { link.target.as_str() };
        let steering = Steering::encode(details);
        let flag = |is_set, bit| if is_set { bit } else { 0 };

        let start = out.len();
        out.push(
            flag(link.is_alias, ALIAS)
                | flag(is_gone, GONE)
                | flag(has_period, HAS_PERIOD)
                | flag(details.generation != 0, HAS_GENERATION)
                | flag(!steering.is_empty(), HAS_STEERING)
                | flag(link.code.is_site_file(), HAS_CREATOR)
                | flag(link.code.is_well_known(), HIDDEN),
        );
        out.extend((code.len() as u16).to_le_bytes());
        out.extend((target.len() as u16).to_le_bytes());
        out.extend(link.id.0.to_le_bytes());
        out.extend_from_slice(code.as_bytes());
        out.extend_from_slice(target.as_bytes());
        if has_period {
            out.extend(
                details
                    .starts_at
                    .map_or(i64::MIN, Timestamp::as_microsecond)
                    .to_le_bytes(),
            );
            out.extend(
                details
                    .expires_at
                    .map_or(i64::MAX, Timestamp::as_microsecond)
                    .to_le_bytes(),
            );
        }
        if link.code.is_site_file() {
            out.extend(link.creator.to_le_bytes());
        }
        if !steering.is_empty() {
            out.extend((steering.len() as u16).to_le_bytes());
            out.extend(steering);
        }
        if details.generation != 0 {
            out.extend(details.generation.to_le_bytes());
        }
        Self(&out[start..])
    }

    /// The record that `bytes` start with, if they hold a whole one.
    #[inline]
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let header = Self(bytes.get(..HEADER_BYTES)?);
        let mut end = header.creator_end();
        if header.has(HAS_STEERING) {
            end += 2 + usize::from(u16::from_le_bytes(*bytes.get(end..)?.first_chunk()?));
        }
        let generation = usize::from(header.has(HAS_GENERATION)) * GENERATION_BYTES;
        bytes.get(..end + generation).map(Self)
    }

    pub fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    #[inline]
    pub fn id(self) -> LinkId {
        LinkId(u64::from_le_bytes(self.field(5)))
    }

    #[inline]
    pub fn subject(self) -> Subject {
        let generation = || u16::from_le_bytes(self.field(self.0.len() - GENERATION_BYTES));
        Subject {
            link: self.id(),
            generation: self.has(HAS_GENERATION).then(generation).unwrap_or(0),
        }
    }

    #[inline]
    pub fn code(self) -> &'a [u8] {
        &self.0[HEADER_BYTES..self.code_end()]
    }

    pub fn is_alias(self) -> bool {
        self.has(ALIAS)
    }

    /// The key that made it, if it answers only when that is an admin's.
    #[inline]
    pub fn site_file_creator(self) -> Option<u32> {
        self.has(HAS_CREATOR)
            .then(|| u32::from_le_bytes(self.field(self.period_end())))
    }

    pub fn expires_at(self) -> Option<Timestamp> {
        Timestamp::from_microsecond(self.period()?[1]).ok()
    }

    /// Reads the clock only for a link that has a start or an end.
    #[inline]
    pub fn outcome(self, now: impl FnOnce() -> Timestamp) -> Outcome {
        if self.has(GONE | HIDDEN) {
            return if self.has(HIDDEN) {
                Outcome::Absent
            } else {
                Outcome::Gone
            };
        }
        if let Some([start, end]) = self.period() {
            let now = now().as_microsecond();
            if now < start {
                return Outcome::Absent;
            } else if now >= end {
                return Outcome::Gone;
            }
        }
        Outcome::Live
    }

    #[inline]
    pub fn target(self) -> &'a [u8] {
        &self.0[self.code_end()..self.target_end()]
    }

    #[inline]
    pub fn steering(self) -> Steering<'a> {
        self.checked_steering()
            .expect("a record from outside is checked before it is kept")
    }

    /// None if the bytes are damaged, or from a newer version.
    #[inline]
    pub fn checked_steering(self) -> Option<Steering<'a>> {
        Steering::decode(if self.has(HAS_STEERING) {
            &self.0[self.creator_end() + 2..]
        } else {
            &[]
        })
    }

    #[inline]
    fn creator_end(self) -> usize {
        self.period_end() + usize::from(self.has(HAS_CREATOR)) * CREATOR_BYTES
    }

    #[inline]
    fn period_end(self) -> usize {
        self.target_end() + usize::from(self.has(HAS_PERIOD)) * PERIOD_BYTES
    }

    #[inline]
    fn period(self) -> Option<[i64; 2]> {
        let time = |offset| i64::from_le_bytes(self.field(self.target_end() + offset));
        self.has(HAS_PERIOD).then(|| [time(0), time(8)])
    }

    #[inline]
    fn has(self, flag: u8) -> bool {
        self.0[0] & flag != 0
    }

    #[inline]
    fn code_end(self) -> usize {
        HEADER_BYTES + usize::from(u16::from_le_bytes(self.field(1)))
    }

    #[inline]
    fn target_end(self) -> usize {
        self.code_end() + usize::from(u16::from_le_bytes(self.field(3)))
    }

    #[inline]
    fn field<const N: usize>(self, at: usize) -> [u8; N] {
        *self.0[at..]
            .first_chunk()
            .expect("`read` checked the length")
    }
}
