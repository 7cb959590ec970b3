//! A TCP proxy that stands in for a bad network.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use crate::Port;

// A direction of a connection holds at most 256 chunks of 16 KiB, and then pushes back.
const CHUNK_BYTES: usize = 16 * 1024;
const CHUNKS_IN_FLIGHT: usize = 256;

/// Forwards a loopback port to a service, until a test cuts, holds or delays the traffic.
pub struct Relay {
    port: Port,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    cut: bool,
    dropped: bool,
    hold_requests: bool,
    hold_replies: bool,
    delay: Duration,
    /// Both sockets of each open connection, by its number.
    open: HashMap<usize, Arc<[TcpStream; 2]>>,
}

impl State {
    fn cut(&mut self) {
        self.cut = true;
        self.open.drain().for_each(|(_, sockets)| close(&sockets));
    }
}

impl Relay {
    pub fn to(target: SocketAddr) -> Self {
        let port = Port::reserve();
        let listener = TcpListener::bind(port.address()).expect("listen on a reserved port");
        let shared = Arc::<Shared>::default();
        let relay = Self {
            port,
            shared: shared.clone(),
        };
        thread::spawn(move || {
            for (number, client) in listener.incoming().flatten().enumerate() {
                if shared.state().dropped {
                    break;
                }
                let shared = shared.clone();
                thread::spawn(move || shared.serve(number, client, target));
            }
        });
        relay
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// Closes every connection, and each new one at once. Bytes held or delayed are lost.
    pub fn cut(&self) {
        self.change(State::cut);
    }

    /// Keeps connections open but passes nothing, like a network that drops packets.
    pub fn hold(&self) {
        self.change(|state| (state.hold_requests, state.hold_replies) = (true, true));
    }

    /// Passes requests but no replies. A `cut` then leaves a commit's outcome unknown.
    pub fn hold_replies(&self) {
        self.change(|state| state.hold_replies = true);
    }

    /// Adds this latency in each direction.
    pub fn delay(&self, delay: Duration) {
        self.change(|state| state.delay = delay);
    }

    /// Ends every fault. Bytes that are still held are delivered.
    pub fn restore(&self) {
        self.change(|state| {
            *state = State {
                open: std::mem::take(&mut state.open),
                ..State::default()
            };
        });
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.shared.state());
        self.shared.changed.notify_all();
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.change(|state| {
            state.dropped = true;
            state.cut();
        });
        // Wakes the thread that waits in `accept`.
        let _ = TcpStream::connect(self.address());
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no relay thread panics")
    }

    fn serve(&self, number: usize, client: TcpStream, target: SocketAddr) -> io::Result<()> {
        if self.state().cut {
            return Ok(());
        }
        let sockets = Arc::new([client, TcpStream::connect(target)?]);
        sockets
            .iter()
            .try_for_each(|socket| socket.set_nodelay(true))?;
        match &mut *self.state() {
            State { cut: true, .. } => return Ok(()),
            State { open, .. } => open.insert(number, sockets.clone()),
        };
        let [client, server] = &*sockets;
        thread::scope(|scope| {
            scope.spawn(|| self.forward(number, client, server, |state| state.hold_requests));
            self.forward(number, server, client, |state| state.hold_replies);
        });
        self.state().open.remove(&number);
        Ok(())
    }

    /// Reads and writes on separate threads, so that delays overlap as they do on a long wire.
    fn forward(
        &self,
        number: usize,
        mut from: &TcpStream,
        mut to: &TcpStream,
        held: fn(&State) -> bool,
    ) {
        let (wire, arrivals) = mpsc::sync_channel(CHUNKS_IN_FLIGHT);
        thread::scope(|scope| {
            scope.spawn(move || {
                let mut buffer = [0; CHUNK_BYTES];
                while let Ok(length @ 1..) = from.read(&mut buffer) {
                    let due = Instant::now() + self.state().delay;
                    if wire.send((due, buffer[..length].to_vec())).is_err() {
                        break;
                    }
                }
            });
            let wait_while_held = || {
                let blocked = |state: &mut State| held(state) && state.open.contains_key(&number);
                drop(self.changed.wait_while(self.state(), blocked));
            };
            for (due, chunk) in arrivals {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                wait_while_held();
                if to.write_all(&chunk).is_err() {
                    let _ = from.shutdown(Shutdown::Read);
                    break;
                }
            }
            wait_while_held();
            let _ = to.shutdown(Shutdown::Write);
        });
    }
}

fn close(sockets: &[TcpStream; 2]) {
    for socket in sockets {
        // It fails only if the peer has closed first.
        let _ = socket.shutdown(Shutdown::Both);
    }
}
