//! A link as the API and Kafka show it.

use hopwire_core::{Domain, Link};
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use url::Url;
use utoipa::ToSchema;

use crate::node::Node;
use crate::problem::Problem;

const ESCAPED_IN_CODES: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~')
    .remove(b'+')
    .remove(b'/');

/// How short URLs are spelled.
pub struct Urls {
    /// With its final slash.
    base: String,
    host: String,
}

impl Urls {
    pub fn new(base_url: &Url) -> Self {
        Self {
            base: base_url.to_string(),
            host: base_url.host_str().unwrap_or_default().into(),
        }
    }

    /// The domain that a request names; with no name, the default one.
    pub fn domain_named(&self, name: Option<&str>) -> Result<Domain, Problem> {
        match name {
            Some(name) if !name.eq_ignore_ascii_case(&self.host) => Err(Problem::bad_field(
                "domain",
                format_args!("is not registered; leave it out to use {}", self.host),
            )),
            _ => Ok(Domain::DEFAULT),
        }
    }

    fn short_url(&self, link: &Link) -> String {
        let mut url = String::with_capacity(self.base.len() + link.code.as_str().len());
        url.push_str(&self.base);
        url.extend(utf8_percent_encode(link.code.as_str(), ESCAPED_IN_CODES));
        url
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = Link)]
pub struct LinkView<'a> {
    pub code: &'a str,
    pub domain: &'a str,
    pub short_url: String,
    /// The target, as visitors get it in `Location`.
    pub url: &'a str,
    pub title: Option<&'a str>,
    pub tags: &'a [String],
    pub enabled: bool,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub starts_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// By people, ever. Left out while the statistics cannot be read, and from Kafka's events.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub clicks: Option<u64>,
}

impl<'a> LinkView<'a> {
    pub fn new(link: &'a Link, urls: &'a Urls) -> Self {
        Self {
            code: link.code.as_str(),
            domain: &urls.host,
            short_url: urls.short_url(link),
            url: link.target.as_str(),
            title: link.details.title.as_deref(),
            tags: &link.details.tags,
            enabled: !link.details.disabled,
            starts_at: link.details.starts_at,
            expires_at: link.details.expires_at,
            created_at: link.created_at,
            clicks: None,
        }
    }

    pub fn with_clicks(self, clicks: Option<u64>) -> Self {
        Self { clicks, ..self }
    }

    /// For a link that was there before this request.
    pub async fn counted(link: &'a Link, node: &'a Node) -> Self {
        Self::new(link, node.urls).with_clicks(node.clicks.reports.totals([link]).await[0])
    }
}
