//! The clicks that links with a limit have spent.

use ahash::HashMap;
use hopwire_core::LinkId;
use hopwire_core::clicks::Subject;

use super::{Row, Sql, Store, StoreError, WriteError, values};

fn subject_of(row: &dyn Row) -> Result<Subject, StoreError> {
    Ok(Subject {
        link: LinkId(row.int(0)?),
        generation: row.int(1)? as u16,
    })
}

impl Store {
    /// Spends one click for each item whose link is below its limit, and returns those links. The
    /// row's lock makes this exact across nodes.
    pub async fn spend_clicks(
        &self,
        items: impl Iterator<Item = (Subject, u64)>,
    ) -> Result<Vec<Subject>, WriteError> {
        // With `$3` outside the values, each run stays a statement of its own on Postgres,
        // which would refuse to update one row twice in one.
        let sql = "INSERT INTO spent (link, generation, clicks) VALUES ($1, $2, 1)
                   ON CONFLICT (link, generation) DO UPDATE SET clicks = spent.clicks + 1 WHERE spent.clicks < $3
                   RETURNING link, generation";
        let runs = items
            .map(|(subject, limit)| values![subject.link, u32::from(subject.generation), limit]);
        self.db.returning(&[Sql::each(sql, runs)], subject_of).await
    }

    pub async fn spent_clicks(
        &self,
        subjects: &[Subject],
    ) -> Result<HashMap<Subject, u64>, StoreError> {
        let sql = "SELECT link, generation, clicks FROM spent WHERE link = $1 AND generation = $2";
        let runs = subjects
            .iter()
            .map(|subject| values![subject.link, u32::from(subject.generation)]);
        let rows = self
            .db
            .rows(Sql::each(sql, runs), |row| {
                Ok((subject_of(row)?, row.int(2)?))
            })
            .await?;
        Ok(rows.into_iter().collect())
    }
}
