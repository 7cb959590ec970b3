//! Who changed a link, and when. Its making is told by its own row, so a create pays nothing.

use hopwire_core::Link;
use hopwire_core::write::Revision;

use super::{PAGE_BYTES, Row, Sql, Store, StoreError, insert, values};

pub(super) fn add(revisions: &[Revision]) -> Sql<'_> {
    let rows = revisions.iter().map(|one| {
        let (link, generation) = (one.subject.link, u32::from(one.subject.generation));
        values![
            link,
            one.number,
            generation,
            one.at,
            one.key,
            one.changes.as_str()
        ]
    });
    insert!("history", (link: Int, revision: Int, generation: Int, at: Int, key: Int, changes: Text)).rows(rows)
}

impl Store {
    /// Newest first, from below the revision `before`, until they take a page's bytes.
    pub async fn history(
        &self,
        link: &Link,
        before: u32,
        limit: usize,
    ) -> Result<Vec<Revision>, StoreError> {
        let sql = "SELECT revision, at, key, changes FROM history WHERE link = $1 AND revision IN (
                SELECT revision FROM (
                    SELECT revision, sum(bytes) OVER (ORDER BY revision DESC) - bytes AS earlier FROM (
                        SELECT revision, octet_length(changes) AS bytes FROM history
                        WHERE link = $1 AND revision < $2 AND generation = $3
                        ORDER BY revision DESC LIMIT $4
                    ) AS sizes
                ) AS sums WHERE earlier < $5
            ) ORDER BY revision DESC";
        let subject = link.subject();
        let convert = |row: &dyn Row| {
            Ok(Revision {
                subject,
                number: row.int(0)? as u32,
                at: row.time(1)?,
                key: row.int(2)? as u32,
                changes: row.text(3)?.into(),
            })
        };
        self.db
            .rows(
                Sql::new(
                    sql,
                    values![
                        link.id,
                        before,
                        u32::from(subject.generation),
                        limit,
                        PAGE_BYTES
                    ],
                ),
                convert,
            )
            .await
    }
}
