//! A connection's bytes: its buffers, and reads and writes under a deadline.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::rc::Rc;
use std::time::Duration;

use monoio::buf::{IoBuf, IoBufMut};
use monoio::io::{AsyncReadRent, AsyncWriteRent};
use monoio::net::TcpStream;
use rustix::net::Shutdown;

use super::Worker;
use super::watchdog::{Wait, Watch};

/// Every waiting connection holds one buffer, so it is just enough for a browser's request.
const FIRST_READ_BYTES: usize = 2 * 1024;
/// A client that fills the buffer, as a pipelining one does, gets a larger one, up to this.
const MOST_READ_BYTES: usize = 64 * 1024;
/// How long to read on after an error, so that the close does not reset the answer away.
const LINGER: Duration = Duration::from_secs(2);

/// The peer has gone, or took too long.
pub struct Closed;

pub struct Socket {
    pub worker: Rc<Worker>,
    stream: TcpStream,
    watch: Rc<Watch>,
    /// Bytes before `used` belong to requests that have been answered.
    pub input: Vec<u8>,
    pub used: usize,
    pub output: Vec<u8>,
    /// Whether the last read had more to give than there was room for.
    was_full: bool,
}

impl Socket {
    pub fn new(worker: Rc<Worker>, stream: TcpStream) -> Self {
        let watch = worker.watchdog.add(stream.as_raw_fd());
        Self {
            worker,
            stream,
            watch,
            input: Vec::with_capacity(FIRST_READ_BYTES),
            used: 0,
            output: Vec::new(),
            was_full: false,
        }
    }

    #[inline]
    pub fn unread(&self) -> &[u8] {
        &self.input[self.used..]
    }

    /// Passes over the unread input if it is just one empty line.
    #[inline]
    pub fn skip_empty_line(&mut self) -> bool {
        let is_empty_line = self.unread() == b"\r\n";
        self.used += if is_empty_line { 2 } else { 0 };
        is_empty_line
    }

    pub fn has_expired(&self) -> bool {
        self.watch.has_expired.get()
    }

    /// Reads more input, after whatever is unread.
    pub async fn read(&mut self, wait: Wait, deadline: u64) -> Result<(), Closed> {
        let mut input = std::mem::take(&mut self.input);
        input.drain(..std::mem::take(&mut self.used));
        if input.len() == input.capacity() || self.was_full && input.capacity() < MOST_READ_BYTES {
            input.reserve_exact(2 * input.capacity() - input.len());
        }
        self.watch.begin(wait, deadline);
        let free = input.len()..input.capacity();
        let (result, input) = self.stream.read(input.slice_mut(free)).await;
        self.watch.end();
        self.input = input.into_inner();
        self.was_full = self.input.len() == self.input.capacity();
        match result {
            // A client that keeps sending would otherwise outlive its deadline.
            Ok(1..) if wait == Wait::Idle || !self.has_expired() => Ok(()),
            _ => Err(Closed),
        }
    }

    /// Writes all of the output.
    pub async fn flush(&mut self) -> Result<(), Closed> {
        let (mut output, mut written) = (std::mem::take(&mut self.output), 0);
        self.watch.begin(
            Wait::Write,
            self.worker
                .watchdog
                .deadline_in(self.worker.node.settings().body_timeout),
        );
        while written < output.len() {
            let (result, rest) = self.stream.write(output.slice(written..)).await;
            output = rest.into_inner();
            written += result.ok().filter(|&count| count > 0).ok_or(Closed)?;
        }
        self.watch.end();
        if output.capacity() <= MOST_READ_BYTES {
            output.clear();
            self.output = output;
        }
        Ok(())
    }

    /// Says that nothing more will be written, and discards what the client still sends.
    pub async fn linger(&mut self) {
        shut_down(&self.stream, Shutdown::Write);
        let deadline = self.worker.watchdog.deadline_in(LINGER);
        self.used = self.input.len();
        while self.read(Wait::Read, deadline).await.is_ok() {
            self.used = self.input.len();
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.worker.watchdog.remove(&self.watch);
    }
}

pub fn shut_down(socket: &impl AsRawFd, how: Shutdown) {
    // SAFETY: callers hold the socket, or its watch, which is removed before the socket closes.
    let socket = unsafe { BorrowedFd::borrow_raw(socket.as_raw_fd()) };
    // It fails only if the peer has gone already.
    let _ = rustix::net::shutdown(socket, how);
}
