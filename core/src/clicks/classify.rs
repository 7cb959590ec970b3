//! Turns a worker's buffer into clicks. Addresses and headers go no further than this.

use core::fmt::NumBuffer;
use std::net::IpAddr;
use std::num::NonZeroU16;

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use aes::{Aes128, Block};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::agents::{Agent, Agents, full_name};
use super::buffer::Header;
use super::click::{COLUMNS, NO_VARIANT, UNKNOWN};
use super::sketch::VISITOR_BITS;
use super::{Buffer, Click, Clicks, Names};
use crate::code::Secret;

/// The referrer of a click that names none.
const DIRECT: &str = "direct";
const HOST_BYTES: usize = 253;
/// Enough blocks to fill the widest AES pipeline.
const LANES: usize = 64;

/// Two letters, as in ISO 3166.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Country(NonZeroU16);

impl Country {
    const COUNT: usize = 26 * 26;

    #[inline]
    pub fn parse(text: &[u8]) -> Option<Self> {
        match <[u8; 2]>::try_from(text)
            .ok()?
            .map(|letter| letter.to_ascii_uppercase())
        {
            // What proxies and databases say when they do not know.
            [b'X', b'X'] | [b'Z', b'Z'] => None,
            [first @ b'A'..=b'Z', second @ b'A'..=b'Z'] => {
                NonZeroU16::new(u16::from(first - b'A') * 26 + u16::from(second - b'A') + 1)
                    .map(Self)
            }
            _ => None,
        }
    }

    fn index(self) -> usize {
        usize::from(self.0.get() - 1)
    }

    fn code(self) -> String {
        let letters = [self.index() / 26, self.index() % 26];
        letters
            .iter()
            .map(|&letter| char::from(b'A' + letter as u8))
            .collect()
    }
}

/// What one text of a buffer means.
#[derive(Clone, Copy)]
struct Meaning {
    /// `None` for a bot.
    name: Option<u32>,
    hash: u64,
}

pub struct Classifier {
    agents: Agents,
    cipher: Aes128,
    seed: u64,
}

impl Classifier {
    /// Nodes with the same `secret` give a visitor the same hash.
    pub fn new(secret: &Secret) -> Self {
        let halves = [b"visitor key high", b"visitor key low "].map(|use_| secret.derive(use_));
        let key = u128::from(halves[0]) << 64 | u128::from(halves[1]);
        Self {
            agents: Agents::new(),
            cipher: Aes128::new(&key.to_le_bytes().into()),
            seed: secret.derive(b"user agent hash "),
        }
    }

    /// Appends the clicks of `buffer` to `out`. `locate` is asked where no proxy named the country.
    pub fn classify(
        &mut self,
        buffer: &Buffer,
        mut locate: impl FnMut(IpAddr) -> Option<Country>,
        out: &mut Clicks,
    ) {
        out.list.reserve(buffer.len());
        let names = &mut out.names;
        let texts = buffer
            .texts()
            .map(|(header, text)| self.meaning(header, text, names));
        let meanings: Vec<_> = texts.collect();
        let unknown = names.place(UNKNOWN);
        let mut countries = [None; Country::COUNT];
        let no_variant = names.place(NO_VARIANT);

        let mut blocks = [Block::default(); LANES];
        for entries in buffer.entries.chunks(LANES) {
            for (block, entry) in blocks.iter_mut().zip(entries) {
                let agent = u128::from(meanings[usize::from(entry.texts[0])].hash);
                *block = (entry.address.to_bits() ^ agent << 64).to_le_bytes().into();
            }
            self.cipher.encrypt_blocks(&mut blocks);
            for (block, entry) in blocks.iter().zip(entries) {
                let mut click = Click {
                    link: entry.link,
                    generation: entry.generation,
                    quarter: entry.quarter,
                    is_bot: true,
                    visitor: 0,
                    names: [unknown; COLUMNS],
                };
                let texts = entry.texts.map(|text| meanings[usize::from(text)].name);
                if let [Some(agent), Some(referrer), Some(language)] = texts {
                    let country = entry
                        .country
                        .or_else(|| locate(entry.address.to_canonical()));
                    let country = country.map_or(unknown, |country| {
                        *countries[country.index()]
                            .get_or_insert_with(|| names.place(&country.code()))
                    });
                    let variant = match entry.variant {
                        0 => no_variant,
                        id => names.place(id.format_into(&mut NumBuffer::new())),
                    };
                    click.is_bot = false;
                    click.visitor =
                        u128::from_le_bytes((*block).into()) as u32 >> (32 - VISITOR_BITS);
                    click.names = [agent, referrer, language, country, variant];
                }
                out.list.push(click);
            }
        }
    }

    fn meaning(&mut self, header: Header, text: &[u8], names: &mut Names) -> Meaning {
        let hash = xxh3_64_with_seed(text, self.seed);
        let lower_case = |name: &[u8]| String::from_utf8_lossy(name).to_ascii_lowercase();
        let name = match header {
            Header::UserAgent => match self.agents.identify(text, hash) {
                Agent::Bot => None,
                Agent::Person(name) => Some(names.place(&name)),
            },
            Header::UnreadPerson => Some(names.place(&full_name(UNKNOWN, UNKNOWN, None))),
            Header::Referrer if text.is_empty() => Some(names.place(DIRECT)),
            Header::Referrer => {
                let host = lower_case(host(text).unwrap_or(UNKNOWN.as_bytes()));
                let bare = host.strip_prefix("www.").filter(|rest| rest.contains('.'));
                Some(names.place(bare.unwrap_or(&host)))
            }
            Header::AcceptLanguage => {
                Some(names.place(&lower_case(language(text).unwrap_or(UNKNOWN.as_bytes()))))
            }
        };
        Meaning { name, hash }
    }
}

/// Browsers send a referrer already normalised, so a full URL parser would only cost time.
fn host(origin: &[u8]) -> Option<&[u8]> {
    let rest = origin[memchr::memchr(b':', origin)?..].strip_prefix(b"://")?;
    let authority = rest.split(|byte| b"/?#".contains(byte)).next()?;
    let host_and_port = authority.rsplit(|&byte| byte == b'@').next()?;
    let host = host_and_port.split(|&byte| byte == b':').next()?;
    let is_name = host.len() <= HOST_BYTES
        && host.first()?.is_ascii_alphanumeric()
        && host
            .iter()
            .all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(byte));
    is_name.then_some(host)
}

/// The first language, without its region.
fn language(accepted: &[u8]) -> Option<&[u8]> {
    let code = accepted.split(|byte| b"-_,; ".contains(byte)).next()?;
    (matches!(code.len(), 2 | 3) && code.iter().all(u8::is_ascii_alphabetic)).then_some(code)
}
