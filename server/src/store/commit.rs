//! One transaction for a batch of writes and its outbox row.

use std::collections::BTreeMap;
use std::sync::Arc;

use hopwire_core::clicks::Subject;
use hopwire_core::{Link, LinkId, Owner, Version};
use jiff::Timestamp;

use super::history::{self, Revision};
use super::list::words_of;
use super::{Row, Sql, Store, StoreError, Value, WriteError, values};

/// Commits whole or not at all.
#[derive(Default)]
pub struct Batch {
    /// In order. Revision 0 is a new row; any other replaces the revision before it.
    pub links: Vec<Arc<Link>>,
    /// What the store held of each link that is replaced.
    pub replaced: Vec<Arc<Link>>,
    pub receipts: Vec<Receipt>,
    pub history: Vec<Revision>,
    /// Clicks that imported links have already spent of their limits.
    pub spent: Vec<(Subject, u64)>,
}

/// An `Idempotency-Key`, which is its owner's own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ReceiptKey {
    pub owner: Owner,
    pub key: Arc<str>,
}

#[derive(Clone)]
pub struct Receipt {
    pub key: ReceiptKey,
    /// The link's place in its request.
    pub item: u32,
    /// A hash of the request's body.
    pub request: u64,
    pub link: LinkId,
}

const INSERT_LINK: &str = "INSERT INTO links
    (id, code, url, owner, created_at, revision, is_alias, is_deleted, fingerprint, details, words,
     title, creator)
    VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)";

/// On top of any other revision the CASE gives NULL, which the column refuses. So a lost race
/// rolls back a transaction whose COMMIT is already on its way.
const UPDATE_LINK: &str = "UPDATE links SET
    code = $2, url = $3, owner = $4, created_at = $5, is_alias = $7, is_deleted = $8,
    fingerprint = $9, details = $10, words = $11, title = $12, creator = $13,
    revision = CASE WHEN revision + 1 = $6 THEN revision + 1 END
    WHERE id = $1";

impl Store {
    pub async fn commit(
        &self,
        batch: &Batch,
        changes: &[u8],
        events: &[u8],
        now: Timestamp,
    ) -> Result<Version, WriteError> {
        let (mut created, mut edited): (Vec<&Link>, Vec<&Link>) = batch
            .links
            .iter()
            .map(Arc::as_ref)
            .partition(|link| link.revision == 0);
        // Nodes that lock rows in the same order do not deadlock.
        created.sort_by_key(|link| link.id);
        edited.sort_by_key(|link| link.id);
        let mut aliases: Vec<_> = created
            .iter()
            .filter(|link| link.id.needs_alias_row())
            .collect();
        aliases.sort_by_key(|link| (link.id.domain(), &link.code));

        let latest: BTreeMap<_, _> = edited.iter().map(|&link| (link.id, link)).collect();
        let unedited = created
            .iter()
            .copied()
            .filter(|link| !latest.contains_key(&link.id));
        let listed = unedited.chain(latest.values().copied());
        let listed = listed.filter(|link| !link.is_deleted);
        let unlisted = batch.replaced.iter().map(Arc::as_ref);
        let steps = [
            Sql::each(INSERT_LINK, created.iter().map(|link| columns_of(link))),
            Sql::each(
                "INSERT INTO aliases (domain, code, link) VALUES ($1, $2, $3)",
                aliases
                    .iter()
                    .map(|link| values![link.id.domain(), link.code.as_str(), link.id]),
            ),
            Sql::each(UPDATE_LINK, edited.iter().map(|link| columns_of(link))),
            Sql::each(
                "DELETE FROM tags WHERE tag = $1 AND created_at = $2 AND link = $3",
                (unlisted.clone().flat_map(tags_of)).map(|[tag, at, link, _]| [tag, at, link]),
            ),
            Sql::each(
                "INSERT INTO tags (tag, created_at, link, generation) VALUES ($1, $2, $3, $4)",
                listed.clone().flat_map(tags_of),
            ),
            Sql::each(
                "DELETE FROM states WHERE created_at = $1 AND link = $2",
                (unlisted.filter_map(state_of)).map(|[at, link, ..]| [at, link]),
            ),
            Sql::each(
                "INSERT INTO states (created_at, link, generation, is_disabled, starts_at, expires_at, max_clicks)
                 VALUES ($1, $2, $3, $4, $5, $6, $7)",
                listed.filter_map(state_of),
            ),
            Sql::each(
                "INSERT INTO receipts (owner, key, item, request, link, created_at)
                 VALUES ($1, $2, $3, $4, $5, $6)",
                batch.receipts.iter().map(
                    |Receipt {
                         key,
                         item,
                         request,
                         link,
                     }| {
                        values![key.owner, &*key.key, *item, *request, *link, now]
                    },
                ),
            ),
            history::add(&batch.history),
            Sql::each(
                "INSERT INTO spent (link, generation, clicks) VALUES ($1, $2, $3)",
                (batch.spent.iter())
                    .map(|&(of, clicks)| values![of.link, u32::from(of.generation), clicks]),
            ),
        ];
        let edits = Sql::each(
            "INSERT INTO edits (version, domain, code) SELECT head, $1, $2 FROM feed",
            latest
                .values()
                .map(|link| values![link.id.domain(), link.code.as_str()]),
        );
        self.commit_with_outbox(
            steps.into(),
            created.len(),
            Some(edits),
            [changes, events],
            now,
        )
        .await
    }

    /// Commits statements that touch no link.
    pub async fn commit_steps<'a>(
        &self,
        steps: Vec<Sql<'a>>,
        changes: &'a [u8],
    ) -> Result<Version, WriteError> {
        self.commit_with_outbox(steps, 0, None, [changes, &[]], Timestamp::now())
            .await
    }

    /// `numbered` runs once the commit has its version, as `feed.head`.
    async fn commit_with_outbox<'a>(
        &self,
        mut steps: Vec<Sql<'a>>,
        new_links: usize,
        numbered: Option<Sql<'a>>,
        [changes, events]: [&'a [u8]; 2],
        now: Timestamp,
    ) -> Result<Version, WriteError> {
        // Last, because every writer in the cluster queues for this row.
        let count = "UPDATE feed SET head = head + 1, links = links + $1, bytes = bytes + $2";
        let add = "INSERT INTO outbox (version, created_at, bytes, changes, events)
                   SELECT head, $1, bytes, $2, $3 FROM feed RETURNING version";
        steps.push(Sql::new(
            count,
            values![new_links, changes.len() + events.len()],
        ));
        steps.extend(numbered);
        steps.push(Sql::new(add, values![now, changes, events]));
        let version = self.db.returning(&steps, |row| row.int(0)).await?.pop();
        version
            .map(Version)
            .ok_or_else(|| WriteError::OutcomeUnknown(StoreError::new("`feed` has no row")))
    }

    pub async fn receipts(&self, keys: &[&ReceiptKey]) -> Result<Vec<Receipt>, StoreError> {
        let sql = "SELECT owner, key, item, request, link FROM receipts
                   WHERE owner = $1 AND key = $2";
        let convert = |row: &dyn Row| {
            let key = ReceiptKey {
                owner: Owner(row.int(0)? as u32),
                key: row.text(1)?.into(),
            };
            Ok(Receipt {
                key,
                item: row.int(2)? as u32,
                request: row.int(3)?,
                link: LinkId(row.int(4)?),
            })
        };
        let keys = keys.iter().map(|key| values![key.owner, &*key.key]);
        self.db.rows(Sql::each(sql, keys), convert).await
    }

    /// Deletes up to `limit` receipts from before `before`, and says how many.
    pub async fn trim_receipts(
        &self,
        before: Timestamp,
        limit: usize,
    ) -> Result<usize, StoreError> {
        let sql = "DELETE FROM receipts WHERE (owner, key, item) IN
                   (SELECT owner, key, item FROM receipts WHERE created_at < $1 LIMIT $2) RETURNING item";
        Ok(self
            .db
            .returning(&[Sql::new(sql, values![before, limit])], |_| Ok(()))
            .await?
            .len())
    }
}

fn columns_of(link: &Link) -> [Value<'_>; 13] {
    let details = (!link.details.is_empty()).then(|| crate::json::to_string(&link.details));
    values![
        link.id,
        link.code.as_str(),
        link.target.as_str(),
        link.owner,
        link.created_at,
        link.revision,
        link.is_alias,
        link.is_deleted,
        link.fingerprint.map(|print| print.0),
        details,
        words_of(link),
        link.details.title.as_deref().map(str::to_lowercase),
        link.creator,
    ]
}

fn tags_of(link: &Link) -> impl Iterator<Item = [Value<'_>; 4]> {
    let generation = u32::from(link.details.generation);
    let tags = link.details.tags.iter();
    tags.map(move |tag| values![tag.as_str(), link.created_at, link.id, generation])
}

/// None for a link that is always active.
fn state_of(link: &Link) -> Option<[Value<'_>; 7]> {
    let details = &link.details;
    let is_timed = details.starts_at.or(details.expires_at).is_some();
    (details.disabled || is_timed || details.max_clicks.is_some()).then(|| {
        values![
            link.created_at,
            link.id,
            u32::from(details.generation),
            details.disabled,
            details.starts_at,
            details.expires_at,
            details.max_clicks,
        ]
    })
}
