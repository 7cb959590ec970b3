//! Dates and times, as exports and spreadsheets write them.

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::rows::Cells;
use super::{Column, ReadOptions};

/// A flag settles it, so unlike other flaws of a date it refuses the row: a second run then makes it.
pub(super) const UNORDERED: &str =
    "could have its day or its month first; use --date-order dmy or mdy";

const NOT_A_DATE: &str = "is not a date; write it like 2024-03-14 09:26:53";
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = [
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
];

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum DateOrder {
    /// 03/04/2024 is 3 April
    Dmy,
    /// 03/04/2024 is 4 March
    Mdy,
}

pub(super) struct Dates {
    zone: TimeZone,
    given: Option<DateOrder>,
    /// Whether some date can only have its day first, and whether some can only have its month.
    proved: [bool; 2],
}

/// The pieces of a date, before the order of its numbers is known.
#[derive(Default)]
struct Pieces<'a> {
    numbers: Vec<&'a str>,
    month: Option<i8>,
    time: Option<Time>,
    offset: Option<Offset>,
}

pub(super) fn looks_like_one(text: &str) -> bool {
    Pieces::of(text)
        .is_some_and(|pieces| pieces.numbers.len() + usize::from(pieces.month.is_some()) == 3)
        && !text.chars().all(|c| c.is_ascii_digit() || c == ',')
}

/// Whether it may be yet to come.
pub(super) fn is_ahead(text: &str) -> bool {
    [DateOrder::Dmy, DateOrder::Mdy].into_iter().any(|order| {
        let dates = Dates {
            zone: TimeZone::UTC,
            given: Some(order),
            proved: [false; 2],
        };
        dates
            .parse(text)
            .is_ok_and(|time| time > Timestamp::now() + SignedDuration::from_hours(24))
    })
}

/// How MySQL, and programs that count seconds, say that there is no date.
pub(super) fn is_zero(text: &str) -> bool {
    matches!(text, "0" | "-1") || text.starts_with("0000-00-00") || text.starts_with("0001-01-01")
}

impl Dates {
    pub fn new(options: &ReadOptions) -> Self {
        Self {
            zone: options.timezone.clone().unwrap_or(TimeZone::UTC),
            given: options.date_order,
            proved: [false; 2],
        }
    }

    pub fn learn_order(&mut self, cells: &Cells) {
        for column in [Column::CreatedAt, Column::StartsAt, Column::ExpiresAt] {
            if let Some(pieces) = Pieces::of(cells.get(column))
                && let [first, second, _] = pieces.numbers[..]
                && let (Ok(first), Ok(second)) = (first.parse::<u8>(), second.parse::<u8>())
            {
                self.proved[0] |= first > 12 && second <= 12;
                self.proved[1] |= second > 12 && first <= 12;
            }
        }
    }

    pub fn parse(&self, text: &str) -> Result<Timestamp, &'static str> {
        if let Ok(time) = text.parse() {
            return Ok(time);
        }
        let in_zone = |zone: &TimeZone, time| zone.to_timestamp(time).map_err(|_| NOT_A_DATE);
        match (text.len(), text.parse::<i64>()) {
            (9 | 10, Ok(seconds)) => {
                return Timestamp::from_second(seconds).map_err(|_| NOT_A_DATE);
            }
            (12 | 13, Ok(millis)) => {
                return Timestamp::from_millisecond(millis).map_err(|_| NOT_A_DATE);
            }
            _ => {}
        }
        if let Ok(time) = text.parse::<DateTime>() {
            return in_zone(&self.zone, time);
        }
        let pieces = Pieces::of(text).ok_or(NOT_A_DATE)?;
        let time = self
            .date_of(&pieces, text)?
            .to_datetime(pieces.time.unwrap_or_default());
        in_zone(
            &pieces
                .offset
                .map_or_else(|| self.zone.clone(), TimeZone::fixed),
            time,
        )
    }

    fn date_of(&self, pieces: &Pieces<'_>, text: &str) -> Result<Date, &'static str> {
        let small = |number: &str| number.parse::<i8>().map_err(|_| NOT_A_DATE);
        let (year, month, day) = match (&pieces.numbers[..], pieces.month) {
            (&[year, day], Some(month)) if year.len() == 4 => (year, month, small(day)?),
            (&[day, year], Some(month)) => (year, month, small(day)?),
            (&[year, month, day], None) if year.len() == 4 => (year, small(month)?, small(day)?),
            // In `24-03-14` the year could as well be first.
            (&[_, _, year], None)
                if year.len() == 2 && self.given.is_none() && text.contains('-') =>
            {
                return Err(
                    "has a year of two digits; write four, or use --date-order if it is last",
                );
            }
            (&[first, second, year], None) => {
                let (first, second) = (small(first)?, small(second)?);
                match self.order_of(first, second, text)? {
                    DateOrder::Dmy => (year, second, first),
                    DateOrder::Mdy => (year, first, second),
                }
            }
            _ => return Err(NOT_A_DATE),
        };
        let year = match (year.len(), year.parse::<i16>()) {
            (4, Ok(year)) => year,
            (2, Ok(year)) => 2000 + year,
            _ => return Err(NOT_A_DATE),
        };
        Date::new(year, month, day).map_err(|_| "is not a day of the calendar")
    }

    fn order_of(&self, first: i8, second: i8, text: &str) -> Result<DateOrder, &'static str> {
        let has_dots = text.chars().find(|c| !c.is_ascii_digit()) == Some('.');
        Ok(match (self.given, self.proved) {
            (Some(order), _) => order,
            _ if first > 12 || first == second => DateOrder::Dmy,
            _ if second > 12 => DateOrder::Mdy,
            (_, [true, false]) => DateOrder::Dmy,
            (_, [false, true]) => DateOrder::Mdy,
            // Where dates have dots, the day is first.
            (_, [false, false]) if has_dots => DateOrder::Dmy,
            _ => return Err(UNORDERED),
        })
    }
}

impl<'a> Pieces<'a> {
    /// None if any part is not understood: `EST`, say, means several zones.
    fn of(text: &'a str) -> Option<Self> {
        let mut pieces = Self::default();
        let words = text.split(|c: char| c == ',' || c.is_whitespace());
        for word in words.filter(|word| !word.is_empty()) {
            if pieces.time.is_some() && pieces.take_after_time(word).is_some() {
                continue;
            }
            if word.contains(':') && pieces.time.is_none() {
                let end = word.find(|c| !matches!(c, '0'..='9' | ':' | '.'));
                let (clock, rest) = word.split_at(end.unwrap_or(word.len()));
                let zero = if clock.find(':') == Some(1) { "0" } else { "" };
                pieces.time = Some(format!("{zero}{clock}").parse().ok()?);
                if !rest.is_empty() {
                    pieces.take_after_time(rest)?;
                }
                continue;
            }
            for part in word.split(['/', '-', '.']).filter(|part| !part.is_empty()) {
                pieces.take_part(part)?;
            }
        }
        Some(pieces)
    }

    fn take_part(&mut self, part: &'a str) -> Option<()> {
        let number = ["st", "nd", "rd", "th"]
            .iter()
            .find_map(|ending| part.strip_suffix(ending));
        let number = number.unwrap_or(part);
        if !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit()) {
            self.numbers.push(number);
            return Some(());
        }
        let part = part.to_lowercase();
        let is_it = |name: &&str| part.len() >= 3 && name.starts_with(&part);
        match MONTHS.iter().position(is_it) {
            Some(month) => self.month.replace(month as i8 + 1).is_none().then_some(()),
            None => (part == "at" || WEEKDAYS.iter().any(is_it)).then_some(()),
        }
    }

    fn take_after_time(&mut self, word: &str) -> Option<()> {
        let (word, time) = (word.to_uppercase(), self.time?);
        if let Some(half) = ["AM", "PM"].iter().position(|half| *half == word) {
            let hour = Some(time.hour()).filter(|hour| (1..=12).contains(hour))?;
            self.time = Some(time.with().hour(hour % 12 + 12 * half as i8).build().ok()?);
            return Some(());
        }
        let named = ["UTC", "GMT", "Z"]
            .iter()
            .find_map(|name| word.strip_prefix(name));
        match named.unwrap_or(&word) {
            "" => drop(self.offset.get_or_insert(Offset::UTC)),
            offset if offset.starts_with(['+', '-']) => {
                let midnight: Timestamp = format!("1970-01-01T00:00{offset}").parse().ok()?;
                self.offset = Some(Offset::from_seconds(-midnight.as_second() as i32).ok()?);
            }
            // Go writes a zone's name after its offset.
            name => {
                return (self.offset.is_some() && name.chars().all(char::is_alphabetic))
                    .then_some(());
            }
        }
        Some(())
    }
}
