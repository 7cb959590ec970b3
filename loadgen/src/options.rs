//! Values that flags and scenario files share.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::Serialize;

/// A duration with its unit, such as `30s`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(into = "String")]
pub struct Span(pub Duration);

impl Span {
    pub fn micros(self) -> f64 {
        self.0.as_secs_f64() * 1e6
    }

    pub fn positive(text: &str) -> Result<Self, String> {
        let span: Self = text.parse()?;
        match span.0.is_zero() {
            true => Err("it must be longer than zero".into()),
            false => Ok(span),
        }
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);
        match humantime::parse_duration(text) {
            Ok(duration) if duration <= WEEK => Ok(Self(duration)),
            Ok(_) => Err("it must be a week at most".into()),
            Err(_) => Err("give a number with its unit, such as 30s or 500us".into()),
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        span.to_string()
    }
}

/// A share from 0 to 100, written with its sign: `0.1%`.
pub fn percent(text: &str) -> Result<f64, String> {
    text.strip_suffix('%')
        .and_then(|number| number.parse().ok())
        .filter(|number| (0.0..=100.0).contains(number))
        .ok_or_else(|| "give a percentage from 0% to 100%, such as 0.1%".into())
}

/// A [`count`] no greater than `most`.
pub fn count_to(most: usize) -> impl Fn(&str) -> Result<usize, String> + Clone {
    move |text| match count(text)? {
        count if count <= most => Ok(count),
        _ => Err(format!("the most is {most}")),
    }
}

/// The word by which the command line knows a value.
pub fn name_of(value: &impl clap::ValueEnum) -> String {
    let value = value.to_possible_value().expect("no value is hidden");
    value.get_name().into()
}

/// A positive number, which may be written `50_000`, `50k`, `1.5M` or `2G`.
pub fn amount(text: &str) -> Result<f64, String> {
    let scales = [("k", 1e3), ("M", 1e6), ("G", 1e9), ("", 1.0)];
    let plain = text.replace('_', "");
    scales
        .iter()
        .find_map(|(suffix, scale)| Some(plain.strip_suffix(suffix)?.parse::<f64>().ok()? * scale))
        .filter(|amount| amount.is_finite() && *amount > 0.0)
        .ok_or_else(|| "give a number above zero, such as 5000, 50k or 1.5M".into())
}

/// Requests a second. No one generator can keep a schedule faster than the limit.
pub fn rate(text: &str) -> Result<f64, String> {
    match amount(text)? {
        rate if rate <= 1e7 => Ok(rate),
        _ => Err("the most is 10M; for more, merge the runs of several generators".into()),
    }
}

/// A whole [`amount`].
pub fn count(text: &str) -> Result<usize, String> {
    let amount = amount(text)?;
    match amount >= 1.0 && (amount - amount.round()).abs() < 1e-6 {
        true => Ok(amount.round() as usize),
        false => Err("give a whole number".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_take_suffixes_and_refuse_the_rest() {
        let good = ["7", "50_000", "50k", "1.1M"].map(|text| count(text).unwrap());
        assert_eq!(good, [7, 50_000, 50_000, 1_100_000]);
        for bad in ["", "0", "-1", "1.5", "NaN", "inf", "5m", "k"] {
            assert!(count(bad).is_err(), "{bad}");
        }
    }
}
