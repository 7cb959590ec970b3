//! Parts of a request, whose faults are problems that name the field.

use std::fmt::Display;
use std::ops::RangeInclusive;

use axum::extract::{FromRequestParts, Path};
use hopwire_core::{Link, LinkKey};
use http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use utoipa::IntoParams;

use super::links::find_link;
use crate::node::Node;
use crate::problem::Problem;
use crate::registry::Caller;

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
        attached(parts)
    }
}

/// What a guard has put in the request.
pub fn attached<T: Clone + Send + Sync + 'static>(parts: &Parts) -> Result<T, Problem> {
    let found = parts.extensions.get().cloned();
    found.ok_or_else(Problem::internal)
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
    pub async fn key(&self, node: &Node, domain: Option<&str>) -> Result<LinkKey, Problem> {
        node.key_named(domain, &self.code).await
    }

    pub async fn link(
        &self,
        node: &Node,
        caller: Caller,
        domain: Option<&str>,
    ) -> Result<Link, Problem> {
        find_link(node, caller, &self.key(node, domain).await?).await
    }
}

/// The one parameter in a route's path.
pub struct Segment(pub String);

impl<S: Send + Sync> FromRequestParts<S> for Segment {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let path = Path::from_request_parts(parts, state).await;
        Ok(Self(
            path.map_err(|_| Problem::not_found("there is nothing of that name"))?
                .0,
        ))
    }
}

/// An empty parameter counts as absent, as a form sends it.
pub fn text_of<'a>(field: &str, value: &'a Option<String>) -> Result<Option<&'a str>, Problem> {
    const MOST_BYTES: usize = 4_096;
    match value.as_deref().map(str::trim) {
        Some(text) if text.len() > MOST_BYTES || text.contains(char::is_control) => {
            Err(Problem::bad_field(
                field,
                format_args!("must be at most {MOST_BYTES} bytes, with no control character"),
            ))
        }
        text => Ok(text.filter(|text| !text.is_empty())),
    }
}

pub fn within<T: PartialOrd + Display>(
    field: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<T, Problem> {
    if range.contains(&value) {
        return Ok(value);
    }
    let (least, most) = range.into_inner();
    Err(Problem::bad_field(
        field,
        format_args!("must be from {least} to {most}"),
    ))
}

/// A short text that names or explains something.
pub fn check_label<'a>(field: &str, text: &'a str) -> Result<&'a str, Problem> {
    let is_label =
        |text: &&str| (1..=200).contains(&text.chars().count()) && !text.contains(char::is_control);
    Some(text.trim()).filter(is_label).ok_or_else(|| {
        Problem::bad_field(
            field,
            "must be 1 to 200 characters, with no control character",
        )
    })
}

pub fn check_host(field: &str, text: &str) -> Result<String, Problem> {
    hopwire_core::hosts::parse(text).ok_or_else(|| {
        Problem::bad_field(
            field,
            "expected a host with no scheme, port or path, such as go.example.com",
        )
    })
}
