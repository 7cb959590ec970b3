//! Keeps a spreadsheet from taking a cell for a formula, in a way that can be undone.

use std::borrow::Cow;

/// Text that starts with apostrophes gets one more, or reading it back would lose one.
fn needs_mark(text: &str) -> bool {
    text.trim_start_matches(|c: char| c == '\'' || c.is_whitespace() && !"\t\r".contains(c))
        .starts_with(['=', '+', '-', '@', '\t', '\r'])
}

pub fn as_text(cell: &str) -> Cow<'_, str> {
    match needs_mark(cell) {
        true => format!("'{cell}").into(),
        false => cell.into(),
    }
}

pub(crate) fn without_mark(cell: &str) -> &str {
    let rest = cell.strip_prefix('\'');
    rest.filter(|rest| needs_mark(rest)).unwrap_or(cell)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_could_start_a_formula_is_marked_and_reads_back() {
        let formulas = ["=1", "+1", "-1", "@a", "\ta", "\ra", " =1", "\n=1", "'=1"];
        for cell in formulas {
            assert_eq!(as_text(cell), format!("'{cell}"));
            assert_eq!(without_mark(&as_text(cell)), cell);
        }
        for cell in ["", "a=1", "'tis", " a", "a\tb"] {
            assert_eq!((&*as_text(cell), without_mark(cell)), (cell, cell));
        }
    }
}
