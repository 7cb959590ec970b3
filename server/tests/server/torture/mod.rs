//! The torture test: a cluster under mixed traffic and random faults, whose recorded history is
//! then held to the promises. docs/promises.md describes it.

// Without Kafka there is no run, and other tests use only part of the rest.
#![cfg_attr(not(feature = "kafka"), allow(dead_code))]

pub mod check;
pub mod client;
#[cfg(feature = "kafka")]
mod cluster;
#[cfg(feature = "kafka")]
mod faults;
mod full_disk;
pub mod history;
pub mod mix;
#[cfg(feature = "kafka")]
mod run;
