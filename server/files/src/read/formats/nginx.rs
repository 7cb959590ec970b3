//! An nginx `map` from paths to targets: the block, a file that it includes, or a whole configuration.

use std::sync::Arc;

use logos::Logos;

use super::tokens::{Tokens, quoted};
use super::{Format, Header, Record, most_are, statements};
use crate::read::input::Input;
use crate::read::{ReadError, guess, sources};

#[derive(Logos, Clone, Copy, Default, PartialEq)]
#[logos(utf8 = false, extras = bool)]
#[logos(skip br"[ \t\r\n]+", skip(br"#[^\n]*", allow_greedy = true))]
enum Token {
    #[default]
    #[regex(br#"[^ \t\r\n;{}#"'][^ \t\r\n;{}]*"#)]
    Word,
    #[regex(br#"['"]"#, quoted)]
    Quoted,
    #[token(b"{")]
    Open,
    #[token(b"}")]
    Close,
    #[token(b";")]
    End,
}

pub fn is_one(sample: &str) -> bool {
    let is_entry = |line: &str| {
        let entry = line
            .split_once(';')
            .filter(|(_, rest)| rest.is_empty() || rest.contains('#'));
        let words = Vec::from_iter(entry.unwrap_or_default().0.split_whitespace());
        matches!(words[..], [_, target] if guess::is_url(target.trim_matches(['"', '\''])))
    };
    let mut lines = statements(sample);
    most_are(lines.clone(), is_entry)
        || lines.any(|line| line.split_whitespace().next() == Some("map") && line.contains('$'))
}

pub fn open(input: Input<'_>) -> Box<dyn Format + '_> {
    let header = Header {
        source: Some(&sources::NGINX),
        ..Header::fixed(["code", "url", "forward_query"])
    };
    let mut tokens = Tokens::new(input);
    // In a pattern, a backslash means itself.
    tokens.has_escapes = false;
    Box::new(Map {
        tokens,
        header: header.into(),
        block: Block::None,
    })
}

struct Map<'a> {
    tokens: Tokens<'a>,
    header: Arc<Header>,
    block: Block,
}

#[derive(Clone, Copy, PartialEq)]
enum Block {
    /// As in a file that a map includes.
    None,
    MapOfPaths,
    OtherMap,
    Other,
}

impl Format for Map<'_> {
    fn read(&mut self, record: &mut Record) -> Result<bool, ReadError> {
        let (mut words, mut line, mut bytes) = (Vec::<String>::new(), 0, 0);
        while let Some(token) = self.tokens.next()? {
            if words.is_empty() {
                (line, bytes) = (self.tokens.line, 0);
            }
            bytes += self.tokens.text().len();
            self.tokens.check_row(bytes)?;
            match token {
                Token::Word => words.push(String::from_utf8_lossy(self.tokens.text()).into()),
                Token::Quoted => words.push(String::from_utf8_lossy_owned(self.tokens.unquoted())),
                Token::Open | Token::Close => {
                    self.block = match &std::mem::take(&mut words)[..] {
                        [map, of, _] if map == "map" && of.ends_with("uri") => Block::MapOfPaths,
                        [map, ..] if map == "map" => Block::OtherMap,
                        _ => Block::Other,
                    }
                }
                Token::End => {
                    record.start(line, &self.header);
                    match self.entry(&std::mem::take(&mut words)) {
                        None => continue,
                        Some(Ok(cells)) => record.cells.extend(cells),
                        Some(Err(fault)) => record.fault = Some(fault.into()),
                    }
                    return Ok(true);
                }
            }
        }
        let is_whole = words.is_empty() && self.block != Block::MapOfPaths;
        is_whole
            .then_some(false)
            .ok_or_else(|| self.tokens.fault("the map does not end: was it cut short?"))
    }
}

impl Map<'_> {
    /// None for a statement that redirects nothing.
    fn entry<'w>(&self, words: &'w [String]) -> Option<Result<[&'w str; 3], &'static str>> {
        let is_target = |word: &String| guess::is_url(word) && !word.contains('$');
        let has_target = words.iter().skip(1).any(is_target);
        Some(match (self.block, words) {
            (Block::MapOfPaths, [word, _]) if word == "include" => {
                Err("the map includes another file; import that one too")
            }
            (_, [word, _]) if word == "default" => has_target.then_some(Err(
                "a default is no link; make it the domain's not_found_url",
            ))?,
            (Block::MapOfPaths, [path, target]) => link(path, target),
            (Block::None, [path, target]) if has_target || path.starts_with(['/', '~']) => {
                link(path, target)
            }
            (Block::OtherMap, _) if has_target => Err("its map is not one of $uri or $request_uri"),
            (_, [word, ..]) if has_target && (word == "return" || word == "rewrite") => {
                Err("only the entries of a map are read; make this link by hand")
            }
            _ => return None,
        })
    }
}

fn link<'a>(path: &'a str, target: &'a str) -> Result<[&'a str; 3], &'static str> {
    let forwarded = target.strip_suffix("$is_args$args");
    let url = forwarded.unwrap_or(target);
    if url.contains('$') {
        return Err("its target has a variable, which no link can have");
    }
    let path = match path.strip_prefix('~') {
        None => path,
        Some(pattern) => literal(pattern).ok_or("its path is a pattern, which no link can have")?,
    };
    Ok([path, url, if forwarded.is_some() { "true" } else { "" }])
}

/// The one path that a pattern such as `^/a/?$` matches.
fn literal(pattern: &str) -> Option<&str> {
    let path = pattern
        .trim_start_matches('*')
        .strip_prefix('^')?
        .strip_suffix('$')?;
    let path = path.strip_suffix("/?").unwrap_or(path);
    path.chars()
        .all(|c| c.is_alphanumeric() || "/-_".contains(c))
        .then_some(path)
}
