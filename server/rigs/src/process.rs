//! Signalling a process together with its descendants.
//!
//! A process group would not do: each child of Postgres starts its own.

use std::fs;
use std::path::Path;

use rustix::process::{Pid, Signal, kill_process};

use crate::programs::entries;
use crate::wait_until;

/// The state letter and parent of the process or thread at a path under `/proc`.
fn status(path: &Path) -> Option<(char, u32)> {
    let stat = fs::read_to_string(path.join("stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.chars().next()?, fields.next()?.parse().ok()?))
}

/// `root` first, then all its descendants.
pub(crate) fn tree(root: u32) -> Vec<u32> {
    let parents: Vec<(u32, u32)> = entries("/proc")
        .filter_map(|path| Some((path.file_name()?.to_str()?.parse().ok()?, status(&path)?.1)))
        .collect();
    let mut found = vec![root];
    let mut next = 0;
    while let Some(&member) = found.get(next) {
        found.extend(
            parents
                .iter()
                .filter(|(_, parent)| *parent == member)
                .map(|(pid, _)| pid),
        );
        next += 1;
    }
    found
}

pub(crate) fn signal(pids: &[u32], signal: Signal) {
    for pid in pids.iter().filter_map(|&pid| Pid::from_raw(pid as i32)) {
        // It fails only for a process that has just ended.
        let _ = kill_process(pid, signal);
    }
}

/// Waits until every thread of these processes is gone or in one of the states.
fn wait_for_states(pids: &[u32], states: &str) {
    wait_until("a signal takes effect", || {
        pids.iter()
            .flat_map(|pid| entries(format!("/proc/{pid}/task")))
            .filter_map(|thread| status(&thread))
            .all(|(state, _)| states.contains(state))
    });
}

/// Stops a tree and returns it. The root goes first, so that it starts no child unseen.
pub(crate) fn freeze(root: u32) -> Vec<u32> {
    let stop = |pids: &[u32]| {
        signal(pids, Signal::STOP);
        wait_for_states(pids, "TtZX");
    };
    stop(&[root]);
    let pids = tree(root);
    stop(&pids);
    pids
}

/// Kills a tree. It is frozen first, so that no member reacts to the death of another.
pub(crate) fn kill(root: u32) {
    let pids = freeze(root);
    signal(&pids, Signal::KILL);
    wait_for_states(&pids, "ZX");
}
