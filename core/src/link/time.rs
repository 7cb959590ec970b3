//! Times as users give them.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer};

/// RFC 3339 has no way to write an earlier time.
const YEAR_ZERO: Timestamp = Timestamp::constant(-62_167_219_200, 0);

/// An RFC 3339 time, which must say its offset.
#[derive(Clone, Copy)]
pub struct Time(pub Timestamp);

const FIX: &str = "expected an RFC 3339 time with its offset, such as 2030-05-01T12:00:00Z";

impl std::str::FromStr for Time {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse::<Timestamp>().map_err(|_| FIX)?.try_into()
    }
}

impl TryFrom<Timestamp> for Time {
    type Error = &'static str;

    fn try_from(time: Timestamp) -> Result<Self, Self::Error> {
        (time >= YEAR_ZERO).then_some(Self(time)).ok_or(FIX)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(field: D) -> Result<Self, D::Error> {
        let time = String::deserialize(field).map_or(Err(FIX), |text| text.parse());
        time.map_err(serde::de::Error::custom)
    }
}

pub(super) fn optional<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Timestamp>, D::Error> {
    Ok(Option::<Time>::deserialize(field)?.map(|time| time.0))
}
