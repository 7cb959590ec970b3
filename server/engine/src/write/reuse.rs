//! Finds the link that a plain create might return instead of making one.

use hopwire_base::leak;
use hopwire_core::LinkId;
use hopwire_core::feed::Change;
use hopwire_core::memory::Filter;
use hopwire_core::reuse::{Fingerprint, Fingerprinter, RecentLinks, Window};
use hopwire_store::{Store, StoreError};
use jiff::Timestamp;

use super::Draft;

pub struct Reuse {
    store: &'static Store,
    pub window: Window,
    most_links: usize,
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
    pub async fn start(
        store: &'static Store,
        window: Window,
        most_links: usize,
    ) -> Result<&'static Self, StoreError> {
        if window == Window::Forever {
            // It is in random order and slows every create, so it is made only when needed.
            store.db.index_fingerprints().await?;
        }
        Ok(leak(Self {
            store,
            window,
            most_links,
            fingerprinter: Fingerprinter::new(&store.secret),
            recent: RecentLinks::new(most_links),
            filter: Filter::default(),
        }))
    }

    pub fn filter(&self) -> Option<&Filter> {
        (self.window == Window::Forever).then_some(&self.filter)
    }

    pub fn apply(&self, changes: &[Change]) {
        for change in changes {
            let Change::Created {
                reusable: Some((print, id)),
                ..
            } = change
            else {
                continue;
            };
            match self.window {
                Window::For(_) => self.recent.remember(*print, *id),
                Window::Forever => self.filter.insert(print.0),
                Window::Off => {}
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
            let newest = self
                .store
                .recent_fingerprints(Timestamp::now() - window, self.most_links);
            for (print, id) in newest.await?.into_iter().rev() {
                self.recent.remember(print, id);
            }
        }
        Ok(())
    }

    pub(super) fn fingerprint(&self, draft: &Draft, pool: &str) -> Fingerprint {
        self.fingerprinter
            .of(draft.by.owner, draft.domain, pool, &draft.target)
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
