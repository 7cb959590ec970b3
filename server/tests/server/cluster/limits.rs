//! Rate limits, on one node and shared through Redis.

use hopwire_rigs::wait_until;

use super::rig::*;
use crate::support::*;

/// So slow that no allowance comes back during a test.
const BY_KEY: &str = "key_rate_limit = '20/24h'\n";
const BY_ADDRESS: &str = "address_rate_limit = '20/24h'\ntrusted_proxies = '127.0.0.1'\n";

fn with_key(node: &Server) -> Response {
    node.api("GET", LINKS, Value::Null)
}

fn from(node: &Server, address: &str) -> Response {
    node.request("GET", "/unknown", &[("X-Forwarded-For", address)], "")
}

fn admitted(tries: usize, ask: impl Fn() -> Response) -> usize {
    (0..tries).filter(|_| ask().status != 429).count()
}

#[test]
fn a_key_is_limited_and_visits_are_not() {
    let node = Server::with_settings(Store::Sqlite, BY_KEY);
    assert_eq!(admitted(30, || with_key(&node)), 20);
    let refused = with_key(&node);
    refused.assert_problem(429, "key");
    let wait: u32 = refused.header("retry-after").unwrap().parse().unwrap();
    assert!((4_200..=24 * 3_600 / 20).contains(&wait), "{wait}");
    assert_eq!(node.follow("unknown"), Err(404));
}

#[test]
fn an_address_is_limited_and_probes_are_not() {
    let node = Server::with_settings(Store::Sqlite, BY_ADDRESS);
    for address in ["192.0.2.1", "192.0.2.2", "2001:db8:0:1::1"] {
        assert_eq!(admitted(30, || from(&node, address)), 20);
    }
    from(&node, "2001:db8:0:1::2").assert_problem(429, "address");
    assert_eq!(from(&node, "2001:db8:0:2::1").status, 404);
    assert_eq!(admitted(30, || node.visit("/healthz")), 30);
}

#[test]
fn nodes_share_an_allowance_through_redis_and_keep_their_own_without_it() {
    let asks: [fn(&Server) -> Response; 2] = [with_key, |node| from(node, "192.0.2.1")];
    for (setting, ask) in [BY_KEY, BY_ADDRESS].into_iter().zip(asks) {
        let services = Services::start();
        let [first, second] = services.nodes(&[PATIENT, setting].concat());
        let wait_shared = |requests: i64| {
            wait_until("Redis has the count", || {
                let key = services.redis.command(&["KEYS", &services.key("limit:*")]);
                assert!(!key.contains("192.0.2.1"), "Redis may write {key} to disk");
                let debt: i64 = services.redis.command(&["TTL", &key]).parse().unwrap();
                debt > (requests - 1) * 24 * 3_600 / 20
            });
        };
        assert_eq!(admitted(30, || ask(&first)), 20);
        wait_shared(20);
        // A node learns of the others' counts when it reports its own.
        assert_eq!(admitted(1, || ask(&second)), 1);
        wait_shared(21);
        // It may have yet to read the answer, but does so before it reports again.
        if admitted(1, || ask(&second)) == 1 {
            wait_shared(22);
        }
        assert_eq!(admitted(30, || ask(&second)), 0);

        services.redis.kill();
        let third = services.node(&[PATIENT, setting].concat());
        assert_eq!(admitted(30, || ask(&third)), 20);
    }
}
