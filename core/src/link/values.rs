//! The types that a link's fields have. Code that reads or writes a file or a form knows these,
//! and not the fields.

use std::fmt;
use std::marker::PhantomData;

use jiff::Timestamp;
use serde::de::{self, SeqAccess};
use serde::{Deserialize, Deserializer, Serialize};

use super::{MOST_RULES, Rule, Time};

/// The type of a field.
pub trait FieldType: Default + Sized {
    /// As a request gives it. `null` is the default, which clears the field.
    fn read<'de, D: Deserializer<'de>>(field: D) -> Result<Self, D::Error>;
}

macro_rules! field_types {
    ($($kind:ident($type:ty) from $given:ty: $convert:expr;)*) => {
        #[derive(Clone, Copy, PartialEq, Serialize)]
        #[serde(untagged)]
        pub enum FieldRef<'a> { $($kind(&'a $type)),* }

        pub enum FieldMut<'a> { $($kind(&'a mut $type)),* }

        $(
            impl<'a> From<&'a $type> for FieldRef<'a> {
                fn from(value: &'a $type) -> Self {
                    Self::$kind(value)
                }
            }

            impl<'a> From<&'a mut $type> for FieldMut<'a> {
                fn from(value: &'a mut $type) -> Self {
                    Self::$kind(value)
                }
            }

            impl FieldType for $type {
                fn read<'de, D: Deserializer<'de>>(field: D) -> Result<Self, D::Error> {
                    Ok(Option::<$given>::deserialize(field)?.map($convert).unwrap_or_default())
                }
            }
        )*
    };
}

field_types! {
    Text(Option<String>) from String: Some;
    List(Vec<String>) from Vec<String>: Vec::from;
    Time(Option<Timestamp>) from Time: |time| Some(time.0);
    Count(Option<u64>) from u64: Some;
    Status(Option<u16>) from u16: Some;
    Flag(bool) from bool: bool::from;
    Rules(Vec<Rule>) from Bounded<Rule, MOST_RULES>: |rules| rules.0;
}

impl FieldRef<'_> {
    /// Roughly the memory that it holds beside itself.
    #[inline]
    pub fn weight(self) -> usize {
        match self {
            Self::Text(text) => text.as_ref().map_or(0, String::len),
            Self::List(items) => items.iter().map(String::len).sum(),
            Self::Rules(rules) => {
                size_of_val(&rules[..])
                    + rules
                        .iter()
                        .flat_map(Rule::targets)
                        .map(str::len)
                        .sum::<usize>()
            }
            _ => 0,
        }
    }
}

pub(super) fn is_unset<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Tells a field that is `null` (`Some(None)`) from one that is absent, with `#[serde(default)]`.
pub fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    field: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}

/// A list that is refused as soon as it passes `MOST` items.
#[derive(Clone, Debug)]
pub struct Bounded<T, const MOST: usize>(pub Vec<T>);

impl<'de, T: Deserialize<'de>, const MOST: usize> Deserialize<'de> for Bounded<T, MOST> {
    fn deserialize<D: Deserializer<'de>>(list: D) -> Result<Self, D::Error> {
        struct Items<T, const MOST: usize>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>, const MOST: usize> de::Visitor<'de> for Items<T, MOST> {
            type Value = Vec<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vec<T>, A::Error> {
                let mut items = Vec::new();
                while let Some(item) = list.next_element()? {
                    if items.len() == MOST {
                        return Err(de::Error::custom(format_args!(
                            "takes at most {MOST} items"
                        )));
                    }
                    items.push(item);
                }
                Ok(items)
            }
        }

        list.deserialize_seq(Items::<T, MOST>(PhantomData))
            .map(Self)
    }
}
