//! The ports. Each has one listening socket for each worker, and the kernel spreads connections.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, Type};

use crate::FrontSettings;

/// The kernel lowers it to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;
/// What the kernel holds for a client that does not read. Its own limit is 4 MiB.
const MOST_UNSENT_BYTES: u32 = 64 * 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Serves {
    Everything,
    /// The API, the console and the metrics are on the admin port.
    Visits,
    /// The plain port beside an HTTPS one.
    WayToHttps,
}

#[derive(Clone, Copy)]
pub struct Port {
    pub address: SocketAddr,
    pub serves: Serves,
    pub has_tls: bool,
    pub is_admin: bool,
}

pub struct Listeners {
    /// The one that short URLs point to is first.
    pub ports: Vec<Port>,
    /// For each worker, a socket for each port.
    pub(super) sockets: Vec<Vec<TcpListener>>,
}

impl Listeners {
    pub fn bind(settings: &FrontSettings) -> anyhow::Result<Self> {
        let public = (settings.admin_listen).map_or(Serves::Everything, |_| Serves::Visits);
        let plain = settings.tls_listen.map_or(public, |_| Serves::WayToHttps);
        let port = |address, serves| Port {
            address,
            serves,
            has_tls: false,
            is_admin: false,
        };
        let tls = settings.tls_listen.map(|address| Port {
            has_tls: true,
            ..port(address, public)
        });
        let admin = settings.admin_listen.map(|address| Port {
            is_admin: true,
            ..port(address, Serves::Everything)
        });

        let mut listeners = Self {
            ports: Vec::new(),
            sockets: Vec::from_iter((0..settings.worker_count()).map(|_| Vec::new())),
        };
        for (flag, port) in [
            ("--tls-listen", tls),
            ("--listen", Some(port(settings.listen, plain))),
            ("--admin-listen", admin),
        ] {
            let Some(port) = port else { continue };
            listeners.add(port).map_err(|error| {
                let fix = match error.kind() {
                    ErrorKind::AddrInUse => "stop the program that has the port, or choose another",
                    ErrorKind::PermissionDenied => {
                        "grant CAP_NET_BIND_SERVICE, or choose a port above 1023"
                    }
                    _ => "choose another address",
                };
                anyhow::anyhow!(
                    "cannot listen on {}: {error}; {fix} with {flag}",
                    port.address
                )
            })?;
        }
        Ok(listeners)
    }

    fn add(&mut self, mut port: Port) -> io::Result<()> {
        let first = listen_first(port.address)?;
        port.address = first.local_addr()?;
        self.sockets[0].push(first);
        for sockets in &mut self.sockets[1..] {
            sockets.push(listen(port.address, false)?);
        }
        self.ports.push(port);
        Ok(())
    }
}

impl Port {
    pub fn url(&self) -> String {
        let scheme = if self.has_tls { "https" } else { "http" };
        format!("{scheme}://{}", self.address)
    }
}

/// The kernel takes a killed server's rings down after the process has gone, and until then they
/// hold its port. On a busy machine that can take seconds.
fn listen_first(address: SocketAddr) -> io::Result<TcpListener> {
    let give_up_at = Instant::now() + Duration::from_secs(5);
    loop {
        match listen(address, true) {
            Err(error) if error.kind() == ErrorKind::AddrInUse && Instant::now() < give_up_at => {
                std::thread::sleep(Duration::from_millis(10));
            }
            result => return result,
        }
    }
}

fn listen(address: SocketAddr, is_first: bool) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    // The first binds without sharing, so it fails if another server has the port. Otherwise the
    // two would silently split the traffic.
    socket.set_reuse_port(!is_first)?;
    socket.bind(&address.into())?;
    socket.set_reuse_port(true)?;
    // Connections inherit these, which saves calls for each.
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_notsent_lowat(MOST_UNSENT_BYTES)?;
    socket.set_nonblocking(true)?;
    socket.listen(BACKLOG)?;
    // The answer acknowledges the request, which saves a packet. `listen` resets this.
    socket.set_tcp_quickack(false)?;
    wake_for_first_bytes(&socket)?;
    Ok(socket.into())
}

/// Has the kernel keep a connection until its client speaks, or for a second. That saves a wake-up.
fn wake_for_first_bytes(socket: &Socket) -> io::Result<()> {
    let (level, name, seconds) = (libc::IPPROTO_TCP, libc::TCP_DEFER_ACCEPT, 1_i32);
    // SAFETY: the option takes one integer, which outlives the call.
    match unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            level,
            name,
            (&raw const seconds).cast(),
            4,
        )
    } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
