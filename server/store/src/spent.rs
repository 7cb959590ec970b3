//! The clicks that links with a limit have spent.

use ahash::HashMap;
use hopwire_core::LinkId;
use hopwire_core::clicks::Subject;
use jiff::Timestamp;

use super::{Row, Sql, Store, StoreError, WriteError, select, values};

/// One page of a link's form, however often it is sent.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Submission {
    pub subject: Subject,
    pub token: u64,
}

fn submission_of(row: &dyn Row) -> Result<Submission, StoreError> {
    Ok(Submission {
        subject: subject_of(row)?,
        token: row.int(2)?,
    })
}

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
        // Not batched, since Postgres would refuse to update one row twice in one statement.
        let sql = "INSERT INTO spent (link, generation, clicks) VALUES ($1, $2, 1)
                   ON CONFLICT (link, generation) DO UPDATE SET clicks = spent.clicks + 1 WHERE spent.clicks < $3
                   RETURNING link, generation";
        let rows = items
            .map(|(subject, limit)| values![subject.link, u32::from(subject.generation), limit]);
        self.db.returning(&[Sql::each(sql, rows)], subject_of).await
    }

    /// The same for forms, each with its link's limit. One that has spent a click spends no other.
    pub async fn spend_submissions(
        &self,
        forms: &[(Submission, u64)],
    ) -> Result<Vec<Submission>, WriteError> {
        let lock = "INSERT INTO spent (link, generation, clicks) VALUES ($1, $2, 0)
            ON CONFLICT (link, generation) DO UPDATE SET clicks = spent.clicks";
        let note = "INSERT INTO submissions (link, generation, token, click, created_at)
            SELECT link, generation, $3, clicks + 1, $5 FROM spent
            WHERE link = $1 AND generation = $2 AND clicks < $4
            ON CONFLICT DO NOTHING RETURNING link, generation, token";
        let spend =
            "UPDATE spent SET clicks = clicks + 1 WHERE link = $1 AND generation = $2 AND clicks <
            (SELECT click FROM submissions WHERE link = $1 AND generation = $2 AND token = $3)";
        let now = Timestamp::now();
        let steps = forms
            .iter()
            .flat_map(|&(Submission { subject, token }, limit)| {
                let (link, generation) = (subject.link, u32::from(subject.generation));
                [
                    Sql::new(lock, values![link, generation]),
                    Sql::new(note, values![link, generation, token, limit, now]),
                    Sql::new(spend, values![link, generation, token]),
                ]
            });
        self.db
            .returning(&Vec::from_iter(steps), submission_of)
            .await
    }

    /// Those that have spent a click.
    pub async fn known_submissions(
        &self,
        forms: impl Iterator<Item = Submission>,
    ) -> Result<Vec<Submission>, StoreError> {
        let sql = select!((link: Int, generation: Int, token: Int),
            "SELECT link, generation, token FROM submissions
             WHERE link = {link} AND generation = {generation} AND token = {token}");
        let rows = forms.map(|form| {
            values![
                form.subject.link,
                u32::from(form.subject.generation),
                form.token
            ]
        });
        self.db.rows(sql.rows(rows), submission_of).await
    }

    pub async fn trim_submissions(&self, before: Timestamp) -> Result<(), StoreError> {
        let sql = Sql::new(
            "DELETE FROM submissions WHERE created_at < $1",
            values![before],
        );
        Ok(self.db.execute(&[sql]).await?)
    }

    pub async fn spent_clicks(
        &self,
        subjects: &[Subject],
    ) -> Result<HashMap<Subject, u64>, StoreError> {
        let sql = select!((link: Int, generation: Int),
            "SELECT link, generation, clicks FROM spent WHERE link = {link} AND generation = {generation}");
        let rows = subjects
            .iter()
            .map(|subject| values![subject.link, u32::from(subject.generation)]);
        let convert = |row: &dyn Row| Ok((subject_of(row)?, row.int(2)?));
        Ok(HashMap::from_iter(
            self.db.rows(sql.rows(rows), convert).await?,
        ))
    }
}
