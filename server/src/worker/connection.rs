//! One connection: cuts its bytes into requests, and writes their answers in order.

use std::cell::Cell;
use std::net::IpAddr;
use std::panic::AssertUnwindSafe;
use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use hopwire_core::Domain;
use http::StatusCode;
use monoio::net::TcpStream;

use super::Worker;
use super::body::Body;
use super::listeners::{Port, Serves};
use super::prefetch;
use super::route::Request;
use super::socket::Socket;
use super::watchdog::Wait;
use super::wire::{Closed, Wire};
use crate::http::{Chunked, Framing, Head, Manner};
use crate::problem::Problem;

/// Answers to pipelined requests are sent once they weigh this much.
const FLUSH_BYTES: usize = 32 * 1024;

pub struct Connection {
    socket: Socket,
    peer: IpAddr,
    serves: Serves,
    /// A connection mostly stays with one host, which tells what to fetch ahead.
    last_domain: Cell<Domain>,
    /// The body of the next request, if it had to be gathered. Its bytes have left the input.
    body: Option<Body>,
}

/// Why a connection ends.
enum End {
    Closed,
    /// The last answer is in the output.
    Answered,
    /// The rest of the input cannot be framed, or will not be read.
    Refused(Problem),
}

/// What has become of a request.
enum Next<'a> {
    Answered,
    Answering(LocalBoxFuture<'a, Result<(), End>>),
    Missing(Box<Part>),
}

/// What has yet to arrive of a request.
enum Part {
    Head,
    Body {
        head_len: usize,
        framing: Framing,
        expects_continue: bool,
        may_be_large: Result<(), Problem>,
    },
}

impl From<Closed> for End {
    fn from(Closed: Closed) -> Self {
        Self::Closed
    }
}

impl From<Problem> for End {
    fn from(problem: Problem) -> Self {
        Self::Refused(problem)
    }
}

impl Connection {
    pub fn new(worker: Rc<Worker>, stream: TcpStream, peer: IpAddr, port: Port) -> Self {
        let tls = worker.node.tls.filter(|_| port.has_tls);
        Self {
            socket: Socket::new(
                Wire::new(worker, stream),
                tls.map(|tls| tls.session().into()),
            ),
            peer,
            serves: port.serves,
            last_domain: Domain::DEFAULT.into(),
            body: None,
        }
    }

    pub async fn serve(mut self, refusal: Option<Box<Problem>>) {
        let worker = self.socket.wire.worker.clone();
        let end = match refusal {
            Some(problem) => End::Refused(*problem),
            // A panic should cost one connection, not the worker and all of its others.
            None => match AssertUnwindSafe(self.answer_all(&worker))
                .catch_unwind()
                .await
            {
                Ok(Err(end)) => end,
                Err(_) if self.socket.output.is_empty() => Problem::internal().into(),
                // The output may end in half an answer.
                Err(_) => return,
            },
        };
        let has_more = match end {
            End::Closed => false,
            End::Answered => !self.socket.unread().is_empty(),
            End::Refused(problem) => {
                let manner = Manner::closing(worker.date.get());
                worker.reply(&problem.into(), &manner, &mut self.socket.output);
                true
            }
        };
        if self.socket.flush(true).await.is_ok() && has_more {
            self.socket.linger().await;
        }
    }

    async fn answer_all(&mut self, worker: &Worker) -> Result<std::convert::Infallible, End> {
        let settings = worker.node.settings();
        let mut deadline = worker.watchdog.deadline_in(settings.head_timeout);
        let mut is_pipelining = false;
        loop {
            self.socket.read(Wait::Idle, deadline, 0).await?;
            let (input, domain) = (self.socket.unread(), self.last_domain.get());
            worker.prefetcher.note_link_in(input, domain);
            worker.prefetcher.step_aside().await;
            match is_pipelining {
                true => worker.prefetcher.fetch_links_in(input, domain),
                false => prefetch::fetch_buffers(input, &self.socket.output),
            }
            // Some clients send an empty line after a body. It starts no request, and buys no time.
            if self.socket.skip_empty_line() {
                continue;
            }
            let mut requests = 0;
            while !self.socket.unread().is_empty() && !self.socket.skip_empty_line() {
                // Boxed, so that a connection that only redirects from memory stays small.
                let missing = match self.answer_next(worker)? {
                    Next::Answered => None,
                    Next::Answering(answer) => answer.await.map(|()| None)?,
                    Next::Missing(part) => Some(part),
                };
                if let Some(part) = missing {
                    Box::pin(self.gather(worker, part)).await?;
                }
                requests += 1;
                if self.socket.output.len() >= FLUSH_BYTES {
                    self.socket.flush(false).await?;
                }
            }
            is_pipelining = requests > 1;
            self.socket.flush(false).await?;
            deadline = worker.watchdog.deadline_in(settings.idle_timeout);
        }
    }

    /// Answers the request that the unread input starts with. It is no `async fn`, whose head would
    /// lie in the connection's task, and so in memory that has gone cold since its last request.
    #[inline]
    fn answer_next<'a>(&'a mut self, worker: &'a Worker) -> Result<Next<'a>, End> {
        let settings = worker.node.settings();
        let Socket {
            input,
            used,
            output,
            ..
        } = &mut self.socket;
        let bytes = &input[*used..];
        let Some(head) = Head::parse(&bytes[..bytes.len().min(settings.max_head_size)])? else {
            return Ok(Next::Missing(Part::Head.into()));
        };
        let gathered = self.body.take();
        let sent_along = match (&gathered, head.framing) {
            (Some(_), _) => 0,
            (None, Framing::Length(length))
                if length <= (bytes.len() - head.len).min(settings.max_body_size) =>
            {
                length
            }
            (None, framing) => {
                return Ok(Next::Missing(Box::new(Part::Body {
                    head_len: head.len,
                    framing,
                    expects_continue: head.expects_continue,
                    may_be_large: worker.admit_large_body(&head, bytes, self.serves),
                })));
            }
        };
        let after_head = &bytes[head.len..][..sent_along];
        *used += head.len + sent_along;

        let mut manner = Manner::of(&head, worker.date.get());
        manner.keep_alive &= !worker.is_stopping.get();
        let end = move || manner.keep_alive.then_some(()).ok_or(End::Answered);
        let request = Request {
            head,
            bytes,
            peer: self.peer,
            serves: self.serves,
            manner,
            last_domain: &self.last_domain,
        };
        match worker.answer_at_once(&request, output) {
            None => end().map(|()| Next::Answered),
            Some(slow) => Ok(Next::Answering(Box::pin(async move {
                let body = gathered.as_ref().map_or(after_head, |body| &body.bytes);
                worker.answer_in_full(slow, &request, body, output).await;
                end()
            }))),
        }
    }

    async fn gather(&mut self, worker: &Worker, part: Box<Part>) -> Result<(), End> {
        match *part {
            Part::Head => self.gather_head(worker).await,
            Part::Body {
                head_len,
                framing,
                expects_continue,
                may_be_large,
            } => {
                self.gather_body(worker, head_len, framing, expects_continue, may_be_large)
                    .await
            }
        }
    }

    /// Reads until the input may hold a whole head.
    async fn gather_head(&mut self, worker: &Worker) -> Result<(), End> {
        let settings = worker.node.settings();
        self.socket.flush(false).await?;
        self.socket.slim();
        let deadline = worker.watchdog.deadline_in(settings.head_timeout);
        loop {
            let had = self.socket.unread().len();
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
            let unread = self.socket.unread();
            let head = &unread[..unread.len().min(settings.max_head_size)];
            if (had.saturating_sub(4)..head.len()).any(|at| is_end_of_head(&head[at..])) {
                return Ok(());
            }
        }
    }

    /// Moves the body out of the input and into `self.body`, and leaves the head where it is.
    async fn gather_body(
        &mut self,
        worker: &Worker,
        head_len: usize,
        framing: Framing,
        expects_continue: bool,
        may_be_large: Result<(), Problem>,
    ) -> Result<(), End> {
        let settings = worker.node.settings();
        let (mut body, mut chunked) = (Body::default(), Chunked::default());
        if let Framing::Length(length) = framing {
            body.admit(length, settings.max_body_size, &may_be_large)?;
        }
        if expects_continue {
            self.socket
                .output
                .extend_from_slice(b"HTTP/1.1 100 Continue\r\n\r\n");
        }
        self.socket.flush(false).await?;

        let deadline = worker.watchdog.deadline_in(settings.body_timeout);
        loop {
            let start = self.socket.used + head_len;
            let arrived = &self.socket.input[start..];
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
            body.admit(body.bytes.len(), settings.max_body_size, &may_be_large)?;
            self.socket.input.drain(start..start + taken);
            if is_whole {
                self.body = Some(body);
                return Ok(());
            }
            self.read_rest(deadline, body.held()).await?;
        }
    }

    async fn read_rest(&mut self, deadline: u64, beside: usize) -> Result<(), End> {
        match self.socket.read_more(deadline, beside).await {
            Err(Closed) if self.socket.has_expired() => Err(Problem::new(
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
