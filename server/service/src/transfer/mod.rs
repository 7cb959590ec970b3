//! Moving links in and out with all their fields, a batch or a page of rows at a time.

mod export;
mod import;
mod summary;
mod verdict;

pub use export::{ExportPage, LARGEST_EXPORT_PAGE};
pub use import::{ImportOptions, MOST_ROWS, Rehearsed};
pub use summary::Summary;
pub use verdict::{Status, Verdict};

pub struct TransferService {
    pub(crate) links: crate::links::LinkService,
    pub(crate) keys: crate::keys::KeyService,
    pub(crate) domains: crate::domains::DomainService,
}
