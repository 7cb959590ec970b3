//! What was typed into a form, and what was wrong with it.

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use http::StatusCode;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::field::Field;
use super::text;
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
            return Self::parse(request.uri().query().unwrap_or_default().as_bytes());
        }
        Self::parse(
            &Bytes::from_request(request, state)
                .await
                .map_err(|_| Problem::internal())?,
        )
    }
}

impl Form {
    pub fn parse(bytes: &[u8]) -> Result<Self, Problem> {
        if bytes.len() > MOST_BYTES {
            let detail = format!("a form takes at most {MOST_BYTES} bytes");
            return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
        }
        let pairs = Vec::from_iter(
            url::form_urlencoded::parse(bytes)
                .into_owned()
                .take(MOST_FIELDS + 1),
        );
        if pairs.len() > MOST_FIELDS {
            return Err(Problem::bad_request(format!(
                "a form takes at most {MOST_FIELDS} fields"
            )));
        }
        Ok(Self {
            pairs,
            problem: None,
        })
    }

    pub fn push(&mut self, name: &str, value: impl ToString) {
        self.pairs.push((name.into(), value.to_string()));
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

    pub fn time(&self, name: &str, zone: &TimeZone) -> Result<Option<Timestamp>, Problem> {
        let parse = |text: String| zone.to_timestamp(text.parse::<DateTime>()?);
        self.text(name)
            .map(parse)
            .transpose()
            .map_err(|_| Problem::bad_field(name, "expected a date and a time"))
    }

    pub fn push_time(&mut self, name: &str, time: Option<Timestamp>, zone: &TimeZone) {
        let local = time.map(|time| zone.to_datetime(time).strftime("%FT%H:%M").to_string());
        self.push(name, local.unwrap_or_default());
    }

    pub fn refused(self, problem: Problem) -> Self {
        Self {
            problem: Some(problem),
            ..self
        }
    }

    pub fn status(&self) -> StatusCode {
        self.problem
            .as_ref()
            .map_or(StatusCode::OK, Problem::status)
    }

    /// The field that the problem names, and the cause.
    pub fn fault(&self) -> Option<(&str, &str)> {
        self.problem.as_ref()?.detail.split_once(": ")
    }

    /// A problem that has no field to stand beside.
    pub fn other_error(&self) -> Option<String> {
        let is_shown =
            |(field, _): (&str, _)| field.starts_with("rules[") || self.all(field).next().is_some();
        let problem = self
            .problem
            .as_ref()
            .filter(|_| !self.fault().is_some_and(is_shown));
        problem.map(|problem| text::sentence(&problem.detail))
    }

    pub fn field<'a>(&'a self, name: &'a str, label: &'a str) -> Field<'a> {
        let fault = self.fault().filter(|(field, _)| *field == name);
        let error = fault.map(|(_, cause)| text::sentence(cause));
        Field::new(name, label, self.get(name), error)
    }
}

/// Text that is no number stays text, for the operation to refuse in its own words.
pub fn number(text: &str) -> Value {
    text.trim()
        .parse::<u64>()
        .map_or_else(|_| text.into(), Value::from)
}
