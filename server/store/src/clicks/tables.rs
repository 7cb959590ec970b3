//! The click tables: SQL and nothing else. Calls block, since what is done with the rows is work
//! for a thread of its own.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use hopwire_core::LinkId;
use hopwire_core::clicks::run::Run;
use hopwire_core::clicks::{Grain, Malformed, Node, Quarter, Seen, Subject};
use tokio::runtime::Handle;

use crate::{Batched, Database, Row, Sql, StoreError, Value, WriteError, insert, select, values};

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// What a row of `click_rollups` holds.
#[derive(Clone, Copy)]
pub enum Kind {
    Series,
    Rollup(Grain),
}

#[derive(Clone, Copy, Default)]
pub struct Size {
    pub runs: u64,
    pub bytes: u64,
}

/// What one transaction writes.
#[derive(Default)]
pub struct Change {
    pub streams: Vec<(u64, Vec<u8>)>,
    pub removed_runs: Vec<u64>,
    pub runs: Vec<(Node, Run)>,
    pub rollups: Vec<(Subject, Kind, Quarter, Vec<u8>)>,
    added_totals: BTreeMap<Subject, u64>,
}

impl Change {
    pub fn add_to_total(&mut self, subject: Subject, clicks: u64) {
        *self.added_totals.entry(subject).or_default() += clicks;
    }
}

/// The root's covers the streams and the instance's rollups, and a branch's those of its links.
#[derive(Clone, Copy, PartialEq)]
pub struct Revision {
    branch: Node,
    number: u64,
}

#[derive(Clone)]
pub struct ClickTables {
    pub db: &'static dyn Database,
    pub runtime: Handle,
}

impl ClickTables {
    /// Call this on the tokio runtime, and the other methods off it.
    pub fn new(db: &'static dyn Database) -> Self {
        Self {
            db,
            runtime: Handle::current(),
        }
    }

    pub fn revision(&self, node: Node) -> Result<Revision> {
        let branch = node.branch();
        let number = self.changes_to(&[branch])?;
        Ok(Revision { branch, number })
    }

    /// A number that rises whenever one of the branches changes.
    pub fn changes_to(&self, branches: &[Node]) -> Result<u64> {
        let sql = per_node(
            select!((branch: Int), "SELECT revision FROM click_revisions WHERE branch = {branch}"),
            branches,
        );
        Ok(self.rows(sql, |row| row.int(0))?.iter().sum())
    }

    /// Fails with a conflict unless the branch is still at the revision that was `read`.
    pub fn commit(&self, read: Revision, change: &Change) -> Result<(), WriteError> {
        let runs = change.runs.iter().map(|(node, run)| {
            let bytes = run.index.len() + run.body.len();
            values![node.0, run.oldest.0, bytes, &run.index[..], &run.body[..]]
        });
        let rollups = change.rollups.iter().map(|(subject, kind, start, body)| {
            values![
                subject.link,
                u32::from(subject.generation),
                *kind,
                start.0,
                &body[..]
            ]
        });
        let totals = (change.added_totals.iter())
            .map(|(subject, &clicks)| values![subject.link, u32::from(subject.generation), clicks]);
        let steps = [
            Sql::new(
                "INSERT INTO click_revisions VALUES ($1, $2) ON CONFLICT (branch) DO UPDATE
                 SET revision = CASE WHEN click_revisions.revision + 1 = $2 THEN $2 END",
                values![read.branch.0, read.number + 1],
            ),
            insert!("click_streams", (stream: Int, seen: Blob),
                "ON CONFLICT (stream) DO UPDATE SET seen = excluded.seen").rows(
                change
                    .streams
                    .iter()
                    .map(|(stream, seen)| values![*stream, &seen[..]]),
            ),
            Sql::each(
                "DELETE FROM click_runs WHERE id = $1",
                change.removed_runs.iter().map(|&id| values![id]),
            ),
            insert!("click_runs", (node: Int, oldest: Int, bytes: Int, links: Blob, body: Blob)).rows(
                runs,
            ),
            insert!("click_rollups", (link: Int, generation: Int, kind: Int, start: Int, body: Blob),
                "ON CONFLICT (link, generation, kind, start) DO UPDATE SET body = excluded.body").rows(
                rollups,
            ),
            insert!("click_totals", (link: Int, generation: Int, clicks: Int),
                "ON CONFLICT (link, generation) DO UPDATE SET clicks = click_totals.clicks + excluded.clicks").rows(
                totals,
            ),
        ];
        self.runtime.block_on(self.db.execute(&steps))
    }

    pub fn seen(&self, stream: u64) -> Result<Seen> {
        let sql = Sql::new(
            "SELECT seen FROM click_streams WHERE stream = $1",
            values![stream],
        );
        Ok(self
            .rows(sql, |row| Ok(Seen::decode(row.blob(0)?)?))?
            .pop()
            .unwrap_or_default())
    }

    /// Leaves out the nodes that are empty.
    pub fn sizes(&self, nodes: &[Node]) -> Result<Vec<(Node, Size)>> {
        let sql = select!((node: Int),
            "SELECT node, count(*), CAST(sum(bytes) AS bigint) FROM click_runs WHERE node = {node} GROUP BY node");
        self.rows(per_node(sql, nodes), size)
    }

    /// The same for a range of nodes, in order.
    pub fn sizes_within(&self, first: Node, last: Node) -> Result<Vec<(Node, Size)>> {
        let sql = "SELECT node, count(*), CAST(sum(bytes) AS bigint) FROM click_runs
                   WHERE node BETWEEN $1 AND $2 GROUP BY node ORDER BY node";
        self.rows(Sql::new(sql, values![first.0, last.0]), size)
    }

    pub fn nodes_with_clicks_before(&self, end: Quarter) -> Result<Vec<Node>> {
        let sql = "SELECT DISTINCT node FROM click_runs WHERE oldest < $1 ORDER BY node";
        self.rows(Sql::new(sql, values![end.0]), node)
    }

    /// Hands over each run's id, index and body, as of one moment.
    pub fn runs(
        &self,
        nodes: &[Node],
        mut each: impl FnMut(u64, &[u8], &[u8]) -> Result<(), Malformed> + Send,
    ) -> Result<()> {
        let sql = per_node(
            select!((node: Int), "SELECT id, links, body FROM click_runs WHERE node = {node}"),
            nodes,
        );
        self.read(sql, |row| {
            Ok(each(row.int(0)?, row.blob(1)?, row.blob(2)?)?)
        })
    }

    /// The totals of these links in every generation, and the indexes of these nodes' runs, as of
    /// one moment.
    pub fn totals(
        &self,
        subjects: &[Subject],
        nodes: &[RangeInclusive<Node>],
        mut each_index: impl FnMut(&[u8]) + Send,
    ) -> Result<Vec<(Subject, u64)>> {
        let sql = select!((first: Int, last: Int, first_node: Int, last_node: Int),
            "SELECT link, generation, clicks, NULL FROM click_totals WHERE link BETWEEN {first} AND {last}
             UNION ALL SELECT NULL, NULL, NULL, links FROM click_runs
             WHERE node BETWEEN {first_node} AND {last_node}");
        // Links that were made together have ids in a row, and take one probe of the index.
        let rows = subjects.chunk_by(|a, b| a.link.0 + 1 == b.link.0);
        let links = rows.map(|row| {
            values![
                row[0].link,
                row[row.len() - 1].link,
                Value::Null,
                Value::Null
            ]
        });
        let nodes = nodes
            .iter()
            .map(|nodes| values![Value::Null, Value::Null, nodes.start().0, nodes.end().0]);
        let mut totals = Vec::new();
        self.read(sql.rows(links.chain(nodes)), |row| {
            match row.optional_int(0)? {
                Some(_) => total(row).map(|total| totals.push(total)),
                None => row.blob(3).map(&mut each_index),
            }
        })?;
        Ok(totals)
    }

    /// At least those of `subjects` that have a total, and so may have rollups.
    pub fn with_totals(&self, subjects: &[Subject]) -> Result<Vec<(Subject, u64)>> {
        // Few links have one, so reading all between the ends usually beats a probe for each.
        let sql = "SELECT link, generation, clicks FROM click_totals WHERE link BETWEEN $1 AND $2 LIMIT $3";
        let (links, most) = (subjects.iter().map(|of| of.link), 2 * subjects.len());
        let between = values![links.clone().min(), links.max(), most];
        match self.rows(Sql::new(sql, between), total)? {
            all if all.len() < most => Ok(all),
            _ => self.totals(subjects, &[], |_| {}),
        }
    }

    pub fn largest_totals(&self, most: usize) -> Result<Vec<(Subject, u64)>> {
        let sql = "SELECT link, generation, clicks FROM click_totals WHERE link >= 0
                   ORDER BY clicks DESC LIMIT $1";
        self.rows(Sql::new(sql, values![most]), total)
    }

    pub fn indexes(
        &self,
        nodes: RangeInclusive<Node>,
        mut each: impl FnMut(&[u8]) + Send,
    ) -> Result<()> {
        let sql = "SELECT links FROM click_runs WHERE node BETWEEN $1 AND $2";
        self.read(
            Sql::new(sql, values![nodes.start().0, nodes.end().0]),
            |row| row.blob(0).map(&mut each),
        )
    }

    /// The rows that start within `range`.
    pub fn rollups(
        &self,
        subject: Subject,
        kind: Kind,
        range: Range<Quarter>,
        mut each: impl FnMut(Quarter, &[u8]) -> Result<(), Malformed> + Send,
    ) -> Result<()> {
        self.rollups_of(&[(subject, kind, range)], |_, start, body| {
            each(start, body)
        })
    }

    /// The same for many parts in one query. Each row comes with the place of its part.
    pub fn rollups_of(
        &self,
        parts: &[(Subject, Kind, Range<Quarter>)],
        mut each: impl FnMut(usize, Quarter, &[u8]) -> Result<(), Malformed> + Send,
    ) -> Result<()> {
        let sql = select!((link: Int, generation: Int, kind: Int, from: Int, to: Int, place: Int),
            "SELECT CAST({place} AS bigint), start, body FROM click_rollups
             WHERE link = {link} AND generation = {generation} AND kind = {kind}
                 AND start >= {from} AND start < {to}");
        let parts = parts.iter().enumerate().map(|(place, (of, kind, range))| {
            let generation = u32::from(of.generation);
            values![
                of.link,
                generation,
                *kind,
                range.start.0,
                range.end.0,
                place
            ]
        });
        self.read(sql.rows(parts), |row| {
            let (place, start) = (row.int(0)? as usize, Quarter(row.int(1)? as u32));
            Ok(each(place, start, row.blob(2)?)?)
        })
    }

    /// Removes a few of the rows that start before `end`, and says whether there were any.
    pub fn remove_rollups_before(&self, kind: Kind, end: Quarter) -> Result<bool> {
        let sql = "DELETE FROM click_rollups WHERE (link, generation, kind, start) IN (
                       SELECT link, generation, kind, start FROM click_rollups
                       WHERE kind = $1 AND start < $2 LIMIT 500)
                   RETURNING start";
        Ok(!self.write(Sql::new(sql, values![kind, end.0]))?.is_empty())
    }

    /// Returns the first column of the rows that the statement returns.
    pub(super) fn write(&self, sql: Sql<'_>) -> Result<Vec<u64>> {
        if sql.is_empty() {
            return Ok(Vec::new());
        }
        Ok(self
            .runtime
            .block_on(self.db.returning(&[sql], |row| row.int(0)))?)
    }

    fn read(
        &self,
        sql: Sql<'_>,
        mut each: impl FnMut(&dyn Row) -> Result<()> + Send,
    ) -> Result<()> {
        self.runtime.block_on(self.db.read(sql, &mut each))
    }

    pub(super) fn rows<T: Send>(
        &self,
        sql: Sql<'_>,
        convert: impl Fn(&dyn Row) -> Result<T> + Send + Sync,
    ) -> Result<Vec<T>> {
        self.runtime.block_on(self.db.rows(sql, convert))
    }
}

impl From<Kind> for Value<'_> {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Series => Self::Int(0),
            Kind::Rollup(grain) => grain.quarters().into(),
        }
    }
}

impl From<Malformed> for StoreError {
    fn from(error: Malformed) -> Self {
        Self::new(error)
    }
}

fn per_node<'a>(sql: &'a Batched<1>, nodes: &[Node]) -> Sql<'a> {
    sql.rows(nodes.iter().map(|node| values![node.0]))
}

fn node(row: &dyn Row) -> Result<Node> {
    Ok(Node(row.int(0)? as u32))
}

fn size(row: &dyn Row) -> Result<(Node, Size)> {
    let (runs, bytes) = (row.int(1)?, row.int(2)?);
    Ok((node(row)?, Size { runs, bytes }))
}

fn total(row: &dyn Row) -> Result<(Subject, u64)> {
    Ok((
        Subject {
            link: LinkId(row.int(0)?),
            generation: row.int(1)? as u16,
        },
        row.int(2)?,
    ))
}
