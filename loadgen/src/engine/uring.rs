//! Sockets on io_uring. One multishot receive serves a socket for life, from a shared ring of
//! buffers, so a request costs one submission and a share of one system call.

use std::collections::VecDeque;
use std::io;
use std::mem;
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Instant;

use io_uring::types::{BufRingEntry, CancelBuilder, Fd, SubmitArgs, Timespec};
use io_uring::{IoUring, cqueue, opcode, squeue};
use slab::Slab;
use socket2::Socket;

use super::transport::{Event, Transport};

const BUFFERS: u16 = 256;
const BUFFER_BYTES: usize = 4096;
const BUFFER_GROUP: u16 = 0;
/// The low bit of an operation's tag; the rest is the socket's place in `peers`.
const SEND: u64 = 1;

pub struct Uring {
    // Declared first, so that the ring is gone before the memory that it points to.
    ring: IoUring,
    buffers: Buffers,
    /// A closed socket keeps its place until the kernel has finished with its bytes.
    peers: Slab<Peer>,
    place_of: Vec<usize>,
    completions: Vec<cqueue::Entry>,
    /// Receives that found no buffer. Trying thousands again at once would fail most of them again.
    starved: VecDeque<usize>,
    /// Sends that are sure to complete as they are submitted, and so are not worth waking for.
    instant_sends: usize,
}

struct Peer {
    socket: Socket,
    /// `None` once closed.
    connection: Option<usize>,
    receiving: bool,
    /// The last request got an answer, so the socket is connected and has room for more.
    answered: bool,
    /// Lent to the kernel while it is not empty.
    sending: Vec<u8>,
    waiting: Vec<u8>,
}

impl Uring {
    /// Needs Linux 6.1. Call it on the thread that will use the ring.
    pub fn new(connections: usize) -> io::Result<Self> {
        let ring = IoUring::builder()
            .setup_single_issuer()
            .setup_defer_taskrun()
            .setup_submit_all()
            .setup_cqsize(4096)
            .build(256)?;
        let mut buffers = Buffers::new();
        let entries = buffers.entries.0.as_mut_ptr() as u64;
        // SAFETY: the entries are page-aligned, boxed, and outlive the ring.
        unsafe {
            ring.submitter()
                .register_buf_ring(entries, BUFFERS, BUFFER_GROUP)?;
        }
        Ok(Self {
            ring,
            buffers,
            peers: Slab::new(),
            place_of: vec![0; connections],
            completions: Vec::new(),
            starved: VecDeque::new(),
            instant_sends: 0,
        })
    }

    fn push(&mut self, entry: &squeue::Entry) -> io::Result<()> {
        // SAFETY: an entry points only to a peer's `sending`, which is left alone until the
        // entry completes, or is cancelled in `drop`.
        while unsafe { self.ring.submission().push(entry) }.is_err() {
            self.ring.submit()?;
        }
        Ok(())
    }

    fn receive(&mut self, place: usize) -> io::Result<()> {
        let peer = &mut self.peers[place];
        peer.receiving = true;
        let receive = opcode::RecvMulti::new(Fd(peer.socket.as_raw_fd()), BUFFER_GROUP);
        self.push(&receive.build().user_data((place as u64) << 1))
    }

    /// Starts the next send. None may be under way.
    fn flush(&mut self, place: usize) -> io::Result<()> {
        let peer = &mut self.peers[place];
        if peer.sending.is_empty() {
            mem::swap(&mut peer.sending, &mut peer.waiting);
        }
        if peer.sending.is_empty() {
            return Ok(());
        }
        let (socket, bytes) = (Fd(peer.socket.as_raw_fd()), &peer.sending);
        let send = opcode::Send::new(socket, bytes.as_ptr(), bytes.len() as u32);
        self.push(&send.build().user_data((place as u64) << 1 | SEND))
    }

    fn release_if_done(&mut self, place: usize) {
        let peer = &mut self.peers[place];
        if peer.connection.is_none() && !peer.receiving && peer.sending.is_empty() {
            self.peers.remove(place);
        }
    }

    fn complete(
        &mut self,
        done: &cqueue::Entry,
        on: &mut impl FnMut(usize, Event<'_>),
    ) -> io::Result<()> {
        let (place, result) = ((done.user_data() >> 1) as usize, done.result());
        let connection = self.peers[place].connection;
        let mut report = |event: Event<'_>| connection.map(|connection| on(connection, event));
        let failure = || (result < 0).then(|| io::Error::from_raw_os_error(-result));
        if done.user_data() & SEND != 0 {
            let sending = &mut self.peers[place].sending;
            if result > 0 && connection.is_some() {
                sending.drain(..result as usize);
                return self.flush(place);
            }
            sending.clear();
            report(Event::Ended(failure()));
        } else {
            if let Some(id) = cqueue::buffer_select(done.flags()) {
                report(Event::Received(self.buffers.get(id, result.max(0))));
                self.buffers.give_back(id);
                self.peers[place].answered = true;
            }
            if cqueue::more(done.flags()) {
                return Ok(());
            }
            // The kernel also stops a receive when it runs out of buffers or completions.
            if connection.is_some() && result > 0 {
                return self.receive(place);
            }
            if connection.is_some() && result == -libc::ENOBUFS {
                self.starved.push_back(place);
                return Ok(());
            }
            self.peers[place].receiving = false;
            report(Event::Ended(failure()));
        }
        self.release_if_done(place);
        Ok(())
    }
}

impl Transport for Uring {
    fn open(&mut self, connection: usize, socket: Socket) -> io::Result<()> {
        let place = self.peers.insert(Peer {
            socket,
            connection: Some(connection),
            receiving: false,
            answered: false,
            sending: Vec::new(),
            waiting: Vec::new(),
        });
        self.place_of[connection] = place;
        self.receive(place)
    }

    fn close(&mut self, connection: usize) {
        let place = self.place_of[connection];
        let peer = &mut self.peers[place];
        peer.connection = None;
        // This completes the socket's operations. It fails only if they are ending anyway.
        let _ = peer.socket.shutdown(Shutdown::Both);
        self.release_if_done(place);
    }

    fn send(&mut self, connection: usize, bytes: &mut Vec<u8>) -> io::Result<()> {
        let place = self.place_of[connection];
        let peer = &mut self.peers[place];
        if !peer.sending.is_empty() {
            peer.waiting.append(bytes);
            return Ok(());
        }
        mem::swap(&mut peer.sending, bytes);
        self.instant_sends += usize::from(mem::take(&mut self.peers[place].answered));
        self.flush(place)
    }

    fn poll(&mut self, deadline: Instant, mut on: impl FnMut(usize, Event<'_>)) -> io::Result<()> {
        for _ in 0..BUFFERS / 2 {
            let Some(place) = self.starved.pop_front() else {
                break;
            };
            self.receive(place)?;
        }
        let patience = deadline.saturating_duration_since(Instant::now());
        let timeout = Timespec::from(patience * u32::from(self.starved.is_empty()));
        let arguments = SubmitArgs::new().timespec(&timeout);
        let wanted = mem::take(&mut self.instant_sends) + 1;
        if let Err(error) = self.ring.submitter().submit_with_args(wanted, &arguments)
            && !matches!(
                error.raw_os_error(),
                Some(libc::ETIME | libc::EINTR | libc::EBUSY)
            )
        {
            return Err(error);
        }
        let mut completions = mem::take(&mut self.completions);
        completions.extend(self.ring.completion());
        for done in completions.drain(..) {
            self.complete(&done, &mut on)?;
        }
        self.completions = completions;
        Ok(())
    }
}

impl Drop for Uring {
    fn drop(&mut self) {
        // Closing a ring does not wait for its operations. With none left this is an error.
        let submitter = self.ring.submitter();
        let _ = submitter.register_sync_cancel(None, CancelBuilder::any());
    }
}

#[repr(align(4096))]
struct Entries([BufRingEntry; BUFFERS as usize]);

/// The buffers that the kernel receives into, and the ring through which it gets them back.
struct Buffers {
    entries: Box<Entries>,
    bytes: Vec<u8>,
    tail: u16,
}

impl Buffers {
    fn new() -> Self {
        let mut buffers = Self {
            // SAFETY: an entry is made of integers.
            entries: Box::new(unsafe { mem::zeroed() }),
            bytes: vec![0; usize::from(BUFFERS) * BUFFER_BYTES],
            tail: 0,
        };
        (0..BUFFERS).for_each(|id| buffers.give_back(id));
        buffers
    }

    fn get(&self, id: u16, length: i32) -> &[u8] {
        &self.bytes[usize::from(id) * BUFFER_BYTES..][..length as usize]
    }

    fn give_back(&mut self, id: u16) {
        let entry = &mut self.entries.0[usize::from(self.tail % BUFFERS)];
        entry.set_addr(self.bytes.as_mut_ptr() as u64 + u64::from(id) * BUFFER_BYTES as u64);
        entry.set_len(BUFFER_BYTES as u32);
        entry.set_bid(id);
        self.tail = self.tail.wrapping_add(1);
        // SAFETY: the tail is an aligned field of the first entry, which the kernel only reads.
        let tail = unsafe {
            AtomicU16::from_ptr(BufRingEntry::tail(self.entries.0.as_mut_ptr()).cast_mut())
        };
        tail.store(self.tail, Ordering::Release);
    }
}
