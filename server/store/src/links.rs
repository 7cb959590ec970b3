//! Reading links by code, by id and in bulk.

use std::sync::LazyLock;

use hopwire_core::link::Details;
use hopwire_core::reuse::Fingerprint;
use hopwire_core::{Code, Link, LinkId, LinkKey, Owner, Target};
use jiff::Timestamp;

use super::outlines::OUTLINE;
use super::{Outlines, Row, Sql, Store, StoreError, Value, select, values};

/// The columns that [`link_of`] reads.
pub(super) fn columns(url: &str, details: &str) -> String {
    format!(
        "links.id, links.code, {url}, links.owner, links.created_at, links.revision, \
         links.is_alias, links.is_deleted, links.fingerprint, {details}, links.creator"
    )
}

static LINK: LazyLock<String> = LazyLock::new(|| columns("links.url", "links.details"));

pub(super) fn link_of(row: &dyn Row) -> Result<Link, StoreError> {
    let details = row.optional_text(9)?.map(Details::from_stored).transpose();
    Ok(Link {
        id: LinkId(row.int(0)?),
        code: Code::trusted(row.text(1)?),
        target: Target::trusted(row.text(2)?),
        owner: Owner(row.int(3)? as u32),
        creator: row.int(10)? as u32,
        created_at: row.time(4)?,
        revision: row.int(5)? as u32,
        is_alias: row.flag(6)?,
        is_deleted: row.flag(7)?,
        fingerprint: row.optional_int(8)?.map(Fingerprint),
        details: details.map_err(StoreError::new)?.unwrap_or_default(),
    })
}

/// A query for these columns of the links with the ids that it is given.
macro_rules! by_id {
    ($columns:ident, $ids:expr) => {
        select!((id: Int), "SELECT {} FROM links WHERE id = {id}", *$columns)
            .rows($ids.iter().map(|&id| values![id]))
    };
}

/// Likewise for domains and codes.
macro_rules! by_alias {
    ($columns:ident, $aliases:expr) => {
        select!((domain: Int, code: Text),
            "SELECT {} FROM links WHERE id =
                (SELECT link FROM aliases WHERE aliases.domain = {domain} AND aliases.code = {code})",
            *$columns)
            .rows($aliases)
    };
}

impl Store {
    /// The ids of the keys that decode to one, and the values that find the others.
    fn decode<'a>(&self, keys: &[&'a LinkKey]) -> (Vec<LinkId>, Vec<[Value<'a>; 2]>) {
        let numbers = self
            .mapping
            .ids_of(keys.iter().map(|key| key.code.as_str()));
        let (mut ids, mut aliases) = (Vec::new(), Vec::new());
        for (key, number) in keys.iter().zip(numbers) {
            match number {
                Some(number) => ids.push(LinkId::new(key.domain, number)),
                None => aliases.push(values![key.domain, key.code.as_str()]),
            }
        }
        (ids, aliases)
    }

    /// The links that exist, deleted ones too, in no order.
    pub async fn links_by_key(&self, keys: &[&LinkKey]) -> Result<Vec<Link>, StoreError> {
        let (ids, aliases) = self.decode(keys);
        let mut links = self.links_by_id(&ids).await?;
        links.extend(self.db.rows(by_alias!(LINK, aliases), link_of).await?);
        Ok(links)
    }

    /// The same, for more links than may be held at once.
    pub async fn outlines_by_key(&self, keys: &[&LinkKey]) -> Result<Outlines, StoreError> {
        let (ids, aliases) = self.decode(keys);
        let mut links = self.outlines_by_id(&ids).await?;
        links.append(self.outlines(by_alias!(OUTLINE, aliases)).await?);
        Ok(links)
    }

    /// The links that exist, deleted ones too, in no order.
    pub async fn links_by_id(&self, ids: &[LinkId]) -> Result<Vec<Link>, StoreError> {
        self.db.rows(by_id!(LINK, ids), link_of).await
    }

    pub async fn outlines_by_id(&self, ids: &[LinkId]) -> Result<Outlines, StoreError> {
        self.outlines(by_id!(OUTLINE, ids)).await
    }

    /// Needs [`super::Database::index_fingerprints`].
    pub async fn links_by_fingerprint(
        &self,
        prints: &[Fingerprint],
    ) -> Result<Vec<Link>, StoreError> {
        let sql = select!((print: Int), "SELECT {} FROM links WHERE fingerprint = {print}", *LINK);
        let sql = sql.rows(prints.iter().map(|print| values![print.0]));
        self.db.rows(sql, link_of).await
    }

    /// Up to `limit` links from `first` on, deleted ones too, in order of id.
    pub async fn scan_links(&self, first: LinkId, limit: usize) -> Result<Outlines, StoreError> {
        let sql = format!(
            "SELECT {} FROM links WHERE id >= $1 ORDER BY id LIMIT $2",
            *OUTLINE
        );
        self.outlines(Sql::new(&sql, values![first, limit])).await
    }

    /// Those of the newest `limit` links since `since` that may be reused, newest first.
    pub async fn recent_fingerprints(
        &self,
        since: Timestamp,
        limit: usize,
    ) -> Result<Vec<(Fingerprint, LinkId)>, StoreError> {
        let sql = "SELECT fingerprint, id FROM (
                       SELECT fingerprint, id FROM links WHERE created_at >= $1 AND is_deleted <> 1
                       ORDER BY created_at DESC LIMIT $2
                   ) AS newest WHERE fingerprint IS NOT NULL";
        let convert = |row: &dyn Row| Ok((Fingerprint(row.int(0)?), LinkId(row.int(1)?)));
        self.db
            .rows(Sql::new(sql, values![since, limit]), convert)
            .await
    }
}
