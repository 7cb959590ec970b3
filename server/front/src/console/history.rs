//! Who changed a link, and how.

use askama::Template;
use hopwire_core::ErrorKind;
use hopwire_core::link::LinkView;
use hopwire_service::links::{History, HistoryEntry};
use http::StatusCode;
use serde_json::Value;

use super::form::Form;
use super::link::{self, Shown};
use super::user::User;
use super::{Answer, State, assets, render, text};

#[derive(Template)]
#[template(path = "link_history.html")]
struct Page<'a> {
    user: &'a User,
    link: LinkView<'a>,
    history: History,
}

#[derive(Template)]
#[template(path = "link_deleted.html")]
struct DeletedPage<'a> {
    user: &'a User,
    name: &'a str,
    history: History,
}

pub async fn show(service: State, user: User, query: Form) -> Answer {
    let (user, name) = (&user, query.get("link"));
    let (caller, named) = (&user.caller, link::name_in(name));
    let history = service
        .links
        .history(caller, named, query.get("cursor").parse().ok())
        .await?;
    match service.links.get(caller, named).await {
        Err(error) if error.kind == ErrorKind::NotFound => render(
            StatusCode::OK,
            &DeletedPage {
                user,
                name,
                history,
            },
        ),
        link => render(
            StatusCode::OK,
            &Page {
                user,
                link: link?.view(),
                history,
            },
        ),
    }
}

/// For each field: its label, and its old and new value.
fn changes(user: &User, entry: &HistoryEntry) -> Vec<(String, String, String)> {
    let change = |(field, change): (&String, &Value)| {
        (
            text::field_label(field),
            words(user, field, &change["from"]),
            words(user, field, &change["to"]),
        )
    };
    entry.changes.iter().map(change).collect()
}

fn words(user: &User, field: &str, value: &Value) -> String {
    let is_time = field.ends_with("_at") || matches!(field, "from" | "until");
    match value {
        Value::Null => "none".into(),
        Value::Bool(is_on) => if *is_on { "yes" } else { "no" }.into(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => text
            .parse()
            .ok()
            .filter(|_| is_time)
            .map_or(text.clone(), |time| user.time(&time)),
        Value::Array(items) => Vec::from_iter(items.iter().map(|item| words(user, field, item)))
            .join(if field == "rules" { "\n" } else { ", " }),
        Value::Object(fields) => Vec::from_iter(
            fields
                .iter()
                .map(|(name, value)| format!("{name} {}", words(user, name, value))),
        )
        .join(" · "),
    }
}
