//! A circuit breaker: while a dependency keeps failing, calls fail at once instead of waiting.

use std::fmt::Display;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// One failure may be a connection that died while idle.
const FAILURES_TO_OPEN: u32 = 3;
/// Well inside the second within which a change must reach every node.
const PAUSE: Duration = Duration::from_millis(200);

pub struct Breaker {
    dependency: &'static str,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    failures: u32,
    /// Set while open.
    next_trial: Option<Instant>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0} is down")]
pub struct Open(&'static str);

impl Breaker {
    pub fn new(dependency: &'static str) -> Self {
        Self {
            dependency,
            state: Mutex::default(),
        }
    }

    /// While open, lets one trial call through after each pause.
    pub fn admit(&self) -> Result<(), Open> {
        match &mut self.state.lock().next_trial {
            None => Ok(()),
            Some(trial) if *trial <= Instant::now() => {
                *trial = Instant::now() + PAUSE;
                Ok(())
            }
            Some(_) => Err(Open(self.dependency)),
        }
    }

    pub fn succeeded(&self) {
        if std::mem::take(&mut *self.state.lock()).next_trial.is_some() {
            tracing::info!("{} is back", self.dependency);
        }
    }

    pub fn failed(&self, cause: &dyn Display) {
        let mut state = self.state.lock();
        state.failures = state.failures.saturating_add(1);
        if state.failures == FAILURES_TO_OPEN {
            state.next_trial = Some(Instant::now() + PAUSE);
            tracing::error!("{} is down: {cause}", self.dependency);
        } else if state.failures == 1 {
            tracing::warn!("a call to {} failed: {cause}", self.dependency);
        }
    }

    pub fn is_closed(&self) -> bool {
        self.state.lock().next_trial.is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn opens_after_failures_in_a_row_and_closes_after_a_trial() {
        let breaker = Breaker::new("it");
        (0..2).for_each(|_| breaker.failed(&"no"));
        breaker.succeeded();
        (0..2).for_each(|_| breaker.failed(&"no"));
        assert!(breaker.is_closed());
        breaker.failed(&"no");
        assert!(!breaker.is_closed());

        breaker.state.lock().next_trial = Some(Instant::now());
        assert!(breaker.admit().is_ok());
        assert!(breaker.admit().is_err());
        breaker.succeeded();
        assert!(breaker.admit().is_ok());
    }
}
