//! Parts of a request, whose faults are problems that name the field.

use axum::extract::{FromRequestParts, Path};
use hopwire_base::json;
use hopwire_core::{Action, Caller, Error, ErrorKind, Result};
use hopwire_service::links::LinkName;
use http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use utoipa::IntoParams;

use crate::problem::Problem;

pub struct Query<T>(pub T);

pub fn parse_query<T: DeserializeOwned>(query: Option<&str>) -> Result<T> {
    let pairs = url::form_urlencoded::parse(query.unwrap_or_default().as_bytes());
    serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs))
        .map_err(|error| ErrorKind::Invalid.because(error.to_string()))
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        Ok(Self(parse_query(parts.uri.query())?))
    }
}

/// A new link, or changes to one.
pub fn parse_link<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T> {
    /// Several times what the largest link needs. It bounds what parsing one can allocate.
    const MOST_BYTES: usize = 1 << 20;
    if json.len() > MOST_BYTES {
        return Err(
            ErrorKind::Invalid.because(format!("one link's JSON takes at most {MOST_BYTES} bytes"))
        );
    }
    json::parse_object(json)
}

/// For a body that cannot be read, and so never reaches the service. Someone who may not take the
/// action at all is told that, and not how to mend the body.
pub(super) fn unreadable(caller: &Caller, action: Action) -> impl FnOnce(Error) -> Error {
    move |error| caller.authorize(action).err().unwrap_or(error)
}

pub(super) fn parse_body<'a, T: Deserialize<'a>>(
    caller: &Caller,
    action: Action,
    body: &'a [u8],
) -> Result<T> {
    json::parse_object(body).map_err(unreadable(caller, action))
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
            .map_err(|_| Error::no_such_link())?
            .0)
    }
}

impl CodePath {
    pub fn on<'a>(&'a self, domain: &'a Option<String>) -> LinkName<'a> {
        LinkName {
            domain: domain.as_deref(),
            code: &self.code,
        }
    }
}

/// The one parameter in a route's path.
pub struct Segment(pub String);

impl<S: Send + Sync> FromRequestParts<S> for Segment {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let path = Path::from_request_parts(parts, state).await;
        Ok(Self(
            path.map_err(|_| ErrorKind::NotFound.because("there is nothing of that name"))?
                .0,
        ))
    }
}
