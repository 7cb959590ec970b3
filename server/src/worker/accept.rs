//! Takes connections in, or turns them away at once when there is no room.

use std::cell::RefCell;
use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::net::{IpAddr, TcpStream as PlainStream};
use std::os::fd::AsRawFd;
use std::rc::Rc;

use monoio::net::{TcpListener, TcpStream};
use rustix::net::Shutdown;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::SockRef;
use tokio::sync::watch;

use super::Worker;
use super::connection::Connection;
use super::listeners::Port;
use super::wire::borrow;
use crate::http::{Manner, Reply};
use crate::problem::Problem;

/// Files that the store, the log and the other services need.
const SPARE_FILES: u64 = 256;
/// Connections to be turned away before the worker goes back to those that it has.
const REFUSALS_A_TURN: usize = 1_024;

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
    spare_file: RefCell<Option<File>>,
}

impl Acceptor {
    pub fn new(worker: Rc<Worker>, listener: std::net::TcpListener, port: Port) -> Self {
        Self {
            worker,
            listener: TcpListener::from_std(listener).expect("the socket is listening"),
            port,
            spare_file: spare_file().into(),
        }
    }

    pub async fn run(self: Rc<Self>, mut ticks: watch::Receiver<()>) {
        while !self.worker.is_stopping.get() {
            match self.listener.accept().await {
                Ok((stream, peer)) => self.admit(stream, peer.ip()),
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                // Out of files or memory, most likely: trying again at once would spin.
                Err(error) if !self.worker.is_stopping.get() => {
                    crate::log::warn_sparingly(format_args!("cannot accept a connection: {error}"));
                    self.spare_file.take();
                    for (stream, _) in self.waiting().take(REFUSALS_A_TURN) {
                        self.turn_away(&stream);
                    }
                    self.spare_file.replace(spare_file());
                    ticks.mark_unchanged();
                    let _ = ticks.changed().await;
                }
                Err(_) => {}
            }
        }
    }

    /// Takes no more connections but those that wait already, which the kernel would reset.
    pub fn close(&self) {
        for (stream, peer) in self.waiting() {
            if let Ok(stream) = TcpStream::from_std(stream) {
                self.admit(stream, peer);
            }
        }
        // Ends the pending accept. Dropping it instead could leak a connection.
        super::wire::shut_down(&self.listener, Shutdown::Read);
    }

    fn admit(&self, stream: TcpStream, peer: IpAddr) {
        let (worker, Room { served, spare }) = (&self.worker, self.worker.room);
        let open = worker.watchdog.len();
        // Half of the spare room stays for the admin port, so that a flood cannot hide itself.
        let refusal = match open.checked_sub(served) {
            None => None,
            Some(over) if self.port.is_admin && over < spare => None,
            Some(over) if !self.port.has_tls && over < spare / 2 => Some(no_room().into()),
            Some(_) => return self.turn_away(&stream),
        };
        let connection = Connection::new(worker.clone(), stream, peer.to_canonical(), self.port);
        monoio::spawn(connection.serve(refusal));
    }

    fn waiting(&self) -> impl Iterator<Item = (PlainStream, IpAddr)> {
        std::iter::from_fn(|| {
            let (socket, peer) = SockRef::from(&borrow(&self.listener)).accept().ok()?;
            socket.set_nonblocking(true).ok()?;
            Some((socket.into(), peer.as_socket()?.ip()))
        })
    }

    /// Refuses without waiting for anything. Over TLS, that leaves only the close.
    fn turn_away(&self, stream: &impl AsRawFd) {
        let (reply, mut bytes) = (Reply::from(no_room()), Vec::new());
        (self.worker).reply(&reply, &Manner::closing(self.worker.date.get()), &mut bytes);
        let socket = borrow(stream);
        let socket = SockRef::from(&socket);
        if !self.port.has_tls && socket.set_nonblocking(true).is_ok() {
            // Closing on an unread request would reset the answer away.
            let _ = (&*socket).read(&mut [0; 4_096]);
            let _ = (&*socket).write(&bytes);
        }
    }
}

fn no_room() -> Problem {
    Problem::unavailable("the server has too many connections; try again shortly")
}

fn spare_file() -> Option<File> {
    File::open("/").ok()
}
