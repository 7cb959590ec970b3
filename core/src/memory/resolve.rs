//! From the path that a visitor asked for to an answer, forgiving what chats and e-mail do to URLs.

use compact_str::CompactString;
use jiff::Timestamp;
use percent_encoding::percent_decode;
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

use super::{Loaded, Memory, Outcome, Record};
use crate::clicks::Subject;
use crate::code::{Code, is_storable, spellings};
use crate::link::{Domain, LinkKey};

pub struct Visit<'a> {
    pub domain: Domain,
    /// As it was sent, without its first slash.
    pub path: &'a str,
    /// The same, from [`decode_path`].
    pub code: Option<&'a str>,
    /// What has been loaded for this visit, which a small cache may already have dropped.
    pub loaded: &'a [Loaded],
}

#[derive(Debug, PartialEq)]
pub enum Resolution {
    /// A live link has exactly this code. No write that this node has yet to hear of can create
    /// a better match, which cannot be said of the other answers.
    Exact(Subject),
    /// A live link has the path's start for its code, and forwards what follows from `rest` on.
    Forwarding {
        rest: usize,
        is_as_sent: bool,
    },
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
    /// Tries the exact code, and then its other [`spellings`]. Calls `live` with the record if, and
    /// only if, it finds a live link.
    #[inline]
    pub fn resolve(
        &self,
        visit: &Visit<'_>,
        now: impl Fn() -> Timestamp,
        mut live: impl FnMut(Record<'_>),
    ) -> Resolution {
        let mut answer = |record: Record<'_>, found: Resolution| match record.outcome(&now) {
            Outcome::Live => {
                live(record);
                found
            }
            Outcome::Absent => Resolution::NotFound,
            Outcome::Gone => Resolution::Gone,
        };
        let exact = |record: Record<'_>| Some(answer(record, Resolution::Exact(record.subject())));
        if let Some(found) = visit
            .code
            .and_then(|code| self.find(visit, code, &now, exact))
        {
            return found;
        }
        let other = spellings::find_map(visit.path, visit.code, |spelling| {
            self.find(visit, &spelling.code, &now, |record| {
                let found = match spelling.rest {
                    Some(rest) => Resolution::Forwarding {
                        rest,
                        is_as_sent: spelling.is_as_sent,
                    },
                    None => Resolution::Tidied(record.subject()),
                };
                let fits = spelling.fits(record.is_alias(), record.steering().forward_path);
                fits.then(|| answer(record, found))
            })
        });
        other.unwrap_or(Resolution::NotFound)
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
