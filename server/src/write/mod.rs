//! Every change to a link takes this one path: checked by its caller, queued, decided together
//! with the rest of its batch (`plan`), committed, and only then answered (`writer`).

mod edit;
mod facts;
mod plan;
mod reuse;
mod writer;

use std::sync::Arc;

use hopwire_core::link::{Details, Rule};
use hopwire_core::reuse::Fingerprint;
use hopwire_core::{Code, Domain, Link, LinkKey, Target};
use jiff::Timestamp;

pub use edit::Edit;
pub use reuse::Reuse;
pub use writer::Writer;

use crate::node::Node;
use crate::pool::{Pool, Slot};
use crate::problem::Problem;
use crate::registry::Caller;
use crate::store::ReceiptKey;

/// A checked request for a new link.
pub struct Draft {
    pub by: Caller,
    pub domain: Domain,
    pub alias: Option<Code>,
    pub target: Target,
    pub details: Details,
    pub pool: &'static Pool,
    /// Whether the caller accepts a link made before.
    pub may_reuse: bool,
    pub idempotency: Option<Idempotency>,
    /// Set by an import, which is given the link that has its code instead of a 409.
    pub past: Option<Past>,
}

/// What an imported link keeps of its life elsewhere.
#[derive(Clone, Copy)]
pub struct Past {
    pub created_at: Option<Timestamp>,
    pub is_alias: bool,
    /// Against its `max_clicks`.
    pub spent: u64,
    /// Whether it may take the code of a deleted link.
    pub may_retake: bool,
}

pub struct Idempotency {
    pub key: ReceiptKey,
    /// The link's place in its request.
    pub item: u32,
    /// A hash of the request's body.
    pub request: u64,
}

pub struct Written {
    pub link: Arc<Link>,
    /// False for an edit, and for a create that returned a link made before.
    pub is_new: bool,
}

pub type Outcome = Result<Written, Problem>;

#[expect(
    clippy::large_enum_variant,
    reason = "nearly all are creates, which a box would only slow"
)]
enum Write {
    Create(Create),
    Edit(LinkKey, Arc<Edit>, Caller),
}

struct Create {
    draft: Draft,
    key: LinkKey,
    source: Source,
    /// Set for a plain create: a URL and nothing else.
    fingerprint: Option<Fingerprint>,
    /// Why no code could be drawn in place of one that is taken. It fails this create alone.
    failed_redraw: Option<Box<Problem>>,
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
        crate::pace::step();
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
            failed_redraw: None,
        }));
    }
    node.writer.submit(writes).await
}

pub async fn edit(node: &Node, by: Caller, key: LinkKey, edit: Edit) -> Outcome {
    edit_all(node, by, [key], &edit).await?.remove(0)
}

/// Makes the same change to each link, in one commit.
pub async fn edit_all(
    node: &Node,
    by: Caller,
    keys: impl IntoIterator<Item = LinkKey>,
    edit: &Edit,
) -> Result<Vec<Outcome>, Problem> {
    let edit = Arc::new(edit.clone());
    let writes = keys
        .into_iter()
        .map(|key| Write::Edit(key, edit.clone(), by))
        .collect();
    node.writer.submit(writes).await
}

impl Write {
    /// Only for a write that surely stored nothing under its code.
    fn give_back_code(&self) {
        if let Self::Create(Create {
            draft,
            key,
            source: Source::Pool { slot, .. },
            failed_redraw: None,
            ..
        }) = self
        {
            draft.pool.give_back(*slot, key.code.clone());
        }
    }

    /// Roughly the memory that it holds, and the bytes that it adds to a commit.
    fn weight(&self) -> usize {
        let (target, title, tags, rules) = match self {
            Self::Create(Create {
                draft: Draft {
                    target, details, ..
                },
                ..
            }) => (
                Some(target),
                details.title.as_deref(),
                &details.tags[..],
                &details.rules[..],
            ),
            Self::Edit(_, edit, _) => (
                edit.target.as_ref(),
                edit.title.as_ref().and_then(Option::as_deref),
                edit.tags.as_deref().unwrap_or_default(),
                edit.rules.as_deref().unwrap_or_default(),
            ),
        };
        let texts = target
            .map(Target::as_str)
            .into_iter()
            .chain(title)
            .chain(tags.iter().map(String::as_str));
        let texts = texts.chain(rules.iter().flat_map(Rule::targets));
        size_of::<Self>() + size_of_val(rules) + texts.map(str::len).sum::<usize>()
    }
}
