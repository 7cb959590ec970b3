//! A `_redirects` file, as Netlify and Cloudflare Pages have: a path, a target and a status on each line.

use std::sync::Arc;

use super::tokens::Tokens;
use super::{Format, Header, Record, most_are, statements};
use crate::read::input::Input;
use crate::read::{ReadError, guess, sources, values};

pub fn is_one(sample: &str) -> bool {
    let is_place = |word: &str| {
        (word.starts_with('/') || guess::is_url(word)) && !word.ends_with([',', ';', '|'])
    };
    let is_rule = |line: &str| match Vec::from_iter(line.split_whitespace())[..] {
        [from, to, status, ..] if is_place(from) && is_place(to) => {
            values::is_status(status.trim_end_matches('!'))
        }
        // Otherwise it may be a table, or have its target first.
        [from, to] => {
            from.starts_with('/') && is_place(from) && is_place(to) && !line.contains('\t')
        }
        _ => false,
    };
    most_are(statements(sample), is_rule)
}

pub fn open(input: Input<'_>) -> Box<dyn Format + '_> {
    let names = ["short_url", "url", "redirect_status", "forward_path"];
    let header = Header {
        source: Some(&sources::NETLIFY),
        ..Header::fixed(names)
    };
    Box::new(Redirects {
        lines: Tokens::new(input),
        header: header.into(),
        splats: Vec::new(),
    })
}

struct Redirects<'a> {
    lines: Tokens<'a>,
    header: Arc<Header>,
    /// The paths so far that end in `/*`, without the star.
    splats: Vec<String>,
}

impl Format for Redirects<'_> {
    fn read(&mut self, record: &mut Record) -> Result<bool, ReadError> {
        while let Some(line) = self.lines.next_line()? {
            let line = String::from_utf8_lossy(line).into_owned();
            let words = Vec::from_iter(
                line.split_whitespace()
                    .take_while(|word| !word.starts_with('#')),
            );
            if !words.is_empty() {
                record.start(self.lines.line, &self.header);
                match rule(&words) {
                    // There the first rule that matches wins, and here the longest.
                    Ok(_) if self.splats.iter().any(|splat| words[0].starts_with(splat)) => {
                        record.fault = Some(
                            "it was never reached, since a rule above it matches its path".into(),
                        );
                    }
                    Ok(cells) => {
                        let splat = words[0]
                            .strip_suffix('*')
                            .filter(|_| self.splats.len() < 1_000);
                        self.splats.extend(splat.map(String::from));
                        record.cells.extend(cells);
                    }
                    Err(fault) => record.fault = Some(fault.into()),
                }
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn rule<'a>(words: &[&'a str]) -> Result<[&'a str; 4], &'static str> {
    let (from, to, status) = match *words {
        [from, to] => (from, to, "301"),
        [from, to, status] if status.starts_with(char::is_numeric) => {
            (from, to, status.trim_end_matches('!'))
        }
        [_] => return Err("it has no target"),
        _ => return Err("it has a condition; make this link by hand, with a rule"),
    };
    let (from, to, forwards) = match from.strip_suffix("/*").zip(to.strip_suffix("/:splat")) {
        Some((from, to)) if !from.is_empty() => (from, to, "true"),
        _ => (from, to, ""),
    };
    if from.contains('*') || from.contains("/:") {
        return Err("its path is a pattern; only /name/* to …/:splat can be a link");
    }
    Ok([from, to, status, forwards])
}
