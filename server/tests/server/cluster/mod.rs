//! Nodes on one Postgres act as one service, whatever happens to the services behind them.

#[cfg(feature = "kafka")]
pub mod events;
mod feed;
#[cfg(feature = "kafka")]
mod kafka;
mod limits;
mod nodes;
#[cfg(feature = "kafka")]
mod offsets;
mod outages;
mod pools;
mod postgres;
mod redis;
pub mod rig;
mod snapshots;
pub mod traffic;
