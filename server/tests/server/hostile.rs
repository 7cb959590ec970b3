//! Clients that stall, never read or come in floods, and a server that runs out of files.

use hopwire_rigs::{Port, Postgres, wait_until};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit, setrlimit};

use crate::https::Site;
use crate::support::*;
use crate::wire::on_both_drivers;

const PATIENT: &str = "head_timeout = '10m'\nbody_timeout = '10m'\nidle_timeout = '10m'";
const HALF: &str = "GET /a HTTP/1.1\r\nHost: h\r\nUser-Ag";

/// Opens so many connections, and sends these bytes on each.
fn flood(server: &Server, count: usize, bytes: &str) -> Vec<Connection> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let current = maximum;
    setrlimit(Resource::Nofile, Rlimit { current, maximum }).unwrap();
    Vec::from_iter((0..count).map(|_| {
        let mut connection = server.connect();
        // The server may have closed already.
        let _ = connection.send(bytes);
        connection
    }))
}

fn resident_bytes(server: &Server) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"));
    line.unwrap()
        .trim_end_matches("kB")
        .trim()
        .parse::<usize>()
        .unwrap()
        * 1024
}

#[test]
fn half_sent_requests_are_small_hold_nobody_up_and_are_dropped() {
    const COUNT: usize = 10_000;
    let server = Server::with_settings(Store::Sqlite, PATIENT);
    server.create(json!({"url": page(1), "code": "a"}));
    let before = resident_bytes(&server);
    let stalled = flood(&server, COUNT, HALF);
    wait_until("all to be in", || {
        server.metric("connections") >= COUNT as f64
    });
    assert_eq!(server.follow("a"), Ok(page(1)));
    let each = resident_bytes(&server).saturating_sub(before) / COUNT;
    println!("{each} bytes each");
    assert!(each < 8 * 1024, "{each} bytes each");
    assert!(!stalled.iter().any(Connection::has_news));
    drop(stalled);

    server.restart(Some("head_timeout = '2s'"));
    for mut connection in flood(&server, COUNT, HALF) {
        // One whose bytes came later than that is just closed.
        assert!(connection.is_closed() || connection.read().unwrap().status == 408);
    }

    // One flood at a time, since together they could use up this process's files.
    let site = Site::start(PATIENT);
    let client = site.client(rustls::ALL_VERSIONS);
    let stall = |_| {
        let mut connection = site.connect_as(&client, "s.example");
        let status = connection.request("GET", "/a", &[], b"").unwrap().status;
        connection.send(HALF).unwrap();
        (status == 404).then_some(connection).unwrap()
    };
    // These bring in what all connections share.
    let _first = Vec::from_iter((0..200).map(stall));
    let before = resident_bytes(&site.server);
    let stalled = Vec::from_iter((0..1_000).map(stall));
    let each = resident_bytes(&site.server).saturating_sub(before) / stalled.len();
    println!("{each} bytes each, with TLS");
    assert!(each < 8 * 1024, "{each} bytes each, with TLS");
}

#[test]
fn clients_that_make_the_server_hold_much_are_dropped_long_before_their_time() {
    // Each makes it hold over 32 KiB, and the two workers allow 64 MiB in all.
    const COUNT: usize = 2_300;
    let server = Server::with_settings(
        Store::Sqlite,
        &format!("max_head_size = '64KiB'\n{PATIENT}"),
    );
    server.create(json!({"url": format!("{:x<16000}", page("")), "code": "long"}));
    let padding = "x".repeat(40_000);
    for bytes in [
        format!("{HALF}{padding}"),
        format!("POST /a HTTP/1.1\r\nHost: h\r\nContent-Length: 60000\r\n\r\n{padding}"),
        "GET /long HTTP/1.1\r\nHost: h\r\n\r\n".repeat(1_000),
    ] {
        let mut modest = flood(&server, 1, HALF).remove(0);
        let heavy = flood(&server, COUNT, &bytes);
        wait_until("some to be dropped", || {
            let is_ended = |one: &&Connection| one.0.get_ref().take_error().unwrap().is_some();
            let is_refused = |one: &Connection| !bytes.contains("long") && one.has_news();
            heavy.iter().any(|one| is_ended(&one) || is_refused(one))
                && server.metric("connections") < 2_050.0
        });
        modest.send("ent: b\r\n\r\n").unwrap();
        assert_eq!(modest.read().unwrap().status, 404);
    }
}

#[test]
fn connections_past_the_limit_are_refused_at_once_but_the_admin_port_has_room() {
    let port = Port::reserve();
    let settings = format!(
        "max_connections = 8\nadmin_listen = '{}'\n{PATIENT}",
        port.address()
    );
    let server = Server::with_settings(Store::Sqlite, &settings);
    let mut connections = flood(&server, 300, "");
    let count_refused = || connections.iter().filter(|one| one.has_news()).count();
    wait_until("the refusals", || count_refused() >= 292);
    let mut admin = Connection::open(port.address()).unwrap();
    assert_eq!(
        admin.request("GET", "/healthz", &[], b"").unwrap().status,
        200
    );
    for connection in connections.iter_mut().filter(|one| one.has_news()) {
        (connection.read().unwrap()).assert_problem(503, "too many connections");
    }
    drop(connections);
    wait_until("room again", || {
        let answer = server.connect().request("GET", "/healthz", &[], b"");
        answer.is_ok_and(|answer| answer.status == 200)
    });
}

#[test]
fn out_of_files_it_refuses_newcomers_serves_the_rest_and_recovers() {
    on_both_drivers(PATIENT, |server| {
        let mut kept = server.connect();
        let mut visit = || kept.request("GET", "/a", &[], b"").unwrap().status;
        assert_eq!(visit(), 302);
        let (pid, maximum) = (
            Pid::from_raw(server.pid() as i32),
            getrlimit(Resource::Nofile).maximum,
        );
        let limit = |current| prlimit(pid, Resource::Nofile, Rlimit { current, maximum }).unwrap();
        limit(Some(100));
        let mut connections = flood(server, 300, "");
        let count_refused = || connections.iter().filter(|one| one.has_news()).count();
        wait_until("the refusals", || count_refused() >= 200);
        assert_eq!(visit(), 302);
        let refused = connections.iter_mut().find(|one| one.has_news()).unwrap();
        (refused.read().unwrap()).assert_problem(503, "too many connections");

        drop(connections);
        wait_until("room again", || {
            let answer = server.connect().request("GET", "/a", &[], b"");
            answer.is_ok_and(|answer| answer.status == 302)
        });
        server.create(json!({"url": page(2)}));
    });
}

#[test]
fn calls_that_pile_up_are_refused_while_redirects_go_on() {
    let postgres = Postgres::start();
    let flags = vec![format!("--database-url={}", postgres.url())];
    let server = Server::with_flags(flags, &format!("database_timeout = '10m'\n{PATIENT}"));
    server.create(json!({"url": page(1), "code": "a"}));
    postgres.freeze();
    let key = server.admin_key();
    let list = format!("GET {LINKS} HTTP/1.1\r\nHost: h\r\nX-Api-Key: {key}\r\n\r\n");
    let mut calls = flood(&server, 600, &list);
    wait_until("the refusals", || {
        calls.iter().filter(|one| one.has_news()).count() >= 88
    });
    let mut refused = calls
        .extract_if(.., |one| one.has_news())
        .collect::<Vec<_>>();
    for connection in &mut refused {
        let answer = connection.read().unwrap();
        assert_eq!(
            (answer.status, answer.header("retry-after")),
            (503, Some("1"))
        );
    }
    assert_eq!(server.follow("a"), Ok(page(1)));
    assert_eq!(server.visit("/readyz").status, 200);
    postgres.thaw();
    wait_until("calls to work again", || {
        server.api("GET", LINKS, Value::Null).status == 200
    });
}
