//! Rules as users write them and the store keeps them. `steering` runs them.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::num::NonZeroU16;

use jiff::Timestamp;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{Target, time};
use crate::clicks::Country;
use crate::{Error, ErrorKind, Result};

pub const MOST_RULES: usize = 300;
const MOST_VARIANTS: usize = 100;
const MOST_WEIGHT: u32 = 1_000_000;

/// Sends the visits that meet all of its conditions to `url`, or splits them among several
/// targets. A list in a condition means "any of these"; one value may be given without a list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    #[serde(
        default,
        deserialize_with = "one_or_more",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub device: Vec<Device>,
    #[serde(
        default,
        deserialize_with = "one_or_more",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub system: Vec<System>,
    /// The visitor's first language: `de` covers `de-AT` too.
    #[serde(
        default,
        deserialize_with = "one_or_more",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub language: Vec<String>,
    /// Two-letter ISO codes.
    #[serde(
        default,
        deserialize_with = "one_or_more",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub country: Vec<String>,
    /// Parameters that the visit must have, each with this value, or with any if it is `null`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub query: BTreeMap<String, Option<String>>,
    #[serde(
        default,
        deserialize_with = "time::optional",
        skip_serializing_if = "Option::is_none"
    )]
    pub from: Option<Timestamp>,
    #[serde(
        default,
        deserialize_with = "time::optional",
        skip_serializing_if = "Option::is_none"
    )]
    pub until: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// A visitor always gets the same one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub split: Vec<Variant>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Variant {
    /// Statistics count by it. Left out, it is that of the link's variant with this `url`, or a new one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u16>, minimum = 1)]
    pub id: Option<NonZeroU16>,
    pub url: String,
    /// Its share of the visitors, against the others' weights.
    #[serde(default = "one")]
    pub weight: u32,
}

fn one() -> u32 {
    1
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Device {
    Desktop,
    Mobile,
    Tablet,
    Tv,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum System {
    Android,
    ChromeOs,
    Ios,
    Linux,
    MacOs,
    Windows,
}

fn one_or_more<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    field: D,
) -> Result<Vec<T>, D::Error> {
    let items = match Value::deserialize(field)? {
        // It would match nobody, and leaving it out matches everybody: too far apart to guess.
        Value::Array(items) if items.is_empty() => {
            return Err(D::Error::custom("cannot be an empty list"));
        }
        Value::Array(items) => items,
        item => vec![item],
    };
    items
        .into_iter()
        .map(|item| T::deserialize(item).map_err(D::Error::custom))
        .collect()
}

impl Rule {
    pub fn targets(&self) -> impl Iterator<Item = &str> {
        self.url
            .as_deref()
            .into_iter()
            .chain(self.split.iter().map(|variant| variant.url.as_str()))
    }

    /// Checks a link's rules, and puts each target into the form that `check_target` gives it.
    pub fn check_all(
        rules: &mut [Self],
        check_target: impl Fn(&str) -> Result<Target>,
    ) -> Result<()> {
        if rules.len() > MOST_RULES {
            return Err(Error::invalid(
                "rules",
                format_args!("takes at most {MOST_RULES} items"),
            ));
        }
        let (mut variants, mut is_reachable) = (0, true);
        for (index, rule) in rules.iter_mut().enumerate() {
            variants += rule.split.len();
            let unreachable = "can never match, because the rule before it has no condition";
            (is_reachable.ok_or_else(|| ErrorKind::Invalid.because(unreachable)))
                .and_then(|()| rule.check_values(variants))
                .and_then(|()| rule.check_targets(&check_target))
                .map_err(|error| error.in_item("rules", index))?;
            rule.tidy_lists();
            is_reachable = rule.has_condition();
        }
        Ok(())
    }

    /// `variants` counts this rule's and those of the rules before it.
    fn check_values(&self, variants: usize) -> Result<()> {
        let weights = || self.split.iter().map(|variant| variant.weight);
        let is_country = |code: &String| Country::parse(code.as_bytes()).is_some();
        let ends_first = (self.from.zip(self.until)).is_some_and(|(from, until)| until <= from);
        Err(if self.url.is_some() != self.split.is_empty() {
            ErrorKind::Invalid.because("needs either `url` or `split`")
        } else if variants > MOST_VARIANTS {
            Error::invalid("split", "a link takes at most 100 variants")
        } else if weights().any(|weight| weight > MOST_WEIGHT) {
            Error::invalid("split", "a weight is at most 1000000")
        } else if weights().max() == Some(0) {
            Error::invalid("split", "needs a weight above 0")
        } else if !self.language.iter().all(|tag| is_language(tag)) {
            Error::invalid("language", "expected a tag such as de or pt-BR")
        } else if !self.country.iter().all(is_country) {
            Error::invalid("country", "expected a two-letter code such as DE")
        } else if self.query.contains_key("") {
            Error::invalid("query", "a parameter needs a name")
        } else if ends_first {
            Error::invalid("until", "must be later than `from`")
        } else {
            return Ok(());
        })
    }

    fn check_targets(&mut self, check: impl Fn(&str) -> Result<Target>) -> Result<()> {
        let rewrite = |url: &mut String| check(url).map(|target| *url = target.as_str().into());
        self.url.iter_mut().try_for_each(rewrite)?;
        (self.split.iter_mut().enumerate()).try_for_each(|(index, variant)| {
            rewrite(&mut variant.url).map_err(|error| error.in_item("split", index))
        })
    }

    /// A link's size is measured as it runs, with devices and systems as bits. Repeats would pass
    /// that check, and still be stored and sent to Kafka.
    fn tidy_lists(&mut self) {
        (self.country.iter_mut()).for_each(|code| code.make_ascii_uppercase());
        drop_repeats(&mut self.device);
        drop_repeats(&mut self.system);
        drop_repeats(&mut self.language);
        drop_repeats(&mut self.country);
    }

    fn has_condition(&self) -> bool {
        let conditions = Self {
            url: None,
            split: Vec::new(),
            ..self.clone()
        };
        conditions != Self::default()
    }
}

fn drop_repeats<T: Clone + Eq + Hash>(items: &mut Vec<T>) {
    let mut seen = ahash::AHashSet::new();
    items.retain(|item| seen.insert(item.clone()));
    items.shrink_to_fit();
}

fn is_language(tag: &str) -> bool {
    let mut parts = tag.split('-');
    let is_primary = |part: &str| {
        matches!(part.len(), 2 | 3) && part.bytes().all(|byte| byte.is_ascii_alphabetic())
    };
    parts.next().is_some_and(is_primary)
        && parts.all(|part| {
            (1..=8).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_alphanumeric())
        })
}
