//! Redis Cluster, Redis Sentinel, PgBouncer, and Postgres with a synchronous standby.

mod pgbouncer;
mod redis;
mod standby;

use hopwire_rigs::{Node, Options};

use crate::support::*;

/// For tests in which Postgres does not hang, however busy the machine is.
const UNHURRIED: &str = "database_timeout = '1m'\n";

/// All that a node prints when it refuses to start with these flags.
#[track_caller]
fn refusal(flags: &[String]) -> String {
    let started = Node::try_start(BINARY, &Options::new().args(flags));
    started.err().expect("the start fails").output
}
