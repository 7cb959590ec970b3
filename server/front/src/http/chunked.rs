//! A chunked body, decoded as its bytes arrive.

use crate::problem::Problem;

/// For a chunk's size line, and for all trailers together.
const MOST_LINE_BYTES: usize = 4_096;

#[derive(Debug, Default, PartialEq)]
pub enum Chunked {
    #[default]
    Size,
    Data {
        left: usize,
    },
    DataEnd,
    Trailers {
        room: usize,
    },
    Done,
}

impl Chunked {
    /// Appends what it can of `input` to `body`, and says how many bytes it used. The rest must
    /// be offered again, with more after it.
    pub fn decode(&mut self, input: &[u8], body: &mut Vec<u8>) -> Result<usize, Problem> {
        let mut rest = input;
        loop {
            *self = match *self {
                Self::Done => break,
                Self::Data { .. } if rest.is_empty() => break,
                Self::Data { left } => {
                    let data = rest.split_off(..left.min(rest.len())).unwrap_or_default();
                    body.extend_from_slice(data);
                    if data.len() == left {
                        Self::DataEnd
                    } else {
                        Self::Data {
                            left: left - data.len(),
                        }
                    }
                }
                _ => match take_line(&mut rest)? {
                    Some(line) => self.after_line(line)?,
                    None => break,
                },
            };
        }
        Ok(input.len() - rest.len())
    }

    fn after_line(&self, line: &[u8]) -> Result<Self, Problem> {
        match (self, line) {
            (Self::DataEnd, b"\r\n") => Ok(Self::Size),
            (Self::Trailers { .. }, b"\r\n") => Ok(Self::Done),
            (Self::Trailers { room }, _) if line.len() <= *room && line.contains(&b':') => {
                Ok(Self::Trailers {
                    room: room - line.len(),
                })
            }
            // httparse would read a line with no digits as the last chunk.
            (Self::Size, [digit, ..]) if digit.is_ascii_hexdigit() => {
                match httparse::parse_chunk_size(line) {
                    Ok(httparse::Status::Complete((_, 0))) => Ok(Self::Trailers {
                        room: MOST_LINE_BYTES,
                    }),
                    Ok(httparse::Status::Complete((_, size))) => Ok(Self::Data {
                        left: size as usize,
                    }),
                    _ => Err(malformed()),
                }
            }
            _ => Err(malformed()),
        }
    }
}

/// The next line with its CRLF. Proxies disagree about a bare CR or LF, so either is refused.
fn take_line<'a>(rest: &mut &'a [u8]) -> Result<Option<&'a [u8]>, Problem> {
    let end = rest
        .iter()
        .take(MOST_LINE_BYTES)
        .position(|byte| b"\r\n".contains(byte));
    match end.map(|end| (end, &rest[end..])) {
        Some((end, [b'\r', b'\n', ..])) => Ok(rest.split_off(..end + 2)),
        Some((_, [b'\r'])) => Ok(None),
        None if rest.len() < MOST_LINE_BYTES => Ok(None),
        _ => Err(malformed()),
    }
}

fn malformed() -> Problem {
    super::head::bad_request("the chunked body is malformed")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn gives_the_same_body_however_the_bytes_arrive(
            chunks in prop::collection::vec(prop::collection::vec(any::<u8>(), 1..40), 0..5),
            extension in "(;a=b)?",
            trailer in "(Digest: x\r\n)?",
            step in 1..50usize,
        ) {
            let mut wire = Vec::new();
            for chunk in &chunks {
                wire.extend([format!("{:X}{extension}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
            }
            wire.extend(format!("0\r\n{trailer}\r\nGET").bytes());

            let (mut decoder, mut body, mut pending) = (Chunked::default(), Vec::new(), Vec::new());
            for piece in wire.chunks(step) {
                pending.extend(piece);
                let used = decoder.decode(&pending, &mut body).unwrap();
                pending.drain(..used);
            }
            prop_assert_eq!((decoder, body, pending), (Chunked::Done, chunks.concat(), b"GET".to_vec()));
        }
    }
}
