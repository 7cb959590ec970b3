//! Every change to a link takes this one path: it is queued, decided together with the rest of its
//! batch, committed, and only then answered.

mod existing;
mod reuse;
#[cfg(test)]
mod tests;
mod writer;

use std::sync::Arc;

use hopwire_base::priority;
use hopwire_core::link::Edit;
use hopwire_core::pool::Slot;
use hopwire_core::write::{Create, Draft, Outcome, Source, Write};
use hopwire_core::{Caller, LinkId, LinkKey, Result};
pub use reuse::Reuse;
pub use writer::{Writer, WriterParts};

impl Writer {
    /// Makes links. The results are in the order of the drafts.
    pub async fn create(&'static self, slot: Slot, drafts: Vec<Draft>) -> Result<Vec<Outcome>> {
        self.check_backlog()?;
        let (mut writes, mut drawn) = (Vec::with_capacity(drafts.len()), Vec::new());
        for mut draft in drafts {
            priority::count_step();
            let pool = self.parts.pools.at(draft.pool);
            let is_plain = draft.alias.is_none() && draft.details.is_empty() && draft.may_reuse;
            let fingerprint = is_plain.then(|| self.parts.reuse.fingerprint(&draft, pool.name));
            let (code, source) = if let Some(alias) = draft.alias.take() {
                (alias, Source::Alias)
            } else if let Some(code) = pool.encoder.code_of(&draft.target) {
                (code, Source::Hash)
            } else if let Err(error) = pool.acquire(slot, 1, &mut drawn).await {
                self.give_back_codes(&writes);
                return Err(error);
            } else {
                (drawn.remove(0), Source::Pool { slot, redraws: 0 })
            };
            writes.push(Write::create(draft, code, source, fingerprint));
        }
        self.submit(writes).await
    }

    /// What [`Self::create`] would answer for drafts that have aliases. New links get no id.
    pub async fn rehearse(&self, drafts: Vec<Draft>) -> Result<Vec<Outcome>> {
        let ids = Vec::from_iter(drafts.iter().map(|draft| LinkId::new(draft.domain, 0)));
        let writes = Vec::from_iter(drafts.into_iter().map(|mut draft| {
            let alias = draft.alias.take().expect("it has one");
            Write::create(draft, alias, Source::Alias, None)
        }));
        Ok(self
            .decide(&writes, &ids, false, hopwire_store::now())
            .await?
            .outcomes)
    }

    /// Makes the same change to each link, in one commit.
    pub async fn edit(
        &'static self,
        by: Caller,
        keys: impl IntoIterator<Item = LinkKey>,
        edit: Edit,
    ) -> Result<Vec<Outcome>> {
        let edit = Arc::new(edit);
        let write = |key| Write::Edit {
            key,
            edit: edit.clone(),
            by,
        };
        self.submit(keys.into_iter().map(write).collect()).await
    }

    /// Only for writes that surely stored nothing under their codes.
    fn give_back_codes<'a>(&self, writes: impl IntoIterator<Item = &'a Write>) {
        for write in writes {
            if let Write::Create(
                create @ Create {
                    failed_redraw: None,
                    ..
                },
            ) = write
                && let Source::Pool { slot, .. } = create.source
            {
                self.parts
                    .pools
                    .at(create.draft.pool)
                    .give_back(slot, create.key.code.clone());
            }
        }
    }
}
