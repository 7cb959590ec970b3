//! One listening socket for each worker, all on one port; the kernel spreads connections.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::time::{Duration, Instant};

use anyhow::Context;
use socket2::{Domain, Socket, Type};

/// The kernel lowers it to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;

pub struct Listeners {
    pub address: SocketAddr,
    pub(super) sockets: Vec<TcpListener>,
}

impl Listeners {
    pub fn bind(address: SocketAddr, count: usize) -> anyhow::Result<Self> {
        let first = listen_first(address).map_err(|error| {
            let fix = match error.kind() {
                ErrorKind::AddrInUse => {
                    "stop the program that has the port, or choose another with --listen"
                }
                ErrorKind::PermissionDenied => {
                    "choose a port above 1023 with --listen, or grant CAP_NET_BIND_SERVICE"
                }
                _ => "check --listen",
            };
            anyhow::anyhow!("cannot listen on {address}: {error}; {fix}")
        })?;
        let address = first.local_addr()?;
        let others = (1..count)
            .map(|_| listen(address, false).with_context(|| format!("cannot listen on {address}")));
        Ok(Self {
            address,
            sockets: std::iter::once(Ok(first))
                .chain(others)
                .collect::<Result<_, _>>()?,
        })
    }
}

/// The kernel takes a killed server's rings down after the process has gone, and until then they
/// hold its port.
fn listen_first(address: SocketAddr) -> io::Result<TcpListener> {
    let give_up_at = Instant::now() + Duration::from_secs(1);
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
    // Connections inherit this, which saves a call for each.
    socket.set_tcp_nodelay(true)?;
    socket.set_nonblocking(true)?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}
