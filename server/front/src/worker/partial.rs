//! Waiting for the rest of a request that one read did not bring whole.

use http::StatusCode;

use super::Worker;
use super::connection::End;
use super::listeners::Serves;
use super::socket::Socket;
use super::wire::Closed;
use crate::budget::{Body, SMALL_BODY_BYTES};
use crate::http::{Chunked, Framing};
use crate::problem::Problem;

/// What has yet to arrive.
pub enum Part {
    Head,
    Body(AwaitedBody),
}

pub struct AwaitedBody {
    pub head_len: usize,
    pub framing: Framing,
    pub expects_continue: bool,
    pub serves: Serves,
}

impl Socket {
    /// Returns the body, if that was the part.
    pub(super) async fn wait_for(
        &mut self,
        worker: &Worker,
        part: Part,
    ) -> Result<Option<Body>, End> {
        match part {
            Part::Head => self.wait_for_head(worker).await.map(|()| None),
            Part::Body(awaited) => self.wait_for_body(worker, awaited).await.map(Some),
        }
    }

    /// Reads until the input may hold a whole head.
    async fn wait_for_head(&mut self, worker: &Worker) -> Result<(), End> {
        let settings = worker.front.settings;
        self.flush(false).await?;
        self.slim();
        let deadline = worker.watchdog.deadline_in(settings.head_timeout);
        loop {
            let had = self.unread().len();
            if had >= settings.max_head_size {
                let detail = format!(
                    "the request line and headers are over the limit of {} bytes",
                    settings.max_head_size
                );
                return Err(
                    Problem::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, detail).into(),
                );
            }
            self.read_rest(deadline, 0).await?;
            // Parsing only at an empty line keeps a head that trickles in from costing its square.
            let unread = self.unread();
            let head = &unread[..unread.len().min(settings.max_head_size)];
            if (had.saturating_sub(4)..head.len()).any(|at| is_end_of_head(&head[at..])) {
                return Ok(());
            }
        }
    }

    /// Moves the body out of the input, and leaves the head where it is.
    async fn wait_for_body(&mut self, worker: &Worker, awaited: AwaitedBody) -> Result<Body, End> {
        let AwaitedBody {
            head_len,
            framing,
            expects_continue,
            serves,
        } = awaited;
        let (settings, budget) = (worker.front.settings, &worker.front.budget);
        let may_be_large = match framing {
            Framing::Length(..=SMALL_BODY_BYTES) => Ok(()),
            _ => {
                worker
                    .admit_large_body(&self.unread()[..head_len], serves)
                    .await
            }
        };
        let (mut body, mut chunked) = (Body::default(), Chunked::default());
        if let Framing::Length(length) = framing {
            budget.grow(&mut body, length, &may_be_large)?;
        }
        if expects_continue {
            self.output
                .extend_from_slice(b"HTTP/1.1 100 Continue\r\n\r\n");
        }
        self.flush(false).await?;

        let deadline = worker.watchdog.deadline_in(settings.body_timeout);
        loop {
            let start = self.used + head_len;
            let arrived = &self.input[start..];
            let (taken, is_whole) = match framing {
                Framing::Length(length) => {
                    let taken = arrived.len().min(length - body.bytes.len());
                    body.bytes.extend_from_slice(&arrived[..taken]);
                    (taken, body.bytes.len() == length)
                }
                Framing::Chunked => (
                    chunked.decode(arrived, &mut body.bytes)?,
                    chunked == Chunked::Done,
                ),
            };
            let length = body.bytes.len();
            budget.grow(&mut body, length, &may_be_large)?;
            self.input.drain(start..start + taken);
            if is_whole {
                return Ok(body);
            }
            self.read_rest(deadline, body.held()).await?;
        }
    }

    async fn read_rest(&mut self, deadline: u64, beside: usize) -> Result<(), End> {
        match self.read_more(deadline, beside).await {
            Err(Closed) if self.has_expired() => Err(Problem::new(
                StatusCode::REQUEST_TIMEOUT,
                "the request did not arrive in time",
            )
            .into()),
            result => Ok(result?),
        }
    }
}

/// Whether `bytes` start with a line's last byte and then an empty line. Empty lines before a
/// request do not count, or they could put its deadline off for ever.
fn is_end_of_head(bytes: &[u8]) -> bool {
    fn after_break(bytes: &[u8]) -> Option<&[u8]> {
        bytes.strip_prefix(b"\r\n").or(bytes.strip_prefix(b"\n"))
    }
    !b"\r\n".contains(&bytes[0]) && after_break(&bytes[1..]).and_then(after_break).is_some()
}
