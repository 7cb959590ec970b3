//! Waiting for a condition, with one deadline.

use std::thread::sleep;
use std::time::{Duration, Instant};

// Long enough for several JVMs to start at once on two busy cores.
const PATIENCE: Duration = Duration::from_secs(90);
// Some probes start a process, so polling backs off.
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

/// Polls until `done` holds, and panics with `what` if it never does.
#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    let mut pause = Duration::from_millis(1);
    while !done() {
        assert!(
            start.elapsed() < PATIENCE,
            "waited {PATIENCE:?} in vain until {what}"
        );
        sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}
