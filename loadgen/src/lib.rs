//! Hopwire's load generator, capacity planner and benchmark reports.

pub mod api;
pub mod bench;
pub mod capacity;
pub mod engine;
pub mod figure;
pub mod interrupt;
pub mod machine;
pub mod options;
pub mod report;
pub mod results;
pub mod run;
pub mod traffic;
