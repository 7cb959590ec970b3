use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use hopwire_rigs::{Redis, Relay, wait_until};

fn increment(relay: &Relay) -> TcpStream {
    let mut stream = TcpStream::connect(relay.address()).unwrap();
    // A cut relay may have closed it already.
    let _ = stream.write_all(b"INCR n\r\n");
    stream
}

fn reply(stream: TcpStream) -> Option<String> {
    BufReader::new(stream).lines().next()?.ok()
}

#[test]
fn a_cut_loses_a_held_reply_and_a_restore_lets_clients_back() {
    let redis = Redis::start();
    let relay = Relay::to(redis.address());
    relay.hold_replies();
    let stream = increment(&relay);
    wait_until("the request arrives", || {
        redis.command(&["GET", "n"]) == "1"
    });
    relay.cut();
    assert_eq!(reply(stream), None);
    assert_eq!(reply(increment(&relay)), None);
    relay.restore();
    assert_eq!(reply(increment(&relay)).unwrap(), ":2");
}

#[test]
fn a_held_request_arrives_after_the_restore() {
    let redis = Redis::start();
    let relay = Relay::to(redis.address());
    relay.hold();
    let stream = increment(&relay);
    assert_eq!(redis.command(&["INCR", "n"]), "1");
    relay.restore();
    assert_eq!(reply(stream).unwrap(), ":2");
}

#[test]
fn a_delay_applies_in_both_directions() {
    let redis = Redis::start();
    let relay = Relay::to(redis.address());
    relay.delay(Duration::from_millis(50));
    let start = Instant::now();
    assert_eq!(reply(increment(&relay)).unwrap(), ":1");
    assert!(start.elapsed() >= Duration::from_millis(100));
}
