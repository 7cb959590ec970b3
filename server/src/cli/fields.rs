//! The flags that several commands share.

use std::path::PathBuf;

use anyhow::Context;
use clap::Args;
use hopwire_base::values;
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde_json::Value;
use url::Url;

use super::client::Client;

/// Serialised, these are the API's fields.
#[derive(Args, Serialize)]
pub struct LinkFields {
    /// What lists show it as
    #[arg(long)]
    title: Option<String>,
    /// Repeat it for several. In an edit, they replace the old ones
    #[arg(long = "tag", value_name = "TAG")]
    tags: Option<Vec<String>>,
    /// A time such as 2030-05-01T12:00:00Z, or a duration from now such as 7d
    #[arg(long, value_name = "WHEN", value_parser = when)]
    starts_at: Option<Timestamp>,
    /// Likewise. From then on the link answers 410
    #[arg(long, value_name = "WHEN", value_parser = when)]
    expires_at: Option<Timestamp>,
    /// After so many redirects the link answers 410
    #[arg(long, value_name = "COUNT")]
    max_clicks: Option<u64>,
    /// Visitors must type it. Other users of this machine can read flags
    #[arg(long)]
    password: Option<String>,
    /// A file whose first line is the password
    #[arg(long, value_name = "FILE", conflicts_with = "password")]
    #[serde(skip)]
    password_file: Option<PathBuf>,
    /// 301, 302, 307 or 308
    #[arg(long, value_name = "STATUS")]
    redirect_status: Option<u16>,
    /// Add a visit's query to the target's
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    forward_query: Option<bool>,
    /// Send /code/more to the target's path and then /more
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    forward_path: Option<bool>,
    /// A JSON list, such as '[{"system":"ios","url":"https://example.com/ios"}]'
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Value>(text))]
    rules: Option<Value>,
    /// With false, the link answers 410
    #[arg(long, value_name = "BOOL")]
    enabled: Option<bool>,
}

impl LinkFields {
    /// An object with the fields that were given, and these too.
    pub fn with(mut self, more: Value) -> anyhow::Result<Value> {
        if let Some(file) = &self.password_file {
            let text = std::fs::read_to_string(file)
                .with_context(|| format!("cannot read {}", file.display()))?;
            self.password = Some(
                text.trim_start_matches('\u{feff}')
                    .lines()
                    .next()
                    .unwrap_or_default()
                    .into(),
            );
        }
        let both = [serde_json::to_value(self)?, more];
        let fields = both.iter().filter_map(Value::as_object).flatten();
        let given = fields.filter(|(_, value)| !value.is_null());
        Ok(given.map(|(name, value)| (name, value.clone())).collect())
    }
}

pub fn when(text: &str) -> Result<Timestamp, &'static str> {
    let from_now = || {
        Timestamp::now()
            .checked_add(values::duration(text).ok()?)
            .ok()
    };
    (text.parse().ok().or_else(from_now)).ok_or(
        "expected a time with its offset, such as 2030-05-01T12:00:00Z, or a duration such as 7d",
    )
}

#[derive(Args)]
pub struct WhichLink {
    /// Its code, or its whole short URL
    link: String,
    /// Its domain, if that is not the default one
    #[arg(long)]
    domain: Option<String>,
}

impl WhichLink {
    pub fn route(&self, client: &Client, below: &[&str], query: &[(&str, Option<&str>)]) -> Url {
        let url = Url::parse(&self.link).ok().filter(Url::has_host);
        let code = url.as_ref().map_or(self.link.as_str().into(), |url| {
            percent_decode_str(url.path().trim_start_matches('/')).decode_utf8_lossy()
        });
        let domain = (self.domain.as_deref()).or(url.as_ref().and_then(Url::host_str));
        client.route(
            &[&["links", &code], below].concat(),
            &[&[("domain", domain)], query].concat(),
        )
    }
}

#[derive(Args)]
pub struct Filter {
    /// Only links with this in their code, URL, title or tags
    #[arg(long, short = 'q', value_name = "TEXT")]
    search: Option<String>,
    /// Only links with this tag
    #[arg(long)]
    tag: Option<String>,
    /// Only links on this domain
    #[arg(long)]
    domain: Option<String>,
    /// Only this owner's links
    #[arg(long)]
    owner: Option<String>,
}

impl Filter {
    pub fn page(&self, client: &Client, route: &str, limit: usize, cursor: Option<&str>) -> Url {
        let limit = limit.to_string();
        let query = [
            ("q", self.search.as_deref()),
            ("tag", self.tag.as_deref()),
            ("domain", self.domain.as_deref()),
            ("owner", self.owner.as_deref()),
            ("limit", Some(&limit)),
            ("cursor", cursor),
        ];
        client.route(&[route], &query)
    }
}
