//! Moving links in and out. Nothing here knows whether a terminal or a page is asking.
//!
//! ```text
//!  file ─► Reader ─► Row ─► import ─► Verdict ─► Summary
//!  file ◄─ Writer ◄─ Row ◄─ export
//! ```

mod export;
mod import;
mod read;
mod row;
mod spreadsheet;
mod summary;
mod verdict;
mod write;

pub use export::{LARGEST_PAGE, Page, export};
pub use import::{ImportOptions, MOST_ROWS, import};
pub use read::{Column, DateOrder, Entry, Layout, Mapping, ReadOptions, Reader};
pub use row::Row;
pub use spreadsheet::as_text;
pub use summary::Summary;
pub use verdict::{Status, Verdict};
pub use write::{Format, Writer};
