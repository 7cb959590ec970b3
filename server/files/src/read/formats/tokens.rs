//! Runs a lexer over a stream, holding little more than one token.

use std::io::Read;
use std::ops::Range;

use logos::{Lexer, Logos};

use crate::read::input::Input;
use crate::read::{MOST_ROW_BYTES, ReadError};

/// A dump may hold whole files in its other tables.
const MOST_TOKEN_BYTES: usize = 32 << 20;

pub struct Tokens<'a> {
    input: Input<'a>,
    buffer: Vec<u8>,
    /// Of the last token.
    span: Range<usize>,
    pub line: u64,
    is_all_read: bool,
    /// Whether a backslash in quotes escapes what follows it.
    pub has_escapes: bool,
}

#[derive(Logos, Default)]
#[logos(utf8 = false, extras = bool, skip br"[\r\n]+")]
enum Line {
    #[default]
    #[regex(br"[^\r\n]+", allow_greedy = true)]
    Text,
}

impl<'a> Tokens<'a> {
    pub fn new(input: Input<'a>) -> Self {
        Self {
            input,
            buffer: Vec::new(),
            span: 0..0,
            line: 1,
            is_all_read: false,
            has_escapes: true,
        }
    }

    /// Bytes that are no token come as the default one.
    pub fn next<T>(&mut self) -> Result<Option<T>, ReadError>
    where
        T: for<'s> Logos<'s, Source = [u8], Extras = bool> + Default,
    {
        loop {
            let from = self.span.end;
            let mut lexer = T::lexer_with_extras(&self.buffer[from..], self.has_escapes);
            let token = lexer.next().map(Result::unwrap_or_default);
            let span = from + lexer.span().start..from + lexer.span().end;
            // More bytes could make it another token.
            if !self.is_all_read && (token.is_none() || span.end + 1 >= self.buffer.len()) {
                self.refill()?;
                continue;
            }
            self.move_to(span);
            return Ok(token);
        }
    }

    /// The next line that is not empty.
    pub fn next_line(&mut self) -> Result<Option<&[u8]>, ReadError> {
        let line = self.next::<Line>()?;
        self.check_row(self.span.len())?;
        Ok(line.map(|_| self.text()))
    }

    pub fn check_row(&self, bytes: usize) -> Result<(), ReadError> {
        (bytes <= MOST_ROW_BYTES).ok_or_else(|| self.fault("the row is longer than 1 MiB"))
    }

    pub fn fault(&self, cause: &str) -> ReadError {
        ReadError::File(format!("line {}: {cause}", self.line))
    }

    pub fn text(&self) -> &[u8] {
        &self.buffer[self.span.clone()]
    }

    /// The text of a [`quoted`] token.
    pub fn unquoted(&self) -> Vec<u8> {
        let text = self.text();
        let inside = text[1..].strip_suffix(&text[..1]).unwrap_or(&text[1..]);
        unescaped(inside, text[0], self.has_escapes)
    }

    fn move_to(&mut self, span: Range<usize>) {
        let passed = self.buffer[self.span.start..span.start].iter();
        self.line += passed.filter(|&&byte| byte == b'\n').count() as u64;
        self.span = span;
    }

    fn refill(&mut self) -> Result<(), ReadError> {
        let end = self.span.end;
        self.move_to(end..end);
        self.buffer.drain(..end);
        self.span = 0..0;
        if self.buffer.len() > MOST_TOKEN_BYTES {
            return Err(self.fault("a value is longer than 32 MiB; is a quote not closed?"));
        }
        let wanted = self.buffer.len().max(64 << 10);
        let count = (&mut self.input)
            .take(wanted as u64)
            .read_to_end(&mut self.buffer)?;
        self.is_all_read = count < wanted;
        Ok(())
    }
}

/// Lengthens an opening quote to all that it encloses. A doubled quote does not close it.
pub fn quoted<'s, T: Logos<'s, Source = [u8], Extras = bool>>(lexer: &mut Lexer<'s, T>) {
    let (quote, rest, mut end) = (lexer.slice()[0], lexer.remainder(), 0);
    let escape = if lexer.extras { b'\\' } else { quote };
    while let Some(at) = rest
        .get(end..)
        .and_then(|rest| memchr::memchr2(quote, escape, rest))
    {
        end += at + 1;
        if rest[end - 1] == quote && rest.get(end) != Some(&quote) {
            return lexer.bump(end);
        }
        end += 1;
    }
    lexer.bump(rest.len());
}

pub fn unescaped(text: &[u8], quote: u8, has_escapes: bool) -> Vec<u8> {
    let (mut plain, mut bytes) = (Vec::with_capacity(text.len()), text.iter().copied());
    while let Some(byte) = bytes.next() {
        plain.extend(match byte {
            b'\\' if has_escapes => bytes.next().map(|escaped| match escaped {
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                b'0' => 0,
                other => other,
            }),
            _ if byte == quote => bytes.next(),
            _ => Some(byte),
        });
    }
    plain
}
