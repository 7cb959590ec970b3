//! JSON in and out. Errors name the field.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::problem::Problem;

pub fn write(out: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(out, value).expect("our types have only string keys");
}

pub fn to_string(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our types have only string keys")
}

/// Serde would also fill a struct from an array, by position.
pub fn parse_object<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Problem> {
    match without_bom(json).trim_ascii_start() {
        [b'{', ..] => parse(json),
        _ => Err(Problem::bad_request(
            r#"expected a JSON object, such as {"url": "https://example.com/"}"#,
        )),
    }
}

pub fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Problem> {
    let json = without_bom(json);
    serde_json::from_slice(json).map_err(|error| {
        // Tracking the path costs time, so only bad input is read that way.
        let mut again = serde_json::Deserializer::from_slice(json);
        match serde_path_to_error::deserialize::<_, T>(&mut again) {
            _ if !error.is_data() => {
                Problem::bad_request(format!("the body is not valid JSON: {error}"))
            }
            Err(traced) if traced.path().iter().next().is_some() => {
                Problem::bad_field(&traced.path().to_string(), without_position(&error))
            }
            _ => Problem::bad_request(without_position(&error)),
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

/// A list that is refused as soon as it passes `MOST` items.
#[derive(Clone, Debug)]
pub struct Bounded<T, const MOST: usize>(pub Vec<T>);

impl<'de, T: Deserialize<'de>, const MOST: usize> Deserialize<'de> for Bounded<T, MOST> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Items<T, const MOST: usize>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>, const MOST: usize> Visitor<'de> for Items<T, MOST> {
            type Value = Vec<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vec<T>, A::Error> {
                let mut items = Vec::new();
                while let Some(item) = list.next_element()? {
                    if items.len() == MOST {
                        return Err(A::Error::custom(format_args!("takes at most {MOST} items")));
                    }
                    items.push(item);
                    crate::pace::step();
                }
                Ok(items)
            }
        }

        deserializer
            .deserialize_seq(Items::<T, MOST>(PhantomData))
            .map(Self)
    }
}

/// For `serialize_with`, on a list that may be long.
pub fn paced<S: Serializer>(items: &[impl Serialize], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(items.iter().inspect(|_| crate::pace::step()))
}

/// Tells a field that is `null` (`Some(None)`) from one that is absent, with `#[serde(default)]`.
pub fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    field: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}
