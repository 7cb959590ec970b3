//! Hopwire's logic, with no sockets, runtime or clock: time is passed in and decisions are
//! returned, so tests and benchmarks drive it directly.

pub mod clicks;
pub mod clock;
pub mod code;
pub mod feed;
pub mod hosts;
pub mod limit;
pub mod link;
pub mod memory;
pub mod pool;
pub mod reuse;
pub mod steering;

pub use code::Code;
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
