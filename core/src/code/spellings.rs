//! The codes that a path may mean if no link has exactly it, since chats, e-mail and keyboards
//! change URLs on their way.

use compact_str::CompactString;
use unicode_properties::{EmojiStatus, UnicodeEmoji};

use super::{NON_JOINER, is_code_char};
use crate::memory::decode_path;

/// Enough for `/).` and the like.
const MOST_MARKS: usize = 4;
/// A code that forwards its path has fewer slashes than this.
const MOST_PARTS: usize = 3;
/// No path may buy more look-ups.
pub const MOST_SPELLINGS: usize = 24;
/// Asks for the picture form of the character before it. Keyboards add or drop it unseen.
const SELECTOR: char = '\u{fe0f}';

#[derive(Debug)]
pub struct Spelling {
    pub code: CompactString,
    /// It is the path's start as it was sent, and only shortened.
    pub is_as_sent: bool,
    /// A generated code that differs in case is another link's.
    pub needs_alias: bool,
    /// Where the rest of the path starts, if the link must be one that forwards it.
    pub rest: Option<usize>,
}

impl Spelling {
    pub fn fits(&self, is_alias: bool, forwards_path: bool) -> bool {
        (is_alias || !self.needs_alias) && (forwards_path || self.rest.is_none())
    }
}

/// Calls `find` with each in turn, the closest first. `path` is as it was sent, without its first
/// slash, and `code` is that decoded.
pub fn find_map<T>(
    path: &str,
    code: Option<&str>,
    mut find: impl FnMut(Spelling) -> Option<T>,
) -> Option<T> {
    let mut left = MOST_SPELLINGS;
    let mut offer = |code: &str, is_as_sent, needs_alias, rest| {
        left = left.checked_sub(1)?;
        find(Spelling {
            code: code.into(),
            is_as_sent,
            needs_alias,
            rest,
        })
    };
    let mut slashes = memchr::memchr_iter(b'/', path.as_bytes());
    let starts: [_; MOST_PARTS] = std::array::from_fn(|_| {
        let slash = slashes.next()?;
        let start = CompactString::from(decode_path(&path[..slash], &mut Vec::new())?);
        Some((start, Some(slash)))
    });
    let found = starts
        .iter()
        .flatten()
        .rev()
        .find_map(|(start, rest)| offer(start, true, false, *rest));
    let tidied = |code: &str| {
        let lower = in_lower_case(code);

        without_punctuation(code)
            .find_map(|code| offer(code, false, false, None))
            .or_else(|| {
                let lower = Some(lower.as_str()).filter(|&lower| lower != code)?;
                let mut all = std::iter::once(lower).chain(without_punctuation(lower));
                all.find_map(|code| offer(code, false, true, None))
            })
            .or_else(|| {
                if code.is_ascii() {
                    return None;
                }
                let shortest = without_punctuation(&lower).last().unwrap_or(&lower);
                let others = if shortest == code {
                    Vec::new()
                } else {
                    with_other_marks(shortest)
                };
                let mut all = with_other_marks(code).into_iter().chain(others);
                all.find_map(|code| offer(&code, false, true, None))
            })
    };
    found.or_else(|| code.and_then(tidied)).or_else(|| {
        starts.iter().flatten().rev().find_map(|(start, rest)| {
            let lower = in_lower_case(start);
            let mut all = (lower != *start)
                .then_some(lower)
                .into_iter()
                .chain(with_other_marks(start));
            all.find_map(|code| offer(&code, false, true, *rest))
        })
    })
}

#[inline]
fn in_lower_case(code: &str) -> CompactString {
    if !code.is_ascii() {
        return CompactString::from_str_to_lowercase(code);
    }
    let mut lower = CompactString::from(code);
    lower.make_ascii_lowercase();
    lower
}

/// Ever shorter forms of `code`, each without one more closing mark.
fn without_punctuation(code: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(code), |code| {
        code.strip_suffix(|c: char| c.is_ascii_punctuation() || !is_code_char(c))
    })
    .skip(1)
    .take(MOST_MARKS)
    .filter(|code| !code.is_empty())
}

/// The same text to the eye: its emoji with and without their selectors, and without non-joiners.
fn with_other_marks(code: &str) -> Vec<CompactString> {
    if code.is_ascii() {
        return Vec::new();
    }
    let bare = Vec::from_iter(code.chars().filter(|&c| c != SELECTOR));
    // Whether each emoji needs one. Skin tones and the letters of flags never have one.
    let needs = |at: usize| match (bare[at].emoji_status(), bare.get(at + 1)) {
        (_, Some('\u{1f3fb}'..='\u{1f3ff}')) => None,
        (EmojiStatus::EmojiOtherAndEmojiComponent, next) => {
            (next == Some(&'\u{20e3}')).then_some(true)
        }
        (EmojiStatus::EmojiOther | EmojiStatus::EmojiModifierBase, _) => Some(true),
        (EmojiStatus::EmojiPresentation | EmojiStatus::EmojiPresentationAndModifierBase, _) => {
            Some(false)
        }
        _ => None,
    };
    let emoji = Vec::from_iter(
        (0..bare.len())
            .filter_map(|at| Some((at, needs(at)?)))
            .take(128),
    );
    let spell = |chosen: u128| {
        let has_one = |at| (0..emoji.len()).any(|n| emoji[n].0 == at && chosen >> n & 1 == 1);
        let letters = bare
            .iter()
            .enumerate()
            .flat_map(|(at, &c)| [Some(c), has_one(at).then_some(SELECTOR)]);
        CompactString::from_iter(letters.flatten())
    };
    let usual = (0..emoji.len()).fold(0, |bits, n| bits | u128::from(emoji[n].1) << n);
    let mut all = match emoji.len() {
        count @ ..=3 => Vec::from_iter((0..1 << count).map(spell)),
        _ => vec![spell(0), spell(usual), spell(u128::MAX)],
    };
    all.push(code.chars().filter(|&c| c != NON_JOINER).collect());
    all.retain(|other| other != code && !other.is_empty());
    all
}
