//! The arithmetic of click statistics.
//!
//! ```text
//! Visit ─► Buffer ─► Classifier ─► Batch ─► Run, in a tree of Nodes ─► Rollup ─► Report
//!          a worker's              spooled  every link, some 10 bytes  busy links and
//!                                           a click                    the instance
//! ```
//!
//! Updating a row for each link that was clicked would cost more than the redirects. So clicks are
//! appended in runs, and a link gets rollups of its own only once it has thousands of them. A
//! report adds up a link's rollups and the clicks that are still in runs.

mod agents;
mod batch;
mod bots;
mod buffer;
mod classify;
mod click;
mod matcher;
mod patterns;
mod report;
mod rollup;
pub mod run;
mod seen;
mod series;
mod sketch;
#[cfg(test)]
mod tests;
mod tree;
mod window;

pub use agents::device_of;
pub use batch::{Batch, BatchId};
pub use bots::is_bot;
pub use buffer::{Buffer, Visit};
pub use classify::{Classifier, Country};
pub use click::{Click, Clicks, Counts, Malformed, Names, Quarter, Subject};
pub use report::{Breakdown, Breakdowns, Point, Report};
pub use rollup::{Grain, Rollup, keep_busiest};
pub use seen::Seen;
pub use series::Series;
pub use tree::Node;
pub use window::{Window, WindowError};
