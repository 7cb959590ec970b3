//! The `Idempotency-Key` of a create, and the hash by which its receipt knows the request again.

use std::sync::Arc;

use hopwire_core::write::{Idempotency, ReceiptKey};
use hopwire_core::{Caller, Error, Result};
use hopwire_engine::passwords;
use xxhash_rust::xxh3::xxh3_64;

use super::LinkService;

const MOST_KEY_BYTES: usize = 255;

/// A request that has an `Idempotency-Key`.
#[derive(Clone, Copy)]
pub struct Repeatable<'a> {
    pub key: &'a [u8],
    /// Empty if the key itself stands for all of the request.
    pub body: &'a [u8],
}

impl LinkService {
    /// What the first link of the request is remembered by.
    pub(super) async fn idempotency(
        &self,
        caller: &Caller,
        given: Repeatable<'_>,
        has_password: bool,
    ) -> Result<Idempotency> {
        let is_printable = |key: &&str| key.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        let key = str::from_utf8(given.key).ok().filter(is_printable);
        let key = key.filter(|key| (1..=MOST_KEY_BYTES).contains(&key.len()));
        let Some(key) = key.map(Arc::<str>::from) else {
            let fix = format!("must be 1 to {MOST_KEY_BYTES} printable ASCII characters");
            return Err(Error::invalid("Idempotency-Key", fix));
        };
        let mut request = xxh3_64(given.body);
        // The rest of the body is in the store, so a quick hash would test guesses at the password.
        if has_password && !given.body.is_empty() {
            let salt = [
                self.store.secret.derive(b"salt of receipts"),
                xxh3_64(given.key),
            ];
            // Boxed, or every create would carry the room for it.
            request = Box::pin(passwords::stretch(self.tasks, request, salt)).await?;
        }
        let key = ReceiptKey {
            owner: caller.owner,
            key,
        };
        Ok(Idempotency {
            key,
            item: 0,
            request,
        })
    }
}
