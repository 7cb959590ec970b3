//! JSON in and out. Errors name the field.

use hopwire_core::{Error, ErrorKind, Result};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::priority;

pub fn write(out: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(out, value).expect("our types have only string keys");
}

pub fn to_string(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our types have only string keys")
}

/// Serde would also fill a struct from an array, by position.
pub fn parse_object<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T> {
    match without_bom(json).trim_ascii_start() {
        [b'{', ..] => parse(json),
        _ => Err(ErrorKind::Invalid
            .because(r#"expected a JSON object, such as {"url": "https://example.com/"}"#)),
    }
}

pub fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T> {
    let json = without_bom(json);
    serde_json::from_slice(json).map_err(|error| {
        // Tracking the path costs time, so only bad input is read that way.
        let mut again = serde_json::Deserializer::from_slice(json);
        match serde_path_to_error::deserialize::<_, T>(&mut again) {
            _ if !error.is_data() => {
                ErrorKind::Invalid.because(format!("the body is not valid JSON: {error}"))
            }
            Err(traced) if traced.path().iter().next().is_some() => {
                Error::invalid(traced.path().to_string(), without_position(&error))
            }
            _ => ErrorKind::Invalid.because(without_position(&error)),
        }
    })
}

/// Windows tools start a UTF-8 file with this mark.
fn without_bom(json: &[u8]) -> &[u8] {
    json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json)
}

pub fn without_position(error: &serde_json::Error) -> String {
    let mut text = error.to_string();
    text.truncate(text.rfind(" at line ").unwrap_or(text.len()));
    text
}

/// An item of a list that may be long, whose parsing lets workers have the core now and then.
pub struct Yielding<T>(pub T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Yielding<T> {
    fn deserialize<D: Deserializer<'de>>(item: D) -> Result<Self, D::Error> {
        priority::count_step();
        T::deserialize(item).map(Self)
    }
}

/// For `serialize_with`, on a list that may be long.
pub fn yielding<S: Serializer>(items: &[impl Serialize], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(items.iter().inspect(|_| priority::count_step()))
}
