//! Benchmarks that start their own servers, on loopback, and hold them to the project's targets.

pub mod calls;
mod certificate;
mod clicks;
pub mod cluster;
pub mod compare;
pub mod floor;
mod nginx;
mod pgbench;
pub mod pools;
mod process;
mod rig;
mod rules;
pub mod scale;
mod stack;
mod turns;
mod usual_way;
