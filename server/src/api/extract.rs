//! Parts of a request, whose faults are problems that name the field.

use axum::extract::{FromRequestParts, Path};
use hopwire_core::{Code, LinkKey};
use http::request::Parts;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use utoipa::IntoParams;

use super::Caller;
use crate::node::Node;
use crate::problem::Problem;

pub struct Query<T>(pub T);

pub fn parse_query<T: DeserializeOwned>(query: Option<&str>) -> Result<T, Problem> {
    let pairs = url::form_urlencoded::parse(query.unwrap_or_default().as_bytes());
    serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs))
        .map_err(|error| Problem::bad_request(error.to_string()))
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        parse_query(parts.uri.query()).map(Self)
    }
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        parts
            .extensions
            .get()
            .copied()
            .ok_or_else(Problem::internal)
    }
}

/// The `{code}` of a route.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct CodePath {
    /// The link's code, percent-encoded.
    code: String,
}

impl<S: Send + Sync> FromRequestParts<S> for CodePath {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        Ok(Path::from_request_parts(parts, state)
            .await
            .map_err(|_| Problem::no_such_link())?
            .0)
    }
}

impl CodePath {
    pub fn key(&self, node: &Node, domain: Option<&str>) -> Result<LinkKey, Problem> {
        let domain = node.urls.domain_named(domain)?;
        Ok(LinkKey {
            domain,
            code: Code::wanted(&self.code).ok_or_else(Problem::no_such_link)?,
        })
    }
}

/// An RFC 3339 time, which must say its offset.
#[derive(Clone, Copy)]
pub struct Time(pub Timestamp);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(field: D) -> Result<Self, D::Error> {
        const FIX: &str = "expected an RFC 3339 time with its offset, such as 2030-05-01T12:00:00Z";
        /// RFC 3339 has no way to write an earlier time.
        const YEAR_ZERO: Timestamp = Timestamp::constant(-62_167_219_200, 0);
        let time = String::deserialize(field)
            .ok()
            .and_then(|text| text.parse().ok());
        time.filter(|&time| time >= YEAR_ZERO)
            .map(Self)
            .ok_or_else(|| serde::de::Error::custom(FIX))
    }
}
