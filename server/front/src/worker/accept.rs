//! Takes connections in, or turns them away at once when there is no room.

use std::cell::RefCell;
use std::io;
use std::net::{IpAddr, SocketAddr, TcpStream as PlainStream};
use std::os::fd::{AsRawFd, OwnedFd};
use std::rc::Rc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use hopwire_core::ErrorKind;
use monoio::net::{TcpListener, TcpStream};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{Shutdown, SocketFlags, acceptfrom_with};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::watch;

use super::Worker;
use super::connection::Connection;
use super::listeners::Port;
use super::wire::borrow;
use crate::http::{Reply, ReplyStyle};
use crate::problem::Problem;

/// Files that the store, the log and the other services need.
const SPARE_FILES: u64 = 256;
/// Connections to be taken, or turned away, before the worker goes back to those that it has.
const TAKEN_A_TURN: usize = 64;
const REFUSALS_A_TURN: usize = 1_024;

/// While there are any, a new connection may have taken the number of one, and must give it back.
static SPARES_GIVEN_UP: AtomicUsize = AtomicUsize::new(0);

/// How many connections a worker may have.
#[derive(Clone, Copy)]
pub struct Room {
    served: usize,
    /// Beyond those: the admin port's, and refusals that wait for the client to read them.
    spare: usize,
}

impl Room {
    /// Raises the limit on open files as far as allowed, and keeps connections below it.
    pub fn share(wanted: u64, workers: usize) -> Self {
        let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
        let current = maximum;
        // If this fails, the old limit is read back below.
        let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
        let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        // Each worker has an event loop, a way to wake it, and a listener and a spare for each port.
        let kept = (SPARE_FILES + 8 * workers as u64).min(files / 2);
        let each = |count: u64| (count as usize).div_ceil(workers);
        Self {
            served: each(wanted.min(files - kept)),
            spare: each(SPARE_FILES.min(kept) / 4),
        }
    }
}

pub struct Acceptor {
    worker: Rc<Worker>,
    listener: TcpListener,
    port: Port,
    /// Given up for a moment when files run out, so that a connection can be taken and refused.
    spare_file: RefCell<Option<OwnedFd>>,
}

impl Acceptor {
    pub fn new(worker: Rc<Worker>, listener: std::net::TcpListener, port: Port) -> Self {
        Self {
            worker,
            spare_file: spare_file(&listener).into(),
            listener: TcpListener::from_std(listener).expect("the socket is listening"),
            port,
        }
    }

    pub async fn run(self: Rc<Self>, mut ticks: watch::Receiver<()>) {
        loop {
            let readiness = self.listener.readable(false).await;
            if self.worker.is_stopping.get() {
                return;
            }
            if let Err(error) = readiness.and_then(|()| self.admit_waiting(TAKEN_A_TURN)) {
                // Out of files or memory, most likely: trying again at once would spin.
                tracing::warn!("cannot accept a connection: {error}");
                self.refuse_waiting(&mut ticks).await;
            }
            self.worker.prefetcher.step_aside().await;
        }
    }

    async fn refuse_waiting(&self, ticks: &mut watch::Receiver<()>) {
        SPARES_GIVEN_UP.fetch_add(1, Relaxed);
        self.spare_file.take();
        while self.spare_file.borrow().is_none() && !self.worker.is_stopping.get() {
            for (stream, _) in self.waiting().map_while(Result::ok).take(REFUSALS_A_TURN) {
                self.turn_away(&stream);
            }
            if let Some(file) = spare_file(&self.listener) {
                self.spare_file.replace(Some(file));
                SPARES_GIVEN_UP.fetch_sub(1, Relaxed);
            }
            ticks.mark_unchanged();
            let _ = ticks.changed().await;
        }
    }

    /// Takes no more connections but those that wait already, which the kernel would reset.
    pub fn close(&self) {
        let _ = self.admit_waiting(usize::MAX);
        super::wire::shut_down(&self.listener, Shutdown::Read);
    }

    fn admit_waiting(&self, most: usize) -> io::Result<()> {
        self.waiting().take(most).try_for_each(|accepted| {
            let (stream, peer) = accepted?;
            self.admit(TcpStream::from_std(stream)?, peer);
            Ok(())
        })
    }

    fn admit(&self, stream: TcpStream, peer: IpAddr) {
        let (worker, Room { served, spare }) = (&self.worker, self.worker.room);
        let open = worker.watchdog.len();
        // Half of the spare room stays for the admin port, so that a flood cannot hide itself.
        let refusal = match open.checked_sub(served) {
            _ if SPARES_GIVEN_UP.load(Relaxed) > 0 => return self.turn_away(&stream),
            None => None,
            Some(over) if self.port.is_admin && over < spare => None,
            Some(over) if !self.port.has_tls && over < spare / 2 => Some(no_room().into()),
            Some(_) => return self.turn_away(&stream),
        };
        let connection = Connection::new(worker.clone(), stream, peer.to_canonical(), self.port);
        monoio::spawn(connection.serve(refusal));
    }

    fn waiting(&self) -> impl Iterator<Item = io::Result<(PlainStream, IpAddr)>> {
        let (listener, mut is_first) = (borrow(&self.listener), true);
        std::iter::from_fn(move || {
            // An accept that finds nothing has already built a socket, so asking is cheaper.
            let (mut asked, now) = ([PollFd::new(&listener, PollFlags::IN)], Timespec::default());
            if !std::mem::take(&mut is_first) && poll(&mut asked, Some(&now)) == Ok(0) {
                return None;
            }
            match acceptfrom_with(listener, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK) {
                Ok((socket, peer)) => {
                    Some(Ok((socket.into(), SocketAddr::try_from(peer?).ok()?.ip())))
                }
                Err(Errno::AGAIN | Errno::CONNABORTED) => None,
                Err(error) => Some(Err(error.into())),
            }
        })
    }

    /// Refuses without waiting for anything. Over TLS, that leaves only the close.
    fn turn_away(&self, stream: &impl AsRawFd) {
        if self.port.has_tls {
            return;
        }
        let (reply, mut bytes) = (Reply::from(no_room()), Vec::new());
        (self.worker).reply(
            &reply,
            &ReplyStyle::closing(self.worker.date.get()),
            &mut bytes,
        );
        // Closing on an unread request would reset the answer away.
        let _ = rustix::io::read(borrow(stream), &mut [0; 4_096]);
        let _ = rustix::io::write(borrow(stream), &bytes);
    }
}

fn no_room() -> Problem {
    ErrorKind::Unavailable
        .because("the server has too many connections; try again shortly")
        .into()
}

fn spare_file(listener: &impl AsRawFd) -> Option<OwnedFd> {
    borrow(listener).try_clone_to_owned().ok()
}
