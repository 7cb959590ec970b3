//! The sessions of the console.

use hopwire_core::registry::KeyHash;
use jiff::Timestamp;

use super::{Row, Sql, Store, StoreError, values};

/// Enough for a team that shares one key. With the limit on keys, it bounds the table.
const MOST_SESSIONS_A_KEY: usize = 100;
/// Each sign-in adds one row, so this soon clears any backlog, and never takes long.
const EXPIRED_AT_ONCE: usize = 1_000;

pub struct StoredSession {
    /// The key that started it.
    pub key: u32,
    /// Ties it to one secret of that key.
    pub seal: KeyHash,
}

impl Store {
    /// Also deletes expired sessions, and the key's oldest if it has too many.
    pub async fn add_session(
        &self,
        token: KeyHash,
        key: u32,
        seal: KeyHash,
        expires_at: Timestamp,
    ) -> Result<(), StoreError> {
        let skip_locked = self.db.dialect().skip_locked;
        let trim = format!(
            "DELETE FROM sessions WHERE token IN
             (SELECT token FROM sessions WHERE expires_at <= $1 LIMIT $2 {skip_locked})"
        );
        let make_room = format!(
            "DELETE FROM sessions WHERE token IN
             (SELECT token FROM sessions WHERE key = $1 AND expires_at <=
                  (SELECT expires_at FROM sessions WHERE key = $1
                   ORDER BY expires_at DESC LIMIT 1 OFFSET $2)
              {skip_locked})"
        );
        let add = "INSERT INTO sessions (token, key, seal, expires_at) VALUES ($1, $2, $3, $4)";
        let steps = [
            Sql::new(&trim, values![Timestamp::now(), EXPIRED_AT_ONCE]),
            Sql::new(&make_room, values![key, MOST_SESSIONS_A_KEY - 1]),
            Sql::new(add, values![&token.0[..], key, &seal.0[..], expires_at]),
        ];
        Ok(self.db.execute(&steps).await?)
    }

    /// None if it has expired.
    pub async fn session(&self, token: KeyHash) -> Result<Option<StoredSession>, StoreError> {
        let sql = "SELECT key, seal FROM sessions WHERE token = $1 AND expires_at > $2";
        let convert = |row: &dyn Row| {
            let seal = KeyHash(row.blob(1)?.try_into().map_err(StoreError::new)?);
            Ok(StoredSession {
                key: row.int(0)? as u32,
                seal,
            })
        };
        let sql = Sql::new(sql, values![&token.0[..], Timestamp::now()]);
        Ok(self.db.rows(sql, convert).await?.pop())
    }

    pub async fn delete_session(&self, token: KeyHash) -> Result<(), StoreError> {
        let sql = "DELETE FROM sessions WHERE token = $1";
        let steps = [Sql::new(sql, values![&token.0[..]])];
        Ok(self.db.execute(&steps).await?)
    }
}
