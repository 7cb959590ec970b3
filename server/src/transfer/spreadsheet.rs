//! Keeps a spreadsheet from taking a cell for a formula, in a way that can be undone.

use std::borrow::Cow;

/// Text that starts with apostrophes gets one more, or reading it back would lose one.
fn needs_mark(text: &str) -> bool {
    text.trim_start_matches(|c: char| c == '\'' || c.is_whitespace())
        .starts_with(['=', '+', '-', '@'])
}

pub fn as_text(cell: &str) -> Cow<'_, str> {
    match needs_mark(cell) {
        true => format!("'{cell}").into(),
        false => cell.into(),
    }
}

pub(super) fn without_mark(cell: &str) -> &str {
    let rest = cell.strip_prefix('\'');
    rest.filter(|rest| needs_mark(rest)).unwrap_or(cell)
}
