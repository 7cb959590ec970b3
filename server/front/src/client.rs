//! Who is asking, as far as trusted proxies can tell.

use std::net::{IpAddr, SocketAddr};
use std::sync::Once;

use ipnet::IpNet;

use crate::FrontSettings;

fn is_trusted(address: IpAddr, proxies: &[IpNet]) -> bool {
    proxies.iter().any(|network| network.contains(&address))
}

/// The first address from the right that is not a trusted proxy. Anything to its left was written
/// by the client. `forwarded_for` holds each `X-Forwarded-For` header, in order.
#[inline]
pub fn address(peer: IpAddr, forwarded_for: &[&[u8]], proxies: &[IpNet]) -> IpAddr {
    if forwarded_for.last().is_none_or(|header| header.is_empty()) {
        return peer;
    }
    if !is_trusted(peer, proxies) {
        static WARNING: Once = Once::new();
        WARNING.call_once(|| {
            tracing::warn!("ignoring X-Forwarded-For from a peer that is not in --trusted-proxies");
        });
        return peer;
    }
    let hops = forwarded_for
        .iter()
        .rev()
        .flat_map(|header| header.rsplit(|&byte| byte == b','));
    let mut client = peer;
    for hop in hops.map_while(parse_hop) {
        client = hop;
        if !is_trusted(hop, proxies) {
            break;
        }
    }
    client
}

/// What a trusted proxy says of the client's country, if anything.
#[inline]
pub fn country_header<'a>(settings: &FrontSettings, peer: IpAddr, head: &'a [u8]) -> &'a [u8] {
    let name = settings
        .country_header
        .as_ref()
        .filter(|_| is_trusted(peer, &settings.trusted_proxies));
    name.and_then(|name| last_header(head, name.as_str()))
        .unwrap_or_default()
}

/// The last, since a proxy that does not replace the client's header adds its own after it.
pub fn last_header<'a>(head: &'a [u8], name: &str) -> Option<&'a [u8]> {
    memchr::memrchr_iter(b'\n', head).find_map(|end| {
        let (found, rest) = head[end + 1..].split_at_checked(name.len())?;
        let value = rest
            .strip_prefix(b":")
            .filter(|_| found.eq_ignore_ascii_case(name.as_bytes()))?;
        Some(value[..memchr::memchr(b'\n', value)?].trim_ascii())
    })
}

/// Some load balancers add the port.
fn parse_hop(hop: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(hop.trim_ascii()).ok()?;
    let address = text
        .parse()
        .or_else(|_| text.parse().map(|socket: SocketAddr| socket.ip()));
    address.ok().map(|address| address.to_canonical())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn believes_trusted_proxies_from_the_right() {
        let proxies = ["10.0.0.0/8".parse().unwrap()];
        for (peer, headers, client) in [
            ("192.0.2.9", &["198.51.100.1"][..], "192.0.2.9"),
            ("10.0.0.1", &[], "10.0.0.1"),
            (
                "10.0.0.1",
                &["203.0.113.7, 198.51.100.1, 10.0.0.2"],
                "198.51.100.1",
            ),
            (
                "10.0.0.1",
                &["203.0.113.7", "198.51.100.1:4711", "10.0.0.2"],
                "198.51.100.1",
            ),
            ("10.0.0.1", &["[2001:db8::1]:443"], "2001:db8::1"),
            ("10.0.0.1", &["203.0.113.7, unknown, 10.0.0.2"], "10.0.0.2"),
        ] {
            let headers: Vec<_> = headers.iter().map(|header| header.as_bytes()).collect();
            assert_eq!(
                address(peer.parse().unwrap(), &headers, &proxies).to_string(),
                client
            );
        }
    }
}
