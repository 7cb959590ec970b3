//! Every change to a link takes this one path: checked by its caller, queued, decided together
//! with the rest of its batch (`plan`), committed, and only then answered (`writer`).

mod facts;
mod plan;
mod reuse;
mod writer;

use std::sync::Arc;

use hopwire_core::link::Details;
use hopwire_core::reuse::Fingerprint;
use hopwire_core::{Code, Domain, Link, LinkKey, Owner, Target};
use jiff::Timestamp;

pub use reuse::Reuse;
pub use writer::Writer;

use crate::node::Node;
use crate::pool::{Pool, Slot};
use crate::problem::Problem;
use crate::store::ReceiptKey;

/// A checked request for a new link.
pub struct Draft {
    pub owner: Owner,
    pub domain: Domain,
    pub alias: Option<Code>,
    pub target: Target,
    pub details: Details,
    pub pool: &'static Pool,
    /// Whether the caller accepts a link made before.
    pub may_reuse: bool,
    pub idempotency: Option<Idempotency>,
}

pub struct Idempotency {
    pub key: ReceiptKey,
    /// The link's place in its request.
    pub item: u32,
    /// A hash of the request's body.
    pub request: u64,
}

/// Fields to change. The inner `None` clears one.
#[derive(Default)]
pub struct Edit {
    pub target: Option<Target>,
    pub title: Option<Option<String>>,
    pub tags: Option<Vec<String>>,
    pub starts_at: Option<Option<Timestamp>>,
    pub expires_at: Option<Option<Timestamp>>,
    pub disabled: Option<bool>,
    pub delete: bool,
}

pub struct Written {
    pub link: Arc<Link>,
    /// False for an edit, and for a create that returned a link made before.
    pub is_new: bool,
}

pub type Outcome = Result<Written, Problem>;

enum Write {
    Create(Create),
    Edit(LinkKey, Edit),
}

struct Create {
    draft: Draft,
    key: LinkKey,
    source: Source,
    /// Set for a plain create: a URL and nothing else.
    fingerprint: Option<Fingerprint>,
}

/// Where a new link's code came from, which decides what happens if it is taken.
#[derive(Clone, Copy)]
enum Source {
    /// From the user, who gets a 409.
    Alias,
    /// From the URL; a code from the pool takes its place.
    Hash,
    /// From the pool, after so many that were taken; it is drawn again.
    Pool { slot: Slot, redraws: u8 },
}

/// Makes links. The results are in the order of the drafts.
pub async fn create(node: &Node, slot: Slot, drafts: Vec<Draft>) -> Result<Vec<Outcome>, Problem> {
    node.writer.check_backlog()?;
    let (mut writes, mut drawn) = (Vec::with_capacity(drafts.len()), Vec::new());
    for mut draft in drafts {
        let is_plain = draft.alias.is_none() && draft.details.is_empty() && draft.may_reuse;
        let fingerprint = is_plain.then(|| node.reuse.fingerprint(&draft));
        let (code, source) = if let Some(alias) = draft.alias.take() {
            (alias, Source::Alias)
        } else if let Some(code) = draft.pool.encoder.code_of(&draft.target) {
            (code, Source::Hash)
        } else if let Err(problem) = draft.pool.acquire(slot, 1, &mut drawn).await {
            writes.iter().for_each(Write::give_back_code);
            return Err(problem);
        } else {
            (drawn.remove(0), Source::Pool { slot, redraws: 0 })
        };
        writes.push(Write::Create(Create {
            key: LinkKey {
                domain: draft.domain,
                code,
            },
            draft,
            source,
            fingerprint,
        }));
    }
    node.writer.submit(writes).await
}

pub async fn edit(node: &Node, key: LinkKey, edit: Edit) -> Outcome {
    node.writer
        .submit(vec![Write::Edit(key, edit)])
        .await?
        .remove(0)
}

impl Write {
    /// Only for a write that surely stored nothing under its code.
    fn give_back_code(&self) {
        if let Self::Create(Create {
            draft,
            key,
            source: Source::Pool { slot, .. },
            ..
        }) = self
        {
            draft.pool.give_back(*slot, key.code.clone());
        }
    }

    /// Roughly the memory that it holds, and the bytes that it adds to a commit.
    fn weight(&self) -> usize {
        let (target, title, tags) = match self {
            Self::Create(Create { draft, .. }) => (
                Some(&draft.target),
                draft.details.title.as_ref(),
                Some(&draft.details.tags),
            ),
            Self::Edit(_, edit) => (
                edit.target.as_ref(),
                edit.title.as_ref().and_then(Option::as_ref),
                edit.tags.as_ref(),
            ),
        };
        let texts = title
            .into_iter()
            .chain(tags.into_iter().flatten())
            .map(String::len);
        size_of::<Self>() + target.map_or(0, |target| target.as_str().len()) + texts.sum::<usize>()
    }
}

impl Edit {
    /// The link as this edit leaves it, at the same revision.
    fn applied_to(&self, link: &Link) -> Result<Link, Problem> {
        fn set<T: Clone>(field: &mut T, change: &Option<T>) {
            change.iter().for_each(|value| field.clone_from(value));
        }
        let mut link = link.clone();
        set(&mut link.target, &self.target);
        set(&mut link.details.title, &self.title);
        set(&mut link.details.tags, &self.tags);
        set(&mut link.details.starts_at, &self.starts_at);
        set(&mut link.details.expires_at, &self.expires_at);
        set(&mut link.details.disabled, &self.disabled);
        link.details = link.details.checked()?;
        link.is_deleted = self.delete;
        Ok(link)
    }
}
