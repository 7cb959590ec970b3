//! From the path that a visitor asked for to an answer, forgiving what chats and e-mail do to URLs.

use compact_str::CompactString;
use jiff::Timestamp;
use percent_encoding::percent_decode;
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

use super::{Loaded, Memory, Outcome, Record};
use crate::clicks::Subject;
use crate::code::{Code, is_code_char, is_storable};
use crate::link::{Domain, LinkKey};

pub struct Visit<'a> {
    pub domain: Domain,
    /// The whole path, from [`decode_path`].
    pub code: Option<&'a str>,
    /// Likewise the part before a slash, if there is one.
    pub first_segment: Option<&'a str>,
    /// What has been loaded for this visit, which a small cache may already have dropped.
    pub loaded: &'a [Loaded],
}

#[derive(Debug, PartialEq)]
pub enum Resolution {
    /// A live link has exactly this code. No write that this node has yet to hear of can create
    /// a better match, which cannot be said of the other answers.
    Exact(Subject),
    /// A live link has exactly the first segment, and forwards the rest of the path.
    Forwarding(Subject),
    /// A live link has the code once it is tidied.
    Tidied(Subject),
    Gone,
    NotFound,
    /// Memory cannot tell: load this key and ask again.
    Load(LinkKey),
}

/// The code in a path (without its slash), unless no link could have it.
#[inline]
pub fn decode_path<'a>(path: &'a str, scratch: &'a mut Vec<u8>) -> Option<&'a str> {
    let code = if path.bytes().all(|byte| byte != b'%' && byte.is_ascii()) {
        path
    } else {
        scratch.clear();
        scratch.extend(percent_decode(path.as_bytes()));
        let text = str::from_utf8(scratch).ok()?;
        if is_nfc_quick(text.chars()) != IsNormalized::Yes {
            let composed: CompactString = text.nfc().collect();
            scratch.clear();
            scratch.extend_from_slice(composed.as_bytes());
        }
        str::from_utf8(scratch).ok()?
    };
    is_storable(code).then_some(code)
}

impl Memory {
    /// Tries the exact code, then the first segment for links that forward a path, then the code
    /// without trailing punctuation, then lower-cased for aliases. Calls `live` with the record if,
    /// and only if, it finds a live link.
    #[inline]
    pub fn resolve(
        &self,
        visit: &Visit<'_>,
        now: impl Fn() -> Timestamp,
        mut live: impl FnMut(Record<'_>),
    ) -> Resolution {
        let mut try_spelling =
            |code: &str, applies: fn(Record<'_>) -> bool, found: fn(Subject) -> Resolution| {
                self.find(visit, code, &now, |record| {
                    applies(record).then(|| match record.outcome(&now) {
                        Outcome::Live => {
                            live(record);
                            found(record.subject())
                        }
                        Outcome::Absent => Resolution::NotFound,
                        Outcome::Gone => Resolution::Gone,
                    })
                })
            };
        let exact = visit
            .code
            .and_then(|code| try_spelling(code, |_| true, Resolution::Exact));
        let forwards = |record: Record<'_>| record.steering().forward_path;
        let found =
            exact.or_else(|| try_spelling(visit.first_segment?, forwards, Resolution::Forwarding));
        let tidied = || {
            let code = visit.code?;
            without_punctuation(code)
                .find_map(|code| try_spelling(code, |_| true, Resolution::Tidied))
                .or_else(|| {
                    let lower = Some(CompactString::from_str_to_lowercase(code))
                        .filter(|lower| lower != code)?;
                    let mut spellings =
                        std::iter::once(lower.as_str()).chain(without_punctuation(&lower));
                    spellings.find_map(|code| {
                        try_spelling(code, |record| record.is_alias(), Resolution::Tidied)
                    })
                })
        };
        found.or_else(tidied).unwrap_or(Resolution::NotFound)
    }

    /// None if no link has this spelling, or `answer` passes it over.
    #[inline]
    fn find(
        &self,
        visit: &Visit<'_>,
        code: &str,
        now: impl Fn() -> Timestamp,
        mut answer: impl FnMut(Record<'_>) -> Option<Resolution>,
    ) -> Option<Resolution> {
        let probe = self.hasher.of(visit.domain, code);
        let is_exact = visit.code.is_some_and(|asked| std::ptr::eq(code, asked));
        // What was asked for is usually cached, and another spelling of it usually does not exist.
        if !is_exact && !self.filter.may_contain(probe.hash) {
            return None;
        }
        if let Some(resolution) = self.cache.get(probe, &mut answer) {
            return resolution;
        }
        if is_exact && !self.filter.may_contain(probe.hash) {
            return None;
        }
        let key = LinkKey {
            domain: visit.domain,
            code: Code::trusted(code),
        };
        match visit
            .loaded
            .iter()
            .find(|loaded| loaded.key == key && self.is_current(loaded))
        {
            Some(loaded) => loaded.record().and_then(answer),
            None if self.missing_since(&key, now()).is_some() => None,
            None => Some(Resolution::Load(key)),
        }
    }
}

/// Ever shorter forms of `code`, each without one more closing mark.
fn without_punctuation(code: &str) -> impl Iterator<Item = &str> {
    /// Enough for `/).` and the like, and few enough that no path buys many look-ups.
    const MOST_MARKS: usize = 4;
    std::iter::successors(Some(code), |code| {
        code.strip_suffix(|c: char| c.is_ascii_punctuation() || !is_code_char(c))
    })
    .skip(1)
    .take(MOST_MARKS)
    .filter(|code| !code.is_empty())
}
