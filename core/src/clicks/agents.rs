//! What a user agent says: a bot, or a browser on a system and a kind of device.

use std::sync::{Arc, LazyLock};

use memchr::memmem;
use quick_cache::unsync::Cache;

use super::bots::is_bot;
use super::click::{AGENT_SEPARATOR, UNKNOWN};
use super::matcher::Effort;
use super::patterns::Patterns;
use crate::link::Device;

/// The patterns that start so look for `bot` or `spider` anywhere. They are slow, and in a person's
/// agent all that they can find is a phone's model.
const ANY_BOT: &str = "^.{0,200}?";

static BROWSERS: LazyLock<Patterns> = LazyLock::new(|| {
    Patterns::new(include_str!("lists/browsers.tsv"), |pattern| {
        !pattern.starts_with(ANY_BOT)
    })
});
static SYSTEMS: LazyLock<Patterns> =
    LazyLock::new(|| Patterns::new(include_str!("lists/systems.tsv"), |_| true));

/// Some 3 MB when full.
const REMEMBERED_AGENTS: usize = 60_000;
const REMEMBERED_NAMES: usize = 1_000;
const NAME_CHARS: usize = 40;

/// For one agent and one list. Agents share no allowance, so a flood cannot use up that of others.
const MOST_STEPS: usize = 1_500;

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

#[derive(Clone)]
pub(super) enum Agent {
    Bot,
    Person(Arc<str>),
}

pub(super) struct Agents {
    known: Cache<u64, Agent>,
    /// Thousands of agents have the same name, and share one copy of it.
    names: Cache<String, Arc<str>>,
}

impl Agents {
    pub fn new() -> Self {
        Self {
            known: Cache::new(REMEMBERED_AGENTS),
            names: Cache::new(REMEMBERED_NAMES),
        }
    }

    pub fn identify(&mut self, user_agent: &[u8], hash: u64) -> Agent {
        if let Some(agent) = self.known.get(&hash) {
            return agent.clone();
        }
        let agent = if is_bot(user_agent) {
            Agent::Bot
        } else {
            let [browser, system] = [&BROWSERS, &SYSTEMS].map(|list| family(list, user_agent));
            Agent::Person(self.share(full_name(&browser, &system, device_of(user_agent))))
        };
        self.known.insert(hash, agent.clone());
        agent
    }

    fn share(&mut self, name: String) -> Arc<str> {
        if let Some(shared) = self.names.get(&name) {
            return shared.clone();
        }
        let shared = Arc::<str>::from(name.as_str());
        self.names.insert(name, shared.clone());
        shared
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

pub(super) fn full_name(browser: &str, system: &str, device: Option<Device>) -> String {
    let device = match device {
        Some(Device::Desktop) => "desktop",
        Some(Device::Mobile) => "mobile",
        Some(Device::Tablet) => "tablet",
        Some(Device::Tv) => "tv",
        None => UNKNOWN,
    };
    format!("{browser}{AGENT_SEPARATOR}{system}{AGENT_SEPARATOR}{device}")
}

fn family(list: &Patterns, user_agent: &[u8]) -> String {
    let found = list.matches(user_agent, Effort(MOST_STEPS)).next();
    let name = found
        .and_then(Result::ok)
        .map(|found| found.name())
        .unwrap_or_default();
    // Some patterns take the name from the user agent itself, which may hold anything.
    let kept = name.chars().filter(|char| matches!(char, ' '..='~'));
    match kept.take(NAME_CHARS).collect::<String>().trim() {
        "" | "Other" => UNKNOWN.to_owned(),
        name => name.to_owned(),
    }
}
