//! Other products' targets for a device, a country, a test or the time after expiry, as rules.

use std::collections::BTreeMap;

use hopwire_base::json;
use hopwire_core::link::{Device, Row, Rule, System, Variant};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::rows::Fields;
use super::{Column, values};

#[derive(Deserialize)]
struct Share {
    url: String,
    #[serde(alias = "percentage")]
    weight: u32,
}

pub fn add_rules(
    fields: &Fields<'_>,
    row: &mut Row,
    flaws: &mut Vec<String>,
) -> Result<(), String> {
    let text = |column| fields.text(column).filter(|text| values::is_set(text));
    let to = |url: &str| Rule {
        url: Some(url.into()),
        ..Rule::default()
    };
    let rules = &mut row.rules;

    if let Some(url) = text(Column::ExpiredUrl)
        && let from @ Some(_) = row.expires_at.take()
    {
        rules.push(Rule { from, ..to(url) });
    }
    rules.extend(parse::<Vec<Rule>>(fields, Column::Rules)?);
    for (column, system) in [
        (Column::IosUrl, System::Ios),
        (Column::AndroidUrl, System::Android),
    ] {
        rules.extend(text(column).map(|url| Rule {
            system: vec![system],
            ..to(url)
        }));
    }
    rules.extend(text(Column::DesktopUrl).map(|url| Rule {
        device: vec![Device::Desktop],
        ..to(url)
    }));
    for (country, url) in parse::<BTreeMap<String, String>>(fields, Column::CountryUrls)? {
        rules.push(Rule {
            country: vec![country],
            ..to(&url)
        });
    }
    let shares = parse::<Vec<Share>>(fields, Column::Variants)?.into_iter();
    let split = Vec::from_iter(shares.map(|Share { url, weight }| Variant {
        id: None,
        url,
        weight,
    }));
    if !split.is_empty() {
        rules.push(Rule {
            split,
            until: fields.time(Column::VariantsUntil)?,
            ..Rule::default()
        });
    }
    if text(Column::HasRules).is_some() {
        flaws.push(
            "rules: it had some that the file does not give, so all visits go to its main target"
                .into(),
        );
    }
    Ok(())
}

fn parse<T: DeserializeOwned + Default>(fields: &Fields<'_>, column: Column) -> Result<T, String> {
    let parsed = fields
        .text(column)
        .map(|text| json::parse(text.as_bytes()))
        .transpose();
    Ok(parsed
        .map_err(|error| format!("{}: {error}", column.name()))?
        .unwrap_or_default())
}
