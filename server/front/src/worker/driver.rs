//! Picks a worker's event loop: a tuned ring, a plain ring, or epoll.

use std::io;
use std::sync::mpsc;

use monoio::{IoUringDriver, LegacyDriver, Runtime, RuntimeBuilder};

use crate::settings::IoDriver;

const RING_ENTRIES: u32 = 1_024;

/// Runs `worker` on this thread, after telling `started` which driver it got.
pub fn run(
    wanted: IoDriver,
    started: mpsc::Sender<io::Result<&'static str>>,
    worker: impl Future<Output = ()>,
) {
    let report = |outcome| started.send(outcome).expect("the starter waits for this");
    if wanted != IoDriver::Epoll {
        match ring(true).or_else(|_| ring(false)) {
            Ok((mut runtime, name)) => {
                report(Ok(name));
                return runtime.block_on(worker);
            }
            Err(error) if wanted == IoDriver::Uring => return report(Err(error)),
            Err(error) if error.kind() == io::ErrorKind::OutOfMemory => {
                tracing::warn!(
                    "a worker uses epoll; for io_uring, raise the limit on locked memory"
                );
            }
            // Docker, for one, blocks io_uring.
            Err(error) => tracing::debug!("io_uring is not available: {error}"),
        }
    }
    match RuntimeBuilder::<LegacyDriver>::new().build() {
        Ok(mut runtime) => {
            report(Ok("epoll"));
            runtime.block_on(worker);
        }
        Err(error) => report(Err(error)),
    }
}

fn ring(is_tuned: bool) -> io::Result<(Runtime<IoUringDriver>, &'static str)> {
    if !monoio::utils::detect_uring() {
        return Err(io::Error::other(
            "the kernel refuses io_uring, or lacks operations that are needed",
        ));
    }
    let mut flags = io_uring::IoUring::builder();
    if is_tuned {
        // Completions wait for our next call, instead of interrupting us. Needs Linux 6.0.
        flags.setup_coop_taskrun().setup_single_issuer();
    }
    let runtime = RuntimeBuilder::<IoUringDriver>::new()
        .with_entries(RING_ENTRIES)
        .uring_builder(flags)
        .build()?;
    Ok((
        runtime,
        if is_tuned {
            "io_uring"
        } else {
            "io_uring without tuning"
        },
    ))
}
