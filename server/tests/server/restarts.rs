//! Stopping without losing a request.

use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use hopwire_rigs::wait_until;
use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

fn signal(server: &Server, signal: Signal) {
    kill_process(Pid::from_raw(server.pid() as i32).unwrap(), signal).unwrap();
}

fn with_drain_time(store: Store, time: &str) -> Server {
    Server::with_flags(
        [store.flags(), vec![format!("--drain-time={time}")]].concat(),
        "",
    )
}

#[test]
fn readiness_fails_first_and_the_stop_comes_by_itself() {
    let server = with_drain_time(Store::Sqlite, "1s");
    let asked_at = Instant::now();
    assert!(server.stop().success());
    assert!(asked_at.elapsed() >= Duration::from_secs(1));
    assert!(server.log().contains("no longer ready"));
}

#[test]
fn ctrl_c_does_not_wait_for_a_load_balancer_but_does_for_a_request() {
    let server = with_drain_time(Store::Sqlite, "1h");
    let (mut idle, mut busy) = (server.connect(), server.connect());
    idle.request("GET", "/healthz", &[], b"").unwrap();
    let key = server.admin_key();
    busy.send(format!(
        "POST {LINKS} HTTP/1.1\r\nHost: h\r\nX-Api-Key: {key}\r\nContent-Length: 19\r\n\
         Expect: 100-continue\r\n\r\n"
    ))
    .unwrap();
    assert_eq!(busy.read().unwrap().status, 100);
    signal(&server, Signal::INT);
    assert!(idle.is_closed());
    wait_until("the port to close", || {
        Connection::open(server.address()).is_err()
    });
    busy.send(r#"{"url":"a.example"}"#).unwrap();
    let answer = busy.read().unwrap();
    assert_eq!(
        (answer.status, answer.header("connection")),
        (201, Some("close"))
    );
    wait_until("the exit", || server.exit_status().is_some());
    assert!(server.exit_status().unwrap().success());
}

#[test]
fn a_rolling_restart_under_load_loses_no_request_and_no_click() {
    // The test ends each drain itself, so that a slow machine cannot outlast one.
    let first = with_drain_time(Store::Postgres, "1h");
    let nodes = [first.sibling(), first];
    nodes[0].create(json!({"url": page(0), "code": "a"}));
    // A load balancer's table. Whoever has picked a node from it sends before it changes.
    let in_service = RwLock::new(vec![0, 1]);
    let (is_over, rounds) = (AtomicBool::new(false), AtomicUsize::new(0));
    let create = format!(
        "POST {LINKS} HTTP/1.1\r\nHost: h\r\nX-Api-Key: {}\r\nContent-Length: 33\r\n\r\n\
         {{\"url\":\"a.example\",\"reuse\":false}}",
        nodes[0].admin_key()
    );
    let visit = format!("GET /a HTTP/1.1\r\nHost: h\r\nUser-Agent: {BROWSER}\r\n\r\n");

    let client = |number: usize| {
        let mut kept: Option<(usize, Connection)> = None;
        while !is_over.load(Relaxed) {
            for (request, status) in [(&create, 201), (&visit, 302)] {
                let table = in_service.read().unwrap();
                let node = table[number % table.len()];
                let open = kept.take().filter(|(last, _)| *last == node);
                let mut connection = open.map_or_else(|| nodes[node].connect(), |open| open.1);
                connection.send(request).unwrap();
                drop(table);
                let answer = connection.read().unwrap();
                assert_eq!(answer.status, status, "{}", answer.text());
                kept = answer
                    .header("connection")
                    .is_none()
                    .then_some((node, connection));
            }
            rounds.fetch_add(1, Relaxed);
        }
    };
    let some_traffic = || {
        let enough = rounds.load(Relaxed) + 50;
        wait_until("traffic", || rounds.load(Relaxed) > enough);
    };
    let restart_each = || {
        for (number, node) in nodes.iter().enumerate() {
            some_traffic();
            signal(node, Signal::TERM);
            wait_until("readiness to fail", || node.visit("/readyz").status == 503);
            some_traffic();
            in_service.write().unwrap().retain(|&other| other != number);
            assert!(node.stop().success());
            node.start_again();
            in_service.write().unwrap().push(number);
        }
        some_traffic();
    };
    std::thread::scope(|scope| {
        (0..8).for_each(|number| drop(scope.spawn(move || client(number))));
        let outcome = scope.spawn(restart_each).join();
        is_over.store(true, Relaxed);
        outcome.unwrap();
    });

    let rounds = rounds.into_inner();
    wait_until("every click", || {
        nodes[0].get(&format!("{LINKS}/a"))["clicks"] == rounds
    });
    wait_until("every link", || {
        nodes[0].metric("store_links") == rounds as f64 + 1.0
    });
}
