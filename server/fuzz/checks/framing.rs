//! Whatever a client sends: no panic, the same requests however the bytes are split, and none
//! that a proxy could frame in another way.

use hopwire_front::Problem;
use hopwire_front::http::{Chunked, Framing, Head, to_request};

/// All that is made of one connection's bytes.
#[derive(Debug, Default, PartialEq)]
struct Reading {
    requests: Vec<Request>,
    refusal: Option<Problem>,
}

#[derive(Debug, PartialEq)]
struct Request {
    head: Vec<u8>,
    framing: Framing,
    /// The body as it was sent, and as it was decoded.
    sent: Vec<u8>,
    body: Vec<u8>,
}

/// Returns how many requests were accepted.
pub fn check(bytes: &[u8]) -> usize {
    let whole = read(bytes, bytes.len().max(1));
    // A head is parsed anew for each piece, so long inputs get longer pieces.
    for step in [1 + bytes.len() / 128, 7 + bytes.len() % 61] {
        assert_eq!(read(bytes, step), whole, "in pieces of {step}");
    }
    for request in &whole.requests {
        assert_eq!(strict_framing(&request.head), Some(request.framing));
        if request.framing == Framing::Chunked {
            assert_eq!(strict_chunks(&request.sent).as_ref(), Some(&request.body));
        }
        let head = Head::parse(&request.head).unwrap().unwrap();
        assert!(head.path.starts_with('/') || head.path == "*");
        let _ = to_request(&head, &request.head, ());
    }
    whole.requests.len()
}

/// Reads as a worker does, with `step` more bytes each time that it has too few.
fn read(bytes: &[u8], step: usize) -> Reading {
    let mut reading = Reading::default();
    let mut connection = Connection {
        bytes,
        step,
        used: 0,
        arrived: 0,
    };
    loop {
        match connection.next_request() {
            Ok(request) => reading.requests.push(request),
            Err(refusal) => return Reading { refusal, ..reading },
        }
    }
}

struct Connection<'a> {
    bytes: &'a [u8],
    step: usize,
    used: usize,
    arrived: usize,
}

impl<'a> Connection<'a> {
    fn unread(&self) -> &'a [u8] {
        &self.bytes[self.used..self.arrived]
    }

    /// The error is `None` once the bytes have run out.
    fn wait(&mut self) -> Result<(), Option<Problem>> {
        if self.arrived == self.bytes.len() {
            return Err(None);
        }
        self.arrived = self.bytes.len().min(self.arrived + self.step);
        Ok(())
    }

    fn next_request(&mut self) -> Result<Request, Option<Problem>> {
        let (head, framing) = loop {
            match Head::parse(self.unread())? {
                Some(head) => break (self.unread()[..head.len].to_vec(), head.framing),
                None => self.wait()?,
            }
        };
        self.used += head.len();
        let (start, mut body) = (self.used, Vec::new());
        match framing {
            Framing::Length(length) => {
                while self.unread().len() < length {
                    self.wait()?;
                }
                self.used += length;
            }
            Framing::Chunked => {
                let mut decoder = Chunked::default();
                loop {
                    self.used += decoder.decode(self.unread(), &mut body)?;
                    if decoder == Chunked::Done {
                        break;
                    }
                    self.wait()?;
                }
            }
        }
        Ok(Request {
            head,
            framing,
            sent: self.bytes[start..self.used].to_vec(),
            body,
        })
    }
}

/// A second opinion, from a parser that knows only the line end of the request line, and takes
/// any header that looks like a framing header for one. `None` if it finds the head unclear.
fn strict_framing(head: &[u8]) -> Option<Framing> {
    let head = String::from_utf8_lossy(head).to_ascii_lowercase();
    let head = head.trim_start_matches(['\r', '\n']);
    let end = match head.split_once('\n')?.0.ends_with('\r') {
        true => "\r\n",
        false => "\n",
    };
    let mut lines = head.strip_suffix(&end.repeat(2))?.split(end);
    let is_http_10 = lines.next()?.ends_with("1.0");
    let mut framing = None;
    for line in lines {
        let (name, value) = line.split_once(':')?;
        let value = value.trim_matches([' ', '\t']);
        let found = match name.trim() {
            "content-length" if value.bytes().all(|byte| byte.is_ascii_digit()) => {
                Framing::Length(value.parse().ok()?)
            }
            "transfer-encoding" if value == "chunked" && !is_http_10 => Framing::Chunked,
            "content-length" | "transfer-encoding" => return None,
            _ => continue,
        };
        if name != name.trim() || framing.replace(found).is_some() {
            return None;
        }
    }
    Some(framing.unwrap_or_default())
}

/// Likewise for a chunked body, which must end just where `sent` does.
fn strict_chunks(mut sent: &[u8]) -> Option<Vec<u8>> {
    fn line(rest: &mut &[u8]) -> Option<String> {
        let end = rest.windows(2).position(|pair| pair == b"\r\n")?;
        let line = String::from_utf8_lossy(&rest.split_off(..end + 2)?[..end]);
        (!line.contains(['\r', '\n'])).then(|| line.into())
    }
    let mut body = Vec::new();
    loop {
        let size = line(&mut sent)?;
        let digits = size.split(';').next()?.trim_end_matches([' ', '\t']);
        let size = usize::from_str_radix(digits, 16).ok();
        match size.filter(|_| !digits.starts_with('+'))? {
            0 => break,
            size => body.extend(sent.split_off(..size)?),
        }
        sent = sent.strip_prefix(b"\r\n")?;
    }
    while !line(&mut sent)?.is_empty() {}
    sent.is_empty().then_some(body)
}
