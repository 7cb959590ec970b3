//! A worker's end of the statistics. It takes no lock for a click, and never waits.

use std::cell::{Cell, RefCell};
use std::net::IpAddr;
use std::time::{Duration, Instant};

use hopwire_core::clicks::{Buffer, Subject, Visit};
use jiff::Timestamp;

use super::Clicks;
use super::collector::Collector;
use crate::config::Settings;
use crate::http::Head;

/// With a worker's tick on top, this is what `kill -9` can lose.
const HAND_OVER_EVERY: Duration = Duration::from_millis(350);

pub struct Recorder {
    settings: &'static Settings,
    collector: &'static Collector,
    buffer: RefCell<Buffer>,
    unix_second: Cell<i64>,
    hand_over_at: Cell<Instant>,
}

impl Recorder {
    /// None when statistics are off.
    pub fn new(clicks: &'static Clicks, settings: &'static Settings) -> Option<Self> {
        settings.statistics.then(|| Self {
            settings,
            collector: &clicks.collector,
            buffer: RefCell::default(),
            unix_second: Timestamp::now().as_second().into(),
            hand_over_at: Instant::now().into(),
        })
    }

    /// For a GET that was redirected. `bytes` are what `head` was parsed from.
    #[inline]
    pub fn record(
        &self,
        subject: Subject,
        variant: u16,
        head: &Head<'_>,
        bytes: &[u8],
        peer: IpAddr,
    ) {
        let proxies = &self.settings.trusted_proxies;
        let mut buffer = self.buffer.borrow_mut();
        buffer.record(&Visit {
            subject,
            variant,
            unix_second: self.unix_second.get(),
            address: crate::client::address(peer, &head.forwarded_for, proxies),
            user_agent: head.user_agent,
            referrer: head.referrer,
            accept_language: head.accept_language,
            country: crate::client::country_header(self.settings, peer, &bytes[..head.len]),
        });
        // In a flood of new user agents or referrers, it is better to lose names than clicks.
        if buffer.is_full() && !(buffer.has_room_for_a_click() && self.collector.is_behind()) {
            self.collector.exchange(&mut buffer);
        }
    }

    /// Call it several times a second.
    pub fn tick(&self) {
        self.unix_second.set(Timestamp::now().as_second());
        if self.hand_over_at.get() <= Instant::now() {
            self.hand_over();
        }
    }

    pub fn hand_over(&self) {
        self.hand_over_at.set(Instant::now() + HAND_OVER_EVERY);
        let mut buffer = self.buffer.borrow_mut();
        if !buffer.is_empty() {
            self.collector.exchange(&mut buffer);
        }
    }
}
