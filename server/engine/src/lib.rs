//! What runs all the time: the writer, the feed's follower, the loader, the pools of codes, the
//! statistics, and the flusher that sends the outbox to Kafka.
//!
//! Each part is given the store and the other parts that it uses, so each can run alone. None writes
//! a query, and none asks whether a caller is allowed.

mod click_limits;
pub mod clicks;
pub mod copies;
pub mod feed;
#[cfg(feature = "kafka")]
mod flusher;
pub mod lookup;
pub mod passwords;
pub mod pool;
mod rate_limits;
mod registry;
#[cfg(test)]
mod testing;
pub mod write;

pub use click_limits::ClickLimits;
#[cfg(feature = "kafka")]
pub use flusher::Flusher;
pub use rate_limits::{Guess, RateLimits};
pub use registry::{Registry, TablesView};
