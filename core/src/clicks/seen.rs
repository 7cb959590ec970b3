//! Which numbers of a stream have been counted, so that a resend counts nothing twice.

use serde::{Deserialize, Serialize};

/// A gap is a batch that is late or was lost. Past this many, the oldest is taken as lost.
const MOST_GAPS: usize = 1_024;

/// Sorted ranges, each with its first and last number. There is one, unless batches overtook each
/// other, as they can when a topic gains partitions.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Seen(Vec<[u64; 2]>);

impl Seen {
    pub fn contains(&self, number: u64) -> bool {
        self.0
            .get(self.place_of(number))
            .is_some_and(|&[first, _]| first <= number)
    }

    fn place_of(&self, number: u64) -> usize {
        self.0.partition_point(|&[_, last]| last < number)
    }

    /// Whether `number` is new.
    pub fn insert(&mut self, number: u64) -> bool {
        if self.contains(number) {
            return false;
        }
        let at = self.place_of(number);
        self.0.insert(at, [number, number]);
        let mut surplus = self.0.len().saturating_sub(MOST_GAPS + 1);
        self.0.dedup_by(|later, earlier| {
            let joins = surplus > 0 || earlier[1] + 1 == later[0];
            if joins {
                earlier[1] = later[1];
                surplus = 0;
            }
            joins
        });
        true
    }

    /// For a stream that skips numbers: whether `number` is the highest so far.
    pub fn advance(&mut self, number: u64) -> bool {
        let is_new = self.0.last().is_none_or(|&[_, last]| last < number);
        if is_new {
            self.0.clear();
            self.0.push([0, number]);
        }
        is_new
    }

    pub fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("a vector takes any amount")
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, super::Malformed> {
        postcard::from_bytes(bytes).map_err(super::Malformed::new)
    }
}
