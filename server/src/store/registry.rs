//! Keys, domains and blocked hosts. A write is returned as steps, to commit with its outbox row.

use std::sync::Arc;

use hopwire_core::{Domain, LinkId, Owner};
use jiff::Timestamp;

use super::{Row, Sql, Store, StoreError, insert, values};
use crate::json;
use crate::registry::{Fallbacks, Key, Role, Secret, Site};

impl Store {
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
                secret: Secret(row.blob(5)?.try_into().map_err(StoreError::new)?),
                rate_limit: row.optional_text(6)?.map(String::from),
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
    pub fn add_owner(owner: Owner, name: &str) -> Sql<'_> {
        let sql = "INSERT INTO owners (id, name) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        Sql::new(sql, values![owner, name])
    }

    /// `key.owner` is the number to give its owner, if that name is new.
    pub fn add_key(key: &Key) -> Vec<Sql<'_>> {
        let add =
            "INSERT INTO keys (id, name, owner, role, secret, rate_limit, created_at, expires_at)
                   VALUES ($1, $2, (SELECT id FROM owners WHERE name = $3), $4, $5, $6, $7, $8)";
        let (role, rate) = (json::to_string(&key.role), key.rate_limit.as_deref());
        vec![
            Self::add_owner(key.owner, &key.owner_name),
            Sql::new(
                add,
                values![
                    key.id,
                    &*key.name,
                    &*key.owner_name,
                    role,
                    &key.secret.0[..],
                    rate,
                    key.created_at,
                    key.expires_at
                ],
            ),
        ]
    }

    /// A conflict if the key has been rotated or revoked since it was read, as the CASE gives NULL.
    pub fn rotate_key<'a>(key: &'a Key, secret: &'a Secret) -> Vec<Sql<'a>> {
        let sql = "UPDATE keys SET secret = $3, role = CASE WHEN secret = $2 AND revoked_at IS NULL THEN role END
                   WHERE id = $1";
        vec![Sql::new(
            sql,
            values![key.id, &key.secret.0[..], &secret.0[..]],
        )]
    }

    pub fn revoke_key(id: u32, now: Timestamp) -> Vec<Sql<'static>> {
        vec![Sql::new(
            "UPDATE keys SET revoked_at = $2 WHERE id = $1 AND revoked_at IS NULL",
            values![id, now],
        )]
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
    pub fn add_domain(site: &Site) -> Vec<Sql<'_>> {
        let sql = "INSERT INTO domains (id, host, is_removed, home_url, not_found_url, expired_url) VALUES ($1, $2, 0, $3, $4, $5)
                   ON CONFLICT (host) DO UPDATE SET home_url = $3, not_found_url = $4, expired_url = $5,
                   is_removed = CASE WHEN domains.is_removed = 1 THEN 0 END";
        let [home, not_found, expired] = [
            &site.fallbacks.home_url,
            &site.fallbacks.not_found_url,
            &site.fallbacks.expired_url,
        ]
        .map(Option::as_deref);
        vec![Sql::new(
            sql,
            values![site.domain, &*site.host, home, not_found, expired],
        )]
    }

    /// Sets the home, not-found and expired URLs that are given, and leaves the others.
    pub fn edit_domain(domain: Domain, urls: &[Option<Option<String>>; 3]) -> Vec<Sql<'_>> {
        let statements = [
            "UPDATE domains SET home_url = $2 WHERE id = $1",
            "UPDATE domains SET not_found_url = $2 WHERE id = $1",
            "UPDATE domains SET expired_url = $2 WHERE id = $1",
        ];
        let steps = statements.into_iter().zip(urls);
        steps
            .map(|(sql, url)| {
                Sql::each(sql, url.as_ref().map(|url| values![domain, url.as_deref()]))
            })
            .collect()
    }

    /// A conflict if a URL that is given is by now neither what its author saw nor what they ask for.
    pub fn expect_fallbacks<'a>(
        domain: Domain,
        urls: &'a [Option<Option<String>>; 3],
        seen: [&'a str; 3],
    ) -> Vec<Sql<'a>> {
        let statements = [
            "UPDATE domains SET is_removed = CASE WHEN coalesce(home_url, '') IN ($2, $3) THEN is_removed END WHERE id = $1",
            "UPDATE domains SET is_removed = CASE WHEN coalesce(not_found_url, '') IN ($2, $3) THEN is_removed END WHERE id = $1",
            "UPDATE domains SET is_removed = CASE WHEN coalesce(expired_url, '') IN ($2, $3) THEN is_removed END WHERE id = $1",
        ];
        let steps = statements.into_iter().zip(urls).zip(seen);
        steps
            .map(|((sql, url), seen)| {
                let asked = url.as_ref().map(|url| url.as_deref().unwrap_or_default());
                Sql::each(sql, asked.map(|asked| values![domain, seen, asked]))
            })
            .collect()
    }

    /// A conflict while the domain has a link that is not deleted.
    pub fn remove_domain(domain: Domain) -> Vec<Sql<'static>> {
        let sql = "UPDATE domains SET is_removed =
                   CASE WHEN NOT EXISTS (SELECT 1 FROM links WHERE links.id BETWEEN $2 AND $3 AND is_deleted = 0) THEN 1 END
                   WHERE id = $1";
        let ids = LinkId::all_of(domain);
        vec![Sql::new(sql, values![domain, *ids.start(), *ids.end()])]
    }

    pub async fn blocked_hosts(&self) -> Result<Vec<String>, StoreError> {
        self.db
            .rows(Sql::new("SELECT host FROM blocked_hosts", []), |row| {
                Ok(row.text(0)?.into())
            })
            .await
    }

    /// Each host after `after`, with why and when it was blocked.
    pub async fn list_blocked_hosts(
        &self,
        after: &str,
        limit: usize,
    ) -> Result<Vec<(String, Option<String>, Timestamp)>, StoreError> {
        let sql = "SELECT host, reason, created_at FROM blocked_hosts WHERE host > $1 ORDER BY host LIMIT $2";
        let convert = |row: &dyn Row| {
            Ok((
                row.text(0)?.into(),
                row.optional_text(1)?.map(String::from),
                row.time(2)?,
            ))
        };
        self.db
            .rows(Sql::new(sql, values![after, limit]), convert)
            .await
    }

    /// A host that is listed already takes the reason, if one is given.
    pub fn block_hosts<'a>(
        hosts: &'a [String],
        reason: Option<&'a str>,
        now: Timestamp,
    ) -> Vec<Sql<'a>> {
        let sql = insert!("blocked_hosts", (host: Text, reason: Text, created_at: Int),
            "ON CONFLICT (host) DO UPDATE SET reason = excluded.reason WHERE excluded.reason IS NOT NULL");
        vec![sql.rows(hosts.iter().map(|host| values![host.as_str(), reason, now]))]
    }

    pub fn unblock_host(host: &str) -> Vec<Sql<'_>> {
        vec![Sql::new(
            "DELETE FROM blocked_hosts WHERE host = $1",
            values![host],
        )]
    }
}
