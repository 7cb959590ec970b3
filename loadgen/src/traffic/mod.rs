//! What is sent, and what counts as the right answer.

mod heads;
mod links;
pub mod list;
mod urls;

use core::fmt::NumBuffer;
use std::iter::{Skip, StepBy};
use std::{mem, slice};

use memchr::memmem;
use rand::distr::Alphanumeric;
use rand::distr::weighted::WeightedIndex;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use self::heads::Heads;
use self::links::Picker;
pub use self::links::{Keys, Link, Links};
pub use self::urls::Urls;
use crate::engine::reply::Reply;
use crate::engine::{Fault, Load};

/// The length of a default code, so that a guess gets past any check of its shape.
const GUESS_LENGTH: usize = 7;
/// A thread remembers this many acquired codes (128 MiB) to look for repeats among them.
const MAX_ACQUIRED: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A browser follows a link
    Redirect,
    /// The same, but each link only once
    Cold,
    /// A browser asks for a code that does not exist
    Unknown,
    /// A new link
    Create,
    /// Many new links in one request
    Batch,
    /// Codes from the pool
    Acquire,
}

impl Kind {
    pub const COUNT: usize = Self::Acquire as usize + 1;

    pub fn is_api_call(self) -> bool {
        matches!(self, Self::Create | Self::Batch | Self::Acquire)
    }
}

#[derive(Clone, Debug)]
pub struct Traffic {
    /// Kinds of request and their weights, of which one at least is positive.
    pub mix: Vec<(Kind, f64)>,
    pub links: Links,
    pub keys: Keys,
    pub seed: u64,
    pub batch_size: usize,
    pub acquire_count: usize,
    pub pool: Option<String>,
}

/// What is needed to check the reply to one request.
#[derive(Clone, Copy)]
pub struct Expected {
    pub kind: Kind,
    target: u64,
}

impl Traffic {
    /// One kind of request. Every call gives another sequence of them.
    pub fn of(kind: Kind) -> Self {
        Self {
            mix: vec![(kind, 1.0)],
            links: Links::default(),
            keys: Keys::Zipf,
            seed: rand::random(),
            batch_size: 1_000,
            acquire_count: 1,
            pool: None,
        }
    }

    pub fn kinds(&self) -> impl Iterator<Item = Kind> {
        self.mix.iter().map(|part| part.0)
    }

    /// The share of requests that are of these kinds, from 0 to 1.
    pub fn share(&self, kinds: &[Kind]) -> f64 {
        let chosen = self.mix.iter().filter(|(kind, _)| kinds.contains(kind));
        chosen.map(|part| part.1).sum::<f64>() / self.mix.iter().map(|part| part.1).sum::<f64>()
    }

    /// The requests of one of the load's threads.
    pub fn stream(&self, load: &Load, thread: usize) -> Stream<'_> {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query.append_pair("count", &self.acquire_count.to_string());
        query.extend_pairs(self.pool.iter().map(|pool| ("pool", pool)));
        let query = query.finish();
        let heads = |server| Heads::new(server, load.keep_alive, &query);
        let weights = self.mix.iter().map(|&(_, weight)| weight);
        let mut stream = Stream {
            traffic: self,
            upcoming: self.mix[0].0,
            heads: load.addresses().map(heads).collect(),
            kinds: WeightedIndex::new(weights).expect("the mix was checked"),
            random: Xoshiro256PlusPlus::seed_from_u64(self.seed ^ (thread as u64) << 48),
            picker: Picker::new(self.links.all(), self.keys),
            unvisited: self.links.all().iter().skip(thread).step_by(load.threads),
            // Not from the seed: a URL that was sent before would be reused, not created.
            urls: Urls::new(rand::random()),
            link_end: self.pool.as_deref().map_or_else(
                || "\"}".into(),
                |pool| format!("\",\"pool\":{}}}", serde_json::Value::from(pool)),
            ),
            body: Vec::new(),
            short_url: memmem::Finder::new(b"\"short_url\""),
            guesses: 0,
            lucky_guesses: 0,
            acquired: Vec::new(),
        };
        stream.next_kind();
        stream
    }
}

pub struct Stream<'a> {
    pub traffic: &'a Traffic,
    /// The kind of the next request, which decides the address that it goes to.
    pub upcoming: Kind,
    heads: Vec<Heads>,
    kinds: WeightedIndex<f64>,
    random: Xoshiro256PlusPlus,
    picker: Picker<'a>,
    unvisited: StepBy<Skip<slice::Iter<'a, Link>>>,
    urls: Urls,
    /// What follows the URL in a new link's JSON.
    link_end: String,
    body: Vec<u8>,
    short_url: memmem::Finder<'static>,
    guesses: u64,
    lucky_guesses: u64,
    /// The hashes of the codes that were acquired.
    pub acquired: Vec<u64>,
}

impl Stream<'_> {
    /// Appends the next request for a server. `None` means that the links have run out.
    pub fn write(&mut self, server: usize, out: &mut Vec<u8>) -> Option<Expected> {
        let kind = self.next_kind();
        let mut target = Link::ANY_TARGET;
        match kind {
            Kind::Redirect | Kind::Cold => {
                let link = match kind {
                    Kind::Cold => self.unvisited.next()?.clone(),
                    _ => self.picker.pick(&mut self.random)?,
                };
                target = link.target;
                self.write_visit(server, link.code.as_bytes(), out);
            }
            Kind::Unknown => {
                let guess = [(); GUESS_LENGTH].map(|()| self.random.sample(Alphanumeric));
                self.write_visit(server, &guess, out);
            }
            Kind::Create => {
                self.add_link_to_body();
                write_post(&self.heads[server].create, &mut self.body, out);
            }
            Kind::Batch => {
                self.body.extend_from_slice(b"{\"links\":[");
                for _ in 0..self.traffic.batch_size {
                    self.add_link_to_body();
                    self.body.push(b',');
                }
                self.body.pop();
                self.body.extend_from_slice(b"]}");
                write_post(&self.heads[server].batch, &mut self.body, out);
            }
            Kind::Acquire => out.extend_from_slice(self.heads[server].acquire.as_bytes()),
        }
        Some(Expected { kind, target })
    }

    /// Passes over the next request, without the cost of writing it.
    pub fn skip(&mut self) -> Option<Expected> {
        let (kind, target) = (self.next_kind(), Link::ANY_TARGET);
        if kind == Kind::Cold {
            self.unvisited.next()?;
        }
        Some(Expected { kind, target })
    }

    fn next_kind(&mut self) -> Kind {
        let drawn = self.traffic.mix[self.random.sample(&self.kinds)].0;
        mem::replace(&mut self.upcoming, drawn)
    }

    fn write_visit(&mut self, server: usize, code: &[u8], out: &mut Vec<u8>) {
        let browsers = &self.heads[server].visits;
        out.extend_from_slice(b"GET /");
        out.extend_from_slice(code);
        out.extend_from_slice(browsers[self.random.random_range(..browsers.len())].as_bytes());
    }

    fn add_link_to_body(&mut self) {
        self.body.extend_from_slice(b"{\"url\":\"");
        self.urls.write(&mut self.body);
        self.body.extend_from_slice(self.link_end.as_bytes());
    }

    pub fn check(&mut self, expected: Expected, reply: &Reply<'_>) -> Result<(), Fault> {
        let redirected = matches!(reply.status, 301 | 302 | 303 | 307 | 308);
        let links_made = || self.short_url.find_iter(&reply.body).count();
        let (right, fault) = match (expected.kind, reply.status) {
            (Kind::Redirect | Kind::Cold, _) if redirected => {
                let right = match expected.target {
                    Link::ANY_TARGET => !reply.location.is_empty(),
                    target => target == xxh3_64(reply.location),
                };
                (right, Fault::WrongLocation)
            }
            (Kind::Unknown, 404) => {
                self.guesses += 1;
                return Ok(());
            }
            // With a million links, one guess in 3.5 million is a real code.
            (Kind::Unknown, status) if redirected || status == 410 => {
                self.lucky_guesses += 1;
                let plausible = self.lucky_guesses <= self.guesses.div_ceil(10_000);
                (plausible, Fault::Status(status))
            }
            (Kind::Create, 201) => (links_made() == 1, Fault::WrongBody),
            (Kind::Batch, 200) => (links_made() == self.traffic.batch_size, Fault::WrongBody),
            (Kind::Acquire, 200) => (self.note_codes(&reply.body), Fault::WrongBody),
            (_, status) => (false, Fault::Status(status)),
        };
        if right { Ok(()) } else { Err(fault) }
    }

    /// Whether the body holds as many codes as were asked for.
    fn note_codes(&mut self, body: &[u8]) -> bool {
        #[derive(Deserialize)]
        struct Acquired<'a> {
            #[serde(borrow)]
            codes: Vec<&'a str>,
        }
        let Ok(Acquired { codes }) = serde_json::from_slice(body) else {
            return false;
        };
        if self.acquired.len() < MAX_ACQUIRED {
            let hashes = codes.iter().map(|code| xxh3_64(code.as_bytes()));
            self.acquired.extend(hashes);
        }
        codes.len() == self.traffic.acquire_count
    }
}

/// Leaves `body` empty.
fn write_post(head: &str, body: &mut Vec<u8>, out: &mut Vec<u8>) {
    out.extend_from_slice(head.as_bytes());
    out.extend_from_slice(body.len().format_into(&mut NumBuffer::new()).as_bytes());
    out.extend_from_slice(b"\r\n\r\n");
    out.append(body);
}
