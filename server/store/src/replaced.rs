//! What a restore takes over from the data that it replaces: how far that had come, and what it
//! had shut out. That data is neither migrated nor changed.

use std::path::Path;

use rusqlite::Connection;

use super::snapshot::read_only;
use crate::{Counters, Sql, Store, values};

pub struct Replaced(Connection);

/// How many of each the backup lacked.
pub struct Kept {
    /// Revoked or rotated.
    pub keys: usize,
    pub blocked_hosts: usize,
}

impl Replaced {
    /// Fails if the file is of another installation.
    pub fn open(path: &Path, installation: &str) -> rusqlite::Result<Self> {
        let database = read_only(path)?;
        database.query_row(
            "SELECT 1 FROM installation WHERE name = ?1",
            [installation],
            |_| Ok(()),
        )?;
        Ok(Self(database))
    }

    fn rows<T, All: FromIterator<T>>(
        &self,
        sql: &str,
        convert: impl Fn(&rusqlite::Row<'_>) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<All> {
        self.0.prepare(sql)?.query_map([], convert)?.collect()
    }

    pub fn counters(&self) -> rusqlite::Result<Counters> {
        let number = |sql| self.0.query_row(sql, [], |row| row.get::<_, i64>(0));
        let sequence = |row: &rusqlite::Row<'_>| Ok((row.get(0)?, row.get::<_, i64>(1)? as u64));
        Ok(Counters {
            head: number("SELECT head FROM feed")? as u64,
            generated: number("SELECT coalesce(sum(generated), 0) FROM pools")? as u64,
            sequences: self.rows("SELECT name, next FROM sequences", sequence)?,
        })
    }

    /// Repeats its revocations, rotations and blocks in an earlier `store`.
    pub async fn repeat_in(&self, store: &Store) -> anyhow::Result<Kept> {
        // A key is known by its time too, since an earlier restore may have given its number again.
        let keys: Vec<(i64, i64, Vec<u8>, Option<i64>)> = self.rows(
            "SELECT id, created_at, secret, revoked_at FROM keys",
            |row| row.try_into(),
        )?;
        let hosts: Vec<(String, Option<String>, i64)> = self.rows(
            "SELECT host, reason, created_at FROM blocked_hosts",
            |row| row.try_into(),
        )?;
        let keys = Sql::each(
            "UPDATE keys SET secret = $3, revoked_at = $4
             WHERE id = $1 AND created_at = $2 AND revoked_at IS NULL AND (secret <> $3 OR $4 IS NOT NULL)
             RETURNING id",
            keys.iter().map(|(id, made, secret, revoked)| values![*id, *made, &secret[..], *revoked]),
        );
        let hosts = Sql::each(
            "INSERT INTO blocked_hosts (host, reason, created_at) VALUES ($1, $2, $3)
             ON CONFLICT DO NOTHING RETURNING host",
            hosts
                .iter()
                .map(|(host, reason, at)| values![host.as_str(), reason.as_deref(), *at]),
        );
        Ok(Kept {
            keys: store.db.returning(&[keys], |_| Ok(())).await?.len(),
            blocked_hosts: store.db.returning(&[hosts], |_| Ok(())).await?.len(),
        })
    }
}
