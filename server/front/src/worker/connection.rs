//! One connection: cuts its bytes into requests, and writes their answers in order.

use std::cell::Cell;
use std::net::IpAddr;
use std::panic::AssertUnwindSafe;
use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use hopwire_core::{Domain, Error};
use monoio::net::TcpStream;

use super::listeners::{Port, Serves};
use super::partial::{AwaitedBody, Part};
use super::route::Request;
use super::socket::Socket;
use super::watchdog::Wait;
use super::wire::{Closed, Wire};
use super::{Worker, prefetch};
use crate::api::Area;
use crate::budget::Body;
use crate::budget::SMALL_BODY_BYTES;
use crate::http::{Framing, Head, ReplyStyle};
use crate::problem::Problem;

/// Answers to pipelined requests are sent once they weigh this much.
const FLUSH_BYTES: usize = 32 * 1024;

pub struct Connection {
    socket: Socket,
    peer: IpAddr,
    serves: Serves,
    /// A connection mostly stays with one host, which tells what to fetch ahead.
    last_domain: Cell<Domain>,
    /// The body of the next request, if it had to be waited for. Its bytes have left the input.
    body: Option<Body>,
}

/// Why a connection ends.
pub enum End {
    Closed,
    /// The last answer is in the output.
    Answered,
    /// The same, and the request's body is still on its way.
    BodyUnread,
    /// The rest of the input cannot be framed, or will not be read.
    Refused(Problem),
}

/// What has become of a request.
enum Next<'a> {
    Answered,
    Answering(LocalBoxFuture<'a, Result<(), End>>),
    Missing(Box<Part>),
}

impl From<Closed> for End {
    fn from(Closed: Closed) -> Self {
        Self::Closed
    }
}

impl<Cause: Into<Problem>> From<Cause> for End {
    fn from(cause: Cause) -> Self {
        Self::Refused(cause.into())
    }
}

impl Connection {
    pub fn new(worker: Rc<Worker>, stream: TcpStream, peer: IpAddr, port: Port) -> Self {
        let tls = worker.front.tls.filter(|_| port.has_tls);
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
                Err(_) if self.socket.output.is_empty() => Error::internal().into(),
                // The output may end in half an answer.
                Err(_) => return,
            },
        };
        let has_more = match end {
            End::Closed => false,
            End::Answered => !self.socket.unread().is_empty(),
            End::BodyUnread => true,
            End::Refused(problem) => {
                let style = ReplyStyle::closing(worker.date.get());
                worker.reply(&problem.into(), &style, &mut self.socket.output);
                true
            }
        };
        if self.socket.flush(true).await.is_ok() && has_more {
            self.socket.linger().await;
        }
    }

    async fn answer_all(&mut self, worker: &Worker) -> Result<!, End> {
        let settings = worker.front.settings;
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
                    self.body = Box::pin(self.socket.wait_for(worker, *part)).await?;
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
        let settings = worker.front.settings;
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
        let awaited = self.body.take();
        let mut ending = End::Answered;
        let sent_along = match (&awaited, head.framing) {
            (Some(_), _) => 0,
            (None, Framing::Length(length))
                if length <= (bytes.len() - head.len).min(settings.max_body_size) =>
            {
                length
            }
            // A redirect needs no large body, and no stranger may make the server hold one.
            (None, Framing::Length(length))
                if length > SMALL_BODY_BYTES && Area::of(head.path).is_none() =>
            {
                ending = End::BodyUnread;
                0
            }
            (None, framing) => {
                return Ok(Next::Missing(Box::new(Part::Body(AwaitedBody {
                    head_len: head.len,
                    framing,
                    expects_continue: head.expects_continue,
                    serves: self.serves,
                }))));
            }
        };
        let after_head = &bytes[head.len..][..sent_along];
        *used += head.len + sent_along;

        let mut style = ReplyStyle::of(&head, worker.date.get());
        style.keep_alive &= !worker.is_stopping.get() && matches!(ending, End::Answered);
        let end = move || style.keep_alive.then_some(()).ok_or(ending);
        let request = Request {
            head,
            bytes,
            peer: self.peer,
            serves: self.serves,
            style,
            last_domain: &self.last_domain,
        };
        match worker.answer_at_once(&request, output) {
            None => end().map(|()| Next::Answered),
            Some(slow) => Ok(Next::Answering(Box::pin(async move {
                let body = awaited.as_ref().map_or(after_head, |body| &body.bytes);
                worker.answer_in_full(slow, &request, body, output).await;
                end()
            }))),
        }
    }
}
