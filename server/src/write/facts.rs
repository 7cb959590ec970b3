//! What the store holds that bears on a batch. For plain creates of new URLs, nothing is read.

use std::sync::Arc;

use ahash::HashMap;
use hopwire_core::reuse::Fingerprint;
use hopwire_core::{Link, LinkId, LinkKey};

use super::reuse::Candidate;
use super::{Reuse, Source, Write};
use crate::node::Base;
use crate::store::{ReceiptKey, StoreError};

#[derive(Default)]
pub(super) struct Facts {
    /// Each link as the store has it, and then as the batch leaves it.
    pub links: HashMap<LinkKey, Arc<Link>>,
    /// The newest link with each fingerprint.
    pub reusable: HashMap<Fingerprint, LinkKey>,
    /// The hash of the request that each `Idempotency-Key` came with.
    pub requests: HashMap<ReceiptKey, u64>,
    /// The link that each item of those requests made, and its generation then.
    pub receipts: HashMap<(ReceiptKey, u32), (LinkKey, u16)>,
}

impl Facts {
    /// Unless `is_wary`, it takes a code for free when the pool or the filter says so. If that was
    /// wrong, the commit meets a constraint and the batch is read again, warily.
    pub async fn read(
        base: &Base,
        reuse: &Reuse,
        writes: &[Write],
        is_wary: bool,
    ) -> Result<Self, StoreError> {
        let (mut keys, mut ids, mut prints, mut receipt_keys) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for write in writes {
            let create = match write {
                Write::Create(create) => create,
                Write::Edit(key, ..) => {
                    keys.push(key);
                    continue;
                }
            };
            let is_drawn = matches!(create.source, Source::Pool { .. });
            if is_wary
                || !is_drawn
                    && base
                        .memory
                        .may_exist(create.key.domain, create.key.code.as_str())
            {
                keys.push(&create.key);
            }
            match create
                .fingerprint
                .map(|print| (print, reuse.candidate(print)))
            {
                Some((_, Candidate::Link(id))) => ids.push(id),
                Some((print, Candidate::Indexed)) => prints.push(print),
                _ => {}
            }
            receipt_keys.extend(
                create
                    .draft
                    .idempotency
                    .as_ref()
                    .map(|idempotency| &idempotency.key),
            );
        }

        let store = &base.store;
        // The links of one batch come together.
        receipt_keys.dedup();
        let receipts = store.receipts(&receipt_keys).await?;
        ids.extend(receipts.iter().map(|receipt| receipt.link.link));
        let mut links = store.links_by_id(&ids).await?;
        links.extend(store.links_by_fingerprint(&prints).await?);
        links.extend(store.links_by_key(&keys).await?);
        links.sort_by_key(|link| (link.created_at, link.revision));

        let key_of: HashMap<LinkId, _> = links.iter().map(|link| (link.id, link.key())).collect();
        let mut facts = Self::default();
        facts.links.reserve(writes.len());
        facts.reusable.reserve(writes.len());
        for receipt in receipts {
            facts.requests.insert(receipt.key.clone(), receipt.request);
            facts
                .receipts
                .extend(key_of.get(&receipt.link.link).map(|key| {
                    (
                        (receipt.key, receipt.item),
                        (key.clone(), receipt.link.generation),
                    )
                }));
        }
        links.into_iter().for_each(|link| facts.learn(link.into()));
        Ok(facts)
    }

    pub fn learn(&mut self, link: Arc<Link>) {
        self.reusable
            .extend(link.fingerprint.map(|print| (print, link.key())));
        self.links.insert(link.key(), link);
    }
}
