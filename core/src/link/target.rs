//! Where a link leads.

use unicode_properties::emoji::is_tag_character;
use unicode_properties::{GeneralCategory, UnicodeGeneralCategory};
use url::{Host, Url};

use crate::hosts;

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
}

impl Target {
    /// The highest limit that an operator can set: a link must fit one page of the cache.
    pub const MOST_BYTES: usize = 60 * 1024;

    pub fn parse(text: &str, policy: &TargetPolicy) -> Result<Self, TargetError> {
        let text = trimmed(text);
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

/// Without the spaces and the invisible marks, such as U+200B, that come along when text is copied.
#[inline]
pub fn trimmed(text: &str) -> &str {
    // Tags are invisible too, but end the flags of England and its like.
    let is_mark = |c: char| c.general_category() == GeneralCategory::Format && !is_tag_character(c);
    text.trim_matches(|c: char| c.is_whitespace() || !c.is_ascii() && is_mark(c))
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

impl TargetPolicy {
    /// The target, if it is on the shortener's own site. `is_ours` knows the other hosts, which have
    /// the same ports as the base URL.
    #[inline]
    pub fn on_own_site(&self, target: &str, is_ours: impl Fn(&[u8]) -> bool) -> Option<Url> {
        fn named(host: &[u8]) -> &[u8] {
            match host {
                b"127.0.0.1" | b"[::1]" => b"localhost",
                host => host,
            }
        }
        let own = self
            .base_url
            .host_str()
            .unwrap_or_default()
            .trim_end_matches('.');
        let host = hosts::of_target(target.as_bytes());
        if named(host) != named(own.as_bytes()) && !is_ours(host) {
            return None;
        }
        // Ports 80 and 443 count as one, because the first usually redirects to the second.
        let port = |url: &Url| url.port().filter(|port| ![80, 443].contains(port));
        let is_own = |url: &Url| {
            matches!(url.scheme(), "http" | "https") && port(url) == port(&self.base_url)
        };
        Url::parse(target).ok().filter(is_own)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn policy() -> TargetPolicy {
        TargetPolicy {
            max_bytes: 100,
            schemes: vec!["myapp".into()],
            base_url: "https://s.example".parse().unwrap(),
        }
    }

    fn parse(text: &str) -> Result<String, TargetError> {
        Target::parse(text, &policy()).map(|target| target.0)
    }

    #[test]
    fn invisible_marks_around_it_are_trimmed_like_spaces() {
        for mark in [
            "\u{200b}",
            "\u{200e}",
            "\u{202a}",
            "\u{202c} ",
            "\u{2066}",
            "\u{feff}",
            "\u{ad}",
        ] {
            let text = format!("{mark}https://example.com/a{mark}");
            assert_eq!(parse(&text).unwrap(), "https://example.com/a", "{text:?}");
        }
        assert_eq!(trimmed("🏴\u{e0067}\u{e007f}"), "🏴\u{e0067}\u{e007f}");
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
    fn knows_its_own_site_however_it_is_spelled() {
        let is_own = |text| {
            policy()
                .on_own_site(&parse(text).unwrap(), |host| host == b"t.example")
                .is_some()
        };
        for text in [
            "http://s.example/a",
            "s.example./a",
            "T.example/a",
            "https://u@S.example:443",
            "http:s.example",
        ] {
            assert!(is_own(text), "{text}");
        }
        assert!(!is_own("https://s.example:8443/a") && !is_own("https://www.s.example/a"));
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
