//! A link's fields: from the link to a form, and from the form to a request.

use std::collections::BTreeMap;

use hopwire_base::json;
use hopwire_core::link::{Details, FieldMut, FieldRef, LinkChanges, NewLink, Seen};
use hopwire_core::steering::USUAL_STATUS;
use hopwire_core::{Error, ErrorKind, Link, Result};
use jiff::tz::TimeZone;
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use super::form::Form;
use super::{rule_form, tags};

/// The form that edits a link. Its fields `shown` remember what each of the others first held.
pub fn of(link: &Link, zone: &TimeZone) -> Result<Form> {
    let mut form = Form::default();
    form.push("zone", zone.iana_name().unwrap_or("UTC"));
    form.push("revision", link.revision);
    form.push("generation", link.details.generation);
    form.push("shown", password_mark(link));
    form.push("url", link.target.as_str());
    form.push("password", "");
    for (name, value) in link.details.fields() {
        match value {
            FieldRef::Text(text) => form.push(name, text.as_deref().unwrap_or_default()),
            FieldRef::List(items) => form.push(name, tags::join(items)),
            FieldRef::Time(time) => form.push_time(name, *time, zone),
            FieldRef::Count(count) => form.push(
                name,
                count.map(|count| count.to_string()).unwrap_or_default(),
            ),
            FieldRef::Status(status) => form.push(name, status.unwrap_or(USUAL_STATUS)),
            FieldRef::Flag(is_on) => form.push(name, if *is_on { "on" } else { "" }),
            FieldRef::Rules(rules) => rules
                .iter()
                .for_each(|rule| rule_form::push(&mut form, rule, zone)),
        }
    }
    for mark in Typed::read(&form)?.marks().into_values() {
        form.push("shown", mark);
    }
    Ok(form)
}

/// Stands for a field with this value, which may be long.
fn mark(name: &str, value: &impl Serialize) -> String {
    format!("{name}:{:x}", xxh3_64(json::to_string(value).as_bytes()))
}

/// The form never holds the password, so this tells whether someone else has set one.
fn password_mark(link: &Link) -> String {
    mark("password_hash", &link.details.password_hash)
}

/// What a form holds.
#[derive(Serialize)]
pub struct Typed {
    url: String,
    code: Option<String>,
    domain: Option<String>,
    password: Option<Option<String>>,
    details: Details,
}

impl Typed {
    pub fn read(form: &Form) -> Result<Self> {
        let (zone, mut details) = (&form.zone(&TimeZone::UTC), Details::default());
        for (name, field) in details.fields_mut() {
            match field {
                FieldMut::Text(text) => *text = form.text(name),
                FieldMut::List(items) => *items = tags::parse(form.get(name))?,
                FieldMut::Time(time) => *time = form.time(name, zone)?,
                FieldMut::Count(count) => *count = form.number(name)?,
                FieldMut::Status(status) => *status = form.number(name)?,
                FieldMut::Flag(is_on) => *is_on = form.has(name),
                FieldMut::Rules(rules) => *rules = rule_form::read(form, zone)?,
            }
        }
        let password = match (form.get("password"), form.has("remove_password")) {
            ("", is_removed) => is_removed.then_some(None),
            (password, false) => Some(Some(password.into())),
            (_, true) => {
                return Err(Error::invalid(
                    "password",
                    "type a new password or remove the old one, not both",
                ));
            }
        };
        Ok(Self {
            url: form.get("url").into(),
            code: form.text("code"),
            domain: form.text("domain"),
            password,
            details,
        })
    }

    pub fn into_new_link(self) -> NewLink<'static> {
        let Self {
            url,
            code,
            domain,
            password,
            details,
        } = self;
        NewLink {
            url: url.into(),
            code,
            domain,
            password,
            ..NewLink::default()
        }
        .with(details, |_| true)
    }

    /// By field, but for the password.
    fn marks(&self) -> BTreeMap<&'static str, String> {
        let marks = self
            .details
            .fields()
            .map(|(name, value)| (name, mark(name, &value)));
        marks.chain([("url", mark("url", &self.url))]).collect()
    }

    /// The marks of the fields that differ from what `form` first showed.
    fn changed_since(&self, form: &Form) -> BTreeMap<&'static str, String> {
        let mut marks = self.marks();
        marks.retain(|_, mark| !form.includes("shown", mark));
        marks
    }
}

/// Only what differs from what the form first showed.
pub fn changes(form: &Form) -> Result<LinkChanges> {
    let (typed, revision) = (Typed::read(form)?, form.get("revision").parse());
    let revision = revision.map_err(|_| ErrorKind::Invalid.because("the form has no revision"))?;
    let changed = typed.changed_since(form);
    let seen = Seen {
        revision: Some(revision),
        made_by: None,
    };
    let url = changed.contains_key("url").then_some(typed.url);
    let changes = LinkChanges {
        url,
        seen,
        password: typed.password,
        ..LinkChanges::default()
    };
    Ok(changes.with(typed.details, |name| changed.contains_key(name)))
}

/// The form for a link that has changed since `sent` was opened: the link as it is now, under the
/// user's own changes. With it come the fields that both have changed.
pub fn rebased(sent: &Form, link: &Link) -> Result<(Form, Vec<&'static str>)> {
    let (mut form, typed) = (of(link, &sent.zone(&TimeZone::UTC))?, Typed::read(sent)?);
    let mut ours = typed.changed_since(sent);
    let mut theirs = Typed::read(&form)?.changed_since(sent);
    if typed.password.is_some() {
        ours.insert("password", String::new());
        theirs.extend(
            Some(("password", password_mark(link)))
                .filter(|(_, mark)| !sent.includes("shown", mark)),
        );
    }
    theirs.retain(|name, mark| ours.get(name).is_some_and(|our| our != mark));

    let is_ours = |(control, _): &(String, String)| ours.contains_key(field_of(control));
    form.pairs.retain(|pair| !is_ours(pair));
    form.pairs
        .extend(sent.pairs.iter().filter(|pair| is_ours(pair)).cloned());
    Ok((form, theirs.into_keys().collect()))
}

/// The link's field that a control of the form is part of.
fn field_of(control: &str) -> &str {
    match control {
        "remove_password" => "password",
        _ if control.starts_with("rule") => "rules",
        _ => control.trim_end_matches("_exact"),
    }
}
