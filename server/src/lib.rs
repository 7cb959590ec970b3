//! The Hopwire server.
//!
//! ```text
//!            worker, one a core                shared           tokio, small
//!  client ─► http ─┬─ GET /code ─────────────► memory ──miss──► redirect::loader ─► Redis ─► store
//!                  ├─ create, acquire ─ pool ─────────────────► write ─► store + outbox
//!                  │                     ▲───── Redis, store ◄─ pool::generator      │
//!                  └─ all else ───────────────────────────────► api                  ▼
//!                                              memory ◄──────── feed ◄───────────────┤
//!                                                               kafka::flusher ◄─────┘
//! ```

pub mod api;
mod backup;
mod breaker;
mod budget;
pub mod cli;
pub mod clicks;
mod client;
pub mod config;
mod console;
mod data_dir;
pub mod feed;
pub mod grpc;
pub mod http;
mod json;
#[cfg(feature = "kafka")]
mod kafka;
mod limits;
mod log;
mod metrics;
pub mod node;
mod pace;
mod passwords;
pub mod pool;
pub mod problem;
mod readiness;
pub mod redirect;
mod redis;
pub mod registry;
pub mod serve;
mod signals;
pub mod store;
pub mod tasks;
pub mod tls;
pub mod transfer;
mod worker;
pub mod write;

/// Shares a part of the server among its threads for the life of the process, with no counting.
fn forever<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// The allocator gives freed memory back only when it is next busy, which a server that redirects
/// from its cache never is. Giving it back at each free would cost batches a quarter of their rate.
fn release_freed_memory() {
    mimalloc::collect(true);
}

fn random<const BYTES: usize>() -> [u8; BYTES] {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the kernel gives random bytes");
    bytes
}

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
