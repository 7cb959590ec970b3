//! What was typed into a form, and what was wrong with it.

use std::str::FromStr;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use hopwire_base::random;
use hopwire_core::link::Time;
use hopwire_core::{Error, ErrorKind, Result};
use http::StatusCode;
use jiff::Timestamp;
use jiff::civil::{DateTime, date};
use jiff::tz::{AmbiguousOffset, TimeZone};
use serde::de::DeserializeOwned;
use serde::de::value::StrDeserializer;

use super::field::Field;
use super::text;
use super::user::zone_named;
use crate::problem::Problem;

/// Several times what the largest link needs.
const MOST_FIELDS: usize = 20_000;
const MOST_BYTES: usize = 1 << 20;

#[derive(Clone, Default)]
pub struct Form {
    /// In the order of the page.
    pub pairs: Vec<(String, String)>,
    pub problem: Option<Problem>,
}

/// From the query of a `GET`, or the body of a `POST`.
impl<S: Send + Sync> FromRequest<S> for Form {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        if request.method().is_safe() {
            return Ok(Self::parse(
                request.uri().query().unwrap_or_default().as_bytes(),
            )?);
        }
        let body = Bytes::from_request(request, state).await;
        Ok(Self::parse(&body.map_err(|_| Error::internal())?)?)
    }
}

impl Form {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        if bytes.len() > MOST_BYTES {
            let detail = format!("a form takes at most {MOST_BYTES} bytes");
            return Err(ErrorKind::TooLarge.because(detail));
        }
        let pairs = Vec::from_iter(
            url::form_urlencoded::parse(bytes)
                .into_owned()
                .take(MOST_FIELDS + 1),
        );
        if pairs.len() > MOST_FIELDS {
            return Err(
                ErrorKind::Invalid.because(format!("a form takes at most {MOST_FIELDS} fields"))
            );
        }
        Ok(Self {
            pairs,
            problem: None,
        })
    }

    pub fn push(&mut self, name: &str, value: impl ToString) {
        self.pairs.push((name.into(), value.to_string()));
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.pairs.retain(|(known, _)| known != name);
        self.push(name, value);
    }

    /// Takes out the fields that follow the one of this name.
    pub fn split_off(&mut self, name: &str) -> Option<Self> {
        let place = self.pairs.iter().position(|(known, _)| known == name)?;
        Some(Self {
            pairs: self.pairs.split_off(place + 1),
            problem: None,
        })
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        let named = self.pairs.iter().filter(move |(known, _)| known == name);
        named.map(|(_, value)| value.as_str())
    }

    pub fn get(&self, name: &str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    pub fn has(&self, name: &str) -> bool {
        !self.get(name).is_empty()
    }

    pub fn includes(&self, name: &str, value: &str) -> bool {
        self.all(name).any(|known| known == value)
    }

    pub fn text(&self, name: &str) -> Option<String> {
        Some(self.get(name).trim())
            .filter(|text| !text.is_empty())
            .map(String::from)
    }

    /// Items that are separated by commas.
    pub fn list(&self, name: &str) -> Vec<&str> {
        let items = self.all(name).flat_map(|text| text.split(','));
        items
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .collect()
    }

    /// The zone that its times are in. The browser's may have changed since the page was made.
    pub fn zone(&self, usual: &TimeZone) -> TimeZone {
        self.text("zone")
            .map_or_else(|| usual.clone(), |name| zone_named(&name))
    }

    pub fn zone_name<'a>(&'a self, usual: &'a str) -> &'a str {
        self.all("zone").next().unwrap_or(usual)
    }

    pub fn number<T: FromStr>(&self, name: &'static str) -> Result<Option<T>> {
        self.text(name).map(|text| number(name, &text)).transpose()
    }

    pub fn choice<T: DeserializeOwned>(&self, name: &'static str) -> Result<Option<T>> {
        self.text(name).map(|text| choice(name, &text)).transpose()
    }

    pub fn time(&self, name: &'static str, zone: &TimeZone) -> Result<Option<Timestamp>> {
        let Some(text) = self.text(name) else {
            return Ok(None);
        };
        let unreadable = |_| Error::invalid(name, "expected a date and a time");
        let typed: DateTime = text.parse().map_err(unreadable)?;
        if let Ok(exact) = self.exact_time(name).parse()
            && local_time(exact, zone) == typed
        {
            return Ok(Some(exact));
        }
        let time = zone.to_ambiguous_timestamp(typed);
        if matches!(time.offset(), AmbiguousOffset::Gap { .. }) {
            let cause = "the clocks skip this time when they go forward";
            return Err(Error::invalid(name, cause));
        }
        let time = Time::try_from(time.compatible().map_err(unreadable)?);
        time.map(|time| Some(time.0))
            .map_err(|cause| Error::invalid(name, cause))
    }

    /// A browser's field shows no part of a second, and cannot tell apart the hour that comes twice when
    /// the clocks go back. So the exact time goes along, and holds while the field is left alone.
    pub fn push_time(&mut self, name: &str, time: Option<Timestamp>, zone: &TimeZone) {
        let local = time.map(|time| local_time(time, zone).to_string());
        self.push(name, local.unwrap_or_default());
        if let Some(time) = time {
            self.push(&format!("{name}_exact"), time);
        }
    }

    fn exact_time(&self, name: &str) -> &str {
        self.get(&format!("{name}_exact"))
    }

    pub fn refused(self, problem: impl Into<Problem>) -> Self {
        Self {
            problem: Some(problem.into()),
            ..self
        }
    }

    pub fn status(&self) -> StatusCode {
        self.problem
            .as_ref()
            .map_or(StatusCode::OK, Problem::status)
    }

    /// Gives it a new token, by which a form that is sent twice is told from two that say the same.
    /// False if it keeps the old one: a post with that may yet have made something, to be found again.
    pub fn renew_token(&mut self) -> bool {
        let is_settled = !self.error().is_some_and(|error| error.kind.is_passing());
        if is_settled {
            self.set("token", hex::encode(random::<16>()));
        }
        is_settled
    }

    pub fn error(&self) -> Option<&Error> {
        self.problem.as_ref().map(|problem| &problem.error)
    }

    pub fn field_at_fault(&self) -> Option<&str> {
        self.error()?.field()
    }

    /// A problem that has no field to stand beside.
    pub fn other_error(&self) -> Option<String> {
        let is_shown = |field: &hopwire_core::error::Field| {
            field.index.is_some() || self.all(&field.name).next().is_some()
        };
        let problem = self
            .problem
            .as_ref()
            .filter(|problem| !problem.error.path.first().is_some_and(is_shown));
        problem.map(Problem::sentence)
    }

    pub fn field<'a>(&'a self, name: &'a str, label: &'a str) -> Field<'a> {
        let error = self.error().filter(|error| error.field() == Some(name));
        let error = error.map(|error| text::sentence(&error.message));
        Field::new(name, label, self.get(name), error)
    }

    pub fn time_field<'a>(&'a self, name: &'a str, label: &'a str) -> Field<'a> {
        self.field(name, label).time(self.exact_time(name))
    }
}

/// As a browser's field shows it: in whole seconds, from the year 1 on.
fn local_time(time: Timestamp, zone: &TimeZone) -> DateTime {
    let local = zone.to_datetime(time).max(date(1, 1, 1).into());
    (local.date()).at(local.hour(), local.minute(), local.second(), 0)
}

pub fn number<T: FromStr>(field: &'static str, text: &str) -> Result<T> {
    text.trim()
        .parse()
        .map_err(|_| Error::invalid(field, "expected a whole number that is not too large"))
}

/// The value of an enum that has this name in the API.
pub fn choice<T: DeserializeOwned>(field: &'static str, name: &str) -> Result<T> {
    let name = StrDeserializer::<serde::de::value::Error>::new(name);
    T::deserialize(name).map_err(|cause| Error::invalid(field, cause))
}
