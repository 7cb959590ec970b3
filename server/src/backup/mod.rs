//! Backups of a data folder, and what any store needs after it has been put back from a copy.
//!
//! ```text
//!  data folder ─► snapshot ─► archive ─► FILE ─► archive ─► restore ─► leap ─► data folder
//!                              a store that other tools put back ───► leap
//!                  a node that finds itself on a copy ─► copies ───► leap
//! ```

mod archive;
mod copies;
mod leap;
mod replaced;
mod restore;
mod scratch;
mod snapshot;

pub use copies::{CopyWatch, check_at_start};
pub use leap::Skipped;
pub use replaced::Kept;
pub use restore::{Restored, check, restore, restore_in_place};
pub use snapshot::back_up;

/// In place of a file's name: standard input or output.
const STANDARD_STREAM: &str = "-";
