//! Throwaway Postgres, Redis, Kafka and Hopwire nodes, for tests and benchmarks on Linux.
//!
//! Each runs on its own loopback port in a temporary folder and dereferences to a [`Service`],
//! which kills, freezes and restarts it. Process and folder go when the value is dropped, or when
//! this process ends in any way, so a service may live in a `static`.
//!
//! A failure of the kit itself is a panic that carries the service's output.

mod certificates;
mod chromedriver;
mod folder;
mod kafka;
mod node;
mod options;
mod pgbouncer;
mod port;
mod postgres;
mod process;
mod programs;
mod redis;
mod redis_group;
mod relay;
mod service;
mod wait;

pub use certificates::Authority;
pub use chromedriver::ChromeDriver;
pub use kafka::Kafka;
pub use node::Node;
pub use options::Options;
pub use pgbouncer::PgBouncer;
pub use port::Port;
pub use postgres::Postgres;
pub use programs::program;
pub use redis::{Redis, Snapshot};
pub use redis_group::RedisGroup;
pub use relay::Relay;
pub use service::{FailedStart, Service};
pub use wait::wait_until;
