//! The `Idempotency-Key` of a create, and the hash by which its receipt knows the request again.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use crate::node::Node;
use crate::passwords;
use crate::problem::Problem;
use crate::registry::Caller;
use crate::store::ReceiptKey;
use crate::write::Idempotency;

const MOST_KEY_BYTES: usize = 255;

/// A request that has an `Idempotency-Key`.
#[derive(Clone, Copy)]
pub struct Repeatable<'a> {
    pub key: &'a [u8],
    pub body: &'a [u8],
}

impl Repeatable<'_> {
    /// What the link at each place in the request is remembered by.
    pub async fn receipts(
        self,
        node: &Node,
        caller: Caller,
        has_password: bool,
    ) -> Result<impl Fn(usize) -> Idempotency + use<>, Problem> {
        let is_printable = |key: &&str| key.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        let key = str::from_utf8(self.key).ok().filter(is_printable);
        let key = key.filter(|key| (1..=MOST_KEY_BYTES).contains(&key.len()));
        let Some(key) = key.map(Arc::<str>::from) else {
            let fix = format!("must be 1 to {MOST_KEY_BYTES} printable ASCII characters");
            return Err(Problem::bad_field("Idempotency-Key", fix));
        };
        let mut request = xxh3_64(self.body);
        // The rest of the body is in the store, so a quick hash would test guesses at the password.
        if has_password {
            let salt = [
                node.store.secret.derive(b"salt of receipts"),
                xxh3_64(self.key),
            ];
            // Boxed, or every create would carry the room for it.
            request = Box::pin(passwords::stretch(&node.tasks, request, salt)).await?;
        }
        let key = ReceiptKey {
            owner: caller.owner,
            key,
        };
        Ok(move |item| Idempotency {
            key: key.clone(),
            item: item as u32,
            request,
        })
    }
}
