//! Where a link leads.

use url::{Host, Url};

/// An absolute URL in its WHATWG form: printable ASCII, and so safe inside a `Location` header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target(String);

/// What the operator lets a link lead to.
#[derive(Clone, Debug)]
pub struct TargetPolicy {
    pub max_bytes: usize,
    /// Allowed beside `http` and `https`, in lower case.
    pub schemes: Vec<String>,
    /// The shortener's own address.
    pub base_url: Url,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum TargetError {
    #[error("is longer than the limit of {0} bytes")]
    TooLong(usize),
    #[error("contains a control character, such as a tab or a line break")]
    Control,
    #[error("is not an absolute URL; write it like https://example.com/page")]
    NotAbsolute,
    #[error("is not a valid URL: {0}")]
    Invalid(#[from] url::ParseError),
    #[error("uses `{0}:`, which is never allowed")]
    UnsafeScheme(String),
    #[error("uses `{0}:`; use http or https, or have the operator add it to --allowed-schemes")]
    Scheme(String),
    #[error("points at this shortener, so it would loop")]
    Loop,
}

impl Target {
    /// The highest limit that an operator can set: a link must fit one page of the cache.
    pub const MOST_BYTES: usize = 60 * 1024;

    /// `is_ours` knows the shortener's other hosts, which have the same ports as the base URL.
    pub fn parse(
        text: &str,
        policy: &TargetPolicy,
        is_ours: impl Fn(&str) -> bool,
    ) -> Result<Self, TargetError> {
        let text = text.trim();
        if text.len() > policy.max_bytes {
            return Err(TargetError::TooLong(policy.max_bytes));
        }
        // The URL parser would drop tabs and line breaks silently.
        if has_control(text) {
            return Err(TargetError::Control);
        }
        let url = if has_scheme(text) {
            Url::parse(text)?
        } else {
            parse_bare(text)?
        };
        match url.scheme() {
            "http" | "https" if is_own_site(&url, &policy.base_url, &is_ours) => {
                Err(TargetError::Loop)
            }
            "http" | "https" => Ok(()),
            scheme if Self::is_unsafe_scheme(scheme) => {
                Err(TargetError::UnsafeScheme(scheme.into()))
            }
            scheme if policy.schemes.iter().any(|allowed| allowed == scheme) => Ok(()),
            scheme => Err(TargetError::Scheme(scheme.into())),
        }?;
        if url.as_str().len() > policy.max_bytes {
            return Err(TargetError::TooLong(policy.max_bytes));
        }
        Ok(Self(url.into()))
    }

    /// Whether URLs of this scheme run code or read the visitor's own data.
    pub fn is_unsafe_scheme(scheme: &str) -> bool {
        matches!(scheme, "javascript" | "vbscript" | "data" | "file" | "blob")
    }

    /// Wraps text that was checked before it was stored.
    pub fn trusted(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

fn has_control(text: &str) -> bool {
    // Without an early exit this loop is vectorised, and nearly every URL ends here.
    let is_printable_ascii = text
        .bytes()
        .fold(true, |all, byte| all & matches!(byte, b' '..=b'~'));
    !is_printable_ascii && text.contains(char::is_control)
}

/// Tells `mailto:x` from `example.com:8080/x`, which the URL grammar also reads as a scheme.
fn has_scheme(text: &str) -> bool {
    let Some((name, rest)) = text.split_once(':') else {
        return false;
    };
    let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name
            .bytes()
            .all(|b| b.is_ascii_alphanumeric() || b"+-.".contains(&b));
    let is_host = name.contains('.') || name.eq_ignore_ascii_case("localhost");
    is_name && !(is_host && rest.starts_with(|c: char| c.is_ascii_digit()))
}

/// Reads `example.com/pricing` as an address bar would, but takes no lone word, number, path or
/// e-mail address for a host.
fn parse_bare(text: &str) -> Result<Url, TargetError> {
    let url = Url::parse(&format!("https://{text}")).map_err(|_| TargetError::NotAbsolute)?;
    let names_a_host = match url.host() {
        Some(Host::Domain(name)) => name.trim_matches('.').contains('.') || url.port().is_some(),
        Some(Host::Ipv4(address)) => text.starts_with(&address.to_string()),
        _ => true,
    };
    let has_user = !url.username().is_empty() || url.password().is_some();
    if names_a_host && !has_user && !text.starts_with(['/', '\\', '.', '@']) {
        Ok(url)
    } else {
        Err(TargetError::NotAbsolute)
    }
}

/// Ports 80 and 443 count as one, because the first usually redirects to the second.
fn is_own_site(url: &Url, base_url: &Url, is_ours: impl Fn(&str) -> bool) -> bool {
    fn site(url: &Url) -> (&str, Option<u16>) {
        let host = match url.host_str().unwrap_or_default().trim_end_matches('.') {
            "127.0.0.1" | "[::1]" => "localhost",
            host => host,
        };
        (host, url.port().filter(|port| ![80, 443].contains(port)))
    }
    let ((host, port), (own_host, own_port)) = (site(url), site(base_url));
    port == own_port && (host == own_host || is_ours(host))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(text: &str) -> Result<String, TargetError> {
        let policy = TargetPolicy {
            max_bytes: 100,
            schemes: vec!["myapp".into()],
            base_url: "https://s.example".parse().unwrap(),
        };
        Target::parse(text, &policy, |host| host == "t.example").map(|target| target.0)
    }

    #[test]
    fn completes_a_bare_host() {
        for text in [
            "example.com:8080/a",
            "localhost:3000/",
            "192.0.2.1/a",
            "example.com/?a=b:c",
        ] {
            assert_eq!(parse(text), Ok(format!("https://{text}")));
        }
    }

    #[test]
    fn takes_nothing_else_for_a_host() {
        for text in [
            "",
            "word",
            "3.14",
            "me@example.com",
            "//example.com",
            "./a.html",
            "a b.com",
        ] {
            assert_eq!(parse(text), Err(TargetError::NotAbsolute), "{text}");
        }
    }

    #[test]
    fn finds_a_loop_however_it_is_spelled() {
        for text in [
            "http://s.example/a",
            "s.example./a",
            "T.example/a",
            "https://u@S.example:443",
            "http:s.example",
        ] {
            assert_eq!(parse(text), Err(TargetError::Loop), "{text}");
        }
        assert!(parse("https://s.example:8443/a").is_ok());
        assert!(parse("https://www.s.example/a").is_ok());
    }

    #[test]
    fn the_limit_holds_after_encoding() {
        let text = format!("https://example.com/{}", "é".repeat(20));
        assert_eq!(parse(&text), Err(TargetError::TooLong(100)));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_is_accepted_is_safe_in_a_header(
            start in "(https://a\\.example/|myapp:|myapp://|a\\.example)",
            rest in prop::collection::vec(any::<char>(), 0..6),
        ) {
            if let Ok(target) = parse(&format!("{start}{}", String::from_iter(rest))) {
                prop_assert!(target.bytes().all(|byte| matches!(byte, b' '..=b'~')), "{target:?}");
            }
        }
    }
}
