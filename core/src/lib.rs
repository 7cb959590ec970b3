//! Hopwire's decisions: a link's fields, who may do what, the plan of a batch of writes, a visit's
//! outcome, the cache, and the arithmetic of clicks.
//!
//! It touches no socket, file, runtime or clock. Time is passed in and decisions are returned, so
//! tests and benchmarks drive it directly.

pub mod access;
pub mod clicks;
pub mod clock;
pub mod code;
pub mod error;
pub mod feed;
pub mod hosts;
pub mod limit;
pub mod link;
pub mod memory;
pub mod pool;
pub mod registry;
pub mod reuse;
pub mod steering;
pub mod visit;
pub mod write;

pub use access::{Action, Caller, Role};
pub use code::Code;
pub use error::{Error, ErrorKind, Result};
pub use feed::Version;
pub use link::{Domain, Link, LinkId, LinkKey, Owner, Target};

/// Seeded, so that a failure repeats, and short, so that the suite stays quick.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
