//! What every layer needs to run for good: background tasks and threads, their priority, circuit
//! breakers, the memory budget, logging, JSON, and the syntax of settings.
//!
//! It may touch the process and the machine. It knows of no database and no client.

mod breaker;
pub mod json;
pub mod log;
pub mod memory;
pub mod priority;
mod signals;
mod tasks;
pub mod thread;
pub mod values;

use std::sync::Arc;

pub use breaker::Breaker;
use rustls::crypto::{CryptoProvider, ring};
pub use signals::Signals;
pub use tasks::{Tasks, blocking};

/// Shares a part of the server among its threads for the life of the process, with no counting.
pub fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

pub fn random<const BYTES: usize>() -> [u8; BYTES] {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the kernel gives random bytes");
    bytes
}

/// The cryptography of every TLS connection, in and out.
pub fn tls_provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "it lacks only post-quantum key exchange")]
    ring::default_provider().into()
}
