//! What rules can ask about a visit. Each answer is worked out only if a rule asks, and once.

use std::cell::OnceCell;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::clicks::{Country, device_of};
use crate::link::System;

pub trait Visitor {
    fn user_agent(&self) -> &[u8];
    fn accept_language(&self) -> &[u8];
    fn query(&self) -> &str;
    fn country(&self) -> Option<Country>;
    /// The same on every visit of one person to one link, and evenly spread.
    fn identity(&self) -> u64;
}

/// The first word that occurs decides: an iPhone also says `Mac OS X`, and Android says `Linux`.
const SYSTEMS: [(&str, System); 8] = [
    ("Windows", System::Windows),
    ("Android", System::Android),
    ("iPhone", System::Ios),
    ("iPad", System::Ios),
    ("Macintosh", System::MacOs),
    ("CrOS", System::ChromeOs),
    ("Linux", System::Linux),
    ("iPod", System::Ios),
];

pub(super) struct Attributes<'a, V> {
    visitor: &'a V,
    device: OnceCell<u8>,
    system: OnceCell<u8>,
    country: OnceCell<Option<Country>>,
}

impl<'a, V: Visitor> Attributes<'a, V> {
    pub fn of(visitor: &'a V) -> Self {
        Self {
            visitor,
            device: OnceCell::new(),
            system: OnceCell::new(),
            country: OnceCell::new(),
        }
    }

    pub fn device_bit(&self) -> u8 {
        *self.device.get_or_init(|| {
            device_of(self.visitor.user_agent()).map_or(0, |device| 1 << device as u8)
        })
    }

    pub fn system_bit(&self) -> u8 {
        static FINDERS: LazyLock<[(Finder<'_>, System); 8]> =
            LazyLock::new(|| SYSTEMS.map(|(word, system)| (Finder::new(word), system)));
        let is_named =
            |(word, _): &&(Finder<'_>, _)| word.find(self.visitor.user_agent()).is_some();
        *self.system.get_or_init(|| {
            FINDERS
                .iter()
                .find(is_named)
                .map_or(0, |&(_, system)| 1 << system as u8)
        })
    }

    pub fn country(&self) -> Option<Country> {
        *self.country.get_or_init(|| self.visitor.country())
    }

    /// Whether the visitor's first language is `tag`, or a kind of it.
    pub fn speaks(&self, tag: &str) -> bool {
        let split = self.visitor.accept_language().split_at_checked(tag.len());
        split.is_some_and(|(first, rest)| {
            first.eq_ignore_ascii_case(tag.as_bytes())
                && !rest.first().is_some_and(u8::is_ascii_alphanumeric)
        })
    }

    pub fn has_parameter(&self, name: &str, value: Option<&str>) -> bool {
        let mut parameters = url::form_urlencoded::parse(self.visitor.query().as_bytes());
        parameters.any(|(given, given_value)| {
            given == name && value.is_none_or(|value| value == given_value)
        })
    }
}
