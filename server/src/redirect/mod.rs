//! Finding the link of a visit: memory first, then Redis, then the store.

mod allowance;
mod loader;
mod redis_links;
pub mod warm;

use hopwire_core::memory::{Loaded, Record, Resolution, Visit, decode_path};
use hopwire_core::{Domain, LinkKey};
use jiff::Timestamp;

pub use allowance::{Allowance, Spending};
pub use loader::Loader;
pub use redis_links::RedisLinks;

use crate::node::Node;
use crate::problem::Problem;

#[derive(Debug, PartialEq)]
pub enum Answer<'a> {
    /// Its record is in the scratch space. `rest` is the part of the path that it forwards.
    Live {
        rest: &'a str,
    },
    Gone,
    NotFound,
}

/// Buffers that one look-up after another can use.
#[derive(Default)]
pub struct Scratch {
    code: Vec<u8>,
    first_segment: Vec<u8>,
    record: Vec<u8>,
}

impl Scratch {
    /// The link of the last [`Answer::Live`].
    #[inline]
    pub fn record(&self) -> Record<'_> {
        Record::read(&self.record).expect("a live answer leaves its record")
    }
}

/// Answers from memory, if that answer is final. `path` comes without its first slash.
#[inline]
pub fn at_once<'a>(
    node: &Node,
    domain: Domain,
    path: &'a str,
    scratch: &mut Scratch,
) -> Option<Answer<'a>> {
    let (answer, is_certain) = from_memory(node, domain, path, &[], scratch).ok()?;
    (is_certain || !node.is_shared).then_some(answer)
}

/// Answers whatever it takes. `host` is the request's, whose domain may only just have been added.
pub async fn in_full<'a>(
    node: &Node,
    host: &[u8],
    path: &'a str,
    scratch: &mut Scratch,
) -> Result<Answer<'a>, Problem> {
    /// Each spelling may be loaded before and after the poll, and again if it is edited meanwhile.
    const MOST_LOADS: usize = 40;
    let (mut loaded, mut is_caught_up) = (Vec::new(), !node.is_shared);
    while loaded.len() < MOST_LOADS {
        let domain = node.registry.now().domains.of_request(host).domain;
        match from_memory(node, domain, path, &loaded, scratch) {
            Ok((answer, is_certain)) if is_certain || is_caught_up => return Ok(answer),
            // Another node may have just made or mended the link.
            Ok(_) => {
                node.feed.catch_up().await?;
                is_caught_up = true;
            }
            Err(key) => loaded.push(node.loader.load(&key).await?),
        }
    }
    Err(Problem::overloaded())
}

/// The answer, and whether no unheard-of write could better it; or else the key to load first.
#[inline]
fn from_memory<'a>(
    node: &Node,
    domain: Domain,
    path: &'a str,
    loaded: &[Loaded],
    scratch: &mut Scratch,
) -> Result<(Answer<'a>, bool), LinkKey> {
    let (first, rest) = path.split_at(
        path.bytes()
            .position(|byte| byte == b'/')
            .unwrap_or(path.len()),
    );
    let visit = Visit {
        domain,
        code: decode_path(path, &mut scratch.code),
        first_segment: if rest.is_empty() {
            None
        } else {
            decode_path(first, &mut scratch.first_segment)
        },
        loaded,
    };
    let keep = |record: Record<'_>| record.as_bytes().clone_into(&mut scratch.record);
    Ok(match node.memory.resolve(&visit, Timestamp::now, keep) {
        Resolution::Exact(_) => (Answer::Live { rest: "" }, true),
        Resolution::Forwarding(_) => (Answer::Live { rest }, true),
        Resolution::Tidied(_) => (Answer::Live { rest: "" }, false),
        Resolution::Gone => (Answer::Gone, false),
        Resolution::NotFound => (Answer::NotFound, false),
        Resolution::Load(key) => return Err(key),
    })
}
