//! A visit to a short URL: memory first, then Redis, then the store.

mod loader;
mod redis_links;
pub mod warm;

use hopwire_core::Domain;
use hopwire_core::clicks::Subject;
use hopwire_core::memory::{Resolution, Visit};
use jiff::Timestamp;

pub use loader::Loader;
pub use redis_links::RedisLinks;

use crate::node::Node;
use crate::problem::Problem;

#[derive(Debug, PartialEq)]
pub enum Answer {
    Redirect(Subject),
    Gone,
    NotFound,
}

/// Answers from memory, if that answer is final. `redirect` gets the target of a redirect, and
/// may be called for an answer that is not final.
#[inline]
pub fn at_once(
    node: &Node,
    domain: Domain,
    code: &str,
    redirect: impl FnMut(&[u8]),
) -> Option<Answer> {
    match node.memory.resolve(
        &Visit {
            domain,
            code,
            loaded: &[],
        },
        Timestamp::now,
        redirect,
    ) {
        Resolution::Exact(link) => Some(Answer::Redirect(link)),
        _ if node.is_shared => None,
        resolution => answer_of(resolution).ok(),
    }
}

/// Answers whatever it takes, and leaves the target of a redirect in `target`.
pub async fn in_full(
    node: &Node,
    domain: Domain,
    code: &str,
    target: &mut Vec<u8>,
) -> Result<Answer, Problem> {
    /// Each spelling may be loaded before and after the poll, and again if it is edited meanwhile.
    const MOST_LOADS: usize = 40;
    let (mut loaded, mut is_caught_up) = (Vec::new(), !node.is_shared);
    while loaded.len() < MOST_LOADS {
        target.clear();
        let visit = Visit {
            domain,
            code,
            loaded: &loaded,
        };
        let resolution = node
            .memory
            .resolve(&visit, Timestamp::now, |url| target.extend_from_slice(url));
        let is_final = is_caught_up || matches!(resolution, Resolution::Exact(_));
        match answer_of(resolution) {
            Ok(answer) if is_final => return Ok(answer),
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

/// The answer, or the key to load first.
#[inline]
fn answer_of(resolution: Resolution) -> Result<Answer, hopwire_core::LinkKey> {
    match resolution {
        Resolution::Exact(link) | Resolution::Tidied(link) => Ok(Answer::Redirect(link)),
        Resolution::Gone => Ok(Answer::Gone),
        Resolution::NotFound => Ok(Answer::NotFound),
        Resolution::Load(key) => Err(key),
    }
}
