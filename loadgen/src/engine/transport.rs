//! What the engine needs from the kernel, so that io_uring and epoll can both provide it.

use std::io;
use std::net::SocketAddr;
use std::time::Instant;

use socket2::{Domain, Socket, Type};

/// Something that happened on a connection.
pub enum Event<'a> {
    Received(&'a [u8]),
    /// The connection ended: in good order, or with this error.
    Ended(Option<io::Error>),
}

/// A set of sockets, each known by the number of the connection that it serves.
pub trait Transport {
    /// Takes over a socket, which may still be connecting.
    fn open(&mut self, connection: usize, socket: Socket) -> io::Result<()>;

    /// Whether every handshake that can be waited for is done.
    fn is_settled(&self) -> bool {
        true
    }

    /// Ends the connection's socket. No event of that socket follows.
    fn close(&mut self, connection: usize);

    /// Sends all of `bytes`, and leaves the vector empty. A failure comes as an event.
    fn send(&mut self, connection: usize, bytes: &mut Vec<u8>) -> io::Result<()>;

    /// Reports what has happened, and waits for something to happen until `deadline` at most.
    fn poll(&mut self, deadline: Instant, on: impl FnMut(usize, Event<'_>)) -> io::Result<()>;
}

/// Starts to connect, without waiting for the handshake.
pub fn connect(address: SocketAddr) -> io::Result<Socket> {
    let domain = Domain::for_address(address);
    let socket = Socket::new(domain, Type::STREAM.nonblocking(), None)?;
    socket.set_tcp_nodelay(true)?;
    match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
        _ => Ok(socket),
    }
}
