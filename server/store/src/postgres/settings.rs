//! The settings under which our queries run.

use std::time::Duration;

/// For the session if it is ours alone, and else for each transaction.
pub const SETTINGS: [(&str, &str); 3] = [
    // A prepared statement keeps the plan that suited its table when that was nearly empty, as the
    // outbox is at any quiet time, and would scan all of it in a burst. Every query of ours has an
    // index, and none is worth compiling.
    ("enable_seqscan", "off"),
    ("jit", "off"),
    // Only a warning tells that a commit has missed the standby.
    ("client_min_messages", "warning"),
];

/// Makes the commit wait for the disk and for any synchronous standby, and says if there is one.
const DURABLY: &str = "SELECT current_setting('synchronous_standby_names') <> '',
    CASE WHEN current_setting('synchronous_commit') IN ('off', 'local')
    THEN set_config('synchronous_commit', 'on', true) END";

/// What starts a transaction. Its settings are local to it, so a pooler's other clients get none.
pub struct Begin {
    pub write: String,
    pub pooled_write: String,
    pub pooled_read: String,
}

impl Begin {
    pub fn new(deadline: Duration) -> Self {
        const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";
        // A node that stalls inside a transaction must not keep the feed's lock from the others.
        let whole = deadline.as_millis().min(i32::MAX as u128);
        let limits = format!(
            "SET LOCAL statement_timeout = {whole};
             SET LOCAL lock_timeout = {whole};
             SET LOCAL idle_in_transaction_session_timeout = {};",
            whole.div_ceil(2)
        );
        let settings = SETTINGS.map(|(name, value)| format!("SET LOCAL {name} = {value};"));
        let settings = settings.concat();
        Self {
            write: format!("{BEGIN}; {limits} {DURABLY}"),
            pooled_write: format!("{BEGIN}; {limits} {settings} {DURABLY}"),
            // A standby refuses this, and a pooler may be pointed at one while we stay connected.
            pooled_read: format!("{BEGIN}, READ WRITE; {limits} {settings}"),
        }
    }
}
