//! A request's body, as it is gathered, and the room that large ones share.

use http::StatusCode;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::problem::Problem;

/// A longer body needs a key or a session before it is read, and a share of [`BODY_ROOM`].
pub const SMALL_BODY_BYTES: usize = 64 * 1024;
/// Bytes for all the large bodies that the process holds at once.
static BODY_ROOM: Semaphore = Semaphore::const_new(256 << 20);

#[derive(Default)]
pub struct Body {
    pub bytes: Vec<u8>,
    room: Option<SemaphorePermit<'static>>,
}

impl Body {
    /// The memory that it takes outside the shared room.
    pub fn held(&self) -> usize {
        self.room.as_ref().map_or(self.bytes.capacity(), |_| 0)
    }

    /// Whether the body may grow to `length`.
    pub fn admit(
        &mut self,
        length: usize,
        most: usize,
        may_be_large: &Result<(), Problem>,
    ) -> Result<(), Problem> {
        if length > most {
            return Err(Problem::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body is over the limit of {most} bytes"),
            ));
        }
        let held = self.room.as_ref().map_or(0, SemaphorePermit::num_permits);
        if length > SMALL_BODY_BYTES.max(held) {
            may_be_large.clone()?;
            let mut room = BODY_ROOM
                .try_acquire_many((length - held) as u32)
                .map_err(|_| Problem::overloaded())?;
            self.room
                .take()
                .into_iter()
                .for_each(|held| room.merge(held));
            self.room = Some(room);
            self.bytes.reserve(length - self.bytes.len());
        }
        Ok(())
    }
}
