//! Keys, domains and blocked hosts. A change commits with an outbox row that names its table.

use std::sync::Arc;

use hopwire_base::json;
use hopwire_core::feed::{Change, Table};
use hopwire_core::registry::{Fallbacks, Key, KeyHash, Site};
use hopwire_core::{Domain, LinkId, Owner, Role};
use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Row, Sql, Store, StoreError, insert, values};
use crate::WriteError;

/// A change that a constraint refuses is a [`WriteError::Conflict`].
type Changed = Result<(), WriteError>;

#[derive(Serialize, ToSchema)]
pub struct BlockedHost {
    pub host: String,
    pub reason: Option<String>,
    pub created_at: Timestamp,
}

fn new_owner(owner: Owner, name: &str) -> Sql<'_> {
    let sql = "INSERT INTO owners (id, name) VALUES ($1, $2) ON CONFLICT DO NOTHING";
    Sql::new(sql, values![owner, name])
}

impl Store {
    async fn change(&self, table: Table, steps: impl Into<Vec<Sql<'_>>>) -> Changed {
        let changes = Change::encode_all(&[Change::Table(table)]);
        self.commit_steps(steps.into(), &changes).await.map(drop)
    }
    pub async fn keys(&self) -> Result<Vec<Key>, StoreError> {
        let sql = "SELECT keys.id, keys.name, owner, owners.name, role, secret, rate_limit, created_at, expires_at, revoked_at
                   FROM keys JOIN owners ON owners.id = owner ORDER BY keys.id";
        let convert = |row: &dyn Row| {
            Ok(Key {
                id: row.int(0)? as u32,
                name: row.text(1)?.into(),
                owner: Owner(row.int(2)? as u32),
                owner_name: row.text(3)?.into(),
                role: serde_json::from_str::<Role>(row.text(4)?).map_err(StoreError::new)?,
                secret: KeyHash(row.blob(5)?.try_into().map_err(StoreError::new)?),
                rate_limit: row.optional_text(6)?.map(String::from),
                rate: row
                    .optional_text(6)?
                    .and_then(|rate| hopwire_base::values::rate(rate).ok()),
                created_at: row.time(7)?,
                expires_at: row.optional_time(8)?,
                revoked_at: row.optional_time(9)?,
            })
        };
        self.db.rows(Sql::new(sql, []), convert).await
    }

    pub async fn owners(&self) -> Result<Vec<(Owner, Arc<str>)>, StoreError> {
        let convert = |row: &dyn Row| Ok((Owner(row.int(0)? as u32), row.text(1)?.into()));
        let sql = "SELECT id, name FROM owners";
        self.db.rows(Sql::new(sql, []), convert).await
    }

    /// An owner that has this name already keeps its number.
    pub async fn add_owner(&self, owner: Owner, name: &str) -> Changed {
        self.change(Table::Keys, [new_owner(owner, name)]).await
    }

    /// `key.owner` is the number to give its owner, if that name is new.
    pub async fn add_key(&self, key: &Key) -> Changed {
        let add =
            "INSERT INTO keys (id, name, owner, role, secret, rate_limit, created_at, expires_at)
                   VALUES ($1, $2, (SELECT id FROM owners WHERE name = $3), $4, $5, $6, $7, $8)";
        let (role, rate) = (json::to_string(&key.role), key.rate_limit.as_deref());
        let (name, owner, secret) = (&*key.name, &*key.owner_name, &key.secret.0[..]);
        let values = values![
            key.id,
            name,
            owner,
            role,
            secret,
            rate,
            key.created_at,
            key.expires_at
        ];
        self.change(
            Table::Keys,
            [new_owner(key.owner, owner), Sql::new(add, values)],
        )
        .await
    }

    /// A conflict if the key has been rotated or revoked since it was read, as the CASE gives NULL.
    pub async fn rotate_key(&self, key: &Key, secret: KeyHash) -> Changed {
        let sql = "UPDATE keys SET secret = $3, role = CASE WHEN secret = $2 AND revoked_at IS NULL THEN role END
                   WHERE id = $1";
        let values = values![key.id, &key.secret.0[..], &secret.0[..]];
        self.change(Table::Keys, [Sql::new(sql, values)]).await
    }

    pub async fn revoke_key(&self, id: u32, now: Timestamp) -> Changed {
        let sql = "UPDATE keys SET revoked_at = $2 WHERE id = $1 AND revoked_at IS NULL";
        self.change(Table::Keys, [Sql::new(sql, values![id, now])])
            .await
    }

    pub async fn domains(&self) -> Result<Vec<Site>, StoreError> {
        let convert = |row: &dyn Row| {
            let text = |column| row.optional_text(column).map(|text| text.map(String::from));
            Ok(Site {
                domain: Domain(row.int(0)? as u16),
                host: row.text(1)?.into(),
                is_removed: row.flag(2)?,
                fallbacks: Fallbacks {
                    home_url: text(3)?,
                    not_found_url: text(4)?,
                    expired_url: text(5)?,
                },
            })
        };
        let sql = "SELECT id, host, is_removed, home_url, not_found_url, expired_url FROM domains ORDER BY id";
        self.db.rows(Sql::new(sql, []), convert).await
    }

    /// A host that was removed gets its old number back. One that is in use is a conflict, since
    /// the CASE gives NULL.
    pub async fn add_domain(&self, site: &Site) -> Changed {
        let sql = "INSERT INTO domains (id, host, is_removed, home_url, not_found_url, expired_url) VALUES ($1, $2, 0, $3, $4, $5)
                   ON CONFLICT (host) DO UPDATE SET home_url = $3, not_found_url = $4, expired_url = $5,
                   is_removed = CASE WHEN domains.is_removed = 1 THEN 0 END";
        let [home, not_found, expired] = site.fallbacks.urls();
        let values = values![site.domain, &*site.host, home, not_found, expired];
        self.change(Table::Domains, [Sql::new(sql, values)]).await
    }

    /// Sets the fall-backs that are given, and leaves the others. With `seen`, it is a conflict if one
    /// of them is by now neither what its author saw nor what they ask for.
    pub async fn edit_domain(
        &self,
        domain: Domain,
        urls: &[Option<Option<String>>; 3],
        seen: Option<[&str; 3]>,
    ) -> Changed {
        let statements = Fallbacks::NAMES.map(|column| {
format!(
                "UPDATE domains SET {column} = CAST($2 AS TEXT),
                     is_removed = CASE WHEN $3 = CAST(0 AS BIGINT) OR coalesce({column}, '') IN ($4, coalesce(CAST($2 AS TEXT), '')) THEN is_removed END
                 WHERE id = $1"
)
});
        let steps = (0..statements.len()).filter_map(|place| {
            let url = urls[place].as_ref()?.as_deref();
            let seen = seen.map(|seen| seen[place]);
            let values = values![domain, url, seen.is_some(), seen.unwrap_or_default()];
            Some(Sql::new(&statements[place], values))
        });
        self.change(Table::Domains, Vec::from_iter(steps)).await
    }

    /// A conflict while the domain has a link that is not deleted.
    pub async fn remove_domain(&self, domain: Domain) -> Changed {
        let sql = "UPDATE domains SET is_removed =
                   CASE WHEN NOT EXISTS (SELECT 1 FROM links WHERE links.id BETWEEN $2 AND $3 AND is_deleted = 0) THEN 1 END
                   WHERE id = $1";
        let ids = LinkId::all_of(domain);
        let values = values![domain, *ids.start(), *ids.end()];
        self.change(Table::Domains, [Sql::new(sql, values)]).await
    }

    pub async fn blocked_hosts(&self) -> Result<Vec<String>, StoreError> {
        self.db
            .rows(Sql::new("SELECT host FROM blocked_hosts", []), |row| {
                Ok(row.text(0)?.into())
            })
            .await
    }

    /// The hosts after `after`, by name.
    pub async fn list_blocked_hosts(
        &self,
        after: &str,
        limit: usize,
    ) -> Result<Vec<BlockedHost>, StoreError> {
        let sql = "SELECT host, reason, created_at FROM blocked_hosts WHERE host > $1 ORDER BY host LIMIT $2";
        let convert = |row: &dyn Row| {
            Ok(BlockedHost {
                host: row.text(0)?.into(),
                reason: row.optional_text(1)?.map(String::from),
                created_at: row.time(2)?,
            })
        };
        self.db
            .rows(Sql::new(sql, values![after, limit]), convert)
            .await
    }

    /// A host that is listed already takes the reason, if one is given.
    pub async fn block_hosts(
        &self,
        hosts: &[String],
        reason: Option<&str>,
        now: Timestamp,
    ) -> Changed {
        let sql = insert!("blocked_hosts", (host: Text, reason: Text, created_at: Int),
            "ON CONFLICT (host) DO UPDATE SET reason = excluded.reason WHERE excluded.reason IS NOT NULL");
        let rows = hosts.iter().map(|host| values![host.as_str(), reason, now]);
        self.change(Table::BlockedHosts, [sql.rows(rows)]).await
    }

    pub async fn unblock_host(&self, host: &str) -> Changed {
        let sql = Sql::new("DELETE FROM blocked_hosts WHERE host = $1", values![host]);
        self.change(Table::BlockedHosts, [sql]).await
    }
}
