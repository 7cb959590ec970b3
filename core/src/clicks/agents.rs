//! What a user agent says: a bot, or a browser on a system and a kind of device.

use std::sync::{Arc, LazyLock};

use memchr::memmem;
use quick_cache::unsync::Cache;

use super::click::{AGENT_SEPARATOR, UNKNOWN};
use super::patterns::Patterns;
use crate::link::Device;

static BOTS: LazyLock<Patterns> = LazyLock::new(|| Patterns::new(include_str!("lists/bots.tsv")));
static BROWSERS: LazyLock<Patterns> =
    LazyLock::new(|| Patterns::new(include_str!("lists/browsers.tsv")));
static SYSTEMS: LazyLock<Patterns> =
    LazyLock::new(|| Patterns::new(include_str!("lists/systems.tsv")));

const REMEMBERED_AGENTS: usize = 20_000;
const NAME_CHARS: usize = 40;

/// Naming an ordinary agent costs one unit, some 30 µs, so a flood of new ones gets 3% of a core.
const EFFORT_A_SECOND: u64 = 1_000;
const MOST_SAVED_EFFORT: u64 = 5 * EFFORT_A_SECOND;
const ORDINARY_AGENT_BYTES: usize = 150;

/// Words that tell the kind of device. The first that occurs decides.
const DEVICES: [(Device, &[&str]); 5] = [
    (
        Device::Tv,
        &[
            "SmartTV",
            "SMART-TV",
            "HbbTV",
            "AppleTV",
            "Android TV",
            "CrKey",
            "Roku",
        ],
    ),
    (Device::Tablet, &["iPad", "Tablet;"]),
    (Device::Mobile, &["Mobi", "iPhone"]),
    // Browsers on Android phones say `Mobile`, and those on tablets do not.
    (Device::Tablet, &["Android"]),
    (Device::Desktop, &["Windows NT", "Macintosh", "X11"]),
];

/// Whether this is a crawler, a link preview or a script. The first call loads the list.
pub fn is_bot(user_agent: &[u8]) -> bool {
    BOTS.matches(user_agent)
}

#[derive(Clone)]
pub(super) enum Agent {
    Bot,
    Person(Arc<str>),
}

pub(super) struct Agents {
    known: Cache<u64, Agent>,
    effort: u64,
    unix_second: i64,
}

impl Agents {
    pub fn new() -> Self {
        Self {
            known: Cache::new(REMEMBERED_AGENTS),
            effort: 0,
            unix_second: 0,
        }
    }

    pub fn pass_time(&mut self, unix_second: i64) {
        let earned = unix_second
            .abs_diff(self.unix_second)
            .saturating_mul(EFFORT_A_SECOND);
        self.effort = self.effort.saturating_add(earned).min(MOST_SAVED_EFFORT);
        self.unix_second = unix_second;
    }

    /// Bots and devices are always told. With the effort spent, browser and system are unknown.
    pub fn identify(&mut self, user_agent: &[u8], hash: u64) -> Agent {
        if let Some(agent) = self.known.get(&hash) {
            return agent.clone();
        }
        // Some patterns take time that grows with the square of the length.
        let cost = (user_agent.len().div_ceil(ORDINARY_AGENT_BYTES) as u64).pow(2);
        let agent = if is_bot(user_agent) {
            Agent::Bot
        } else if let Some(left) = self.effort.checked_sub(cost) {
            self.effort = left;
            let [browser, system] = [&BROWSERS, &SYSTEMS].map(|list| tidy(list.name(user_agent)));
            person(&browser, &system, user_agent)
        } else {
            return person(UNKNOWN, UNKNOWN, user_agent);
        };
        self.known.insert(hash, agent.clone());
        agent
    }
}

pub fn device_of(user_agent: &[u8]) -> Option<Device> {
    static FINDERS: LazyLock<Vec<(Device, memmem::Finder<'_>)>> = LazyLock::new(|| {
        let finders = |(device, words): (_, &'static [&str])| {
            words
                .iter()
                .map(move |word| (device, memmem::Finder::new(word)))
        };
        DEVICES.into_iter().flat_map(finders).collect()
    });
    let found = FINDERS
        .iter()
        .find(|(_, word)| word.find(user_agent).is_some());
    found.map(|&(device, _)| device)
}

fn person(browser: &str, system: &str, user_agent: &[u8]) -> Agent {
    let device = match device_of(user_agent) {
        Some(Device::Desktop) => "desktop",
        Some(Device::Mobile) => "mobile",
        Some(Device::Tablet) => "tablet",
        Some(Device::Tv) => "tv",
        None => UNKNOWN,
    };
    Agent::Person(format!("{browser}{AGENT_SEPARATOR}{system}{AGENT_SEPARATOR}{device}").into())
}

/// Some patterns take the name from the user agent itself, which may hold anything.
fn tidy(name: Option<String>) -> String {
    let name = name.unwrap_or_default();
    let kept = name.chars().filter(|char| matches!(char, ' '..='~'));
    match kept.take(NAME_CHARS).collect::<String>().trim() {
        "" | "Other" => UNKNOWN.to_owned(),
        name => name.to_owned(),
    }
}
