//! The console's sessions. The cookie is random, and the store has only hashes of it.

use std::net::IpAddr;

use hmac::{Hmac, KeyInit, Mac};
use hopwire_base::random;
use hopwire_core::registry::KeyHash;
use hopwire_core::{Caller, ErrorKind, Result};
use hopwire_store::Store;
use jiff::{SignedDuration, Timestamp};
use sha2::Sha256;

use crate::AccessService;
use crate::keys::NewSecret;
use crate::links::LinkName;

pub struct SessionService {
    pub(crate) store: &'static Store,
    pub(crate) access: AccessService,
}

/// What a cookie stands for. The session itself may have ended.
#[derive(Clone, Copy)]
pub struct Session {
    cookie: [u8; 32],
    /// From the installation's secret.
    signing_key: [[u8; 8]; 2],
}

impl SessionService {
    pub fn of_cookie(&self, text: &str) -> Option<Session> {
        Some(self.with_cookie(hex::decode(text).ok()?.try_into().ok()?))
    }

    /// Trades a key for a session, and ends the `old` one, whose cookie the browser is about to forget.
    pub async fn sign_in(
        &self,
        client: IpAddr,
        key: &str,
        old: Option<Session>,
    ) -> Result<Session> {
        let caller = self.check_key(client, key).await?;
        self.sign_out(old).await?;
        let session = self.with_cookie(random());
        let seal = session.seal(KeyHash::of(key.as_bytes()));
        let end = Timestamp::now() + Session::LIFE;
        self.store
            .add_session(session.token(), caller.key, seal, end)
            .await?;
        Ok(session)
    }

    pub async fn sign_out(&self, session: Option<Session>) -> Result<()> {
        // Anyone can send a cookie, and a made-up one is not worth a write.
        if let Some(session) = session
            && self.key_of(session).await?.is_some()
        {
            self.store.delete_session(session.token()).await?;
        }
        Ok(())
    }

    /// For what a stolen cookie must not be enough for: the caller has to give their key again.
    pub async fn confirm(&self, caller: &Caller, client: IpAddr, key: &str) -> Result<()> {
        let fix = "this is not the key that you signed in with";
        (self.check_key(client, key).await?.key == caller.key)
            .ok_or_else(|| ErrorKind::Forbidden.because(fix).in_field("key"))
    }

    /// The key that started it, even if that has been rotated since.
    pub async fn key_of(&self, session: Session) -> Result<Option<u32>> {
        Ok(self
            .store
            .session(session.token())
            .await?
            .map(|stored| stored.key))
    }

    /// None if it has ended. An error means only that the store could not tell.
    pub async fn caller_of(&self, session: Session) -> Result<Option<Caller>> {
        let Some(stored) = self.store.session(session.token()).await? else {
            return Ok(None);
        };
        let find = || {
            let keys = &self.access.registry.now().keys;
            let secret = keys
                .secret_of(stored.key)
                .filter(|&secret| session.seal(secret) == stored.seal);
            keys.check_hash(secret?, Timestamp::now).ok()
        };
        match find() {
            // Another node may have made or rotated the key a moment ago.
            None => self
                .access
                .feed
                .catch_up_with_others()
                .await
                .map(|()| find()),
            found => Ok(found),
        }
    }

    fn with_cookie(&self, cookie: [u8; 32]) -> Session {
        let half = |purpose| self.store.secret.derive(purpose).to_le_bytes();
        Session {
            cookie,
            signing_key: [b"console session1", b"console session2"].map(half),
        }
    }

    async fn check_key(&self, client: IpAddr, key: &str) -> Result<Caller> {
        let guess = self.access.rate_limits.sign_in(client);
        guess.admit()?;
        self.access
            .admit(Some(key.as_bytes()))
            .await
            .map_err(|error| match error.kind {
                ErrorKind::Unidentified => {
                    guess.was_wrong();
                    ErrorKind::Forbidden.because(error.message).in_field("key")
                }
                _ => error,
            })
    }
}

impl Session {
    pub const LIFE: SignedDuration = SignedDuration::from_hours(7 * 24);

    pub fn cookie(self) -> String {
        hex::encode(self.cookie)
    }

    /// Shows that this session's own request was given the link.
    pub fn proof(self, name: LinkName<'_>) -> String {
        let name = format!("{}/{}", name.domain.unwrap_or_default(), name.code);
        hex::encode(&self.sign("made", name.as_bytes())[..16])
    }

    /// The same for the same `form`, which must have something random in it. So a form that is sent
    /// again finds the key that it made and can show it, though no secret is stored.
    pub fn secret_for(self, form: &str) -> NewSecret {
        let hash = self.sign("new key", form.as_bytes());
        NewSecret(KeyHash::spell(std::array::from_fn(|place| hash[place])))
    }

    /// An idempotency key that tells nothing of the `form`, which may hold a password.
    pub fn idempotency_key_for(self, form: &str) -> String {
        hex::encode(self.sign("new link", form.as_bytes()))
    }

    /// A hash that takes both the cookie and the installation's secret to work out. So neither the
    /// user nor someone with a backup can.
    fn sign(self, purpose: &str, data: &[u8]) -> [u8; 32] {
        Hmac::<Sha256>::new_from_slice(self.signing_key.as_flattened())
            .expect("it takes a key of any length")
            .chain_update(self.cookie)
            .chain_update(purpose)
            .chain_update([0])
            .chain_update(data)
            .finalize()
            .into_bytes()
            .into()
    }

    fn token(self) -> KeyHash {
        KeyHash::of(&self.cookie)
    }

    /// Ties the session to one secret of its key.
    fn seal(self, secret: KeyHash) -> KeyHash {
        KeyHash(self.sign("seal", &secret.0))
    }
}
