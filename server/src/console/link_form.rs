//! A link's fields: from the link to a form, and from the form to what the API takes.

use hopwire_core::Link;
use hopwire_core::steering::USUAL_STATUS;
use jiff::tz::TimeZone;
use serde_json::{Map, Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::form::{Form, number};
use super::{rule_form, tags};
use crate::problem::Problem;

/// Named as in the API.
pub type Fields = Map<String, Value>;

/// The form that edits a link. Its fields `shown` remember what each of the others first held.
pub fn of(link: &Link, zone: &TimeZone) -> Result<Form, Problem> {
    let (mut form, details) = (Form::default(), &link.details);
    let checked = |is_on| if is_on { "on" } else { "" };
    form.push("zone", zone.iana_name().unwrap_or("UTC"));
    form.push("revision", link.revision);
    form.push("generation", details.generation);
    form.push("shown", password_mark(link));
    form.push("url", link.target.as_str());
    form.push("title", details.title.as_deref().unwrap_or_default());
    form.push("tags", tags::join(&details.tags));
    form.push("password", "");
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
    for rule in &details.rules {
        rule_form::push(&mut form, rule, zone);
    }
    for (name, value) in fields(&form)? {
        form.push("shown", mark(&name, &value));
    }
    Ok(form)
}

/// Stands for a field with this value, which may be long.
fn mark(name: &str, value: &Value) -> String {
    format!("{name}:{:x}", xxh3_64(value.to_string().as_bytes()))
}

/// The form never holds the password, so this tells whether someone else has set one.
fn password_mark(link: &Link) -> String {
    mark("password_hash", &json!(link.details.password_hash))
}

fn fields(form: &Form) -> Result<Fields, Problem> {
    let zone = &form.zone(&TimeZone::UTC);
    let fields = [
        ("url", json!(form.get("url"))),
        ("title", json!(form.text("title"))),
        ("tags", json!(tags::parse(form.get("tags"))?)),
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
    let password = match (form.get("password"), form.has("remove_password")) {
        ("", false) => None,
        ("", true) => Some(Value::Null),
        (password, false) => Some(password.into()),
        (_, true) => {
            let fix = "type a new password or remove the old one, not both";
            return Err(Problem::bad_field("password", fix));
        }
    };
    Ok(fields
        .into_iter()
        .chain(password.map(|password| ("password", password)))
        .map(|(name, value)| (name.into(), value))
        .collect())
}

/// For `NewLink`.
pub fn new_link(form: &Form) -> Result<Fields, Problem> {
    let mut fields = fields(form)?;
    fields.extend(["code", "domain"].map(|name| (name.into(), json!(form.text(name)))));
    Ok(fields)
}

/// For `LinkChanges`: the fields that differ from what the form first showed.
pub fn changes(form: &Form) -> Result<Fields, Problem> {
    let mut fields = fields(form)?;
    fields.retain(|name, value| !form.includes("shown", &mark(name, value)));
    Ok(fields)
}

/// The form for a link that has changed since `sent` was opened: the link as it is now, under the
/// user's own changes. With it come the fields that both have changed.
pub fn rebased(sent: &Form, link: &Link) -> Result<(Form, Vec<String>), Problem> {
    let mut form = of(link, &sent.zone(&TimeZone::UTC))?;
    let ours = changes(sent)?;
    let mut theirs = fields(&form)?;
    theirs.retain(|name, value| {
        ours.get(name).is_some_and(|our| our != value)
            && !sent.includes("shown", &mark(name, value))
    });
    if ours.contains_key("password") && !sent.includes("shown", &password_mark(link)) {
        theirs.insert("password".into(), Value::Null);
    }
    let is_ours = |(control, _): &(String, String)| ours.contains_key(field_of(control));
    form.pairs.retain(|pair| !is_ours(pair));
    form.pairs
        .extend(sent.pairs.iter().filter(|pair| is_ours(pair)).cloned());
    Ok((form, theirs.into_iter().map(|(name, _)| name).collect()))
}

/// The API's field that a control of the form is part of.
fn field_of(control: &str) -> &str {
    match control {
        "remove_password" => "password",
        _ if control.starts_with("rule") => "rules",
        _ => control.trim_end_matches("_exact"),
    }
}
