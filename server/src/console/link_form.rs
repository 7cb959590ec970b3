//! A link's fields: from the link to a form, and from the form to what the API takes.

use hopwire_core::Link;
use hopwire_core::steering::USUAL_STATUS;
use jiff::tz::TimeZone;
use serde_json::{Map, Value, json};

use super::form::{Form, number};
use super::rule_form;
use super::user::zone_named;
use crate::problem::Problem;

pub fn of(link: &Link, zone: &TimeZone) -> Form {
    let (mut form, details) = (Form::default(), &link.details);
    let checked = |is_on| if is_on { "on" } else { "" };
    form.push("url", link.target.as_str());
    form.push("revision", link.revision);
    form.push("title", details.title.as_deref().unwrap_or_default());
    form.push("tags", details.tags.join(", "));
    form.push_time("starts_at", details.starts_at, zone);
    form.push_time("expires_at", details.expires_at, zone);
    form.push(
        "max_clicks",
        details
            .max_clicks
            .map(|limit| limit.to_string())
            .unwrap_or_default(),
    );
    form.push(
        "redirect_status",
        details.redirect_status.unwrap_or(USUAL_STATUS),
    );
    form.push("forward_query", checked(details.forward_query));
    form.push("forward_path", checked(details.forward_path));
    details
        .rules
        .iter()
        .for_each(|rule| rule_form::push(&mut form, rule, zone));
    form
}

fn fields(form: &Form, zone: &TimeZone) -> Result<Map<String, Value>, Problem> {
    let fields = [
        ("url", json!(form.get("url"))),
        ("title", json!(form.text("title"))),
        ("tags", json!(form.list("tags"))),
        ("starts_at", json!(form.time("starts_at", zone)?)),
        ("expires_at", json!(form.time("expires_at", zone)?)),
        (
            "max_clicks",
            json!(form.text("max_clicks").as_deref().map(number)),
        ),
        (
            "redirect_status",
            json!(form.text("redirect_status").as_deref().map(number)),
        ),
        ("forward_query", json!(form.has("forward_query"))),
        ("forward_path", json!(form.has("forward_path"))),
        ("rules", json!(rule_form::read(form, zone)?)),
    ];
    let password = (form.has("password") || form.has("remove_password")).then(|| {
        (
            "password",
            json!(Some(form.get("password")).filter(|text| !text.is_empty())),
        )
    });
    Ok(fields
        .into_iter()
        .chain(password)
        .map(|(name, value)| (name.into(), value))
        .collect())
}

/// JSON for `NewLink`.
pub fn new_link(form: &Form) -> Result<String, Problem> {
    let mut fields = fields(form, &zone_named(form.get("zone")))?;
    fields.extend(["code", "domain"].map(|name| (name.into(), json!(form.text(name)))));
    Ok(Value::from(fields).to_string())
}

/// JSON for `LinkChanges`. A field that was left alone is left out, since a form cannot hold all
/// that a link can, such as seconds or a comma in a tag.
pub fn changes(form: &Form, link: &Link) -> Result<String, Problem> {
    let zone = zone_named(form.get("zone"));
    let (shown, mut fields) = (fields(&of(link, &zone), &zone)?, fields(form, &zone)?);
    fields.retain(|name, value| shown.get(name) != Some(value));
    Ok(Value::from(fields).to_string())
}
