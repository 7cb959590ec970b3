//! The time that a report covers, and how its series is cut.

use std::ops::Range;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ToSpan};

use super::Quarter;

/// The hours of a year fit.
const MOST_POINTS: usize = 10_000;
const QUARTER: SignedDuration = SignedDuration::from_secs(Quarter::SECONDS);
const TICK: SignedDuration = SignedDuration::from_nanos(1);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Interval {
    Hour,
    Day,
    Month,
}

#[derive(Debug, PartialEq)]
pub enum WindowError {
    Time(&'static str),
    Year(&'static str),
    Order,
    Zone,
    Interval,
    Points,
}

impl From<WindowError> for crate::Error {
    fn from(error: WindowError) -> Self {
        let (field, fix) = match error {
            WindowError::Time(field) => (
                field,
                "must be a time with an offset, such as 2030-05-01T00:00:00Z; in a URL, write + as %2B",
            ),
            WindowError::Year(field) => (field, "must lie in the years 1970 to 2999"),
            WindowError::Order => (
                "from",
                "must be earlier than `to`, which is now unless it is given",
            ),
            WindowError::Zone => ("tz", "must name a time zone, such as Europe/Paris or UTC"),
            WindowError::Interval => ("interval", "must be hour, day or month"),
            WindowError::Points => {
                let fix = "use a longer interval, or narrow `from` and `to`";
                return Self::invalid(
                    "interval",
                    format_args!("the series would have over {MOST_POINTS} points; {fix}"),
                );
            }
        };
        Self::invalid(field, fix)
    }
}

#[derive(Clone, Debug)]
pub struct Window {
    /// `None` starts with the first click.
    from: Option<Quarter>,
    to: Quarter,
    zone: TimeZone,
    interval: Interval,
}

impl Window {
    /// `from` moves back and `to` forward to a whole quarter of an hour.
    pub fn parse(
        from: Option<&str>,
        to: Option<&str>,
        zone: Option<&str>,
        interval: Option<&str>,
        now: Timestamp,
    ) -> Result<Self, WindowError> {
        let from = from.map(|text| time("from", text)).transpose()?;
        // The end is left out of the range, but a click at this very moment belongs in it.
        let to = to.map_or(Ok(now + TICK), |text| time("to", text))?;
        if from.is_some_and(|from| from >= to) {
            return Err(WindowError::Order);
        }
        let zone = zone.map_or(Ok(TimeZone::UTC), TimeZone::get).ok();
        Ok(Self {
            from: from.map(|from| Quarter::at(from.as_second())),
            to: Quarter::at((to - TICK + QUARTER).as_second()),
            zone: zone
                .filter(|zone| !zone.is_unknown())
                .ok_or(WindowError::Zone)?,
            interval: match interval {
                Some("hour") => Interval::Hour,
                Some("day") | None => Interval::Day,
                Some("month") => Interval::Month,
                Some(_) => return Err(WindowError::Interval),
            },
        })
    }

    pub fn range(&self) -> Range<Quarter> {
        self.from.unwrap_or(Quarter(0))..self.to
    }

    /// Where the series starts, given the first quarter that has a click.
    pub(super) fn start(&self, first_click: Option<Quarter>) -> Timestamp {
        let last = Quarter(self.to.0.saturating_sub(1));
        let whole_interval = || self.floor(first_click.unwrap_or(last).start());
        self.from.map_or_else(whole_interval, Quarter::start)
    }

    /// The starts of the intervals from the one that holds `first`.
    pub(super) fn starts(&self, first: Timestamp) -> Result<Vec<Timestamp>, WindowError> {
        let starts =
            std::iter::successors(Some(self.floor(first)), |&start| Some(self.next(start)));
        let starts = starts.take_while(|&start| start < self.to.start());
        let starts: Vec<_> = starts.take(MOST_POINTS + 1).collect();
        (starts.len() <= MOST_POINTS)
            .then_some(starts)
            .ok_or(WindowError::Points)
    }

    fn floor(&self, time: Timestamp) -> Timestamp {
        let local = self.zone.to_datetime(time);
        match self.interval {
            Interval::Hour => time - local.minute().minutes().seconds(local.second()),
            Interval::Day => self.midnight(local.date()),
            Interval::Month => self.midnight(local.date().first_of_month()),
        }
    }

    fn next(&self, start: Timestamp) -> Timestamp {
        let date = || self.zone.to_datetime(start).date();
        match self.interval {
            Interval::Hour => self.floor(start + 1.hour()),
            Interval::Day => self.midnight(date() + 1.day()),
            Interval::Month => self.midnight(date().first_of_month() + 1.month()),
        }
    }

    /// Where the clocks skip midnight, the first moment after it.
    fn midnight(&self, date: jiff::civil::Date) -> Timestamp {
        self.zone
            .to_timestamp(date.into())
            .expect("the year was checked")
    }
}

fn time(field: &'static str, text: &str) -> Result<Timestamp, WindowError> {
    let time = text.parse().map_err(|_| WindowError::Time(field))?;
    let is_known = (Timestamp::UNIX_EPOCH..Quarter::END.start()).contains(&time);
    is_known.then_some(time).ok_or(WindowError::Year(field))
}
