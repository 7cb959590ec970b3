//! The files of imports and exports. Nothing here knows whether a terminal or a page is asking.
//!
//! ```text
//!  file ─► Reader ─► Row ─► the service's import ─► Verdict ─► Summary
//!  file ◄─ Writer ◄─ Row ◄─ the service's export
//! ```

mod read;
mod spreadsheet;
mod summary;
mod write;

pub use read::{Column, DateOrder, Entry, Layout, Mapping, ReadOptions, Reader};
pub use spreadsheet::as_text;
pub use summary::Summary;
pub use write::{Format, Writer};
