//! Codes: the part of a short URL after the slash, and the ways to generate them.

mod alphabet;
mod permutation;
pub mod spellings;
mod strategy;
#[cfg(target_arch = "x86_64")]
mod vector;

use std::borrow::Cow;
use std::fmt;

pub use alphabet::{Alphabet, Shape};
use compact_str::CompactString;
use percent_encoding::percent_decode;
pub use permutation::Secret;
use serde::{Deserialize, Serialize};
pub use strategy::{Encoder, Mapping, Strategy};
use unicode_normalization::UnicodeNormalization;
use unicode_properties::emoji::{is_tag_character, is_zwj};
use unicode_properties::{GeneralCategoryGroup, UnicodeEmoji, UnicodeGeneralCategory};

const MOST_CODE_CHARS: usize = 128;
/// UTF-8 takes at most four bytes a character.
const MOST_CODE_BYTES: usize = 4 * MOST_CODE_CHARS;

/// Names of routes, which would hide a link. `batch` would do so under `/api/v1/links/`.
const RESERVED: [&str; 6] = ["admin", "api", "batch", "healthz", "metrics", "readyz"];
/// Whoever answers under it can get certificates for the domain, and claim it for an app (RFC 8615).
const WELL_KNOWN: &str = ".well-known";
/// Crawlers and browsers take these for the whole domain's.
const SITE_FILES: [&str; 2] = ["robots.txt", "favicon.ico"];

/// Keeps two letters of a word apart, as Persian spelling needs.
const NON_JOINER: char = '\u{200c}';

/// A code in NFC that can be visited, edited and deleted. Up to 24 bytes need no allocation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Code(CompactString);

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum CodeError {
    #[error("must be 1 to {MOST_CODE_CHARS} characters long")]
    Length,
    #[error("cannot contain {0:?}; use letters, digits, emoji and - _ . ~ +")]
    Character(char),
    #[error("cannot start with {0:?}, which only modifies the character before it")]
    LeadingModifier(char),
    #[error("cannot be `.` or `..`, which browsers remove from a URL")]
    DotSegment,
    #[error("`{0}` is the name of a route; choose another")]
    Reserved(&'static str),
    #[error("cannot be under `{WELL_KNOWN}`, which speaks for the whole domain; choose another")]
    WellKnown,
    #[error("cannot contain {0}")]
    Unreachable(&'static str),
}

impl Code {
    /// Checks a code that a user gave.
    pub fn parse(text: &str) -> Result<Self, CodeError> {
        let code = composed(text)?;
        // Anywhere else it would only make an invisible twin of another alias.
        let is_letter = |c: char| !c.is_ascii() && (c.is_alphabetic() || is_modifier(c));
        let is_in_word = |at: usize| {
            code[..at].ends_with(is_letter)
                && code[at + NON_JOINER.len_utf8()..].starts_with(is_letter)
        };
        let is_allowed =
            |&(at, c): &(usize, char)| is_code_char(c) || c == NON_JOINER && is_in_word(at);
        if let Some((_, bad)) = code.char_indices().find(|found| !is_allowed(found)) {
            return Err(CodeError::Character(bad));
        }
        if let Some(first) = code.chars().next().filter(|&c| is_modifier(c)) {
            return Err(CodeError::LeadingModifier(first));
        }
        Self::reachable(code)
    }

    /// Checks a code that another shortener gave out. It is already in print, so any code that a
    /// visitor can reach will do, such as `r&d` or `docs/start`.
    pub fn adopt(text: &str) -> Result<Self, CodeError> {
        let code = composed(text)?;
        if let Some(bad) = code.chars().find(|c| c.is_control()) {
            return Err(CodeError::Unreachable(match bad {
                '\t' | '\n' | '\r' => "a tab or a line break",
                _ => "a control character",
            }));
        }
        if code.starts_with('/') || code.trim() != code {
            return Err(CodeError::Unreachable(
                "a slash at its start, or a space at either end",
            ));
        }
        // Files spell codes both ways, so `%41` would come back from an export as `A`.
        if matches!(
            percent_decode(code.as_bytes()).into(),
            Cow::<[u8]>::Owned(_)
        ) {
            return Err(CodeError::Unreachable("a percent-encoded character"));
        }
        Self::reachable(code)
    }

    fn reachable(code: CompactString) -> Result<Self, CodeError> {
        if code.split('/').any(|part| part == "." || part == "..") {
            return Err(CodeError::DotSegment);
        }
        let code = Self(code);
        if code.is_well_known() {
            return Err(CodeError::WellKnown);
        }
        let name = match code.0.split_once('/') {
            Some((folder @ ("admin" | "api"), _)) => folder,
            _ => &code.0,
        };
        match route_named(name) {
            Some(route) => Err(CodeError::Reserved(route)),
            None => Ok(code),
        }
    }

    /// No link answers with such a code.
    pub fn is_well_known(&self) -> bool {
        (self.0.strip_prefix(WELL_KNOWN))
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// A link answers with such a code only if an admin made it.
    pub fn is_site_file(&self) -> bool {
        SITE_FILES.contains(&self.as_str())
    }

    /// The code to look for when someone asks for `text`, unless no link could have it.
    /// It is looser than [`Code::parse`], because a stored code may follow other rules.
    pub fn wanted(text: &str) -> Option<Self> {
        is_storable(text).then(|| Self(text.nfc().collect()))
    }

    /// Wraps text that was generated here, or was checked before it was stored.
    #[inline]
    pub fn trusted(text: &str) -> Self {
        Self(text.into())
    }

    #[inline]
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn composed(text: &str) -> Result<CompactString, CodeError> {
    // Composing shortens text by at most three to one, so nothing longer can fit.
    if text.len() > 3 * MOST_CODE_BYTES {
        return Err(CodeError::Length);
    }
    let code: CompactString = if text.is_ascii() {
        text.into()
    } else {
        text.nfc().collect()
    };
    let fits = (1..=MOST_CODE_CHARS).contains(&code.chars().count());
    fits.then_some(code).ok_or(CodeError::Length)
}

/// The route that would hide `code`, if any.
pub fn route_named(code: &str) -> Option<&'static str> {
    RESERVED.into_iter().find(|&name| name == code)
}

/// Whether a store could hold `text` as a code. Postgres fails a whole query on one NUL.
pub(crate) fn is_storable(text: &str) -> bool {
    (1..=MOST_CODE_BYTES).contains(&text.len()) && !text.bytes().any(|b| b.is_ascii_control())
}

pub(crate) fn is_code_char(c: char) -> bool {
    if c.is_ascii() {
        return c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.' | '~' | '+');
    }
    c.is_alphanumeric() || c.is_emoji_char() || is_modifier(c)
}

/// Vowel signs and accents, and the joiners and selectors inside emoji.
fn is_modifier(c: char) -> bool {
    c.general_category_group() == GeneralCategoryGroup::Mark || is_zwj(c) || is_tag_character(c)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_a_code_as_typed() {
        let longest = "地".repeat(128);
        for text in [
            "Spring-Sale",
            "aB3x",
            "地图",
            "हिन्दी",
            "ไม้",
            "کتاب\u{200c}ها",
            "v1.2_x~y+",
            "...",
            "🎉",
            "👩‍👩‍👧",
            "❤️",
            "🇳🇴",
            "API",
            &longest,
        ] {
            assert_eq!(Code::parse(text).unwrap().as_str(), text);
        }
    }

    #[test]
    fn adopts_whatever_can_be_visited() {
        for text in ["r&d", "docs/start", "docs/", "a b", "100%", "metrics/q1"] {
            assert_eq!(Code::adopt(text).unwrap().as_str(), text);
        }
        for text in [
            "",
            "api",
            "api/x",
            "admin/",
            "batch",
            "a/../b",
            "/a",
            "a ",
            "a\tb",
            "a\u{85}b",
            "a%41",
            ".well-known/x",
        ] {
            assert!(Code::adopt(text).is_err(), "{text:?}");
        }
    }

    #[test]
    fn composes_accents() {
        assert_eq!(Code::parse("cafe\u{301}").unwrap().as_str(), "caf\u{e9}");
        assert_eq!(Code::wanted("cafe\u{301}").unwrap().as_str(), "caf\u{e9}");
    }

    #[test]
    fn refuses_with_the_cause() {
        let too_long = "a".repeat(129);
        for (text, error) in [
            ("", CodeError::Length),
            (&too_long, CodeError::Length),
            ("a?b", CodeError::Character('?')),
            ("a#", CodeError::Character('#')),
            ("a/b", CodeError::Character('/')),
            ("a b", CodeError::Character(' ')),
            ("a\u{200c}b", CodeError::Character(NON_JOINER)),
            ("کتاب\u{200c}", CodeError::Character(NON_JOINER)),
            ("a\0", CodeError::Character('\0')),
            ("a\u{202e}b", CodeError::Character('\u{202e}')),
            ("\u{200d}", CodeError::LeadingModifier('\u{200d}')),
            ("..", CodeError::DotSegment),
            ("api", CodeError::Reserved("api")),
            (".well-known", CodeError::WellKnown),
        ] {
            assert_eq!(Code::parse(text), Err(error), "{text:?}");
        }
    }
}
