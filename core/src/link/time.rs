//! Times as users give them.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer};

/// RFC 3339 has no way to write an earlier time.
const YEAR_ZERO: Timestamp = Timestamp::constant(-62_167_219_200, 0);

/// An RFC 3339 time, which must say its offset.
#[derive(Clone, Copy)]
pub struct Time(pub Timestamp);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(field: D) -> Result<Self, D::Error> {
        const FIX: &str = "expected an RFC 3339 time with its offset, such as 2030-05-01T12:00:00Z";
        let time = String::deserialize(field)
            .ok()
            .and_then(|text| text.parse().ok());
        time.filter(|&time| time >= YEAR_ZERO)
            .map(Self)
            .ok_or_else(|| serde::de::Error::custom(FIX))
    }
}

pub(super) fn optional<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Timestamp>, D::Error> {
    Ok(Option::<Time>::deserialize(field)?.map(|time| time.0))
}
