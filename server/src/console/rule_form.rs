//! Rules in a form. A field named `rule` starts each, so the script adds one without numbering it.

use askama::Template;
use hopwire_core::link::Rule;
use jiff::tz::TimeZone;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use serde_json::{Map, Value, json};

use super::form::{Form, number};
use super::text;
use crate::problem::Problem;

const ESCAPED_IN_QUERIES: &AsciiSet = &CONTROLS.add(b'%').add(b'&').add(b'=').add(b' ');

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

    fn read(&self, zone: &TimeZone) -> Result<Value, Problem> {
        let (form, decode) = (&self.form, |text| {
            percent_decode_str(text).decode_utf8_lossy().into_owned()
        });
        let parameters = form
            .get("rule_query")
            .trim()
            .trim_start_matches('?')
            .split('&');
        let query =
            parameters
                .filter(|pair| !pair.is_empty())
                .map(|pair| match pair.split_once('=') {
                    Some((name, value)) => (decode(name), decode(value).into()),
                    None => (decode(pair), Value::Null),
                });
        let mut rule = json!({
            "query": Map::from_iter(query),
            "from": form.time("rule_from", zone)?,
            "until": form.time("rule_until", zone)?,
        });
        for name in ["device", "system", "language", "country"] {
            let values = form.list(&format!("rule_{name}"));
            if !values.is_empty() {
                rule[name] = json!(values);
            }
        }
        let mut targets = self.targets();
        targets.retain(|(url, _)| !url.trim().is_empty());
        match &targets[..] {
            [] => rule["url"] = "".into(),
            [(url, _)] => rule["url"] = json!(url),
            split => {
                rule["split"] = split
                    .iter()
                    .map(|(url, weight)| json!({"url": url, "weight": number(weight)}))
                    .collect()
            }
        }
        Ok(rule)
    }
}

pub fn all_in(form: &Form) -> Vec<RuleForm> {
    let rule = |(index, pairs): (usize, &[(String, String)])| {
        let error = form.fault().and_then(|(field, cause)| {
            let part = field
                .strip_prefix(&format!("rules[{index}]"))?
                .rsplit('.')
                .next()?;
            Some(text::sentence(&match part {
                "" => format!("this rule {cause}"),
                "url" | "split" => format!("Destination: {cause}"),
                part => format!("{}: {cause}", text::capitalised(part)),
            }))
        });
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

pub fn read(form: &Form, zone: &TimeZone) -> Result<Vec<Value>, Problem> {
    all_in(form).iter().map(|rule| rule.read(zone)).collect()
}

pub fn push(form: &mut Form, rule: &Rule, zone: &TimeZone) {
    let encode = |text| utf8_percent_encode(text, ESCAPED_IN_QUERIES);
    let query = rule.query.iter().map(|(name, value)| match value {
        Some(value) => format!("{}={}", encode(name), encode(value)),
        None => encode(name).to_string(),
    });
    form.push("rule", "");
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
