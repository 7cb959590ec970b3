//! Where a worker notes its clicks. It copies and does not interpret: that is left to the
//! classifier, on another thread.

use std::net::{IpAddr, Ipv6Addr};
use std::ops::Range;

use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Country, Quarter, Subject, is_bot};
use crate::link::LinkId;

const MOST_TEXT_BYTES: usize = 128 * 1_024;

/// The longest real user agents, those of browsers inside apps, have some 400 bytes.
pub(super) const AGENT_BYTES: usize = 512;
/// A scheme, a host name of the greatest length and a port.
const ORIGIN_BYTES: usize = 280;
/// Enough to see where the first language's code ends.
const LANGUAGE_BYTES: usize = 4;

/// A request that was redirected. A header that it lacks is empty.
#[derive(Clone, Copy)]
pub struct Visit<'a> {
    pub subject: Subject,
    /// The id of the variant that it was sent to. Without a split, 0.
    pub variant: u16,
    pub unix_second: i64,
    pub address: IpAddr,
    pub user_agent: &'a [u8],
    pub referrer: &'a [u8],
    pub accept_language: &'a [u8],
    /// A trusted proxy's word on the client's country.
    pub country: &'a [u8],
}

#[derive(Clone, Copy)]
pub(super) enum Header {
    UserAgent,
    Referrer,
    AcceptLanguage,
    /// Stands for the user agent of a person, when there was no room for it.
    UnreadPerson,
}

pub(super) struct Entry {
    pub link: LinkId,
    pub generation: u16,
    pub variant: u16,
    pub quarter: Quarter,
    pub address: Ipv6Addr,
    pub country: Option<Country>,
    /// The places of the user agent, referrer and language among the buffer's texts.
    pub texts: [u16; 3],
}

pub struct Buffer {
    pub(super) entries: Vec<Entry>,
    texts: Vec<(Header, Range<u32>)>,
    bytes: Vec<u8>,
    /// Texts by their hash alone: it has 64 bits and a secret seed, so two never meet.
    places: HashTable<(u64, u16)>,
    seed: u64,
}

impl Default for Buffer {
    fn default() -> Self {
        Self {
            entries: Vec::with_capacity(Self::MOST_CLICKS),
            texts: Vec::new(),
            bytes: Vec::new(),
            places: HashTable::new(),
            seed: ahash::RandomState::new().hash_one(0),
        }
    }
}

impl Buffer {
    /// A full buffer stays in the processor's cache, and as JSON lines it stays under Kafka's
    /// default limit of 1 MB for a message.
    pub const MOST_CLICKS: usize = 8_192;

    /// The buffer must have room for a click. If it is full of texts, a user agent or referrer that
    /// it does not hold yet is noted as unknown, though people are still told from bots.
    #[inline]
    pub fn record(&mut self, visit: &Visit<'_>) {
        let entry = Entry {
            link: visit.subject.link,
            generation: visit.subject.generation,
            variant: visit.variant,
            quarter: Quarter::at(visit.unix_second),
            address: match visit.address {
                IpAddr::V4(address) => address.to_ipv6_mapped(),
                IpAddr::V6(address) => address,
            },
            country: Country::parse(visit.country),
            texts: [
                self.place(Header::UserAgent, cut(visit.user_agent, AGENT_BYTES)),
                self.place(Header::Referrer, origin(visit.referrer)),
                self.place(
                    Header::AcceptLanguage,
                    cut(visit.accept_language, LANGUAGE_BYTES),
                ),
            ],
        };
        self.entries.push(entry);
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        !self.has_room_for_a_click() || self.bytes.len() >= MOST_TEXT_BYTES
    }

    #[inline]
    pub fn has_room_for_a_click(&self) -> bool {
        self.entries.len() < Self::MOST_CLICKS
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Keeps the memory, so that a buffer used again allocates nothing.
    pub fn clear(&mut self) {
        self.entries.clear();
        self.texts.clear();
        self.bytes.clear();
        self.places.clear();
    }

    pub(super) fn texts(&self) -> impl Iterator<Item = (Header, &[u8])> {
        let bytes = |range: &Range<u32>| &self.bytes[range.start as usize..range.end as usize];
        self.texts
            .iter()
            .map(move |(header, range)| (*header, bytes(range)))
    }

    #[inline]
    fn place(&mut self, header: Header, text: &[u8]) -> u16 {
        let hash = xxh3_64_with_seed(text, self.seed) ^ header as u64;
        match self.places.find(hash, |known| known.0 == hash) {
            Some(known) => known.1,
            None => self.add(header, text, hash),
        }
    }

    #[cold]
    fn add(&mut self, header: Header, text: &[u8], hash: u64) -> u16 {
        // One click's texts always fit, so a buffer that is exchanged when full loses none.
        let is_overfull = self.bytes.len() >= MOST_TEXT_BYTES + AGENT_BYTES + ORIGIN_BYTES;
        if is_overfull && text.len() > LANGUAGE_BYTES {
            return match header {
                Header::UserAgent if !is_bot(text) => self.place(Header::UnreadPerson, b""),
                // Neither a browser nor a host.
                _ => self.place(header, b"?"),
            };
        }
        let (place, start) = (self.texts.len() as u16, self.bytes.len() as u32);
        self.bytes.extend_from_slice(text);
        self.texts.push((header, start..self.bytes.len() as u32));
        self.places
            .insert_unique(hash, (hash, place), |known| known.0);
        place
    }
}

#[inline]
fn cut(text: &[u8], most: usize) -> &[u8] {
    &text[..text.len().min(most)]
}

/// A URL without its path, so that all the pages of one site share a text.
#[inline]
fn origin(url: &[u8]) -> &[u8] {
    let url = cut(url, ORIGIN_BYTES);
    let mut from = "https://".len().min(url.len());
    // A longer scheme, such as `android-app`, has its two slashes further on.
    while let Some(slash) = memchr::memchr(b'/', &url[from..]).map(|found| from + found) {
        if !matches!(url[slash - 1], b':' | b'/') {
            return &url[..slash];
        }
        from = slash + 1;
    }
    url
}
