//! The kit against the real programs.

mod kafka;
mod lifetime;
mod node;
mod postgres;
mod redis;
mod relay;
