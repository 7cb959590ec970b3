//! The client engine behind every command.
//!
//! ```text
//! thread 0: Stream ─ requests ─► Worker ─► Transport (TLS, then io_uring or epoll) ─► connections
//! thread 1: …        ◄─ checks ───┘  └─► Tally (counts and latencies) ─► summed at the end
//! ```

mod encrypted;
mod epoll;
pub mod reply;
mod tally;
mod transport;
mod uring;
mod worker;

use std::io;
use std::sync::atomic::AtomicU64;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;

use self::encrypted::Encrypted;
use self::epoll::Epoll;
pub use self::tally::{FULL_CORE, Fault, KEPT_UP, Latencies, PARTS, Tally};
use self::transport::Transport;
use self::uring::Uring;
use self::worker::Worker;
use crate::api::Api;
use crate::traffic::Traffic;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Driver {
    Auto,
    Uring,
    Epoll,
}

/// How hard to send, and where.
#[derive(Clone, Debug)]
pub struct Load {
    pub servers: Vec<Api>,
    /// The address of each server's API, or none if it is the same.
    pub admin: Vec<Api>,
    pub connections: usize,
    pub threads: usize,
    /// Requests a second, whatever the server does. Without it the loop is closed: each
    /// connection sends again as soon as it is answered.
    pub rate: Option<f64>,
    /// Requests that a connection sends at once.
    pub pipeline: usize,
    pub keep_alive: bool,
    pub warm_up: Duration,
    pub duration: Duration,
    /// Counted from when a request was due.
    pub timeout: Duration,
    pub driver: Driver,
}

/// Running totals, warm-up included, for whoever shows progress.
#[derive(Default)]
pub struct Progress {
    pub answers: AtomicU64,
    pub errors: AtomicU64,
}

impl Load {
    /// A closed loop from one thread, with no warm-up.
    pub fn closed(server: &Api, connections: usize, duration: Duration) -> Self {
        Self {
            servers: vec![server.clone()],
            admin: Vec::new(),
            connections,
            threads: 1,
            rate: None,
            pipeline: 1,
            keep_alive: true,
            warm_up: Duration::ZERO,
            duration,
            timeout: Duration::from_secs(60),
            driver: Driver::Auto,
        }
    }

    pub fn apis(&self) -> &[Api] {
        match self.admin.is_empty() {
            true => &self.servers,
            false => &self.admin,
        }
    }

    pub fn addresses(&self) -> impl Iterator<Item = &Api> {
        self.servers.iter().chain(&self.admin)
    }

    /// Each thread calls `connected` just before its clock starts.
    pub fn run(
        &self,
        traffic: &Traffic,
        progress: &Progress,
        connected: &(dyn Fn() + Sync),
    ) -> Result<Tally> {
        let run = |index| move || self.run_worker(index, traffic, progress, connected);
        let workers: io::Result<Vec<_>> = thread::scope(|scope| {
            let threads = Vec::from_iter((0..self.threads).map(|index| scope.spawn(run(index))));
            let ended = threads.into_iter().map(|thread| thread.join());
            ended
                .map(|worker| worker.expect("a worker panicked"))
                .collect()
        });
        let workers = workers.with_context(|| {
            let count = self.connections;
            format!("cannot drive {count} connections (see `ulimit -n` and --io-driver)")
        })?;
        let (mut total, mut codes) = (Tally::default(), Vec::new());
        for (tally, acquired) in workers {
            total.add(&tally);
            codes.extend(acquired);
        }
        codes.sort_unstable();
        let repeats = codes.windows(2).filter(|pair| pair[0] == pair[1]).count();
        if repeats > 0 {
            total.count_faults(Fault::RepeatedCode, repeats as u64);
        }
        Ok(total)
    }

    fn run_worker(
        &self,
        index: usize,
        traffic: &Traffic,
        progress: &Progress,
        connected: &dyn Fn(),
    ) -> io::Result<(Tally, Vec<u64>)> {
        let worker = Worker::new(self, index, traffic.stream(self, index), progress);
        let connections = worker.servers().count();
        let ring = match self.driver {
            Driver::Auto => Uring::new(connections).ok(),
            Driver::Uring => Some(Uring::new(connections)?),
            Driver::Epoll => None,
        };
        let (driver, (mut tally, acquired)) = match ring {
            Some(ring) => ("io_uring", drive(worker, ring, connected)?),
            None => ("epoll", drive(worker, Epoll::new(connections)?, connected)?),
        };
        (tally.driver, tally.planned) = (driver.into(), self.duration);
        Ok((tally, acquired))
    }
}

fn drive(
    worker: Worker<'_>,
    transport: impl Transport,
    connected: &dyn Fn(),
) -> io::Result<(Tally, Vec<u64>)> {
    let tls = Vec::from_iter(worker.servers().map(|server| server.tls.as_ref()));
    match tls.iter().any(Option::is_some) {
        true => worker.drive(Encrypted::new(transport, tls), connected),
        false => worker.drive(transport, connected),
    }
}
