//! Finds the link that a plain create might return instead of making one.

use hopwire_core::LinkId;
use hopwire_core::feed::Change;
use hopwire_core::memory::Filter;
use hopwire_core::reuse::{Fingerprint, Fingerprinter, RecentLinks, Window};
use jiff::Timestamp;

use super::Draft;
use crate::node::Base;
use crate::store::StoreError;

pub struct Reuse {
    base: &'static Base,
    pub window: Window,
    fingerprinter: Fingerprinter,
    /// For a window that ends.
    recent: RecentLinks,
    /// For `forever`: spares a new URL the look-up in the store's index.
    filter: Filter,
}

pub(super) enum Candidate {
    None,
    Link(LinkId),
    /// Only the store's index can tell.
    Indexed,
}

impl Reuse {
    pub async fn start(base: &'static Base) -> Result<&'static Self, StoreError> {
        let settings = base.settings();
        if settings.reuse_window == Window::Forever {
            // It is in random order and slows every create, so it is made only when needed.
            base.store.db.index_fingerprints().await?;
        }
        Ok(crate::forever(Self {
            base,
            window: settings.reuse_window,
            fingerprinter: Fingerprinter::new(&base.store.secret),
            recent: RecentLinks::new(settings.reuse_links),
            filter: Filter::default(),
        }))
    }

    pub fn filter(&self) -> Option<&Filter> {
        (self.window == Window::Forever).then_some(&self.filter)
    }

    pub fn apply(&self, changes: &[Change]) {
        for change in changes {
            match (change, self.window) {
                (
                    Change::Created {
                        reusable: Some((print, id)),
                        ..
                    },
                    Window::For(_),
                ) => self.recent.remember(*print, *id),
                (
                    Change::Created {
                        reusable: Some((print, _)),
                        ..
                    },
                    Window::Forever,
                ) => self.filter.insert(print.0),
                _ => {}
            }
        }
    }

    /// Some changes were missed.
    pub fn reset(&self) {
        self.filter.reset();
    }

    /// Remembers the links that were made before this process started.
    pub(super) async fn recall(&self) -> Result<(), StoreError> {
        if let Window::For(window) = self.window {
            let (since, limit) = (Timestamp::now() - window, self.base.settings().reuse_links);
            for (print, id) in self
                .base
                .store
                .recent_fingerprints(since, limit)
                .await?
                .into_iter()
                .rev()
            {
                self.recent.remember(print, id);
            }
        }
        Ok(())
    }

    pub(super) fn fingerprint(&self, draft: &Draft) -> Fingerprint {
        self.fingerprinter
            .of(draft.by.owner, draft.domain, draft.pool.name, &draft.target)
    }

    pub(super) fn candidate(&self, print: Fingerprint) -> Candidate {
        match self.window {
            Window::For(_) => self
                .recent
                .find(print)
                .map_or(Candidate::None, Candidate::Link),
            Window::Forever if self.filter.may_contain(print.0) => Candidate::Indexed,
            _ => Candidate::None,
        }
    }
}
