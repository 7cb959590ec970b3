//! Who changed a link, and how.

use askama::Template;
use http::StatusCode;
use serde_json::Value;

use super::form::Form;
use super::link::{self, Shown};
use super::user::User;
use super::{Answer, State, assets, render, text};
use crate::api::LinkView;
use crate::api::links::{History, HistoryEntry, find_link, history_of};

#[derive(Template)]
#[template(path = "link_history.html")]
struct Page<'a> {
    user: &'a User,
    link: LinkView<'a>,
    history: History,
}

pub async fn show(node: State, user: User, query: Form) -> Answer {
    let key = link::key_named(&node, query.get("link")).await?;
    let link = find_link(&node, user.caller, &key).await?;
    let history = history_of(&node, user.caller, &key, query.get("cursor").parse().ok()).await?;
    render(
        StatusCode::OK,
        &Page {
            user: &user,
            link: LinkView::one(&node, &link).await,
            history,
        },
    )
}

impl Page<'_> {
    /// For each field: its label, and its old and new value.
    fn changes(&self, entry: &HistoryEntry) -> Vec<(String, String, String)> {
        let change = |(field, change): (&String, &Value)| {
            let label = match field.as_str() {
                "url" => "Destination".into(),
                "max_clicks" => "Click limit".into(),
                field => text::capitalised(&field.trim_end_matches("_at").replace('_', " ")),
            };
            (
                label,
                self.words(field, &change["from"]),
                self.words(field, &change["to"]),
            )
        };
        entry.changes.iter().map(change).collect()
    }

    fn words(&self, field: &str, value: &Value) -> String {
        let is_time = field.ends_with("_at") || matches!(field, "from" | "until");
        match value {
            Value::Null => "none".into(),
            Value::Bool(is_on) => if *is_on { "yes" } else { "no" }.into(),
            Value::Number(number) => number.to_string(),
            Value::String(text) => text
                .parse()
                .ok()
                .filter(|_| is_time)
                .map_or(text.clone(), |time| self.user.time(&time)),
            Value::Array(items) => Vec::from_iter(items.iter().map(|item| self.words(field, item)))
                .join(if field == "rules" { "\n" } else { ", " }),
            Value::Object(fields) => Vec::from_iter(
                fields
                    .iter()
                    .map(|(name, value)| format!("{name} {}", self.words(name, value))),
            )
            .join(" · "),
        }
    }
}
