//! What commands print: tables for people, and plain lines or JSON for programs.

use std::io::{self, IsTerminal, Write, stdout};

use comfy_table::{Table, presets};
use hopwire_base::json;
use serde::Serialize;
use serde_json::Value;

/// Unlike `println!`, it does not panic when the reader of a pipe has had enough.
pub fn line(text: impl std::fmt::Display) -> io::Result<()> {
    writeln!(stdout(), "{text}")
}

pub fn json(value: &impl Serialize) -> io::Result<()> {
    line(json::to_string(value))
}

pub fn is_for_a_person() -> bool {
    stdout().is_terminal()
}

/// Text from a file or a visitor must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

pub fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => printable(text).replace('\n', " "),
        Value::Array(items) if items.iter().all(Value::is_string) => {
            Vec::from_iter(items.iter().map(text)).join(", ")
        }
        other => printable(&other.to_string()),
    }
}

/// These fields of each object: under headings for a person, and else between tabs.
pub fn table(fields: &[&str], objects: &[Value]) -> io::Result<()> {
    let rows = objects
        .iter()
        .map(|object| Vec::from_iter(fields.iter().map(|field| text(&object[field]))));
    if !is_for_a_person() {
        return rows.into_iter().try_for_each(|row| line(row.join("\t")));
    }
    let headings = Vec::from_iter(
        fields
            .iter()
            .map(|field| field.replace('_', " ").to_uppercase()),
    );
    let rows = rows.map(|row| Vec::from_iter(std::iter::zip(fields, row).map(shortened)));
    aligned(std::iter::once(headings).chain(rows))
}

fn shortened((field, cell): (&&str, String)) -> String {
    const MOST_CHARS: usize = 60;
    match *field {
        // To the minute.
        "created_at" | "expires_at" => format!("{cell:.16}").replace('T', " "),
        "url" | "title" | "tags" if cell.chars().count() > MOST_CHARS => {
            format!("{cell:.MOST_CHARS$}…")
        }
        _ => cell,
    }
}

/// A line for each field that is set, the named ones first.
pub fn fields(object: &Value, first: &[&str]) -> io::Result<()> {
    let mut all = Vec::from_iter(object.as_object().into_iter().flatten());
    all.sort_by_key(|(name, _)| {
        first
            .iter()
            .position(|first| first == name)
            .unwrap_or(first.len())
    });
    let rows = all
        .into_iter()
        .map(|(name, value)| vec![name.clone(), text(value)]);
    aligned(rows.filter(|row| !row[1].is_empty()))
}

pub fn aligned(rows: impl IntoIterator<Item = Vec<String>>) -> io::Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    line(table.trim_fmt())
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
