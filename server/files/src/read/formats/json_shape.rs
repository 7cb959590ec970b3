//! Finds where in a JSON document the links are, from as much of it as the sample has.

use logos::Logos;
use serde_json::{Map, Value};

use super::tokens::{Tokens, quoted};
use crate::read::{Column, Layout, ReadError, ReadOptions, guess};

pub type Object = Map<String, Value>;

/// No list of links lies deeper.
const DEEPEST: usize = 6;

#[derive(Logos, Clone, Copy, Default, PartialEq)]
#[logos(utf8 = false, extras = bool, skip br"[ \t\r\n]+")]
pub enum Token {
    #[token(b"{")]
    OpenObject,
    #[token(b"[")]
    OpenList,
    #[regex(br"[}\]]")]
    Close,
    #[token(b",")]
    Comma,
    #[token(b":")]
    Colon,
    #[token(b"\"", quoted)]
    Text,
    #[default]
    #[regex(br"[-+.0-9A-Za-z]+")]
    Word,
}

/// A list or an object whose members are the links.
#[derive(PartialEq)]
pub struct Collection {
    /// The keys that lead to it, with an empty one for each list on the way.
    pub path: Vec<String>,
    /// Whether its members are bare targets.
    is_map: bool,
}

impl Collection {
    fn name(&self) -> &str {
        self.path
            .iter()
            .rfind(|key| !key.is_empty())
            .map_or("", String::as_str)
    }
}

pub fn find(sample: &str, options: &ReadOptions) -> Result<Collection, ReadError> {
    let mut tokens = Tokens::new(Box::new(sample.as_bytes()));
    // Several documents may be joined, so the file counts as a list of them.
    let mut found = Vec::new();
    collect(
        &outline(&mut tokens, false, 0),
        &mut Vec::new(),
        options,
        &mut found,
    );
    if found.iter().any(|collection| !collection.is_map) {
        found.retain(|collection| !collection.is_map);
    }
    let names = Vec::from_iter(found.iter().take(30).map(Collection::name)).join(", ");
    if let Some(wanted) = options.table.as_ref().filter(|_| !found.is_empty()) {
        let lacking = || ReadError::Tables(format!("it has no list `{wanted}`, only: {names}"));
        return found
            .into_iter()
            .find(|found| found.name() == wanted)
            .ok_or_else(lacking);
    }
    match found.pop() {
        Some(only) if found.is_empty() => Ok(only),
        Some(_) => Err(ReadError::Tables(format!(
            "it has several lists of links: {names}"
        ))),
        None => Err(ReadError::File(
            "the JSON has no list of links, and no object with a `url`".into(),
        )),
    }
}

/// The strings and brackets up to a closing one. Unlike a parser, it takes what is broken or cut.
fn outline(tokens: &mut Tokens<'_>, is_object: bool, depth: usize) -> Value {
    let (mut object, mut list, mut key) = (Object::new(), Vec::new(), None);
    while let Ok(Some(token)) = tokens.next() {
        let value = match token {
            Token::OpenObject | Token::OpenList if depth < 64 => {
                outline(tokens, token == Token::OpenObject, depth + 1)
            }
            Token::Close => break,
            Token::Comma | Token::Colon => continue,
            Token::Text => serde_json::from_slice(tokens.text()).unwrap_or_default(),
            _ => Value::Null,
        };
        match (key.take(), value) {
            (Some(key), value) => drop(object.insert(key, value)),
            (None, Value::String(text)) if is_object => key = Some(text),
            (None, value) => list.push(value),
        }
    }
    if is_object {
        object.into()
    } else {
        list.into()
    }
}

fn collect(
    container: &Value,
    path: &mut Vec<String>,
    options: &ReadOptions,
    found: &mut Vec<Collection>,
) {
    let members: Vec<(&str, &Value)> = match container {
        _ if path.len() > DEEPEST || found.len() > 30 => return,
        Value::Array(items) => items.iter().map(|item| ("", item)).collect(),
        Value::Object(object) => object.iter().map(|(key, value)| (&**key, value)).collect(),
        _ => return,
    };
    let judged = &members[..members.len().min(200)];
    let objects = judged.iter().filter_map(|(_, value)| value.as_object());
    let links = Vec::from_iter(objects.filter(|object| is_link_at(object, path.len(), options)));
    // An object in a list is a record, whatever it holds.
    let is_in_list = path.iter().skip(1).any(String::is_empty);
    let has_links = match links[..] {
        [] => false,
        _ if container.is_array() && !path.is_empty() => true,
        [only] if judged.len() == 1 => !is_map(only, options),
        _ => container.is_array() || links.len() * 2 > judged.len(),
    };
    let is_paging = judged
        .iter()
        .any(|(key, _)| ["self", "next", "prev"].contains(key))
        && judged.len() < 6;
    let is_map = are_urls(judged.iter().map(|(_, value)| *value)) && !is_in_list && !is_paging;
    if has_links || is_map {
        let collection = Collection {
            path: path.clone(),
            is_map: !has_links,
        };
        found.extend((!found.contains(&collection)).then_some(collection));
        return;
    }
    for (key, value) in members {
        path.push(key.into());
        collect(value, path, options, found);
        path.pop();
    }
}

pub fn is_link(object: &Object, options: &ReadOptions) -> bool {
    is_link_at(object, 0, options)
}

fn is_link_at(object: &Object, depth: usize, options: &ReadOptions) -> bool {
    let layout = names_of(object, options);
    let mut fields = layout.columns.iter().zip(object.values());
    let has_target =
        fields.any(|((_, column), value)| *column == Some(Column::Url) && value.is_string());
    // The answer of an API may have a URL of its own, beside its list.
    let holds_links = || {
        let mut found = Vec::new();
        for ((_, column), value) in layout.columns.iter().zip(object.values()) {
            if matches!(column, None | Some(Column::Url)) {
                collect(
                    value,
                    &mut vec!["in".into(); depth + 2],
                    options,
                    &mut found,
                );
            }
        }
        found.iter().any(|collection| !collection.is_map)
    };
    let is_mapped = |key: &String| {
        options
            .columns
            .iter()
            .any(|mapping| mapping.has_target_under(key))
    };
    object.keys().any(is_mapped)
        || has_target && layout.has_code()
        || (has_target || object.values().any(is_url)) && !holds_links()
}

/// From codes to targets, though a code may happen to be `link` or `url`.
pub fn is_map(object: &Object, options: &ReadOptions) -> bool {
    let layout = names_of(object, options);
    let is_record =
        layout.has(Column::Url) && (object.len() <= 2 || layout.known() * 2 > object.len());
    are_urls(object.values()) && !is_record
}

fn names_of(object: &Object, options: &ReadOptions) -> Layout {
    Layout::by_names(&Vec::from_iter(object.keys().take(200).cloned()), options)
}

fn is_url(value: &Value) -> bool {
    value.as_str().is_some_and(guess::is_url)
}

fn are_urls<'a>(values: impl ExactSizeIterator<Item = &'a Value>) -> bool {
    let all = values.len();
    values.filter(|value| is_url(value)).count() * 4 >= all.max(1) * 3
}
