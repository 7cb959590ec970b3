//! Benchmarks that start their own servers, on loopback, and hold them to the project's targets.

pub mod compare;
pub mod floor;
mod nginx;
mod process;
mod rig;
mod turns;
