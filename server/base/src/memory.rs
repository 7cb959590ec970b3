//! How much memory the server lets its work take. Each limit is written for a machine of 2 GiB or
//! more, and shrinks in proportion on a smaller machine or in a smaller container.

use std::sync::LazyLock;

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

const AMPLE_BYTES: u64 = 2 << 30;

/// The machine's memory, or the limit of this process's control group if that is lower.
static AVAILABLE: LazyLock<u64> = LazyLock::new(|| available().unwrap_or(AMPLE_BYTES));

fn available() -> Option<u64> {
    let (mut system, own) = (System::new().ok()?, Pid::from_u32(std::process::id()));
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[own]),
        false,
        ProcessRefreshKind::nothing(),
    );
    system.refresh_memory();
    let limits = system.process(own)?.cgroup_limits();
    Some(limits.map_or(system.total_memory(), |limits| limits.total_memory))
}

/// What a limit that is written as `ample` comes to here.
pub fn scaled(ample: usize) -> usize {
    (ample as u64 * AMPLE_BYTES.min(*AVAILABLE)).div_ceil(AMPLE_BYTES) as usize
}

/// The allocator gives freed memory back only when it is next busy, which a server that redirects
/// from its cache never is. Giving it back at each free would cost batches a quarter of their rate.
pub fn release_freed() {
    mimalloc::collect(true);
}
