//! The URL of Postgres or Redis, which may list several hosts and holds secrets.

use std::ffi::OsStr;
use std::fmt;

use clap::builder::TypedValueParser;
use hopwire_base::values::HIDDEN;
use url::{Position, Url};

/// Such as `postgres://user:password@a:5432,b:5432/name`. It is displayed without its secrets.
#[derive(Clone)]
pub struct ServiceUrl(Vec<Url>);

impl ServiceUrl {
    pub fn parse(text: &str) -> Option<Self> {
        let start = text.find("://").map_or(0, |scheme| scheme + 3);
        let end = (text[start..].find(['/', '?', '#'])).map_or(text.len(), |end| start + end);
        let start = text[..end].rfind('@').map_or(start, |user| user + 1);
        let hosts = &text[start..end];
        let with = |host: &str| {
            let url = Url::parse(&[&text[..start], host, &text[end..]].concat()).ok();
            url.filter(|_| !host.is_empty() || hosts.is_empty())
        };
        hosts.split(',').map(with).collect::<Option<_>>().map(Self)
    }

    /// The same URL for each host alone. There is at least one.
    pub fn each(&self) -> &[Url] {
        &self.0
    }

    pub fn first(&self) -> &Url {
        &self.0[0]
    }

    /// The hosts and their ports, as they were given.
    pub fn hosts(&self) -> String {
        Vec::from_iter(self.0.iter().map(host_of)).join(",")
    }

    /// The value of a query parameter.
    pub fn option(&self, name: &str) -> Option<String> {
        let mut pairs = self.first().query_pairs();
        pairs.find_map(|(key, value)| (key == name).then(|| value.into()))
    }
}

pub fn host_of(url: &Url) -> &str {
    &url[Position::BeforeHost..Position::AfterPort]
}

impl fmt::Display for ServiceUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut url = self.first().clone();
        if url.password().is_some() {
            url.set_password(Some(HIDDEN)).expect("it has one");
        }
        let hide = |pair: &str| match pair.split_once('=') {
            Some((name, _)) if name.contains("pass") => format!("{name}={HIDDEN}"),
            _ => pair.into(),
        };
        let query = url
            .query()
            .map(|query| Vec::from_iter(query.split('&').map(hide)).join("&"));
        url.set_query(query.as_deref());
        let (before, after) = (&url[..Position::BeforeHost], &url[Position::AfterPort..]);
        write!(f, "{before}{}{after}", self.hosts())
    }
}

impl fmt::Debug for ServiceUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Takes a URL with one of these schemes. Unlike clap's own errors, its error does not repeat the
/// value, which holds a password.
#[derive(Clone)]
pub struct Schemes(pub &'static [&'static str]);

impl TypedValueParser for Schemes {
    type Value = ServiceUrl;

    fn parse_ref(
        &self,
        _: &clap::Command,
        arg: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<ServiceUrl, clap::Error> {
        let url = value.to_str().and_then(ServiceUrl::parse);
        let url = url.filter(|url| self.0.contains(&url.first().scheme()));
        url.ok_or_else(|| {
            let flag = arg.and_then(clap::Arg::get_long).unwrap_or_default();
            let message = format!(
                "--{flag} must look like {}://user:password@host:port, with any @ / # or ? in the \
                 password percent-encoded. Its schemes are {}\n",
                self.0[0],
                self.0.join(", ")
            );
            clap::Error::raw(clap::error::ErrorKind::InvalidValue, message)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_gets_the_rest_of_the_url() {
        let url = ServiceUrl::parse("x://u:a,b@one:1,[::1]:2,three/d,e?f=g,h@i").unwrap();
        let each =
            ["one:1", "[::1]:2", "three"].map(|host| format!("x://u:a,b@{host}/d,e?f=g,h@i"));
        assert_eq!(Vec::from_iter(url.each().iter().map(Url::as_str)), each);
        assert_eq!(
            url.to_string(),
            "x://u:********@one:1,[::1]:2,three/d,e?f=g,h@i"
        );
    }

    #[test]
    fn a_socket_needs_no_host_but_a_list_has_no_gaps() {
        for text in ["postgres:///d?host=/run", "redis+unix:/run/redis.sock"] {
            assert_eq!(ServiceUrl::parse(text).unwrap().to_string(), text);
        }
        for text in ["x://a,/d", "x://,a", "x://a:1,b:x", "a,b", ""] {
            assert!(ServiceUrl::parse(text).is_none(), "{text}");
        }
    }
}
