//! The files of imports and exports, for the command line and the console alike.
//!
//! ```text
//!  file ─► Reader ─► Row ─► the service's import
//!  file ◄─ Writer ◄─ Row ◄─ the service's export
//! ```
//!
//! It touches only the bytes that it is given, and knows of no server.

mod read;
mod spreadsheet;
mod write;

pub use read::{
    Column, DateOrder, Entry, Layout, Mapping, ReadError, ReadOptions, Reader, Source, Unclear,
    Warnings,
};
pub use spreadsheet::as_text;
pub use write::{Format, Writer};

/// Seeded, so that a failure repeats.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        rng_seed,
        failure_persistence: None,
        ..proptest::test_runner::Config::with_cases(1_000)
    }
}
