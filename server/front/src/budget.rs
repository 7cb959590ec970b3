//! How much memory and how many places requests may take.

use hopwire_base::memory;
use hopwire_core::{Error, ErrorKind, Result};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::FrontSettings;

/// A longer body needs a key or a session before it is read, and room in the budget.
pub const SMALL_BODY_BYTES: usize = 64 * 1024;
/// All the large bodies that the process holds at once.
const BODY_BYTES: usize = 256 << 20;
/// Bodies that are being worked on, each of which counts as `LARGEST_SHARE` at most.
const BODY_BYTES_IN_WORK: usize = 4 * LARGEST_SHARE;
const LARGEST_SHARE: usize = 1 << 20;

/// What requests may hold, whether they come by HTTP or by gRPC.
pub struct Budget {
    most_body_bytes: usize,
    bodies: Semaphore,
    bodies_in_work: Semaphore,
    keyed_calls: Semaphore,
    /// Strangers have their own, so that they cannot crowd out those with a key.
    open_calls: Semaphore,
}

/// A request's body, as it arrives.
#[derive(Default)]
pub struct Body {
    pub bytes: Vec<u8>,
    room: Option<SemaphorePermit<'static>>,
}

impl Budget {
    pub fn new(settings: &FrontSettings) -> Self {
        Self {
            most_body_bytes: settings.max_body_size,
            bodies: Semaphore::new(memory::scaled(BODY_BYTES).max(settings.max_body_size)),
            bodies_in_work: Semaphore::new(memory::scaled(BODY_BYTES_IN_WORK).max(LARGEST_SHARE)),
            keyed_calls: Semaphore::new(512),
            open_calls: Semaphore::new(256),
        }
    }

    /// A place among the calls that are under way.
    pub fn call(&self, has_key: bool) -> Result<SemaphorePermit<'_>> {
        let calls = if has_key {
            &self.keyed_calls
        } else {
            &self.open_calls
        };
        calls.try_acquire().map_err(|_| Error::overloaded())
    }

    /// Waits for a body's turn to be parsed. All parsed at once, most would then be refused by the
    /// writer, and the work spent on them would starve it.
    pub async fn work_on(&self, body: &[u8]) -> SemaphorePermit<'_> {
        let share = self
            .bodies_in_work
            .acquire_many(body.len().min(LARGEST_SHARE) as u32);
        share.await.expect("it is never closed")
    }

    /// Lets `body` grow to `length`. `may_be_large` says whether its sender is known.
    pub fn grow(
        &'static self,
        body: &mut Body,
        length: usize,
        may_be_large: &Result<()>,
    ) -> Result<()> {
        if length > self.most_body_bytes {
            let detail = format!(
                "the body is over the limit of {} bytes",
                self.most_body_bytes
            );
            return Err(ErrorKind::TooLarge.because(detail));
        }
        let held = body.room.as_ref().map_or(0, SemaphorePermit::num_permits);
        if length > SMALL_BODY_BYTES.max(held) {
            may_be_large.clone()?;
            let more = self.bodies.try_acquire_many((length - held) as u32);
            let mut room = more.map_err(|_| Error::overloaded())?;
            if let Some(held) = body.room.take() {
                room.merge(held);
            }
            body.room = Some(room);
            body.bytes.reserve(length - body.bytes.len());
        }
        Ok(())
    }
}

impl Body {
    /// The memory that it takes outside the budget.
    pub fn held(&self) -> usize {
        self.room.as_ref().map_or(self.bytes.capacity(), |_| 0)
    }
}
