//! A TCP stream's reads and writes, each under a deadline.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::rc::Rc;

use monoio::buf::{IoBuf, IoBufMut};
use monoio::io::{AsyncReadRent, AsyncWriteRent};
use monoio::net::TcpStream;
use rustix::net::{SendFlags, Shutdown, send, sockopt};

use super::Worker;
use super::watchdog::{Wait, Watch};

/// Every waiting connection holds one buffer, so it is just enough for a browser's request.
const FIRST_READ_BYTES: usize = 2 * 1024;
/// A client that fills the buffer, as a pipelining one does, gets a larger one, up to this.
const MOST_READ_BYTES: usize = 64 * 1024;

/// The peer has gone, or took too long.
pub struct Closed;

pub struct Wire {
    pub worker: Rc<Worker>,
    pub watch: Rc<Watch>,
    stream: TcpStream,
    /// Whether the last read had more to give than there was room for.
    pub was_full: bool,
}

impl Wire {
    pub fn new(worker: Rc<Worker>, stream: TcpStream) -> Self {
        Self {
            watch: worker.watchdog.add(stream.as_raw_fd()),
            worker,
            stream,
            was_full: false,
        }
    }

    /// Makes room in `buffer` for the next read.
    #[inline]
    pub fn make_room(&self, buffer: &mut Vec<u8>) {
        let capacity = buffer.capacity();
        if buffer.len() == capacity || self.was_full && capacity < MOST_READ_BYTES {
            buffer.reserve_exact(FIRST_READ_BYTES.max(2 * capacity) - buffer.len());
        }
    }

    /// Adds at least a byte to `buffer`, which must have room.
    pub async fn receive(
        &mut self,
        buffer: &mut Vec<u8>,
        wait: Wait,
        deadline: u64,
    ) -> Result<(), Closed> {
        self.watch.begin(wait, deadline);
        let free = buffer.len()..buffer.capacity();
        let (result, filled) = (self.stream.read(std::mem::take(buffer).slice_mut(free))).await;
        self.watch.end();
        *buffer = filled.into_inner();
        self.was_full = buffer.len() == buffer.capacity();
        match result {
            // A client that keeps sending would otherwise outlive its deadline.
            Ok(1..) if wait == Wait::Idle || !self.watch.has_expired.get() => Ok(()),
            _ => Err(Closed),
        }
    }

    /// Writes all of `buffer`, and leaves it empty.
    pub async fn send(&mut self, buffer: &mut Vec<u8>, deadline: u64) -> Result<(), Closed> {
        let (mut bytes, mut written) = (std::mem::take(buffer), 0);
        self.watch.begin(Wait::Write, deadline);
        while written < bytes.len() {
            let (result, rest) = self.stream.write(bytes.slice(written..)).await;
            bytes = rest.into_inner();
            written += result.ok().filter(|&count| count > 0).ok_or(Closed)?;
        }
        self.watch.end();
        *buffer = bytes;
        empty(buffer);
        Ok(())
    }

    /// Writes all of `buffer`, and says that nothing more will follow.
    pub async fn send_last(&mut self, buffer: &mut Vec<u8>, deadline: u64) -> Result<(), Closed> {
        // Held back for a moment, the end of the answer shares its packet with the close.
        let flags = SendFlags::MORE | SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        buffer.drain(..send(borrow(&self.stream), buffer, flags).unwrap_or(0));
        self.send(buffer, deadline).await?;
        shut_down(&self.stream, Shutdown::Write);
        Ok(())
    }

    /// A client may hold the rest of a request back until it has this, which could take 40 ms.
    pub fn acknowledge(&self) {
        let _ = sockopt::set_tcp_quickack(borrow(&self.stream), true);
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.worker.watchdog.remove(&self.watch);
    }
}

/// Keeps the buffer for the next answer, unless a rare large one has stretched it.
#[inline]
pub fn empty(buffer: &mut Vec<u8>) {
    buffer.clear();
    if buffer.capacity() > MOST_READ_BYTES {
        *buffer = Vec::new();
    }
}

/// monoio's sockets have only the raw form.
pub fn borrow(socket: &impl AsRawFd) -> BorrowedFd<'_> {
    // SAFETY: callers hold the socket, or its watch, which is removed before the socket closes.
    unsafe { BorrowedFd::borrow_raw(socket.as_raw_fd()) }
}

pub fn shut_down(socket: &impl AsRawFd, how: Shutdown) {
    // It fails only if the peer has gone already.
    let _ = rustix::net::shutdown(borrow(socket), how);
}
