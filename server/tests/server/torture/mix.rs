//! What the clients do: a random mix of operations, on links and keys that they share.

use std::sync::mpsc::{Receiver, SyncSender};
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use parking_lot::Mutex;

use super::client::Client;
use crate::support::*;

/// The longest pauses. They leave the processor to the services, on a small machine.
const WRITER_PAUSE_MS: u64 = 200;
const VISITOR_PAUSE_MS: u64 = 60;
/// Few enough links and keys that clients keep meeting on them.
const HOT: usize = 4;
/// How long clients fight over the same aliases.
const ALIAS_SECONDS: u64 = 8;
/// Many answers make a node read the feed first, which would hide one that never does unasked.
/// So each node in turn gets no request of that kind for this long.
const QUIET_SECONDS: u64 = 4;

/// Things of which only the latest matter.
struct Latest<T>(Mutex<Vec<(Instant, T)>>);

impl<T: Clone> Latest<T> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    fn add(&self, new: impl IntoIterator<Item = T>) {
        let mut all = self.0.lock();
        all.extend(new.into_iter().map(|one| (Instant::now(), one)));
    }

    /// One of the last so many that were there at `time`.
    fn pick(&self, rng: &mut Rng, among: usize, time: Instant) -> Option<T> {
        let all = self.0.lock();
        let end = all.partition_point(|&(added, _)| added <= time);
        Some(rng.choice(&all[end.saturating_sub(among)..end])?.1.clone())
    }
}

pub struct Mix {
    start: Instant,
    /// Sets this run's names and targets apart from those of others on the same cluster.
    pub name: String,
    /// For each node, codes to visit there at once.
    news: Vec<SyncSender<String>>,
    /// Links that nobody changes, and the first few of them, which stay in every cache.
    lasting: Latest<String>,
    pinned: Latest<String>,
    edited: Latest<String>,
    limited: Latest<String>,
    keys: Latest<Value>,
}

impl Mix {
    pub fn new(start: Instant, news: Vec<SyncSender<String>>) -> Self {
        Self {
            start,
            name: format!("{:08x}", fastrand::u32(..)),
            news,
            lasting: Latest::new(),
            pinned: Latest::new(),
            edited: Latest::new(),
            limited: Latest::new(),
            keys: Latest::new(),
        }
    }

    fn is_quiet(&self, node: usize) -> bool {
        let turn = self.start.elapsed().as_secs() / QUIET_SECONDS;
        turn as usize % self.news.len().max(3) == node
    }

    /// A visit to a link that a node has not heard of would end its quiet too.
    fn newest_for(&self, node: usize) -> Instant {
        let turn = self.start.elapsed().as_secs() / QUIET_SECONDS;
        match self.is_quiet(node) {
            true => self.start + Duration::from_secs(turn * QUIET_SECONDS),
            false => Instant::now(),
        }
    }

    fn alias(&self, rng: &mut Rng) -> String {
        let turn = self.start.elapsed().as_secs() / ALIAS_SECONDS;
        format!("{}-{turn}-{}", self.name, rng.u8(..2))
    }

    fn unique(&self, rng: &mut Rng) -> String {
        format!("{}-{:016x}", self.name, rng.u64(..))
    }

    /// Has a node visit `code` before the feed can have told it.
    fn announce(&self, code: &str, rng: &mut Rng) {
        let node = rng.usize(..self.news.len());
        if !self.is_quiet(node) {
            // A node that is frozen takes no news.
            let _ = self.news[node].try_send(code.into());
        }
    }

    pub fn write(&self, client: &mut Client, rng: &mut Rng) {
        sleep(Duration::from_millis(rng.u64(..WRITER_PAUSE_MS)));
        let (url, is_quiet) = (page(self.unique(rng)), self.is_quiet(client.node));
        let (mut made, newest) = (Vec::new(), self.newest_for(client.node));
        match rng.u8(..100) {
            0..12 => made.extend(client.create(&url, None)),
            12..22 => made.extend(client.create_once(&url, || sleep(Duration::from_secs(1)))),
            22..26 => {
                let urls = Vec::from_iter((0..rng.u8(2..12)).map(|n| format!("{url}/{n}")));
                made = client.create_all(&urls);
            }
            26..40 => {
                let code = client.acquire(rng.usize(1..100));
                made.extend(code.filter(|code| rng.bool() && client.create_alias(code, &url)));
            }
            40..43 => {
                let code = client.create(&url, Some(rng.usize(1..6)));
                self.limited.add(code);
            }
            43..50 => {
                let alias = self.alias(rng);
                if client.create_alias(&alias, &url) {
                    self.announce(&alias, rng);
                }
            }
            50..55 => client.delete(&self.alias(rng)),
            55..61 => _ = client.edit(&self.alias(rng), &url),
            61..63 if !is_quiet => {
                let key = client.add_key(&self.unique(rng));
                self.keys.add(key);
            }
            63..66 if !is_quiet => {
                if let Some(key) = self.keys.pick(rng, HOT, newest) {
                    client.revoke_key(&key);
                    client.use_key(&key);
                }
            }
            // The fewer a link's edits, the longer an old copy of it has to show.
            draw => match self
                .edited
                .pick(rng, if draw < 85 { HOT } else { 8 * HOT }, newest)
            {
                Some(code) if draw < 98 => {
                    if client.edit(&code, &url) && rng.bool() {
                        client.visit(&code);
                    }
                }
                _ => self.edited.add(client.create(&url, None)),
            },
        }
        if let Some(code) = made.last() {
            self.announce(code, rng);
            if self.pinned.0.lock().len() < HOT {
                self.pinned.add([code.clone()]);
            }
        }
        self.lasting.add(made);
    }

    pub fn visit(&self, client: &mut Client, rng: &mut Rng, news: Option<&Receiver<String>>) {
        let pause = Duration::from_millis(rng.u64(..VISITOR_PAUSE_MS));
        match news.map(|news| news.recv_timeout(pause)) {
            Some(Ok(code)) => {
                client.visit(&code);
                return;
            }
            Some(Err(_)) => {}
            None => sleep(pause),
        }
        let newest = self.newest_for(client.node);
        let kinds = if self.is_quiet(client.node) { 70 } else { 100 };
        let code = match rng.u8(..kinds) {
            0..12 => self.pinned.pick(rng, HOT, newest),
            12..22 => self.lasting.pick(rng, usize::MAX, newest),
            22..42 => self.edited.pick(rng, HOT, newest),
            42..65 => self.edited.pick(rng, 8 * HOT, newest),
            65..70 => self.limited.pick(rng, 2, newest),
            70..85 => Some(self.alias(rng)),
            85..92 => Some(self.unique(rng)),
            _ => {
                self.keys
                    .pick(rng, HOT, newest)
                    .inspect(|key| client.use_key(key));
                return;
            }
        };
        code.map(|code| client.visit(&code));
    }
}
