//! The rules of writing. Given what exists, it decides each write of a batch in turn.

use std::sync::Arc;
use std::time::Duration;

use ahash::HashSet;
use jiff::Timestamp;

use super::{
    Batch, Create, Existing, Idempotency, Outcome, Receipt, Revision, Source, Write, Written,
};
use crate::link::{Details, Edit, differences};
use crate::reuse::Window;
use crate::{Caller, Error, ErrorKind, Link, LinkId, LinkKey, Result};

const MOST_REDRAWS: u8 = 3;

pub struct Plan {
    pub batch: Batch,
    /// For each of the batch's links, whether a create made it.
    pub is_new: Vec<bool>,
    /// One for each write, which holds once the batch has committed.
    pub outcomes: Vec<Outcome>,
    /// Writes whose code is taken. Until they have another, the plan is void.
    pub need_codes: Vec<usize>,
    /// Writes that did not use their code, which is still free.
    pub spare_codes: Vec<usize>,
    /// Later than any link's creation so far.
    pub clock: Timestamp,
    existing: Existing,
    /// Links that the batch changes, rather than only makes.
    changed: HashSet<LinkId>,
    window: Window,
}

impl Plan {
    /// `ids` has, for each create, the id that it would be stored under. `step` is called for each write.
    pub fn new(
        writes: &[Write],
        ids: &[LinkId],
        existing: Existing,
        window: Window,
        clock: Timestamp,
        step: impl Fn(),
    ) -> Self {
        let mut plan = Self {
            batch: Batch::default(),
            is_new: Vec::new(),
            outcomes: Vec::with_capacity(writes.len()),
            need_codes: Vec::new(),
            spare_codes: Vec::new(),
            clock,
            existing,
            changed: HashSet::default(),
            window,
        };
        let mut ids = ids.iter();
        for write in writes {
            step();
            let outcome = match write {
                Write::Create(create) => {
                    plan.create(create, *ids.next().expect("each create has an id"))
                }
                Write::Edit { key, edit, by } => plan.edit(key, edit, by),
            };
            plan.outcomes.push(outcome);
        }
        plan
    }

    /// Whether `link`, one of the batch's, is as the batch leaves it.
    pub fn is_last_of(&self, link: &Link) -> bool {
        !self.changed.contains(&link.id)
            || self.existing.links[&link.key()].revision == link.revision
    }

    fn create(&mut self, create: &Create, id: LinkId) -> Outcome {
        let idempotency = create.draft.idempotency.as_ref();
        let replayed = idempotency.and_then(|given| self.replay(given));
        let is_replay = replayed.is_some();
        let earlier = replayed.or_else(|| {
            self.reusable(create)
                .or_else(|| self.in_place_of(create))
                .map(Ok)
        });
        let written = match earlier {
            Some(link) => {
                if !self.existing.links.contains_key(&create.key) {
                    self.spare_codes.push(self.outcomes.len());
                }
                Written {
                    link: link?,
                    is_new: false,
                }
            }
            None => Written {
                link: self.make(create, id)?,
                is_new: true,
            },
        };
        if let Some(asked) = idempotency.filter(|_| !is_replay) {
            let receipt = Receipt {
                asked: asked.clone(),
                link: written.link.subject(),
            };
            self.batch.receipts.push(receipt.clone());
            self.existing.add_receipt(receipt, Some(written.link.key()));
        }
        Ok(written)
    }

    /// The answer to a request that has been seen before.
    fn replay(&self, given: &Idempotency) -> Option<Result<Arc<Link>>> {
        if ![given.request, Idempotency::ANY_REQUEST]
            .contains(self.existing.requests.get(&given.key)?)
        {
            let fix = "it was used with another body; send a new key with a new request";
            return Some(Err(ErrorKind::MisusedKey
                .because(fix)
                .in_field("Idempotency-Key")));
        }
        let made = self.existing.given.get(&(given.key.clone(), given.item))?;
        let link = &self.existing.links[&made.key];
        // A code that was taken anew is another link, and may be another owner's.
        let is_there = !link.is_deleted && link.details.generation == made.generation;
        let gone = || {
            ErrorKind::Gone
                .because("the link that it made has been deleted")
                .in_field("Idempotency-Key")
        };
        Some(is_there.then(|| link.clone()).ok_or_else(gone))
    }

    fn reusable(&self, create: &Create) -> Option<Arc<Link>> {
        let print = create.fingerprint?;
        let is_same = |link: &&Arc<Link>| {
            link.fingerprint == Some(print)
                && link.target == create.draft.target
                && link.owner == create.draft.by.owner
        };
        let recent = self
            .existing
            .reusable
            .get(&print)
            .and_then(|key| self.existing.links.get(key));
        let recent = recent
            .filter(is_same)
            .filter(|link| self.window.covers(link, self.clock));
        // The hash strategy exists to give one URL one code, whatever the window.
        let hashed = || {
            matches!(create.source, Source::Hash).then(|| self.existing.links.get(&create.key))?
        };
        recent.or_else(|| hashed().filter(is_same)).cloned()
    }

    /// The link that an import finds under its code, and leaves alone.
    fn in_place_of(&self, create: &Create) -> Option<Arc<Link>> {
        let imported = create.draft.imported?;
        let link = self.existing.links.get(&create.key);
        link.filter(|link| !(link.is_deleted && imported.may_retake))
            .cloned()
    }

    fn make(&mut self, create: &Create, id: LinkId) -> Result<Arc<Link>> {
        let Create {
            draft,
            key,
            source,
            fingerprint,
            ..
        } = create;
        let (id, revision, generation) = match (self.existing.links.get(key), source) {
            (None, _) => (id, 0, 0),
            (Some(old), Source::Alias) if old.is_deleted && draft.by.check_reach(old).is_ok() => (
                old.id,
                old.revision + 1,
                old.details.generation.wrapping_add(1),
            ),
            (Some(_), Source::Alias) => {
                let fix = format!("`{}` is taken; choose another", key.code);
                return Err(ErrorKind::Conflict.because(fix).in_field("code"));
            }
            (Some(_), _) if let Some(error) = &create.failed_redraw => {
                return Err((**error).clone());
            }
            (
                Some(_),
                Source::Pool {
                    redraws: MOST_REDRAWS..,
                    ..
                },
            ) => {
                return Err(
                    ErrorKind::Unavailable.because("every code that was drawn is taken; try again")
                );
            }
            (Some(_), _) => {
                self.need_codes.push(self.outcomes.len());
                return Err(Error::internal());
            }
        };
        // No two links of a node share an instant, so a list shows them in the order they were made.
        let created_at =
            (draft.imported.and_then(|imported| imported.created_at)).unwrap_or(self.clock);
        self.clock += Duration::from_micros(1);
        let link = Link {
            id,
            code: key.code.clone(),
            target: draft.target.clone(),
            owner: draft.by.owner,
            creator: draft.by.key,
            created_at,
            revision,
            is_alias: (draft.imported).map_or(matches!(source, Source::Alias), |imported| {
                imported.is_alias
            }),
            is_deleted: false,
            fingerprint: *fingerprint,
            details: Details {
                generation,
                ..draft.details.clone()
            },
        };
        let spent = draft
            .imported
            .map(|imported| imported.spent)
            .filter(|&spent| spent > 0);
        (self.batch.spent).extend(spent.map(|spent| (link.subject(), spent)));
        Ok(self.write(link, true))
    }

    fn edit(&mut self, key: &LinkKey, edit: &Edit, by: &Caller) -> Outcome {
        let old = self
            .existing
            .links
            .get(key)
            .filter(|link| !link.is_deleted)
            .ok_or_else(Error::no_such_link)?;
        by.check_reach(old)?;
        let new = edit.applied_to(old)?;
        if new == **old {
            return Ok(Written {
                link: old.clone(),
                is_new: false,
            });
        }
        let new = Link {
            revision: old.revision + 1,
            fingerprint: None,
            ..new
        };
        let changes = differences(old, &new);
        self.batch.history.push(Revision {
            subject: new.subject(),
            number: new.revision,
            at: self.clock,
            key: by.key,
            changes,
        });
        Ok(Written {
            link: self.write(new, false),
            is_new: false,
        })
    }

    fn write(&mut self, link: Link, is_new: bool) -> Arc<Link> {
        // Only its first change in the batch replaces what the store holds.
        if link.revision > 0 && self.changed.insert(link.id) {
            self.batch
                .replaced
                .extend(self.existing.links.get(&link.key()).cloned());
        }
        let link = Arc::new(link);
        self.existing.add_link(link.clone());
        self.batch.links.push(link.clone());
        self.is_new.push(is_new);
        link
    }
}
