//! A request's line and headers. Whatever two parsers could frame differently is refused.

use std::mem::MaybeUninit;

use http::StatusCode;

use crate::problem::Problem;

const MOST_HEADERS: usize = 128;

/// The parts of a head that the workers use, borrowed from the connection's buffer.
#[derive(Debug, Default, PartialEq)]
pub struct Head<'a> {
    /// Its length in bytes.
    pub len: usize,
    pub method: &'a str,
    /// Still percent-encoded.
    pub path: &'a str,
    pub query: Option<&'a str>,
    pub is_http_10: bool,
    pub keep_alive: bool,
    pub framing: Framing,
    pub expects_continue: bool,
    pub host: &'a [u8],
    pub accept: &'a [u8],
    pub accept_language: &'a [u8],
    pub referrer: &'a [u8],
    pub user_agent: &'a [u8],
    /// The browser is fetching ahead of a click that may never come.
    pub is_prefetch: bool,
    /// From `Authorization: Bearer` or `X-Api-Key`.
    pub api_key: Option<&'a [u8]>,
    pub idempotency_key: Option<&'a [u8]>,
    /// The last few `X-Forwarded-For` headers, which are read from the right. Unused places come first.
    pub forwarded_for: [&'a [u8]; 3],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Framing {
    Length(usize),
    Chunked,
}

impl Default for Framing {
    fn default() -> Self {
        Self::Length(0)
    }
}

/// Headers that may come only once, as they are met.
#[derive(Default)]
struct Singles<'a> {
    host: Option<&'a [u8]>,
    content_length: Option<&'a [u8]>,
    transfer_encoding: Option<&'a [u8]>,
    wants_close: bool,
}

impl<'a> Head<'a> {
    /// None until `bytes` hold a whole head. After an error the connection must close.
    #[inline(always)]
    pub fn parse(bytes: &'a [u8]) -> Result<Option<Self>, Problem> {
        let mut headers = [const { MaybeUninit::uninit() }; MOST_HEADERS];
        let mut request = httparse::Request::new(&mut []);
        let httparse::Status::Complete(len) = request
            .parse_with_uninit_headers(bytes, &mut headers)
            .map_err(malformed)?
        else {
            return Ok(None);
        };
        if mixes_line_ends(&bytes[..len], request.headers) {
            return Err(bad_request(
                "some lines of the request end with CRLF, and some with LF alone",
            ));
        }
        let is_http_10 = request.version == Some(0);
        let method = request.method.unwrap_or_default();
        let mut head = Self {
            len,
            method,
            is_http_10,
            keep_alive: !is_http_10,
            ..Self::default()
        };
        let mut singles = Singles::default();
        for header in &*request.headers {
            head.take_header(&mut singles, header.name.as_bytes(), header.value)?;
        }
        head.keep_alive &= !singles.wants_close;
        head.framing = framing(&singles, is_http_10)?;
        head.host = match singles.host {
            Some(host) if is_host(host) => host,
            None if is_http_10 => b"",
            _ => {
                return Err(bad_request(
                    "Host: HTTP/1.1 needs this header, with a host name",
                ));
            }
        };
        head.take_target(request.path.unwrap_or_default())?;
        Ok(Some(head))
    }

    /// Whether the client is a browser, which should get a page.
    pub fn wants_html(&self) -> bool {
        // Browsers put it first.
        self.accept.starts_with(b"text/html")
    }

    #[inline(always)]
    fn take_header(
        &mut self,
        singles: &mut Singles<'a>,
        name: &[u8],
        value: &'a [u8],
    ) -> Result<(), Problem> {
        let is = |known: &str| is_named(name, known);
        // The length and first letter rule out nearly every header without a comparison.
        match (name.len(), name[0] | 0x20) {
            (4, b'h') if is("host") => set_once(&mut singles.host, "Host", value)?,
            (6, b'a') if is("accept") => self.accept = value,
            (6, b'e') if is("expect") => {
                if !value.eq_ignore_ascii_case(b"100-continue") {
                    return Err(Problem::new(
                        StatusCode::EXPECTATION_FAILED,
                        "Expect: only 100-continue is known",
                    ));
                }
                self.expects_continue = !self.is_http_10;
            }
            (7, b'r') if is("referer") => self.referrer = value,
            (9, b'x') if is("x-api-key") => self.api_key = Some(value),
            // What browsers send.
            (10, b'c') if is("connection") && value == b"keep-alive" => self.keep_alive = true,
            (10, b'c') if is("connection") => {
                for option in value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii) {
                    singles.wants_close |= option.eq_ignore_ascii_case(b"close");
                    self.keep_alive |= option.eq_ignore_ascii_case(b"keep-alive");
                }
            }
            (10, b'u') if is("user-agent") => self.user_agent = value,
            // The standard header, and those of older Chrome, Firefox and Safari.
            (11, b's') if is("sec-purpose") => self.note_purpose(value),
            (7, b'p') if is("purpose") => self.note_purpose(value),
            (5, b'x') if is("x-moz") => self.note_purpose(value),
            (9, b'x') if is("x-purpose") => self.note_purpose(value),
            (13, b'a') if is("authorization") => {
                self.api_key = self.api_key.or(bearer(value));
            }
            (14, b'c') if is("content-length") => {
                set_once(&mut singles.content_length, "Content-Length", value)?
            }
            (15, b'a') if is("accept-language") => self.accept_language = value,
            (15, b'i') if is("idempotency-key") => {
                set_once(&mut self.idempotency_key, "Idempotency-Key", value)?
            }
            (15, b'x') if is("x-forwarded-for") => {
                self.forwarded_for.rotate_left(1);
                self.forwarded_for[2] = value;
            }
            (17, b't') if is("transfer-encoding") => {
                set_once(&mut singles.transfer_encoding, "Transfer-Encoding", value)?
            }
            _ => {}
        }
        Ok(())
    }

    #[cold]
    fn note_purpose(&mut self, value: &[u8]) {
        self.is_prefetch |= value.starts_with(b"prefetch") || value.starts_with(b"preview");
    }

    #[inline(always)]
    fn take_target(&mut self, mut target: &'a str) -> Result<(), Problem> {
        if !target.starts_with('/') && (self.method, target) != ("OPTIONS", "*") {
            // The absolute form, whose host outranks the header.
            let is_web = |scheme: &str| {
                scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https")
            };
            let rest = target
                .split_once("://")
                .filter(|(scheme, _)| is_web(scheme))
                .unwrap_or_default()
                .1;
            let (host, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
            if host.is_empty() || !is_host(host.as_bytes()) {
                return Err(bad_request(
                    "the request target must be a path or an http URL",
                ));
            }
            (self.host, target) = (host.as_bytes(), path);
        }
        let (path, query) = match target.bytes().position(|byte| byte == b'?') {
            Some(mark) => (&target[..mark], Some(&target[mark + 1..])),
            None => (target, None),
        };
        (self.path, self.query) = (if path.is_empty() { "/" } else { path }, query);
        Ok(())
    }
}

/// The key in the value of an `Authorization` header.
pub fn bearer(value: &[u8]) -> Option<&[u8]> {
    let (scheme, key) = value.split_at_checked(7)?;
    scheme
        .eq_ignore_ascii_case(b"bearer ")
        .then(|| key.trim_ascii())
}

/// A name holds no control byte, so only a capital changes into a letter or a dash of `known` by
/// this bit. With no early exit, the loop becomes one or two comparisons.
#[inline(always)]
fn is_named(name: &[u8], known: &str) -> bool {
    let pairs = name.iter().zip(known.bytes());
    name.len() == known.len()
        && pairs.fold(0, |any, (&byte, wanted)| any | ((byte | 0x20) ^ wanted)) == 0
}

#[inline]
fn set_once<'a>(place: &mut Option<&'a [u8]>, name: &str, value: &'a [u8]) -> Result<(), Problem> {
    match place.replace(value) {
        None => Ok(()),
        Some(_) => Err(bad_header(name, "send this header only once")),
    }
}

#[inline(always)]
fn framing(singles: &Singles<'_>, is_http_10: bool) -> Result<Framing, Problem> {
    match (singles.content_length, singles.transfer_encoding) {
        (None, None) => Ok(Framing::Length(0)),
        (Some(digits), None) if !digits.is_empty() && digits.iter().all(u8::is_ascii_digit) => {
            let add = |length: usize, digit: &u8| {
                length
                    .saturating_mul(10)
                    .saturating_add(usize::from(digit - b'0'))
            };
            Ok(Framing::Length(digits.iter().fold(0, add)))
        }
        (Some(_), None) => Err(bad_header("Content-Length", "must be one number")),
        (Some(_), Some(_)) => Err(bad_header(
            "Transfer-Encoding",
            "cannot go with Content-Length",
        )),
        (None, Some(_)) if is_http_10 => {
            Err(bad_header("Transfer-Encoding", "is not part of HTTP/1.0"))
        }
        (None, Some(codings)) => {
            let mut codings = codings.rsplit(|&byte| byte == b',').map(<[u8]>::trim_ascii);
            match (
                codings
                    .next()
                    .is_some_and(|last| last.eq_ignore_ascii_case(b"chunked")),
                codings.next(),
            ) {
                (true, None) => Ok(Framing::Chunked),
                (true, Some(_)) => Err(Problem::new(
                    StatusCode::NOT_IMPLEMENTED,
                    "Transfer-Encoding: only chunked is known",
                )),
                (false, _) => Err(bad_header("Transfer-Encoding", "must end with chunked")),
            }
        }
    }
}

/// A head that was typed by hand may have LF throughout. With both kinds, a proxy that knows only
/// one would see other headers, or another end.
#[inline(always)]
fn mixes_line_ends(head: &[u8], headers: &[httparse::Header<'_>]) -> bool {
    let follows_crlf = |line_start: usize| head[line_start - 2] == b'\r';
    let is_crlf = follows_crlf(head.len());
    let empty_line = head.len() - 1 - usize::from(is_crlf);
    let start = |header: &httparse::Header<'_>| header.name.as_ptr().addr() - head.as_ptr().addr();
    let mut starts = headers.iter().map(start).chain([empty_line]);
    starts.any(|start| follows_crlf(start) != is_crlf)
}

#[inline]
fn is_host(host: &[u8]) -> bool {
    const IS_ALLOWED: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0);
        while byte < u8::MAX {
            // From `$` to `.` are `% & ' ( ) * + , -`, all of which RFC 3986 allows in a name.
            table[byte as usize] = matches!(byte, b'a'..=b'z' | b'0'..=b';' | b'$'..=b'.' | b'A'..=b'[' | b']' | b'_' | b'~' | b'!' | b'=');
            byte += 1;
        }
        table
    };
    host.iter().all(|&byte| IS_ALLOWED[usize::from(byte)])
}

#[cold]
pub(super) fn bad_request(detail: impl Into<std::borrow::Cow<'static, str>>) -> Problem {
    Problem::new(StatusCode::BAD_REQUEST, detail)
}

#[cold]
fn bad_header(name: &str, fix: &str) -> Problem {
    bad_request(format!("{name}: {fix}"))
}

#[cold]
fn malformed(error: httparse::Error) -> Problem {
    match error {
        httparse::Error::TooManyHeaders => Problem::new(
            StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            format!("a request takes at most {MOST_HEADERS} headers"),
        ),
        httparse::Error::Version => {
            bad_request("the request line must end with HTTP/1.1 or HTTP/1.0")
        }
        error => bad_request(format!("the request is not valid HTTP/1.1: {error}")),
    }
}

/// The request in full, for the router. `bytes` are those that `head` was parsed from.
pub fn to_request<B>(head: &Head<'_>, bytes: &[u8], body: B) -> Result<http::Request<B>, Problem> {
    /// Some clients send these raw, and the `http` crate refuses them.
    const RAW: &percent_encoding::AsciiSet = &percent_encoding::CONTROLS
        .add(b'"')
        .add(b'<')
        .add(b'>')
        .add(b'`')
        .add(b'#');
    let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(bytes).map_err(malformed)?;
    let target = [Some(head.path), head.query]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join("?");
    let request = http::Request::builder()
        .method(head.method)
        .uri(percent_encoding::utf8_percent_encode(&target, RAW).to_string());
    let request = parsed.headers.iter().fold(request, |request, header| {
        request.header(header.name, header.value)
    });
    request
        .body(body)
        .map_err(|error| bad_request(format!("the request is not valid: {error}")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn any_head() -> impl Strategy<Value = String> {
        let line = "(GET|POST|OPTIONS) (/|/a\\?b|\\*|http://h/a|h:1) HTTP/1\\.[01]\r\n";
        let header = "(Host|content-length|Transfer-Encoding|Connection|Expect|X-Other) ?: ?\
                      (h|0|7|\\+7|7, 7|chunked|gzip, chunked|close|100-continue|)\r\n";
        (line, prop::collection::vec(header, 0..4))
            .prop_map(|(line, headers)| format!("{line}Host: h\r\n{}\r\n", headers.concat()))
    }

    #[test]
    fn a_bare_line_feed_hides_neither_a_body_nor_the_end_of_the_head() {
        for rest in [
            "X: a\nContent-Length: 5\r\n\r\n",
            "Transfer-Encoding: chunked\nX: a\r\n\r\n",
            "X: a\nY: b\r\n\r\n",
            "X: a\n\n",
            "X: a\r\n\n",
            "X: a\n\r\n",
        ] {
            let mixed = format!("POST / HTTP/1.1\r\nHost: h\r\n{rest}");
            let refusal = Head::parse(mixed.as_bytes()).unwrap_err();
            assert!(refusal.detail().contains("LF alone"), "{rest:?}");
            let typed = mixed.replace('\r', "");
            for alike in [typed.replace('\n', "\r\n"), typed] {
                let head = Head::parse(alike.as_bytes()).unwrap().unwrap();
                assert_eq!(head.len, alike.len());
            }
        }
        assert!(Head::parse(b"GET / HTTP/1.0\nX: a\r\n\r\n").is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_start_of_a_head_reads_as_a_whole_one(head in any_head(), after: Vec<u8>) {
            let whole = Head::parse(head.as_bytes());
            prop_assert!(whole != Ok(None));
            for end in 0..head.len() {
                let start = Head::parse(&head.as_bytes()[..end]);
                prop_assert!(start == Ok(None) || start.is_err() && whole.is_err());
            }
            let longer = [head.as_bytes(), &after].concat();
            prop_assert_eq!(Head::parse(&longer), whole);
        }

        #[test]
        fn an_accepted_head_has_one_framing_header_at_most(head in any_head()) {
            let framings = head.matches("content-length").count() + head.matches("Transfer-Encoding").count();
            prop_assert!(framings <= 1 || Head::parse(head.as_bytes()).is_err());
        }

        #[test]
        fn a_damaged_head_is_refused_or_stays_inside_its_bytes(head in any_head(), at: prop::sample::Index, byte: u8) {
            let mut bytes = head.into_bytes();
            *at.get_mut(&mut bytes) = byte;
            if let Ok(Some(head)) = Head::parse(&bytes) {
                prop_assert!(bytes[..head.len].ends_with(b"\n"));
                prop_assert!(head.path.starts_with(['/', '*']));
            }
        }
    }
}
