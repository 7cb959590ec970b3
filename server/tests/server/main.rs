//! The server as its users meet it: a real process, over real sockets.

mod abuse;
mod backup;
mod clicks;
mod clicks_countries;
#[cfg(feature = "kafka")]
mod clicks_kafka;
mod cluster;
mod codes;
mod commands;
mod console;
mod domains;
mod durability;
mod engines;
mod fuzz_seeds;
mod grpc;
mod hostile;
mod https;
mod keys;
mod links;
mod openapi;
mod packaging;
mod pools;
mod restarts;
mod reuse;
mod start;
mod steering;
mod store_faults;
mod support;
mod targets;
mod torture;
mod transfer;
mod wire;
