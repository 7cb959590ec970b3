//! The parts of a pool that live in memory. The server fills them.

mod block;
mod demand;
mod local;
mod segments;

pub use block::Block;
pub use demand::Demand;
pub use local::{LocalPool, Usage};
pub use segments::Segments;
