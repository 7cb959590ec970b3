//! Background work. If a part that should run for good ever ends, the server stops, rather than
//! go on with a stale cache or a queue that nobody reads.

use std::mem::DropGuard;
use std::time::Duration;

use hopwire_core::{Error, Result};
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::priority;

pub struct Tasks {
    runtime: Handle,
    failed: watch::Sender<Option<&'static str>>,
    is_stopping: watch::Sender<bool>,
}

impl Tasks {
    /// Must be called on the runtime.
    pub fn on_this_runtime() -> Self {
        Self {
            runtime: Handle::current(),
            failed: watch::Sender::new(None),
            is_stopping: watch::Sender::new(false),
        }
    }

    pub fn spawn(
        &'static self,
        name: &'static str,
        task: impl Future<Output = ()> + Send + 'static,
    ) {
        self.runtime.spawn(self.watched(name, task));
    }

    /// For a task that blocks for much of its time.
    pub fn spawn_thread(
        &'static self,
        name: &'static str,
        task: impl Future<Output = ()> + Send + 'static,
    ) {
        let run = move || {
            priority::lower();
            self.runtime.block_on(self.watched(name, task));
        };
        std::thread::Builder::new()
            .name(name.into())
            .spawn(run)
            .expect("a thread can be started");
    }

    /// Runs `job` now and then after each `pause`.
    pub fn every<F>(
        &'static self,
        name: &'static str,
        pause: Duration,
        job: impl Fn() -> F + Send + 'static,
    ) where
        F: Future<Output = ()> + Send,
    {
        self.spawn(name, async move {
            loop {
                job().await;
                tokio::time::sleep(pause).await;
            }
        });
    }

    /// Runs `work` on the runtime. This is how a worker reaches the store without blocking.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.runtime
            .spawn(work)
            .await
            .map_err(|_| Error::internal())?
    }

    /// Starts `work` and does not wait for it.
    pub fn detach(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.runtime.spawn(work);
    }

    /// Waits for a task to end before its time, and names it.
    pub async fn failure(&self) -> &'static str {
        let mut failed = self.failed.subscribe();
        let name = failed
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|name| *name);
        name.expect("the sender is in `self`")
    }

    pub fn begin_stop(&self) {
        self.is_stopping.send_replace(true);
    }

    pub async fn stopping(&self) {
        // The sender is in `self`, so this cannot fail.
        let _ = self
            .is_stopping
            .subscribe()
            .wait_for(|&is_stopping| is_stopping)
            .await;
    }

    pub fn is_stopping(&self) -> bool {
        *self.is_stopping.borrow()
    }

    async fn watched(&'static self, name: &'static str, task: impl Future<Output = ()>) {
        // A panic drops it too.
        let _report = DropGuard::new(name, |name| {
            self.failed.send_replace(Some(name));
        });
        task.await;
    }
}

/// Runs work that blocks on a thread of its own. Call it on the runtime.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|_| Error::internal())
}
