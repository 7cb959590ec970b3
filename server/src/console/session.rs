//! Sessions. The cookie is random, and the store has only hashes of it.

use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderValue, StatusCode};
use jiff::{SignedDuration, Timestamp};
use sha2::Sha256;

use super::cookie;
use crate::node::Node;
use crate::problem::Problem;
use crate::registry::{Caller, Secret};

pub(super) const COOKIE: &str = "hopwire_session";
const LIFE: SignedDuration = SignedDuration::from_hours(7 * 24);
const COOKIE_BYTES: usize = 32;

/// The value of a session's cookie. The session itself may have ended.
#[derive(Clone, Copy)]
pub(super) struct Session([u8; COOKIE_BYTES]);

impl Session {
    pub fn in_cookies(cookies: &[u8]) -> Option<Self> {
        let bytes = hex::decode(cookie::get(cookies, COOKIE)?).ok()?;
        bytes.try_into().ok().map(Self)
    }

    /// Returns the cookie to set.
    pub async fn start(
        node: &Node,
        caller: Caller,
        secret: Secret,
        is_secure: bool,
    ) -> Result<HeaderValue, Problem> {
        let session = Self(crate::random());
        let (seal, end) = (session.seal(node, secret), Timestamp::now() + LIFE);
        node.store
            .add_session(session.token(), caller.key, seal, end)
            .await?;
        let value = hex::encode(session.0);
        Ok(cookie::set(COOKIE, &value, LIFE.as_secs(), is_secure))
    }

    pub async fn end(self, node: &Node) -> Result<(), Problem> {
        // Anyone can send a cookie, and a made-up one is not worth a write.
        if self.key(node).await?.is_some() {
            node.store.delete_session(self.token()).await?;
        }
        Ok(())
    }

    /// The key that started it, even if that has been rotated since.
    pub async fn key(self, node: &Node) -> Result<Option<u32>, Problem> {
        Ok(node.store.session(self.token()).await?.map(|(key, _)| key))
    }

    /// None if it has ended. An error means only that the store could not tell.
    pub async fn caller(self, node: &Node) -> Result<Option<Caller>, Problem> {
        let Some((key, seal)) = node.store.session(self.token()).await? else {
            return Ok(None);
        };
        let find = || {
            let keys = &node.registry.now().keys;
            let is_sealed = |&secret: &Secret| self.seal(node, secret) == seal;
            keys.check_secret(keys.secret_of(key).filter(is_sealed)?)
                .ok()
        };
        match find() {
            // Another node may have made or rotated the key a moment ago.
            None => node.catch_up().await.map(|()| find()),
            found => Ok(found),
        }
    }

    /// A hash that takes both the cookie and the installation's secret to work out. So neither the
    /// user nor someone with a backup can.
    pub fn sign(self, node: &Node, purpose: &str, data: &[u8]) -> [u8; 32] {
        let halves = [b"console session1", b"console session2"]
            .map(|half| node.store.secret.derive(half).to_le_bytes());
        Hmac::<Sha256>::new_from_slice(halves.as_flattened())
            .expect("it takes a key of any length")
            .chain_update(self.0)
            .chain_update(purpose)
            .chain_update([0])
            .chain_update(data)
            .finalize()
            .into_bytes()
            .into()
    }

    fn token(self) -> Secret {
        Secret::of(&self.0)
    }

    /// Ties the session to one secret of its key.
    fn seal(self, node: &Node, secret: Secret) -> Secret {
        Secret(self.sign(node, "seal", &secret.0))
    }
}

/// Whose session is in a `Cookie` header. A worker may call it.
pub async fn check(node: &'static Node, cookies: &[u8]) -> Result<Caller, Problem> {
    let caller = match Session::in_cookies(cookies) {
        Some(session) => node.tasks.run(session.caller(node)).await?,
        None => None,
    };
    caller.ok_or_else(|| {
        Problem::new(
            StatusCode::UNAUTHORIZED,
            "your session has ended; sign in again in another tab, then reload this one",
        )
    })
}
