//! Rules in a form. A field named `rule` starts each, so the script adds one without numbering it.

use std::collections::BTreeMap;

use askama::Template;
use hopwire_core::link::{Rule, Variant};
use hopwire_core::{Error, Result};
use jiff::tz::TimeZone;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::form::{Form, choice, number};
use super::text;

const ESCAPED_IN_QUERIES: &AsciiSet = &CONTROLS
    .add(b'%')
    .add(b'&')
    .add(b'=')
    .add(b' ')
    .add(b'+')
    .add(b'?');

/// One rule's part of a form.
#[derive(Default, Template)]
#[template(path = "rule.html")]
pub struct RuleForm {
    form: Form,
    error: Option<String>,
}

impl askama::filters::HtmlSafe for RuleForm {}

impl RuleForm {
    /// URLs and weights.
    fn targets(&self) -> Vec<(&str, &str)> {
        let targets = Vec::from_iter(self.form.all("rule_url").zip(self.form.all("rule_weight")));
        if targets.is_empty() {
            vec![("", "1")]
        } else {
            targets
        }
    }

    fn read(&self, zone: &TimeZone) -> Result<Rule> {
        let form = &self.form;
        let texts = |name| form.list(name).into_iter();
        let mut rule = Rule {
            device: texts("rule_device")
                .map(|name| choice("device", name))
                .collect::<Result<_>>()?,
            system: texts("rule_system")
                .map(|name| choice("system", name))
                .collect::<Result<_>>()?,
            language: texts("rule_language").map(String::from).collect(),
            country: texts("rule_country").map(String::from).collect(),
            query: parse_query(form.get("rule_query"))?,
            from: form.time("rule_from", zone)?,
            until: form.time("rule_until", zone)?,
            ..Rule::default()
        };
        let mut targets = self.targets();
        targets.retain(|(url, _)| !url.trim().is_empty());
        match &targets[..] {
            [] => rule.url = Some(String::new()),
            // As a plain target, the last variant of a split would lose its id, and so its clicks.
            [(url, _)] if !form.has("rule_is_split") => rule.url = Some(url.to_string()),
            split => {
                let variant = |&(url, weight): &(&str, &str)| {
                    Ok(Variant {
                        id: None,
                        url: url.into(),
                        weight: number("weight", weight)?,
                    })
                };
                rule.split = split.iter().map(variant).collect::<Result<_>>()?;
            }
        }
        Ok(rule)
    }
}

/// Reads it as a visit's query is read, so that one can be pasted.
fn parse_query(text: &str) -> Result<BTreeMap<String, Option<String>>> {
    let refusal = |cause: &str| Error::invalid("query", cause);
    let decode = |text: &str| {
        let spaced = text.replace('+', " ");
        let decoded = percent_decode_str(&spaced).decode_utf8();
        decoded
            .map(String::from)
            .map_err(|_| refusal("an escape in it is not UTF-8; write % as %25"))
    };
    let mut query = BTreeMap::new();
    let pairs = text.trim().trim_start_matches('?').split('&');
    for pair in pairs.filter(|pair| !pair.is_empty()) {
        let (name, value) = match pair.split_once('=') {
            Some((name, value)) => (name, Some(decode(value)?)),
            None => (pair, None),
        };
        if query.insert(decode(name)?, value).is_some() {
            return Err(refusal(
                "a parameter can have only one value; add a rule for each",
            ));
        }
    }
    Ok(query)
}

pub fn all_in(form: &Form) -> Vec<RuleForm> {
    let rule = |(index, pairs): (usize, &[(String, String)])| {
        let error = form.error().and_then(
            |Error {
                 path,
                 message: cause,
                 ..
             }| {
                let (_, inside) = path
                    .split_first()
                    .filter(|(rule, _)| rule.index == Some(index))?;
                let part = inside
                    .last()
                    .map_or("", |part| part.name.trim_start_matches("rule_"));
                Some(text::sentence(&match part {
                    "" => format!("this rule {cause}"),
                    "url" => format!("Send to: {cause}"),
                    "split" => format!("A/B variants: {cause}"),
                    part => format!("{}: {cause}", text::capitalised(part)),
                }))
            },
        );
        RuleForm {
            form: Form {
                pairs: pairs.to_vec(),
                problem: None,
            },
            error,
        }
    };
    form.pairs
        .split(|(name, _)| name == "rule")
        .skip(1)
        .enumerate()
        .map(rule)
        .collect()
}

pub fn read(form: &Form, zone: &TimeZone) -> Result<Vec<Rule>> {
    let read = |(index, rule): (usize, &RuleForm)| {
        rule.read(zone)
            .map_err(|error| error.in_item("rules", index))
    };
    all_in(form).iter().enumerate().map(read).collect()
}

pub fn push(form: &mut Form, rule: &Rule, zone: &TimeZone) {
    let encode = |text| utf8_percent_encode(text, ESCAPED_IN_QUERIES);
    let query = rule.query.iter().map(|(name, value)| match value {
        Some(value) => format!("{}={}", encode(name), encode(value)),
        None => encode(name).to_string(),
    });
    form.push("rule", "");
    if !rule.split.is_empty() {
        form.push("rule_is_split", "on");
    }
    rule.device
        .iter()
        .for_each(|device| form.push("rule_device", text::name_of(device)));
    rule.system
        .iter()
        .for_each(|system| form.push("rule_system", text::name_of(system)));
    form.push("rule_country", rule.country.join(", "));
    form.push("rule_language", rule.language.join(", "));
    form.push("rule_query", Vec::from_iter(query).join("&"));
    form.push_time("rule_from", rule.from, zone);
    form.push_time("rule_until", rule.until, zone);
    let split = rule
        .split
        .iter()
        .map(|variant| (&variant.url, variant.weight));
    for (url, weight) in rule.url.iter().map(|url| (url, 1)).chain(split) {
        form.push("rule_url", url);
        form.push("rule_weight", weight);
    }
}
