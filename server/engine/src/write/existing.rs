//! Reads what the store holds that bears on a batch. For plain creates of new URLs, that is nothing.

use hopwire_core::write::{Existing, Source, Write};
use hopwire_store::StoreError;

use super::WriterParts;
use super::reuse::Candidate;

/// Unless it `checks_every_code`, it takes a code for free when the pool or the filter says so. If
/// that was wrong, the commit meets a constraint, and the batch is read again with every check.
pub(super) async fn read(
    parts: &WriterParts,
    writes: &[Write],
    checks_every_code: bool,
) -> Result<Existing, StoreError> {
    let WriterParts {
        store,
        memory,
        reuse,
        ..
    } = parts;
    let (mut keys, mut ids, mut prints, mut receipt_keys) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for write in writes {
        let create = match write {
            Write::Create(create) => create,
            Write::Edit { key, .. } => {
                keys.push(key);
                continue;
            }
        };
        let (key, is_drawn) = (&create.key, matches!(create.source, Source::Pool { .. }));
        if checks_every_code || !is_drawn && memory.may_exist(key.domain, key.code.as_str()) {
            keys.push(key);
        }
        match create
            .fingerprint
            .map(|print| (print, reuse.candidate(print)))
        {
            Some((_, Candidate::Link(id))) => ids.push(id),
            Some((print, Candidate::Indexed)) => prints.push(print),
            _ => {}
        }
        receipt_keys.extend(create.draft.idempotency.as_ref().map(|given| &given.key));
    }
    // The links of one request come together.
    receipt_keys.dedup();
    let receipts = store.receipts(&receipt_keys).await?;
    ids.extend(receipts.iter().map(|receipt| receipt.link.link));
    let mut links = store.links_by_id(&ids).await?;
    links.extend(store.links_by_fingerprint(&prints).await?);
    links.extend(store.links_by_key(&keys).await?);
    Ok(Existing::new(links, receipts, writes.len()))
}
