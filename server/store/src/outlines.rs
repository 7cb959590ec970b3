//! Reading many links in bounded memory. A link may take a thousand times the usual bytes, so a
//! query leaves out the target and details of the large ones, which are then read a few at a time.

use std::collections::VecDeque;
use std::sync::LazyLock;

use ahash::HashMap;
use hopwire_core::Link;

use super::links::{columns, link_of};
use super::{Cursor, Row, Sql, Store, StoreError};

/// What a page may take in the store, but for its last link.
pub const PAGE_BYTES: usize = 1 << 20;
/// Larger links are left out at first.
const SMALL_BYTES: usize = 1_024;

/// The columns that [`Store::outlines`] reads. Neither database reads a text to tell its length.
pub(super) static OUTLINE: LazyLock<String> = LazyLock::new(|| {
    let bytes = "octet_length(links.url) + coalesce(octet_length(links.details), 0)";
    let if_small = |text, otherwise| {
        format!("CASE WHEN {bytes} <= {SMALL_BYTES} THEN {text} ELSE {otherwise} END")
    };
    let link = columns(
        &if_small("links.url", "''"),
        &if_small("links.details", "NULL"),
    );
    format!("{link}, CAST({bytes} AS BIGINT)")
});

/// What a query found, in its order, with the bytes that each link takes in the store.
#[derive(Default)]
pub struct Outlines(VecDeque<(Link, usize)>);

pub struct Found {
    /// Where the query met it. A large link may have changed since.
    pub place: Cursor,
    pub link: Link,
    pub bytes: usize,
}

impl Outlines {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn append(&mut self, mut more: Self) {
        self.0.append(&mut more.0);
    }

    /// The next links, whole: one, and more until they take a page's bytes.
    pub(super) async fn take(&mut self, store: &Store) -> Result<Vec<Found>, StoreError> {
        let (mut found, mut large, mut total) = (Vec::new(), Vec::new(), 0);
        while total < PAGE_BYTES
            && let Some((link, bytes)) = self.0.pop_front()
        {
            total += bytes;
            large.extend((bytes > SMALL_BYTES).then_some(link.id));
            found.push(Found {
                place: Cursor::of(&link),
                link,
                bytes,
            });
        }
        let large = store.links_by_id(&large).await?.into_iter();
        let mut large = HashMap::from_iter(large.map(|link| (link.id, link)));
        for one in found.iter_mut().filter(|one| one.bytes > SMALL_BYTES) {
            let whole = large.remove(&one.link.id);
            one.link = whole.ok_or_else(|| StoreError::new("a link's row is missing"))?;
        }
        Ok(found)
    }

    /// The same, until there are none left.
    pub async fn next_links(&mut self, store: &Store) -> Result<Option<Vec<Link>>, StoreError> {
        let found = self.take(store).await?.into_iter();
        Ok((found.len() > 0).then(|| found.map(|one| one.link).collect()))
    }
}

impl Store {
    pub(super) async fn outlines(&self, sql: Sql<'_>) -> Result<Outlines, StoreError> {
        let convert = |row: &dyn Row| Ok((link_of(row)?, row.int(11)? as usize));
        Ok(Outlines(self.db.rows(sql, convert).await?.into()))
    }
}
