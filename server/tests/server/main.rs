//! The server as its users meet it: a real process, over real sockets.

mod abuse;
mod backup;
mod chains;
mod clicks;
mod clicks_countries;
#[cfg(feature = "kafka")]
mod clicks_kafka;
mod clocks;
mod cluster;
mod codes;
mod commands;
mod console;
mod domains;
mod durability;
mod engines;
mod fuzz_seeds;
mod gates;
mod grpc;
mod hostile;
mod https;
mod keys;
mod links;
mod memory;

mod openapi;
mod ownership;
mod packaging;
mod pools;
mod restarts;
mod reuse;
mod rights;
mod signals;
mod start;
mod steering;
mod store_faults;
mod support;
mod targets;
mod torture;
mod transfer;
mod versions;
mod wire;
