//! JSON: an object a line, or a document as an API answers. Nested objects give names like `meta.title`.

use std::sync::Arc;

use hopwire_base::json;
use serde_json::Value;

use super::json_shape::{self, Object, Token, is_link, is_map};
use super::tokens::Tokens;
use super::{Format, Header, Record};
use crate::read::input::{Input, NOT_UTF8};
use crate::read::{ReadError, ReadOptions};

/// The column for the key that a link stands under.
const KEY: &str = "JSON key";
const MOST_HEADERS: usize = 200;

/// Fails for JSON under a comment. Taken for a table, it would be refused for another cause.
pub fn is_one(sample: &str) -> Result<bool, ReadError> {
    let is_remark = |line: &&str| ["//", "#", "```"].iter().any(|mark| line.starts_with(mark));
    let mut lines = sample
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .peekable();
    let is_json = |line: &str| line == "[" || line.starts_with('{') || line.starts_with("[{");
    if lines.next_if(is_remark).is_some()
        && lines.find(|line| !is_remark(line)).is_some_and(is_json)
    {
        let fault = "it is JSON, which has no comments or fences; remove them from its start";
        return Err(ReadError::File(fault.into()));
    }
    Ok(sample.trim_start().starts_with(['{', '[']))
}

pub fn open<'a>(
    sample: &str,
    input: Input<'a>,
    options: &ReadOptions,
) -> Result<Box<dyn Format + 'a>, ReadError> {
    let lines = sample
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty());
    let lines = Vec::from_iter(lines.take(2));
    let is_line = |line: &&str| {
        let is_it =
            |object| is_link(&object, options) && (lines.len() > 1 || !is_map(&object, options));
        serde_json::from_str(line).is_ok_and(is_it)
    };
    // A broken first line must not be taken for the start of a document's list.
    let opens_list = lines[0].contains('[') && !lines[0].ends_with('}') || lines[0].ends_with(':');
    let is_lines = is_line(&lines[0]) || !opens_list && lines.get(1).is_some_and(is_line);
    let document = (!is_lines)
        .then(|| json_shape::find(sample, options))
        .transpose()?;
    Ok(Box::new(Objects {
        tokens: Tokens::new(input),
        options: options.clone(),
        collection: document.map(|collection| collection.path),
        open: Vec::new(),
        headers: vec![Arc::default()],
        text: Vec::new(),
    }))
}

struct Objects<'a> {
    tokens: Tokens<'a>,
    options: ReadOptions,
    /// The path to the links. None for JSON Lines, where a broken line leaves the next one readable.
    collection: Option<Vec<String>>,
    /// For each bracket that is open, its key and whether it is an object's.
    open: Vec<(String, bool)>,
    /// One for each set of names so far, after an empty one. A file has few.
    headers: Vec<Arc<Header>>,
    /// Of the last link.
    text: Vec<u8>,
}

impl Format for Objects<'_> {
    fn read(&mut self, record: &mut Record) -> Result<bool, ReadError> {
        let next = match self.collection {
            Some(_) => self.next_in_document()?,
            None => self.next_line()?.map(|line| (line, None)),
        };
        let Some((line, key)) = next else {
            return Ok(false);
        };
        let mut fields = Vec::from_iter(key.map(|key| (KEY.to_owned(), key.into())));
        let fault = match str::from_utf8(&self.text).map(serde_json::from_str) {
            Ok(Ok(Value::Object(object))) => {
                flatten(object, "", &mut fields);
                None
            }
            Ok(Ok(target @ Value::String(_))) => {
                fields.push(("url".into(), target));
                None
            }
            Ok(Ok(_)) => Some("it is neither an object nor a URL".into()),
            Ok(Err(error)) => Some(format!(
                "it is not a JSON object: {}",
                json::without_position(&error)
            )),
            Err(_) => Some(format!("it {NOT_UTF8}")),
        };
        if fault.is_some() {
            fields.clear();
        }
        record.start(line, self.header_of(&fields));
        record.fault = fault;
        for (_, value) in fields {
            match value {
                Value::Null => record.cells.push_field(""),
                Value::String(text) => record.cells.push_field(&text),
                value => record.cells.push_field(&value.to_string()),
            }
        }
        Ok(true)
    }
}

fn flatten(object: Object, prefix: &str, fields: &mut Vec<(String, Value)>) {
    for (name, value) in object {
        let name = if prefix.is_empty() {
            name
        } else {
            format!("{prefix:.100}.{name}")
        };
        // One that is keyed by country is a single value.
        let is_country =
            |key: &String| key.len() == 2 && key.bytes().all(|byte| byte.is_ascii_uppercase());
        match value {
            Value::Object(inner) if !inner.keys().all(is_country) => flatten(inner, &name, fields),
            value => fields.push((name, value)),
        }
    }
}

impl Objects<'_> {
    fn header_of(&mut self, fields: &[(String, Value)]) -> &Arc<Header> {
        let names = || fields.iter().map(|(name, _)| name);
        let known = self
            .headers
            .iter()
            .position(|header| header.names.iter().eq(names()));
        let place = known.unwrap_or_else(|| {
            self.headers.truncate(MOST_HEADERS);
            self.headers.push(
                Header {
                    is_fixed: false,
                    ..Header::fixed(names())
                }
                .into(),
            );
            self.headers.len() - 1
        });
        &self.headers[place]
    }

    /// Leaves the line in `text`, and returns its number.
    fn next_line(&mut self) -> Result<Option<u64>, ReadError> {
        while let Some(line) = self.tokens.next_line()? {
            if !line.trim_ascii().is_empty() {
                line.clone_into(&mut self.text);
                return Ok(Some(self.tokens.line));
            }
        }
        Ok(None)
    }

    /// Likewise the next member of the collection, with its key if it has one.
    fn next_in_document(&mut self) -> Result<Option<(u64, Option<String>)>, ReadError> {
        let mut key = None;
        while let Some(token) = self.tokens.next()? {
            let is_in_object = self.open.last().is_some_and(|(_, is_object)| *is_object);
            let (path, here) = (
                self.collection.iter().flatten(),
                self.open.iter().map(|(key, _)| key),
            );
            let is_on_the_way = here.clone().eq(path.clone().take(self.open.len()));
            let line = self.tokens.line;
            match token {
                Token::Comma | Token::Colon => {}
                Token::Close => drop(self.open.pop()),
                Token::Text if is_in_object && key.is_none() => {
                    key = Some(serde_json::from_slice(self.tokens.text()).unwrap_or_default());
                }
                _ if here.eq(path) => return self.take_value(token).map(|()| Some((line, key))),
                Token::OpenObject
                    if !is_in_object && !is_on_the_way && self.options.table.is_none() =>
                {
                    self.take_value(token)?;
                    if serde_json::from_slice(&self.text)
                        .is_ok_and(|object| is_link(&object, &self.options))
                    {
                        return Err(ReadError::Tables(format!(
                            "another list of links starts on line {line}"
                        )));
                    }
                }
                Token::OpenObject | Token::OpenList => {
                    self.open
                        .push((key.take().unwrap_or_default(), token == Token::OpenObject));
                    if self.open.len() > 128 {
                        return Err(self.tokens.fault("the JSON is nested too deeply"));
                    }
                }
                Token::Text | Token::Word => key = None,
            }
        }
        self.open.is_empty().then_some(None).ok_or_else(cut_short)
    }

    /// Leaves in `text` the value that starts with `token`.
    fn take_value(&mut self, mut token: Token) -> Result<(), ReadError> {
        let mut depth = 0;
        self.text.clear();
        loop {
            self.text.extend_from_slice(self.tokens.text());
            self.tokens.check_row(self.text.len())?;
            match token {
                Token::OpenObject | Token::OpenList => depth += 1,
                Token::Close => depth -= 1,
                Token::Word => self.text.push(b' '),
                _ => {}
            }
            if depth == 0 {
                return Ok(());
            }
            token = self.tokens.next()?.ok_or_else(cut_short)?;
        }
    }
}

fn cut_short() -> ReadError {
    ReadError::File("the JSON ends before its brackets close: was it cut short?".into())
}
