//! Finds where one HTTP/1.1 reply ends, and the parts of it that are checked.

use std::borrow::Cow;
use std::mem::MaybeUninit;

use httparse::Status::{Complete, Partial};

/// The answer to the largest batch is about 5 MiB.
pub const MAX_REPLY_BYTES: usize = 64 << 20;

#[derive(Debug, PartialEq)]
pub struct Reply<'a> {
    pub status: u16,
    pub location: &'a [u8],
    pub body: Cow<'a, [u8]>,
    /// The server will close the connection after this reply.
    pub last: bool,
}

#[derive(Debug, PartialEq)]
pub struct Malformed;

/// The first reply in `bytes` and its length, or `None` while it is incomplete.
pub fn parse(bytes: &[u8]) -> Result<Option<(Reply<'_>, usize)>, Malformed> {
    let mut headers = [const { MaybeUninit::uninit() }; 64];
    let mut head = httparse::Response::new(&mut []);
    let parsed = httparse::ParserConfig::default()
        .parse_response_with_uninit_headers(&mut head, bytes, &mut headers)
        .map_err(|_| Malformed)?;
    let Complete(head_length) = parsed else {
        return Ok(None);
    };
    let status = head.code.ok_or(Malformed)?;
    let mut length = matches!(status, 204 | 304).then_some(0);
    let (mut location, mut chunked, mut last) = (&[][..], false, head.version == Some(0));
    for &httparse::Header { name, value } in &*head.headers {
        if name.eq_ignore_ascii_case("location") {
            location = value;
        } else if name.eq_ignore_ascii_case("content-length") {
            length = str::from_utf8(value).ok().and_then(|n| n.parse().ok());
        } else if name.eq_ignore_ascii_case("transfer-encoding") {
            chunked = true;
        } else if name.eq_ignore_ascii_case("connection") {
            last = value.eq_ignore_ascii_case(b"close");
        }
    }
    let rest = &bytes[head_length..];
    let body = if chunked {
        join_chunks(rest)?.map(|(body, used)| (Cow::Owned(body), used))
    } else {
        let length = length.ok_or(Malformed)?;
        rest.get(..length).map(|body| (body.into(), length))
    };
    Ok(body.map(|(body, used)| {
        let reply = Reply {
            status,
            location,
            body,
            last,
        };
        (reply, head_length + used)
    }))
}

fn join_chunks(bytes: &[u8]) -> Result<Option<(Vec<u8>, usize)>, Malformed> {
    // Copy only once the last chunk is here: a large body is looked at many times before.
    let (mut chunks, mut at) = (Vec::new(), 0);
    loop {
        let (line, size) = match httparse::parse_chunk_size(&bytes[at..]) {
            Ok(Complete((line, size))) if size <= MAX_REPLY_BYTES as u64 => (line, size as usize),
            Ok(Partial) => return Ok(None),
            _ => return Err(Malformed),
        };
        at += line;
        if size == 0 {
            // Trailers, if any, end with an empty line.
            let end = memchr::memmem::find(&bytes[at - 2..], b"\r\n\r\n");
            return Ok(end.map(|end| (chunks.concat(), at + end + 2)));
        }
        let Some(chunk) = bytes.get(at..at + size + 2) else {
            return Ok(None);
        };
        chunks.push(chunk.strip_suffix(b"\r\n").ok_or(Malformed)?);
        at += size + 2;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_complete_at_its_last_byte_and_no_sooner() {
        let chunked =
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n";
        #[rustfmt::skip]
        let table = [
            ("HTTP/1.1 302 Found\r\nlocation: /a\r\nContent-Length: 0\r\n\r\n", 302, "/a", "", false),
            ("HTTP/1.1 404 No\r\nContent-Length: 2\r\nConnection: Close\r\n\r\nno", 404, "", "no", true),
            ("HTTP/1.0 204 No Content\r\n\r\n", 204, "", "", true),
            (&format!("{chunked}\r\n"), 200, "", "abc", false),
            (&format!("{chunked}Trailer: 1\r\n\r\n"), 200, "", "abc", false),
        ];
        for (wire, status, location, body, last) in table {
            for cut in 0..wire.len() {
                assert_eq!(parse(&wire.as_bytes()[..cut]), Ok(None), "{wire:?}");
            }
            let expected = Reply {
                status,
                location: location.as_bytes(),
                body: body.as_bytes().into(),
                last,
            };
            let twice = wire.repeat(2);
            assert_eq!(parse(twice.as_bytes()), Ok(Some((expected, wire.len()))));
        }
    }

    #[test]
    fn a_reply_without_a_clear_end_is_malformed() {
        for wire in [
            "SSH-2.0-OpenSSH\r\n",
            "HTTP/1.1 200 OK\r\n\r\n",
            "HTTP/1.1 200 OK\r\nContent-Length: -1\r\n\r\n",
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nabc",
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nffffffffffffffff\r\n",
        ] {
            assert_eq!(parse(wire.as_bytes()), Err(Malformed), "{wire:?}");
        }
    }
}
