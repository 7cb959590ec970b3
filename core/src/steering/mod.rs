//! What a link does beyond a plain 302: its status, its gates, its rules, and forwarding.
//!
//! It travels in a link's record as postcard bytes, and runs from there with no allocation. A
//! plain link has none of it.

pub(crate) mod forward;
#[cfg(test)]
mod tests;
mod visitor;

use std::num::NonZeroU16;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
pub use visitor::Visitor;

use crate::clicks::Country;
use crate::link::{Details, Rule};

pub const USUAL_STATUS: u16 = 302;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Steering<'a> {
    status: Option<u16>,
    pub max_clicks: Option<u64>,
    pub password_hash: Option<&'a str>,
    pub forward_query: bool,
    pub forward_path: bool,
    /// Each a [`Compiled`].
    rules: &'a [u8],
}

/// A rule, with its lists as bits or as items one after another.
#[derive(Serialize, Deserialize)]
struct Compiled<'a> {
    devices: u8,
    systems: u8,
    /// Each a `&str`.
    languages: &'a [u8],
    /// Two letters each.
    countries: &'a [u8],
    /// Each a name and an optional value.
    query: &'a [u8],
    period: Option<(i64, i64)>,
    total_weight: u64,
    /// Each a weight and a [`Choice`].
    choices: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice<'a> {
    pub target: &'a [u8],
    /// The variant's id. Outside a split it is 0.
    pub variant: u16,
}

impl<'a> Steering<'a> {
    /// Empty for a plain link.
    pub fn encode(details: &Details) -> Vec<u8> {
        let rules = Vec::from_iter(details.rules.iter().flat_map(compile));
        let steering = Steering {
            status: details.redirect_status,
            max_clicks: details.max_clicks,
            password_hash: details.password_hash.as_deref(),
            forward_query: details.forward_query,
            forward_path: details.forward_path,
            rules: &rules,
        };
        if steering == Steering::default() {
            Vec::new()
        } else {
            encode_all([steering])
        }
    }

    #[inline]
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        if bytes.is_empty() {
            Some(Self::default())
        } else {
            postcard::from_bytes(bytes).ok()
        }
    }

    pub fn status(&self) -> u16 {
        self.status.unwrap_or(USUAL_STATUS)
    }

    /// Whether its status has the client repeat the request's method and body.
    pub fn keeps_method(&self) -> bool {
        matches!(self.status, Some(307 | 308))
    }

    /// Whether a visit needs more than memory can give.
    pub fn is_gated(&self) -> bool {
        self.max_clicks.is_some() || self.password_hash.is_some()
    }

    /// The target of the first rule that matches, if any does.
    pub fn choose(
        &self,
        visitor: &impl Visitor,
        now: impl Fn() -> Timestamp,
    ) -> Option<Choice<'a>> {
        let attributes = visitor::Attributes::of(visitor);
        let rule = items::<Compiled<'a>>(self.rules).find(|rule| {
            let has_language = || items(rule.languages).any(|tag| attributes.speaks(tag));
            let has_country = || {
                rule.countries
                    .chunks(2)
                    .any(|code| Country::parse(code) == attributes.country())
            };
            (rule.devices == 0 || rule.devices & attributes.device_bit() != 0)
                && (rule.systems == 0 || rule.systems & attributes.system_bit() != 0)
                && (rule.languages.is_empty() || has_language())
                && (rule.countries.is_empty() || has_country())
                && items(rule.query).all(|(name, value)| attributes.has_parameter(name, value))
                && rule
                    .period
                    .is_none_or(|(from, until)| (from..until).contains(&now().as_microsecond()))
        })?;
        // Scaled, not taken modulo, so that a small change of weights moves few visitors.
        let mut place = match rule.total_weight {
            1 => 0,
            total => ((u128::from(visitor.identity()) * u128::from(total)) >> 64) as u64,
        };
        items::<(u64, Choice<'a>)>(rule.choices).find_map(|(weight, choice)| {
            match place.checked_sub(weight) {
                Some(rest) => {
                    place = rest;
                    None
                }
                None => Some(choice),
            }
        })
    }

    /// Every target that a rule could choose.
    pub fn rule_targets(&self) -> impl Iterator<Item = &'a [u8]> {
        let choices = items::<Compiled<'a>>(self.rules)
            .flat_map(|rule| items::<(u64, Choice<'a>)>(rule.choices));
        choices.map(|(_, choice)| choice.target)
    }

    /// Appends `target`, with the rest of the visit's path and its query if the link forwards them.
    pub fn write_location(&self, target: &[u8], rest: &str, query: &str, out: &mut Vec<u8>) {
        let rest = if self.forward_path { rest } else { "" };
        let query = if self.forward_query { query } else { "" };
        forward::write(target, rest, query, out);
    }
}

fn compile(rule: &Rule) -> Vec<u8> {
    let lone = rule.url.iter().map(|url| {
        (
            1,
            Choice {
                target: url.as_bytes(),
                variant: 0,
            },
        )
    });
    let split = rule.split.iter().map(|variant| {
        (
            u64::from(variant.weight),
            Choice {
                target: variant.url.as_bytes(),
                variant: variant.id.map_or(0, NonZeroU16::get),
            },
        )
    });
    let choices = Vec::from_iter(lone.chain(split));
    let micros = |time: Option<Timestamp>, unset| time.map_or(unset, Timestamp::as_microsecond);
    encode_all([Compiled {
        devices: rule
            .device
            .iter()
            .fold(0, |bits, &device| bits | 1 << device as u8),
        systems: rule
            .system
            .iter()
            .fold(0, |bits, &system| bits | 1 << system as u8),
        languages: &encode_all(&rule.language),
        countries: rule.country.concat().as_bytes(),
        query: &encode_all(&rule.query),
        period: rule
            .from
            .or(rule.until)
            .map(|_| (micros(rule.from, i64::MIN), micros(rule.until, i64::MAX))),
        total_weight: choices.iter().map(|(weight, _)| weight).sum(),
        choices: &encode_all(&choices),
    }])
}

fn encode_all<T: Serialize>(items: impl IntoIterator<Item = T>) -> Vec<u8> {
    let append =
        |bytes, item| postcard::to_extend(&item, bytes).expect("a vector takes any amount");
    items.into_iter().fold(Vec::new(), append)
}

fn items<'a, T: Deserialize<'a>>(mut bytes: &'a [u8]) -> impl Iterator<Item = T> {
    std::iter::from_fn(move || {
        let item;
        (item, bytes) =
            postcard::take_from_bytes(Some(bytes).filter(|bytes| !bytes.is_empty())?).ok()?;
        Some(item)
    })
}
