//! Counts, flags, lists and codes, as files spell them.

use percent_encoding::percent_decode_str;
use serde_json::Value;

pub(super) fn is_numeric(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_digit() || is_separator(c))
}

fn is_separator(c: char) -> bool {
    matches!(c, ',' | '.' | '\'' | '’' | '_') || c.is_whitespace()
}

/// A count is whole, so `1,204` and `1.204` can only be thousands, and `12.0` only twelve.
pub(super) fn count(text: &str) -> Result<u64, &'static str> {
    const FIX: &str = "is not a whole number";
    if let Ok(count) = text.parse() {
        return Ok(count);
    }
    // A spreadsheet saves what it shows, so `1.2E+06` may have been 1,234,567.
    if let Some((number, power)) = text.split_once("E+").filter(|_| is_rounded(text)) {
        let (whole, decimals) = number.split_once(['.', ',']).unwrap_or((number, ""));
        let exact = power
            .parse()
            .ok()
            .and_then(|at| decimals.split_at_checked(at));
        let (digits, rest) = exact.ok_or("was rounded by a spreadsheet; write all its digits")?;
        let count = format!("{whole}{digits}").parse().ok();
        return count
            .filter(|_| rest.bytes().all(|digit| digit == b'0'))
            .ok_or(FIX);
    }
    let whole = match text.rsplit_once(['.', ',']) {
        Some((whole, "0" | "00")) => whole,
        Some((whole, "000")) if text.contains('.') && whole.len() <= 3 => {
            return Err("could be thousands or decimals; write it in digits alone");
        }
        _ => text,
    };
    let groups = Vec::from_iter(whole.split(is_separator));
    // India has groups of two, but for the last.
    let is_grouped = match groups[..] {
        [first, ref middle @ .., last] => {
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && middle.iter().all(|group| matches!(group.len(), 2 | 3))
                && last.len() == 3
        }
        _ => true,
    };
    groups
        .concat()
        .parse()
        .ok()
        .filter(|_| is_grouped)
        .ok_or(FIX)
}

fn is_among(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

pub(super) fn flag(text: &str) -> Result<bool, &'static str> {
    match () {
        () if is_among(
            text,
            &[
                "true", "yes", "1", "t", "y", "on", "ja", "oui", "sí", "wahr", "vrai",
            ],
        ) =>
        {
            Ok(true)
        }
        () if is_among(
            text,
            &[
                "false", "no", "0", "f", "n", "off", "nein", "non", "falsch", "faux",
            ],
        ) =>
        {
            Ok(false)
        }
        () => Err("is neither true nor false"),
    }
}

/// Whether a link redirects. Archiving or hiding one only takes it off its owner's list.
pub(super) fn state(text: &str) -> Result<bool, &'static str> {
    match () {
        () if is_among(
            text,
            &[
                "active",
                "enabled",
                "live",
                "public",
                "published",
                "archived",
                "hidden",
            ],
        ) =>
        {
            Ok(true)
        }
        () if is_among(
            text,
            &[
                "inactive",
                "disabled",
                "deactivated",
                "deleted",
                "expired",
                "blocked",
                "banned",
                "paused",
            ],
        ) =>
        {
            Ok(false)
        }
        () => flag(text),
    }
}

/// Whether a cell says yes or holds something, such as a date or a secret.
pub(super) fn is_set(text: &str) -> bool {
    let is_empty =
        matches!(text, "" | "[]" | "{}") || is_nothing(text) || super::dates::is_zero(text);
    !is_empty && flag(text) != Ok(false)
}

/// One that a table of redirects may give a path.
pub(super) fn is_status(text: &str) -> bool {
    matches!(
        text.parse::<u16>(),
        Ok(301..=304 | 307 | 308 | 400..=405 | 410 | 418 | 451 | 500..=504)
    )
}

pub(super) fn is_null(text: &str) -> bool {
    matches!(text, "NULL" | "\\N")
}

/// What databases and spreadsheets write for no value.
pub(super) fn is_nothing(text: &str) -> bool {
    is_among(
        text,
        &[
            "null", "\\N", "none", "nan", "n/a", "na", "#n/a", "-", "never",
        ],
    )
}

/// A JSON list, or items between the first of `|`, `,` and `;` that the text has.
pub(super) fn list(text: &str) -> Vec<String> {
    let item = |value: Value| match value.get("name").unwrap_or(&value) {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    if text.starts_with('[')
        && let Ok(values) = serde_json::from_str::<Vec<Value>>(text)
    {
        return values.into_iter().map(item).collect();
    }
    let separator = ['|', ',', ';'].into_iter().find(|&c| text.contains(c));
    let items = text.split(separator.unwrap_or('|')).map(str::trim);
    items
        .filter(|item| !item.is_empty())
        .map(String::from)
        .collect()
}

/// As in `1.2E+11`.
pub(super) fn is_rounded(text: &str) -> bool {
    text.split_once("E+")
        .is_some_and(|(digits, power)| is_numeric(digits) && is_numeric(power))
}

/// Some shorteners store a code as it stands in the URL.
pub(super) fn code(text: &str) -> Result<String, &'static str> {
    if ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!"].contains(&text) {
        return Err("is a spreadsheet's error");
    }
    let code = percent_decode_str(text.strip_prefix('/').unwrap_or(text)).decode_utf8();
    if text.starts_with('/') && text.contains(['?', '*']) {
        return Err("is a path with a query or a pattern, which no link can have");
    }
    code.map(String::from)
        .map_err(|_| "is percent-encoded, but not as UTF-8")
}

/// The host and the code of `https://s.example/abc` or `s.example/abc`. A bare `abc` has no host.
pub(super) fn short_url(text: &str) -> Result<(Option<String>, String), &'static str> {
    let after_scheme = text.split_once("://").map(|(_, rest)| rest);
    let rest = after_scheme.unwrap_or(text);
    let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
    if after_scheme.is_none() && !(host.contains(['.', ':']) && rest.contains('/')) {
        return Ok((None, code(text)?));
    }
    match path.split(['?', '#']).next().unwrap_or_default() {
        "" => Err("has no code after its host"),
        path => Ok((Some(self::host(host)), code(path)?)),
    }
}

/// Without a scheme, a port or a final slash.
pub(super) fn host(text: &str) -> String {
    let text = text.split_once("://").map_or(text, |(_, rest)| rest);
    let host = hopwire_core::hosts::of_authority(text.trim_end_matches('/').as_bytes());
    String::from_utf8_lossy(host).to_lowercase()
}
