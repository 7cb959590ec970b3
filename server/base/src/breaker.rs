//! A circuit breaker: while a dependency keeps failing, calls fail at once instead of waiting.

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// One failure may be a connection that died while idle.
const FAILURES_TO_OPEN: u32 = 3;
/// Well inside the second within which a change must reach every node.
const PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Breaker {
    dependency: &'static str,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    failures: u32,
    /// Set while open.
    next_probe: Option<Instant>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0} is down")]
pub struct Open(&'static str);

impl Breaker {
    pub fn new(dependency: &'static str) -> Self {
        Self {
            dependency,
            state: Arc::default(),
        }
    }

    /// While open, refuses the call, and after each pause starts `probe`, which says whether the
    /// dependency is back. A caller is never the probe, or it would wait out a whole deadline.
    pub fn admit<F>(&self, probe: impl FnOnce() -> F) -> Result<(), Open>
    where
        F: Future<Output = bool> + Send + 'static,
    {
        let state = &mut *self.state.lock();
        let Some(next_probe) = &mut state.next_probe else {
            return Ok(());
        };
        if *next_probe <= Instant::now() {
            *next_probe = Instant::now() + PAUSE;
            let (breaker, is_back) = (self.clone(), probe());
            tokio::spawn(async move { is_back.await.then(|| breaker.succeeded()) });
        }
        Err(Open(self.dependency))
    }

    pub fn succeeded(&self) {
        if std::mem::take(&mut *self.state.lock()).next_probe.is_some() {
            tracing::info!("{} is back", self.dependency);
        }
    }

    pub fn failed(&self, cause: &dyn Display) {
        let failures = {
            let failures = &mut self.state.lock().failures;
            *failures = failures.saturating_add(1);
            *failures
        };
        if failures >= FAILURES_TO_OPEN {
            self.open(cause);
        } else if failures == 1 {
            tracing::warn!("a call to {} failed: {cause}", self.dependency);
        }
    }

    /// For a failure that has had its retries already.
    pub fn open(&self, cause: &dyn Display) {
        let state = &mut *self.state.lock();
        if state.next_probe.is_none() {
            state.next_probe = Some(Instant::now() + PAUSE);
            tracing::error!("{} is down: {cause}", self.dependency);
        }
    }

    pub fn is_closed(&self) -> bool {
        self.state.lock().next_probe.is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn opens_after_failures_in_a_row_and_closes_after_a_probe() {
        let breaker = Breaker::new("it");
        (0..2).for_each(|_| breaker.failed(&"no"));
        breaker.succeeded();
        (0..2).for_each(|_| breaker.failed(&"no"));
        assert!(breaker.admit(async || false).is_ok());
        breaker.failed(&"no");

        for is_back in [false, true] {
            assert!(!breaker.is_closed());
            breaker.state.lock().next_probe = Some(Instant::now());
            assert!(breaker.admit(|| std::future::ready(is_back)).is_err());
            tokio::task::yield_now().await;
        }
        assert!(breaker.is_closed());
    }
}
