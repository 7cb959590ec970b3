//! Tells people from bots. No list of bots is complete, so a person is a recognised browser with
//! no sign of a bot.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use memchr::memchr;
use memchr::memmem::Finder;
use smallvec::SmallVec;

use super::buffer::AGENT_BYTES;
use super::matcher::Effort;
use super::patterns::Patterns;

/// Real browsers need a few dozen steps at most.
const MOST_STEPS: usize = 500;

#[derive(Clone, Copy)]
enum Clue {
    /// How nearly every browser starts, and many scripts too. It counts only with an engine.
    Mozilla,
    Engine,
    /// A browser that does not say `Mozilla`.
    OtherBrowser,
    /// `compatible`, which bots put before their name and two old browsers before theirs.
    Compatible,
    /// The `@` of an e-mail address, or of a version or a locale's option.
    At,
    /// A sign of a bot where it ends a word. Elsewhere, so few letters turn up by chance.
    BotEnding,
    Bot,
}

/// Matched in either case.
#[rustfmt::skip]
const CLUES: [(Clue, &[&str]); 7] = [
    (Clue::Mozilla, &["mozilla/"]),
    (Clue::Engine, &[
        "gecko", "khtml", "safari", "chrome/", "firefox/", "msie ", "trident/", "opera", "browser",
        "netfront", "mobile/", "playstation", "nintendo", "smart-tv",
    ]),
    (Clue::OtherBrowser, &[
        "opera/", "opera mini", "ucweb", "ucbrowser", "qqbrowser", "midp-", "up.browser", "obigo",
        "netfront/", "wap browser", "wap-browser", "maui-browser", "hbbtv/", "browser/applewebkit",
        "lynx/", "links (", "elinks/", "w3m/", "dillo/", "netsurf/",
    ]),
    (Clue::Compatible, &["compatible;", "(compatible "]),
    (Clue::At, &["@"]),
    (Clue::BotEnding, &["bot", "agent"]),
    (Clue::Bot, &[
        // What bots call themselves.
        "bots", "crawl", "spider", "scrap", "fetch", "preview", "unfurl", "scan", "monitor", "checker",
        "linkcheck", "validator", "archiver", "indexer", "probe", "uptime", "synthetic", "screenshot",
        "thumbnail", "prerender", "renderer", "transcoder", "diagnostics", "inspector",
        // Where to complain about them.
        "http:", "https:", "www.", "mailto:",
        // Browsers that a program drives, and libraries that say `Mozilla`.
        "headless", "phantomjs", "slimerjs", "jsdom", "happydom", "htmlunit", "cypress/", "webdriver",
        "wkhtmlto", "lighthouse", "powershell", "httpclient", "http-client", "python", "winhttp",
        // Google's many fetchers.
        "google-", "-google", "gecko; google",
        // Office programs and mail filters, which try a link before its reader does.
        "ms-office", "msoffice", "microsoft office", "safelinks", "proofpoint", "mimecast",
        "barracuda", "ironport",
        // A browser names its platform between the two.
        "mozilla/5.0 applewebkit",
    ]),
];

/// Words that hold one of the clues to a bot, and mean a phone, an app or a place.
const HARMLESS: [&str; 7] = [
    "cubot",
    "abbot",
    "scandi",
    "camscanner",
    "farfetch",
    "google-play",
    "-googleplay",
];

/// Patterns of the public list that also match people's browsers. Most name an app that both shows
/// pages and fetches previews. Its fetcher is no browser, so it is a bot without the pattern.
#[rustfmt::skip]
const ALSO_PEOPLE: &[&str] = &[
    r"AP3A\.240617\.008", r"008\/", "MetaIAB Facebook", "Viber", "WhatsApp", "Sogou", r"Daum\/",
    r"Bluesky\/", "Mastodon", "Lemmy", "Hatena", r"mail\.ru", "coccoc", "Sonic", "Goodreads", "GoPay",
    "Podimo", "Blackboard", "Feedly", r"Instapaper\/", r"Asana\/",
    r"PayPal\/", r"Valve\/Steam", "Fluid",
];

static LISTED: LazyLock<Patterns> = LazyLock::new(|| {
    Patterns::new(include_str!("lists/bots.tsv"), |pattern| {
        !ALSO_PEOPLE.contains(&pattern)
    })
});

/// Whether this is a crawler, a link preview, a script or anything else but a person's browser.
/// The first call loads the list.
pub fn is_bot(user_agent: &[u8]) -> bool {
    let mut copy = [0; AGENT_BYTES];
    let text = &mut copy[..user_agent.len().min(AGENT_BYTES)];
    text.copy_from_slice(&user_agent[..text.len()]);
    let devices = device_descriptions(text);
    if !reads_as_browser(text, &devices) {
        return true;
    }
    for device in devices {
        text[device].fill(b' ');
    }
    is_listed(text)
}

fn reads_as_browser(text: &[u8], devices: &[Range<usize>]) -> bool {
    static WORDS: LazyLock<(AhoCorasick, Vec<Clue>)> = LazyLock::new(|| {
        let each = |(clue, words): (_, &'static [&str])| words.iter().map(move |word| (word, clue));
        let (words, clues): (Vec<&&str>, _) = CLUES.into_iter().flat_map(each).unzip();
        let words = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::DFA))
            .ascii_case_insensitive(true)
            .prefilter(false)
            .build(words);
        (words.expect("the words are few"), clues)
    });
    let (words, clues) = &*WORDS;
    let (mut mozilla, mut engine, mut other_browser) = (false, false, false);
    for word in words.find_overlapping_iter(text) {
        let rest = &text[word.end()..];
        match clues[word.pattern()] {
            Clue::Mozilla => mozilla = true,
            Clue::Engine => engine = true,
            Clue::OtherBrowser => other_browser = true,
            Clue::Compatible if names_old_browser(rest) => {}
            Clue::Compatible => return false,
            Clue::At if !starts_with_domain(rest) => {}
            Clue::BotEnding if rest.first().is_some_and(u8::is_ascii_alphabetic) => {}
            Clue::At | Clue::BotEnding | Clue::Bot => {
                let at = word.start();
                if !devices.iter().any(|device| device.contains(&at)) && !is_harmless(text, at) {
                    return false;
                }
            }
        }
    }
    mozilla && engine || other_browser
}

fn names_old_browser(after_compatible: &[u8]) -> bool {
    let name = after_compatible.trim_ascii_start();
    matches!(name.strip_prefix(b"MSIE "), Some([b'0'..=b'9', ..]))
        || name.starts_with(b"Konqueror/")
}

fn starts_with_domain(text: &[u8]) -> bool {
    let is_label = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'-';
    let label = text.iter().take_while(is_label).count();
    matches!(text[label..], [b'.', b'a'..=b'z' | b'A'..=b'Z', ..])
}

fn is_harmless(text: &[u8], at: usize) -> bool {
    HARMLESS.iter().any(|word| {
        let around = &text[at.saturating_sub(word.len() - 1)..text.len().min(at + word.len())];
        (around.windows(word.len())).any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
    })
}

/// A match inside a word, such as `NING/` in `LIGHTNING/`, is chance.
fn is_listed(text: &[u8]) -> bool {
    let is_inside_word =
        |at: usize| at > 0 && text[at - 1..=at].iter().all(u8::is_ascii_alphanumeric);
    LISTED
        .matches(text, Effort(MOST_STEPS))
        .any(|found| !found.is_ok_and(|found| is_inside_word(found.from)))
}

/// The brackets that hold a device's make, model and build. Makers may put any word there.
fn device_descriptions(text: &[u8]) -> SmallVec<Range<usize>, 4> {
    let mut found = SmallVec::new();
    let (mut depth, mut start) = (0_usize, 0);
    for (at, byte) in text.iter().enumerate() {
        match (byte, depth) {
            (b'(' | b'[', 0) => (depth, start) = (1, at),
            (b'(' | b'[', _) => depth += 1,
            (b')' | b']', 1) => {
                depth = 0;
                found.extend(device_bytes(&text[start..at]).map(|bytes| start..start + bytes));
            }
            (b')' | b']', 2..) => depth -= 1,
            _ => {}
        }
    }
    found
}

/// How much of a bracket describes a device, if it does.
fn device_bytes(bracket: &[u8]) -> Option<usize> {
    static DEVICE: LazyLock<[Finder<'_>; 4]> =
        LazyLock::new(|| ["Android", "dpi;", "FBAN/", "FB_IAB/"].map(Finder::new));
    // No model has an address or a bot's name with a version.
    static BOT: LazyLock<[Finder<'_>; 5]> =
        LazyLock::new(|| ["://", "bot/", "Bot/", "pider/", "rawler"].map(Finder::new));
    static BUILD: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new("Build/"));
    let has = |words: &[Finder<'_>]| words.iter().any(|word| word.find(bracket).is_some());
    if !has(&*DEVICE) || has(&*BOT) {
        return None;
    }
    let build = BUILD.find(bracket);
    let after_build = build.and_then(|at| Some(at + memchr(b';', &bracket[at..])?));
    Some(after_build.unwrap_or(bracket.len()))
}
