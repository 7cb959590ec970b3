//! Keeps background work from delaying redirects on a core that it shares with a worker.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// How long background work goes on between two pauses.
const STRETCH: Duration = Duration::from_micros(200);
/// After this long with no call, the thread has most likely slept, and begins new work.
const REST: Duration = Duration::from_millis(1);

#[derive(Clone, Copy)]
struct Stretch {
    began: Instant,
    seen: Instant,
}

thread_local! {
    /// None on a thread that does not pause.
    static CURRENT: Cell<Option<Stretch>> = const { Cell::new(None) };
    static STEPS: Cell<u8> = const { Cell::new(0) };
}

/// Puts this thread behind the workers. Against a busy one it still gets a quarter of a core, or a
/// twelfth while it keeps calling [`pause`].
pub fn give_way() {
    use rustix::process::{getpid, getpriority_process, setpriority_process};
    // Linux has a priority for each thread. It is set from the first thread's, since a new thread
    // inherits its maker's. Where that is refused, threads just stay equal.
    if let Ok(usual) = getpriority_process(Some(getpid())) {
        let _ = setpriority_process(Some(rustix::thread::gettid()), usual + 5);
    }
    hurry(false);
}

/// Work that has fallen behind needs the time more than redirects need the pauses.
pub fn hurry(is_behind: bool) {
    CURRENT.set((!is_behind).then(|| Stretch::from(Instant::now())));
}

/// [`pause`], for steps of a few microseconds, beside which reading the clock would be dear.
#[inline]
pub fn step() {
    if STEPS
        .replace(STEPS.get().wrapping_add(1))
        .is_multiple_of(16)
    {
        pause();
    }
}

/// Call it often in long work. Now and then it lets a waiting worker run, which the kernel
/// would do only at its next tick, up to 4 ms away. With none waiting it costs next to nothing.
pub fn pause() {
    let Some(stretch) = CURRENT.get() else { return };
    let now = Instant::now();
    CURRENT.set(Some(if now > stretch.seen + REST {
        Stretch::from(now)
    } else if now > stretch.began + STRETCH {
        std::thread::yield_now();
        Stretch::from(Instant::now())
    } else {
        Stretch {
            seen: now,
            ..stretch
        }
    }));
}

impl From<Instant> for Stretch {
    fn from(began: Instant) -> Self {
        Self { began, seen: began }
    }
}
