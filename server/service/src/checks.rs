//! Checks of single values, whose errors name the field.

use std::fmt::Display;
use std::ops::RangeInclusive;

use hopwire_core::{Error, Result};

/// An empty text counts as absent, as a form sends it.
pub fn text_of<'a>(field: &'static str, value: &'a Option<String>) -> Result<Option<&'a str>> {
    const MOST_BYTES: usize = 4_096;
    match value.as_deref().map(str::trim) {
        Some(text) if text.len() > MOST_BYTES || text.contains(char::is_control) => {
            let fix = format!("must be at most {MOST_BYTES} bytes, with no control character");
            Err(Error::invalid(field, fix))
        }
        text => Ok(text.filter(|text| !text.is_empty())),
    }
}

pub fn within<T: PartialOrd + Display>(
    field: &'static str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<T> {
    let fix = || {
        Error::invalid(
            field,
            format_args!("must be from {} to {}", range.start(), range.end()),
        )
    };
    range.contains(&value).then_some(value).ok_or_else(fix)
}

/// A short text that names or explains something.
pub(crate) fn check_label<'a>(field: &'static str, text: &'a str) -> Result<&'a str> {
    let is_label =
        |text: &&str| (1..=200).contains(&text.chars().count()) && !text.contains(char::is_control);
    let fix = "must be 1 to 200 characters, with no control character";
    Some(text.trim())
        .filter(is_label)
        .ok_or_else(|| Error::invalid(field, fix))
}

pub fn check_host(field: &'static str, text: &str) -> Result<String> {
    let fix = "expected a host with no scheme, port or path, such as go.example.com";
    hopwire_core::hosts::parse(text).ok_or_else(|| Error::invalid(field, fix))
}
