//! Keeps background work from delaying redirects on a core that it shares with a worker.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// How long background work goes on between two pauses.
const SLICE: Duration = Duration::from_micros(200);
/// After this long with no call, the thread has most likely slept, and begins new work.
const REST: Duration = Duration::from_millis(1);

#[derive(Clone, Copy)]
struct Slice {
    began: Instant,
    seen: Instant,
}

thread_local! {
    /// None on a thread that does not pause.
    static CURRENT: Cell<Option<Slice>> = const { Cell::new(None) };
    static STEPS: Cell<u8> = const { Cell::new(0) };
}

/// Puts this thread behind the workers. Against a busy one it still gets a quarter of a core, or a
/// twelfth while it keeps calling [`yield_if_due`].
pub fn lower() {
    use rustix::process::{getpid, getpriority_process, setpriority_process};
    // Linux has a priority for each thread. It is set from the first thread's, since a new thread
    // inherits its maker's. Where that is refused, threads just stay equal.
    if let Ok(usual) = getpriority_process(Some(getpid())) {
        let _ = setpriority_process(Some(rustix::thread::gettid()), usual + 5);
    }
    keep_core(false);
}

/// Work that has fallen behind needs the time more than redirects need the pauses.
pub fn keep_core(is_behind: bool) {
    CURRENT.set((!is_behind).then(|| Slice::from(Instant::now())));
}

/// [`yield_if_due`], for steps of a few microseconds, beside which reading the clock would be dear.
#[inline]
pub fn count_step() {
    if STEPS
        .replace(STEPS.get().wrapping_add(1))
        .is_multiple_of(16)
    {
        yield_if_due();
    }
}

/// Call it often in long work. Now and then it lets a waiting worker run, which the kernel
/// would do only at its next tick, up to 4 ms away. With none waiting it costs next to nothing.
pub fn yield_if_due() {
    let Some(slice) = CURRENT.get() else { return };
    let now = Instant::now();
    CURRENT.set(Some(if now > slice.seen + REST {
        Slice::from(now)
    } else if now > slice.began + SLICE {
        std::thread::yield_now();
        Slice::from(Instant::now())
    } else {
        Slice { seen: now, ..slice }
    }));
}

impl From<Instant> for Slice {
    fn from(began: Instant) -> Self {
        Self { began, seen: began }
    }
}
