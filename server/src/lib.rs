//! The `hopwire` program: its settings, its commands, and the function that wires a node together.
//!
//! It is the one crate that sees every layer: `front` → `service` → `engine` → `store` → `base`, over
//! `core`. docs/architecture.md describes them.

mod backup;
pub mod cli;
pub mod config;
pub mod node;
pub mod serve;
