//! Finding the link of a visit: memory first, then Redis, then the store.

mod loader;
#[cfg(test)]
mod tests;
pub mod warm;

use hopwire_core::memory::{Loaded, Memory, Record, Resolution, Visit, decode_path};
use hopwire_core::visit::Found;
use hopwire_core::{Domain, Error, LinkKey, Result};
use jiff::Timestamp;
pub use loader::Loader;

use crate::Registry;
use crate::feed::Feed;

#[derive(Clone, Copy)]
pub struct Finder {
    pub memory: &'static Memory,
    pub registry: &'static Registry,
    pub feed: &'static Feed,
    pub loader: &'static Loader,
    /// Whether other nodes may be writing too.
    pub is_shared: bool,
}

/// Buffers that one look-up after another can use.
#[derive(Default)]
pub struct Scratch {
    code: Vec<u8>,

    record: Vec<u8>,
}

impl Scratch {
    /// The link of the last [`Found::Live`].
    #[inline]
    pub fn record(&self) -> Record<'_> {
        Record::read(&self.record).expect("a live answer leaves its record")
    }
}

impl Finder {
    /// Answers from memory, if that answer is final. `path` comes without its first slash.
    #[inline]
    pub fn at_once<'a>(
        &self,
        domain: Domain,
        path: &'a str,
        scratch: &mut Scratch,
    ) -> Option<Found<'a>> {
        let (answer, is_certain) = self.read_memory(domain, path, &[], scratch).ok()?;
        (is_certain || !self.is_shared).then_some(answer)
    }

    /// Answers whatever it takes. `host` is the request's, whose domain may only just have been added.
    pub async fn in_full<'a>(
        &self,
        host: &[u8],
        path: &'a str,
        scratch: &mut Scratch,
    ) -> Result<Found<'a>> {
        /// Each spelling may be loaded before and after the poll, and again if it is edited meanwhile.
        const MOST_LOADS: usize = 3 * hopwire_core::code::spellings::MOST_SPELLINGS;
        let (mut loaded, mut is_caught_up) = (Vec::new(), !self.is_shared);
        while loaded.len() < MOST_LOADS {
            let domain = self.registry.now().domains.of_request(host).domain;
            match self.read_memory(domain, path, &loaded, scratch) {
                Ok((answer, is_certain)) if is_certain || is_caught_up => return Ok(answer),
                // Another node may have just made or mended the link.
                Ok(_) => {
                    self.feed.catch_up().await?;
                    is_caught_up = true;
                }
                Err(key) => loaded.push(self.loader.load(&key).await?),
            }
        }
        Err(Error::overloaded())
    }

    /// The answer, and whether no unheard-of write could better it; or else the key to load first.
    #[inline]
    fn read_memory<'a>(
        &self,
        domain: Domain,
        path: &'a str,
        loaded: &[Loaded],
        scratch: &mut Scratch,
    ) -> Result<(Found<'a>, bool), LinkKey> {
        let visit = Visit {
            domain,
            code: decode_path(path, &mut scratch.code),
            path,
            loaded,
        };
        let keep = |record: Record<'_>| record.as_bytes().clone_into(&mut scratch.record);
        Ok(match self.memory.resolve(&visit, Timestamp::now, keep) {
            Resolution::Exact(_) => (Found::Live { rest: "" }, true),
            Resolution::Forwarding { rest, is_as_sent } => (
                Found::Live {
                    rest: &path[rest..],
                },
                is_as_sent,
            ),
            Resolution::Tidied(_) => (Found::Live { rest: "" }, false),
            Resolution::Gone => (Found::Gone, false),
            Resolution::NotFound => (Found::NotFound, false),
            Resolution::Load(key) => return Err(key),
        })
    }
}
