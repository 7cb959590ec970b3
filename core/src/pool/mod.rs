//! The parts of a pool that live in memory. The server fills them.

mod block;
mod demand;
mod local;
mod segments;

pub use block::Block;
pub use demand::Demand;
pub use local::{LocalPool, Usage};
pub use segments::Segments;

/// Which of a pool's local pools to draw from.
#[derive(Clone, Copy)]
pub enum Slot {
    Worker(usize),
    /// The one that batches and other work off the workers share.
    Background,
}

/// A pool's place among those of its node.
#[derive(Clone, Copy)]
pub struct PoolId(pub usize);
