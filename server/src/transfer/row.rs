//! A link as it travels between installations.

use hopwire_core::link::Rule;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Everything about a link. Only `url` is needed, and what is not set is left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = LinkRow)]
pub struct Row {
    /// Any code that a visitor can reach, such as `r&d`. Without one, the row itself decides the code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    /// Left out for the default domain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
    /// For other programs. An import passes over it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub short_url: Option<String>,
    pub url: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub created_at: Option<Timestamp>,
    /// The total so far.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clicks: Option<u64>,
    /// An owner that does not exist is made, without a key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub starts_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_clicks: Option<u64>,
    /// How much of `max_clicks` is used up. By default, `clicks`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clicks_spent: Option<u64>,
    /// Argon2, as a PHC string.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password_hash: Option<String>,
    /// With no `password_hash`, such a link arrives disabled.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_password: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redirect_status: Option<u16>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub forward_query: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub forward_path: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<Rule>,
    /// Whether someone chose the code. Only Hopwire's exports say, and the domain of such a row is
    /// registered if need be.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub is_alias: Option<bool>,
}

impl Row {
    /// Roughly the memory that it holds.
    pub fn weight(&self) -> usize {
        let texts = [&self.url].into_iter().chain(&self.title).chain(&self.tags);
        let texts = texts
            .map(String::as_str)
            .chain(self.rules.iter().flat_map(Rule::targets));
        size_of::<Self>() + texts.map(str::len).sum::<usize>()
    }

    /// Whether the link had a password that cannot be brought along.
    pub fn lacks_password(&self) -> bool {
        self.has_password && self.password_hash.is_none()
    }
}
