//! One transaction for a batch of writes and its outbox row.

use std::sync::{Arc, LazyLock};

use hopwire_core::clicks::Subject;
use hopwire_core::write::{Batch, Idempotency, Receipt, ReceiptKey};
use hopwire_core::{Link, LinkId, Owner, Version};
use jiff::Timestamp;

use super::Type::{Int, Text};
use super::feed::{FEED, IS_FEED};
use super::list::words_of;
use super::{
    Batched, Row, Sql, Store, StoreError, Type, Value, WriteError, history, indexes, insert,
    select, values,
};

#[rustfmt::skip]
const LINK_COLUMNS: [(&str, Type); 14] = [
    ("id", Int), ("code", Text), ("url", Text), ("owner", Int), ("created_at", Int), ("revision", Int),
    ("is_alias", Int), ("is_deleted", Int), ("fingerprint", Int), ("details", Text), ("words", Text),
    ("title", Text), ("creator", Int), ("extended_at", Int),
];

static INSERT_LINK: LazyLock<Batched<14>> =
    LazyLock::new(|| Batched::insert("links", LINK_COLUMNS, &[], ""));

/// An `INSERT`, because Postgres can take many of those as one statement.
///
/// On top of any other revision the CASE gives NULL, which the column refuses. So a lost race
/// rolls back a transaction whose COMMIT is already on its way.
static REPLACE_LINK: LazyLock<Batched<14>> = LazyLock::new(|| {
    Batched::insert(
        "links",
        LINK_COLUMNS,
        &[],
        "ON CONFLICT (id) DO UPDATE SET
         code = excluded.code, url = excluded.url, owner = excluded.owner,
         created_at = excluded.created_at, is_alias = excluded.is_alias,
         is_deleted = excluded.is_deleted, fingerprint = excluded.fingerprint,
         details = excluded.details, words = excluded.words, title = excluded.title,
         creator = excluded.creator, extended_at = excluded.extended_at,
         revision = CASE WHEN links.revision + 1 = excluded.revision THEN excluded.revision END",
    )
});

static NOTE_EDIT: LazyLock<Batched<2>> = LazyLock::new(|| {
    let version = ("version", "(SELECT max(head) FROM feed)");
    Batched::insert("edits", [("domain", Int), ("code", Text)], &[version], "")
});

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

        let edits_by_link = Vec::from_iter(edited.chunk_by(|one, next| one.id == next.id));

        let mut steps = vec![
            INSERT_LINK.rows(created.iter().map(|link| columns_of(link))),
            insert!("aliases", (domain: Int, code: Text, link: Int)).rows(
                aliases
                    .iter()
                    .map(|link| values![link.id.domain(), link.code.as_str(), link.id]),
            ),
        ];
        // One statement cannot change a row twice, so each takes one edit of each link.
        steps.extend((0..).map_while(|turn| {
            let edits = edits_by_link.iter().filter_map(|edits| edits.get(turn));
            let step = REPLACE_LINK.rows(edits.map(|link| columns_of(link)));
            (!step.is_empty()).then_some(step)
        }));
        steps.extend(indexes::steps(batch));
        steps.extend([
            insert!("receipts", (owner: Int, key: Text, item: Int, request: Int, link: Int, generation: Int, created_at: Int)).rows(
                batch.receipts.iter().map(|Receipt { asked, link: of }| {
let (ReceiptKey { owner, key }, generation) = (&asked.key, u32::from(of.generation));
values![*owner, &**key, asked.item, asked.request, of.link, generation, now]
})),
            history::add(&batch.history),
            insert!("spent", (link: Int, generation: Int, clicks: Int)).rows(
                (batch.spent.iter())
                    .map(|&(of, clicks)| values![of.link, u32::from(of.generation), clicks]),
            ),
        ]);

        let edits = NOTE_EDIT.rows(
            (edits_by_link.iter().filter_map(|edits| edits.last()))
                .map(|link| values![link.id.domain(), link.code.as_str()]),
        );
        self.commit_with_outbox(steps, created.len(), Some(edits), [changes, events])
            .await
    }

    /// Commits statements that touch no link.
    pub(crate) async fn commit_steps<'a>(
        &self,
        steps: Vec<Sql<'a>>,
        changes: &'a [u8],
    ) -> Result<Version, WriteError> {
        self.commit_with_outbox(steps, 0, None, [changes, &[]])
            .await
    }

    /// `numbered` runs once the commit has its version, as `feed.head`.
    async fn commit_with_outbox<'a>(
        &self,
        steps: Vec<Sql<'a>>,
        new_links: usize,
        numbered: Option<Sql<'a>>,
        [changes, events]: [&'a [u8]; 2],
    ) -> Result<Version, WriteError> {
        // Last, because every writer in the cluster queues for this row.
        let count = format!(
            "UPDATE feed SET head = head + 1, links = links + $1, bytes = bytes + $2 WHERE {IS_FEED}"
        );
        let add = format!(
            "INSERT INTO outbox (version, created_at, bytes, changes, events)
             SELECT head, {}, bytes, $1, $2 FROM {FEED} RETURNING version",
            self.db.dialect().now
        );
        let mut steps = steps;
        steps.push(Sql::new(
            &count,
            values![new_links, changes.len() + events.len()],
        ));
        steps.extend(numbered);
        steps.push(Sql::new(&add, values![changes, events]));
        let version = self.db.returning(&steps, |row| row.int(0)).await?.pop();
        version
            .map(Version)
            .ok_or_else(|| WriteError::OutcomeUnknown(StoreError::new("`feed` has no row")))
    }

    pub async fn receipts(&self, keys: &[&ReceiptKey]) -> Result<Vec<Receipt>, StoreError> {
        let sql = select!((owner: Int, key: Text),
            "SELECT owner, key, item, request, link, generation FROM receipts
             WHERE owner = {owner} AND key = {key}");
        let convert = |row: &dyn Row| {
            let key = ReceiptKey {
                owner: Owner(row.int(0)? as u32),
                key: row.text(1)?.into(),
            };
            Ok(Receipt {
                asked: Idempotency {
                    key,
                    item: row.int(2)? as u32,
                    request: row.int(3)?,
                },
                link: Subject {
                    link: LinkId(row.int(4)?),
                    generation: row.int(5)? as u16,
                },
            })
        };
        let keys = keys.iter().map(|key| values![key.owner, &*key.key]);
        self.db.rows(sql.rows(keys), convert).await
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

fn columns_of(link: &Link) -> [Value<'_>; 14] {
    let details = (!link.details.is_empty()).then(|| link.details.to_stored());
    let is_extended = details.as_ref().is_some_and(|details| details.is_extended);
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
        details.map(|details| details.json),
        words_of(link),
        link.details.title.as_deref().map(str::to_lowercase),
        link.creator,
        is_extended.then_some(link.revision),
    ]
}
