//! The statistics' tables: on Postgres beside the links, and on SQLite in a file of their own.

mod deliveries;
mod file;
mod tables;

pub use deliveries::Delivery;
pub use file::{open_file, open_for};
pub use tables::{Change, ClickTables, Kind, Result, Size};
