//! Sockets on epoll, for where io_uring is blocked, as it is under Docker.

use std::io::{self, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::time::Instant;

use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::Errno;
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use socket2::Socket;

use super::transport::{Event, Transport};

const TIMER: u64 = u64::MAX;
const READ_BYTES: usize = 64 << 10;

pub struct Epoll {
    epoll: OwnedFd,
    /// epoll's own timeout counts in milliseconds, which is too coarse to pace requests.
    timer: OwnedFd,
    timer_deadline: Option<Instant>,
    peers: Vec<Option<Peer>>,
    failed_sends: Vec<(usize, io::Error)>,
    events: Vec<epoll::Event>,
    buffer: Vec<u8>,
}

struct Peer {
    socket: Socket,
    unsent: Vec<u8>,
}

impl Epoll {
    pub fn new(connections: usize) -> io::Result<Self> {
        let epoll = epoll::create(CreateFlags::CLOEXEC)?;
        let timer = time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        let interest = EventFlags::IN | EventFlags::ET;
        epoll::add(&epoll, &timer, EventData::new_u64(TIMER), interest)?;
        Ok(Self {
            epoll,
            timer,
            timer_deadline: None,
            peers: (0..connections).map(|_| None).collect(),
            failed_sends: Vec::new(),
            events: Vec::with_capacity(64),
            buffer: vec![0; READ_BYTES],
        })
    }

    fn wait(&mut self, deadline: Instant) -> io::Result<()> {
        let left = deadline.saturating_duration_since(Instant::now());
        let block = !left.is_zero() && self.failed_sends.is_empty();
        if block && self.timer_deadline.replace(deadline) != Some(deadline) {
            let once = Itimerspec {
                it_interval: Timespec::default(),
                it_value: left.try_into().map_err(io::Error::other)?,
            };
            time::timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once)?;
        }
        let timeout = (!block).then(Timespec::default);
        self.events.clear();
        let events = spare_capacity(&mut self.events);
        match epoll::wait(&self.epoll, events, timeout.as_ref()) {
            Ok(_) | Err(Errno::INTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

impl Transport for Epoll {
    fn open(&mut self, connection: usize, socket: Socket) -> io::Result<()> {
        let interest = EventFlags::IN | EventFlags::OUT | EventFlags::RDHUP | EventFlags::ET;
        let data = EventData::new_u64(connection as u64);
        epoll::add(&self.epoll, &socket, data, interest)?;
        let unsent = Vec::new();
        self.peers[connection] = Some(Peer { socket, unsent });
        Ok(())
    }

    fn close(&mut self, connection: usize) {
        self.peers[connection] = None;
        self.failed_sends.retain(|failed| failed.0 != connection);
    }

    fn send(&mut self, connection: usize, bytes: &mut Vec<u8>) -> io::Result<()> {
        let peer = self.peers[connection].as_mut().expect("it was opened");
        peer.unsent.append(bytes);
        if let Err(error) = peer.flush() {
            self.failed_sends.push((connection, error));
        }
        Ok(())
    }

    fn poll(&mut self, deadline: Instant, mut on: impl FnMut(usize, Event<'_>)) -> io::Result<()> {
        self.wait(deadline)?;
        for event in &self.events {
            let (connection, flags) = (event.data.u64() as usize, event.flags);
            let Some(Some(peer)) = self.peers.get_mut(connection) else {
                continue;
            };
            // An edge is reported once, so a hang-up must be read to its end now.
            let hung_up = flags.intersects(EventFlags::RDHUP | EventFlags::HUP | EventFlags::ERR);
            let mut readable = hung_up || flags.contains(EventFlags::IN);
            while readable {
                readable = false;
                match (&peer.socket).read(&mut self.buffer) {
                    Ok(0) => on(connection, Event::Ended(None)),
                    Ok(length) => {
                        on(connection, Event::Received(&self.buffer[..length]));
                        readable = hung_up || length == READ_BYTES;
                    }
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    Err(error) => on(connection, Event::Ended(Some(error))),
                }
            }
            if let Err(error) = peer.flush() {
                self.failed_sends.push((connection, error));
            }
        }
        for (connection, error) in self.failed_sends.drain(..) {
            on(connection, Event::Ended(Some(error)));
        }
        Ok(())
    }
}

impl Peer {
    fn flush(&mut self) -> io::Result<()> {
        while !self.unsent.is_empty() {
            match self.socket.send(&self.unsent) {
                Ok(sent) => drop(self.unsent.drain(..sent)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
