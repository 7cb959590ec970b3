//! A thread that blocks, and that can be asked to finish its work.

use std::time::Instant;

use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;

use crate::leak;
use crate::tasks::Tasks;

#[derive(Default)]
pub struct Stop {
    is_asked: Mutex<bool>,
    asked: Condvar,
}

impl Stop {
    pub fn is_asked(&self) -> bool {
        *self.is_asked.lock()
    }

    /// Ends early when a stop is asked for.
    pub fn sleep_until(&self, time: Instant) {
        self.asked
            .wait_while_until(&mut self.is_asked.lock(), |is_asked| !*is_asked, time);
    }
}

pub struct Thread {
    stop: &'static Stop,
    /// Closes when the work ends.
    running: watch::Sender<()>,
}

impl Thread {
    pub fn start(
        tasks: &'static Tasks,
        name: &'static str,
        work: impl FnOnce(&Stop) + Send + 'static,
    ) -> Self {
        let (stop, (running, alive)) = (leak(Stop::default()), watch::channel(()));
        tasks.spawn_thread(name, async move {
            let _alive = alive;
            tokio::task::block_in_place(|| work(stop));
        });
        Self { stop, running }
    }

    pub async fn stop(&self) {
        *self.stop.is_asked.lock() = true;
        self.stop.asked.notify_one();
        self.running.closed().await;
    }
}
