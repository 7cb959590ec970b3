//! Backups of a data folder, and what any store needs after it has been put back from a copy.
//!
//! ```text
//!  data folder ─► snapshot ─► archive ─► FILE ─► archive ─► restore ─► skip codes ─► data folder
//!                              a store that other tools put back ───► skip codes
//! ```

mod archive;

mod restore;
mod scratch;
mod snapshot;

pub use restore::{Restored, check, restore, restore_in_place};
pub use snapshot::back_up;

/// In place of a file's name: standard input or output.
const STANDARD_STREAM: &str = "-";
