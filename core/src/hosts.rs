//! Host names: of a request, of a target, and on the list of blocked ones.

use ahash::HashSet;
use url::Host;

/// The form in which a host is registered or blocked: lower-case ASCII, with no final dot.
pub fn parse(text: &str) -> Option<String> {
    let host = Host::parse(text.trim().trim_end_matches('.'))
        .ok()?
        .to_string();
    let is_label = |label: &str| {
        !label.is_empty()
            && label
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    (host.len() <= 253 && (host.starts_with('[') || host.split('.').all(is_label))).then_some(host)
}

/// An authority's host, without its user, port or final dots.
#[inline]
pub fn of_authority(authority: &[u8]) -> &[u8] {
    let host = &authority[memchr::memrchr(b'@', authority).map_or(0, |at| at + 1)..];
    let mut host = match host.iter().rposition(|byte| !byte.is_ascii_digit()) {
        Some(colon) if host[colon] == b':' => &host[..colon],
        _ => host,
    };
    while let [rest @ .., b'.'] = host {
        host = rest;
    }
    host
}

/// The host of a target, which is already in its WHATWG form. Empty if it has none.
#[inline]
pub fn of_target(target: &[u8]) -> &[u8] {
    let after_scheme = &target[memchr::memchr(b':', target).unwrap_or(target.len())..];
    let rest = after_scheme.strip_prefix(b"://").unwrap_or_default();
    of_authority(&rest[..memchr::memchr3(b'/', b'?', b'#', rest).unwrap_or(rest.len())])
}

/// Calls `use_host` with the host in lower case, copying it only if it has capitals.
#[inline]
pub fn in_lower_case<R>(host: &[u8], use_host: impl FnOnce(&[u8]) -> R) -> R {
    match host.iter().any(u8::is_ascii_uppercase) {
        true => use_host(&host.to_ascii_lowercase()),
        false => use_host(host),
    }
}

#[derive(Default)]
pub struct Blocked(HashSet<Box<[u8]>>);

impl Blocked {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn lists(&self, host: &str) -> bool {
        self.0.contains(host.as_bytes())
    }

    /// The nearest domain above this host that is on the list.
    pub fn parent_of<'a>(&self, host: &'a str) -> Option<&'a str> {
        let mut parents = host.match_indices('.').map(|(dot, _)| &host[dot + 1..]);
        parents.find(|parent| self.lists(parent))
    }

    /// How many subdomains of this host are on the list.
    pub fn count_below(&self, host: &str) -> usize {
        let ending = format!(".{host}");
        let listed = self.0.iter();
        listed.filter(|it| it.ends_with(ending.as_bytes())).count()
    }

    /// Whether the target's host, or a domain above it, is on the list.
    #[inline]
    pub fn covers(&self, target: &[u8]) -> bool {
        !self.is_empty()
            && in_lower_case(of_target(target), |host| {
                let mut starts =
                    std::iter::once(0).chain(memchr::memchr_iter(b'.', host).map(|dot| dot + 1));
                starts.any(|start| self.0.contains(&host[start..]))
            })
    }
}

impl FromIterator<String> for Blocked {
    fn from_iter<I: IntoIterator<Item = String>>(hosts: I) -> Self {
        Self(
            hosts
                .into_iter()
                .map(|host| host.into_bytes().into())
                .collect(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_read_as_browsers_read_it() {
        assert_eq!(
            parse(" Bücher.Example. ").as_deref(),
            Some("xn--bcher-kva.example")
        );
        for text in [
            "",
            "https://a.example",
            "a.example/b",
            "a.example:80",
            "*.a.example",
            "a..example",
        ] {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    #[test]
    fn a_block_covers_subdomains_however_the_target_is_dressed() {
        let blocked =
            Blocked::from_iter(["bad.example", "192.0.2.1", "[2001:db8::1]"].map(String::from));
        for (target, is_covered) in [
            ("https://bad.example/", true),
            ("https://a.b.bad.example.:8443/x", true),
            ("https://good.example:x@bad.example/", true),
            ("myapp://BAD.example", true),
            ("http://192.0.2.1:81/", true),
            ("http://[2001:db8::1]/", true),
            ("https://notbad.example/", false),
            ("https://bad.example.org/", false),
            (
                "https://bad.example@good.example/a@bad.example?bad.example",
                false,
            ),
        ] {
            assert_eq!(blocked.covers(target.as_bytes()), is_covered, "{target}");
        }
    }
}
