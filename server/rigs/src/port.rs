//! Loopback ports that stay free while a service is down.

use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr as UnixAddr, UnixDatagram};
use std::time::Duration;

use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};

// Above the usual ports of servers that may start later.
const LOWEST: u16 = 12_000;
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

/// A free port that no other user of this kit, in any process, gets until this is dropped.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    // An abstract socket's name is a machine-wide lock that ends with its process.
    _claim: UnixDatagram,
}

impl Port {
    /// Prefers ports that the kernel never gives to outgoing connections, since one of those could
    /// take the port between a kill and a restart.
    pub fn reserve() -> Self {
        let range = fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range")
            .expect("read the range of ephemeral ports");
        let bounds: Vec<u16> = range.split_whitespace().flat_map(str::parse).collect();
        let ephemeral = bounds[0]..=bounds[1];
        let mut safe: Vec<_> = (LOWEST..=u16::MAX)
            .filter(|n| !ephemeral.contains(n))
            .collect();
        let first = fastrand::usize(..=safe.len());
        safe.rotate_left(first);
        safe.into_iter()
            .chain(ephemeral)
            .find_map(Self::claim)
            .expect("a free loopback port")
    }

    fn claim(number: u16) -> Option<Self> {
        let name = UnixAddr::from_abstract_name(format!("hopwire-port-{number}")).ok()?;
        let claim = UnixDatagram::bind_addr(&name).ok()?;
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
        // The probe never listens: a copy of it in a child that another thread is just starting
        // would then keep the service from binding.
        let probe = net::socket_with(
            AddressFamily::INET,
            SocketType::STREAM,
            SocketFlags::CLOEXEC,
            None,
        )
        .ok()?;
        sockopt::set_socket_reuseaddr(&probe, true).ok()?;
        net::bind(&probe, &address).ok()?;
        Some(Self {
            address,
            _claim: claim,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn number(&self) -> u16 {
        self.address.port()
    }
}

/// Sends a request and returns the first `N` bytes of the reply.
pub(crate) fn ask<const N: usize>(address: SocketAddr, request: &[u8]) -> Option<[u8; N]> {
    let mut stream = TcpStream::connect_timeout(&address, PROBE_TIMEOUT).ok()?;
    stream.set_read_timeout(Some(PROBE_TIMEOUT)).ok()?;
    stream.write_all(request).ok()?;
    let mut reply = [0; N];
    stream.read_exact(&mut reply).ok()?;
    Some(reply)
}
