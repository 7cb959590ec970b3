//! Changing and deleting links: one, those that were chosen, or all that a filter finds.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use hopwire_core::link::{Edit, LinkChanges, Seen};
use hopwire_core::{Action, Caller, Code, Error, ErrorKind, Link, Result};
use hopwire_engine::passwords;
use jiff::Timestamp;

use super::{LARGEST_PAGE, LinkName, LinkService, ListQuery, ShownLink};

/// Several pages' worth.
const MOST_CHOSEN: usize = 200;
const NAMED_FAILURES: usize = 100;

/// What can be done to many links at once.
pub enum BulkChange {
    SetEnabled(bool),
    AddTags(Vec<String>),
    Delete,
}

impl BulkChange {
    fn authorized(self, caller: &Caller) -> Result<Edit> {
        let (action, edit) = match self {
            Self::SetEnabled(is_enabled) => (
                Action::EditLink,
                Edit {
                    disabled: Some(!is_enabled),
                    ..Edit::default()
                },
            ),
            Self::AddTags(added_tags) => (
                Action::EditLink,
                Edit {
                    added_tags,
                    ..Edit::default()
                },
            ),
            Self::Delete => (Action::DeleteLink, Edit::deletion()),
        };
        caller.authorize(action).map(|()| edit)
    }
}

/// What became of the links that a filter found.
#[derive(Default)]
pub struct Changed {
    /// Those that are now as asked.
    pub links: usize,
    pub failed: usize,
    /// The first hundred.
    pub failures: Vec<Failure>,
}

pub struct Failure {
    pub code: Code,
    pub domain: Arc<str>,
    pub error: Error,
}

impl LinkService {
    /// The change holds at once on this node, and within a second on the others.
    pub async fn edit(
        &self,
        caller: &Caller,
        name: LinkName<'_>,
        changes: LinkChanges,
    ) -> Result<ShownLink> {
        caller.authorize(Action::EditLink)?;
        let (key, edit) = (self.key_of(name).await?, self.checked_edit(changes).await?);
        let written = self.write_edit(*caller, key, edit).await?;
        Ok(self.counted(self.shown(written.link)).await)
    }

    pub async fn delete(&self, caller: &Caller, name: LinkName<'_>) -> Result<()> {
        self.change_each(caller, &[name], BulkChange::Delete, None)
            .await?
            .remove(0)
    }

    /// Whether the link is already as the changes would leave it, as after a form that was sent
    /// twice. A password among them counts as a guess by `client`.
    pub async fn is_as_asked(
        &self,
        caller: &Caller,
        name: LinkName<'_>,
        mut changes: LinkChanges,
        client: IpAddr,
    ) -> Result<bool> {
        caller.authorize(Action::EditLink)?;
        let link = self.find(caller, name).await?;
        // Each hash of a password has a salt of its own, so they cannot be compared.
        if let Some(Some(password)) = changes.password.take_if(|password| password.is_some()) {
            let guess = self.rate_limits.guess(link.id, client);
            let hash = &link.details.password_hash;
            let Some(hash) = hash else { return Ok(false) };
            if passwords::is_right(self.tasks, guess, password, hash).await != Ok(true) {
                return Ok(false);
            }
        }
        let edit = Edit {
            seen: Seen::default(),
            ..self.checked_edit(changes).await?
        };
        Ok(edit.applied_to(&link).is_ok_and(|edited| edited == link))
    }

    /// In one commit, with a result for each. `made_by` is when the newest link that the caller saw
    /// was made.
    pub async fn change_each(
        &self,
        caller: &Caller,
        names: &[LinkName<'_>],
        change: BulkChange,
        made_by: Option<Timestamp>,
    ) -> Result<Vec<Result<()>>> {
        let edit = Edit {
            seen: Seen {
                made_by,
                revision: None,
            },
            ..change.authorized(caller)?
        };
        if names.len() > MOST_CHOSEN {
            return Err(ErrorKind::Invalid.because(format!("choose at most {MOST_CHOSEN} links")));
        }
        let keys = join_all(names.iter().map(|&name| self.key_of(name))).await;
        let known = Vec::from_iter(keys.iter().flatten().cloned());
        let mut outcomes = match known.is_empty() {
            true => Vec::new().into_iter(),
            false => self.writer.edit(*caller, known, edit).await?.into_iter(),
        };
        let result = |key: Result<_>| {
            key.and_then(|_| outcomes.next().expect("each has one"))
                .map(drop)
        };
        Ok(keys.into_iter().map(result).collect())
    }

    /// Changes every link that the filter finds, a page to a commit. After an error, part may be
    /// done, and it is safe to call again.
    pub async fn change_all(
        &self,
        caller: &Caller,
        query: &ListQuery,
        change: BulkChange,
    ) -> Result<Changed> {
        let edit = change.authorized(caller)?;
        if query.limit.is_some() || query.cursor.is_some() {
            let fix =
                "limit and cursor are for lists; this changes every link that the filter finds";
            return Err(ErrorKind::Invalid.because(fix));
        }
        let mut listing = self.listing(caller, query, LARGEST_PAGE).await?;
        if !query.has_filter() {
            let fix = "name the links with tag, title, q, state, target_host, domain or owner";
            return Err(ErrorKind::Invalid.because(fix));
        }
        let mut changed = Changed::default();
        loop {
            let page = self.store.list_links(&listing, Duration::MAX).await?;
            let outcomes = self
                .writer
                .edit(*caller, page.links.iter().map(Link::key), edit.clone())
                .await?;
            for (link, outcome) in page.links.iter().zip(outcomes) {
                let Err(error) = outcome else {
                    changed.links += 1;
                    continue;
                };
                changed.failed += 1;
                if changed.failures.len() < NAMED_FAILURES {
                    let domain = self.registry.now().domains.host_of(link.id.domain());
                    changed.failures.push(Failure {
                        code: link.code.clone(),
                        domain,
                        error,
                    });
                }
            }
            listing.after = page.next;
            if page.next.is_none() {
                return Ok(changed);
            }
        }
    }

    async fn checked_edit(&self, mut changes: LinkChanges) -> Result<Edit> {
        let tables = Arc::clone(&self.registry.now());
        let target = changes
            .url
            .as_deref()
            .map(|url| tables.check_url(url))
            .transpose()?;
        let shared = changes.take_edit(&tables)?;
        let password_hash = match changes.password {
            Some(Some(password)) => Some(Some(passwords::hash(self.tasks, password).await?)),
            unchanged_or_cleared => unchanged_or_cleared,
        };
        Ok(Edit {
            target,
            password_hash,
            seen: changes.seen,
            ..shared
        })
    }
}
