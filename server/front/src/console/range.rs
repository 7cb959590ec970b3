//! The range picker's choices, as the API's parameters.

use hopwire_core::{Error, ErrorKind, Result};
use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};

use super::form::Form;
use super::user::User;
use crate::api::stats::StatsQuery;

pub const CHOICES: [(&str, &str); 6] = [
    ("24h", "24 hours"),
    ("7d", "7 days"),
    ("30d", "30 days"),
    ("90d", "90 days"),
    ("12m", "12 months"),
    ("all", "All time"),
];
/// More bars than this are too thin to read.
pub const MOST_BARS: usize = 200;

/// Empty for dates of the user's own.
pub fn choice(query: &Form) -> &str {
    match query.get("range") {
        _ if query.has("from") || query.has("to") => "",
        "" => "30d",
        choice => choice,
    }
}

pub fn parameters(user: &User, query: &Form) -> Result<StatsQuery> {
    let now = Timestamp::now();
    let local = user.zone.to_datetime(now);
    let today = local.date();
    let start_of = |date: Date| user.zone.to_timestamp(date.into()).ok();
    let date = |name| {
        let date = query
            .text(name)
            .map(|text| text.parse::<Date>())
            .transpose();
        date.map_err(|_| Error::invalid(name, "expected a date"))
    };
    let (from, to, interval) = match choice(query) {
        "24h" => (Some(now - 23.hours().minutes(local.minute())), None, "hour"),
        "7d" => (start_of(today - 6.days()), None, "day"),
        "30d" => (start_of(today - 29.days()), None, "day"),
        "90d" => (start_of(today - 89.days()), None, "day"),
        "12m" => (
            start_of(today.first_of_month() - 11.months()),
            None,
            "month",
        ),
        "all" => (None, None, "day"),
        "" => {
            let (first, last) = (date("from")?, date("to")?.unwrap_or(today));
            let interval = match first.map(|first| (last - first).get_days()) {
                Some(..0) => {
                    return Err(Error::invalid("from", "must not be after the last day"));
                }
                Some(0..3) => "hour",
                Some(days) if days as usize >= MOST_BARS => "month",
                _ => "day",
            };
            (
                first.and_then(start_of),
                last.tomorrow().ok().and_then(start_of),
                interval,
            )
        }
        _ => return Err(ErrorKind::Invalid.because("there is no such range")),
    };
    Ok(StatsQuery {
        from: from.map(|time| time.to_string()),
        to: to.map(|time| time.to_string()),
        tz: Some(user.zone_name().into()),
        interval: Some(interval.into()),
        ..StatsQuery::default()
    })
}
