//! What an import says of each row.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = ImportStatus)]
pub enum Status {
    Made,
    /// The link was there already.
    Existing,
    /// The link was there and has been deleted, and stays so.
    Deleted,
    Refused,
}

/// What became of one row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = ImportResult)]
pub struct Verdict {
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub short_url: Option<String>,
    /// Why it was refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// The row's domain, which is not registered: the row went to the default one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unknown_domain: Option<String>,
    /// The row's domain, which was registered for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub added_domain: Option<String>,
    /// The row had no code, and was given one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_new_code: bool,
    /// It was made disabled, because the row has a password and not its hash.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_password: bool,
}

impl Verdict {
    pub fn refused(cause: impl Into<String>) -> Self {
        Self {
            status: Status::Refused,
            short_url: None,
            cause: Some(cause.into()),
            unknown_domain: None,
            added_domain: None,
            is_new_code: false,
            lacks_password: false,
        }
    }
}
