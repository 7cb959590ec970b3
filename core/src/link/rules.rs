//! Rules as users write them and the store keeps them. `steering` runs them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{Target, time};
use crate::clicks::Country;

pub const MOST_RULES: usize = 300;
/// Statistics number a link's variants in one byte.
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
    #[schema(value_type = Option<String>, format = DateTime)]
    pub from: Option<Timestamp>,
    #[serde(
        default,
        deserialize_with = "time::optional",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(value_type = Option<String>, format = DateTime)]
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
    pub url: String,
    /// Its share of the visitors, against the others' weights.
    #[serde(default = "one")]
    pub weight: u32,
}

fn one() -> u32 {
    1
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Device {
    Desktop,
    Mobile,
    Tablet,
    Tv,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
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

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("rules[{index}]{field}: {cause}")]
pub struct RuleError {
    index: usize,
    field: String,
    cause: String,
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
        check_target: impl Fn(&str) -> Result<Target, String>,
    ) -> Result<(), RuleError> {
        let (mut variants, mut is_reachable) = (0, true);
        for (index, rule) in rules.iter_mut().enumerate() {
            let fault = |field: &str, cause: &str| RuleError {
                index,
                field: field.into(),
                cause: cause.into(),
            };
            variants += rule.split.len();
            let faults = [
                (
                    !is_reachable,
                    "",
                    "can never match, because the rule before it has no condition",
                ),
                (
                    rule.url.is_some() != rule.split.is_empty(),
                    "",
                    "needs either `url` or `split`",
                ),
                (
                    variants > MOST_VARIANTS,
                    ".split",
                    "a link takes at most 100 variants",
                ),
                (
                    rule.split
                        .iter()
                        .any(|variant| variant.weight > MOST_WEIGHT),
                    ".split",
                    "a weight is at most 1000000",
                ),
                (
                    rule.url.is_none() && rule.split.iter().all(|variant| variant.weight == 0),
                    ".split",
                    "needs a weight above 0",
                ),
                (
                    !rule.language.iter().all(|tag| is_language(tag)),
                    ".language",
                    "expected a tag such as de or pt-BR",
                ),
                (
                    rule.country
                        .iter()
                        .any(|code| Country::parse(code.as_bytes()).is_none()),
                    ".country",
                    "expected a two-letter code such as DE",
                ),
                (
                    rule.query.contains_key(""),
                    ".query",
                    "a parameter needs a name",
                ),
                (
                    rule.from
                        .zip(rule.until)
                        .is_some_and(|(from, until)| until <= from),
                    ".until",
                    "must be later than `from`",
                ),
            ];
            if let Some((_, field, cause)) = faults.into_iter().find(|(is_fault, ..)| *is_fault) {
                return Err(fault(field, cause));
            }
            let variants = rule
                .split
                .iter_mut()
                .enumerate()
                .map(|(n, variant)| (format!(".split[{n}].url"), &mut variant.url));
            for (field, url) in rule
                .url
                .iter_mut()
                .map(|url| (".url".into(), url))
                .chain(variants)
            {
                *url = check_target(url)
                    .map_err(|cause| fault(&field, &cause))?
                    .as_str()
                    .into();
            }
            rule.country
                .iter_mut()
                .for_each(|code| code.make_ascii_uppercase());
            is_reachable = Self {
                url: None,
                split: Vec::new(),
                ..rule.clone()
            } != Self::default();
        }
        Ok(())
    }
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
