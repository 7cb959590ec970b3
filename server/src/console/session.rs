//! Sessions. Nothing is stored: a cookie names a key and an end, and is signed together with the
//! key's hash. So it works on every node, and stops when the key is rotated, revoked or expires.

use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderValue, StatusCode};
use jiff::Timestamp;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode, utf8_percent_encode};
use sha2::Sha256;

use crate::node::Node;
use crate::problem::Problem;
use crate::registry::{Caller, Secret};

pub(super) const COOKIE: &str = "hopwire_session";
const LIFE_SECONDS: i64 = 7 * 24 * 3_600;

fn signature(node: &Node, key: u32, end: i64, secret: Secret) -> Hmac<Sha256> {
    let halves = [b"console session1", b"console session2"]
        .map(|purpose| node.store.secret.derive(purpose).to_le_bytes());
    Hmac::<Sha256>::new_from_slice(halves.as_flattened())
        .expect("it takes a key of any length")
        .chain_update(key.to_le_bytes())
        .chain_update(end.to_le_bytes())
        .chain_update(secret.0)
}

pub(super) fn start(node: &Node, caller: Caller, secret: Secret, is_secure: bool) -> HeaderValue {
    let (key, end) = (caller.key, Timestamp::now().as_second() + LIFE_SECONDS);
    let signature = hex::encode(signature(node, key, end, secret).finalize().into_bytes());
    cookie(
        COOKIE,
        &format!("{key}x{end}x{signature}"),
        LIFE_SECONDS,
        is_secure,
    )
}

/// Whose session is in a `Cookie` header.
pub async fn check(node: &'static Node, cookies: &[u8]) -> Result<Caller, Problem> {
    let keys = node.registry.now().keys.clone();
    let find = || {
        let value = cookie_in(cookies, COOKIE)?;
        let mut parts = value.splitn(3, 'x');
        let (key, end) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        let (secret, claimed) = (keys.secret_of(key)?, hex::decode(parts.next()?).ok()?);
        signature(node, key, end, secret)
            .verify_slice(&claimed)
            .ok()?;
        keys.check_secret(secret)
            .ok()
            .filter(|_| Timestamp::now().as_second() < end)
    };
    find().ok_or_else(|| {
        Problem::new(
            StatusCode::UNAUTHORIZED,
            "your session has ended; sign in again",
        )
    })
}

pub(super) fn cookie(name: &str, value: &str, seconds: i64, is_secure: bool) -> HeaderValue {
    let (value, secure) = (
        utf8_percent_encode(value, NON_ALPHANUMERIC),
        if is_secure { "; Secure" } else { "" },
    );
    format!("{name}={value}; Path=/admin; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}")
        .try_into()
        .expect("it is escaped")
}

pub(super) fn cookie_in(cookies: &[u8], name: &str) -> Option<String> {
    let mut pairs = cookies.split(|&byte| byte == b';').map(<[u8]>::trim_ascii);
    let value = pairs.find_map(|pair| pair.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
    Some(percent_decode(value).decode_utf8_lossy().into())
}
