//! HTTP/1.1 as tables of bytes: whole, split at every byte and pipelined, on both drivers.

use std::io::Write;
use std::time::{Duration, Instant};

use hopwire_rigs::{Node, Options, wait_until};

use crate::support::*;

pub fn on_both_drivers(settings: &str, test: impl Fn(&Server)) {
    for driver in ["auto", "epoll"] {
        let server = Server::with_settings(
            Store::Sqlite,
            &format!("io_driver = '{driver}'\n{settings}"),
        );
        server.create(json!({"url": page(1), "code": "a"}));
        test(&server);
    }
}

/// `{post}` stands for the start of a create.
pub fn bytes_of(request: &str, server: &Server) -> Vec<u8> {
    let post = format!(
        "POST {LINKS} HTTP/1.1\r\nHost: h\r\nX-Api-Key: {}\r\n",
        server.admin_key()
    );
    request
        .replace("{post}", &post)
        .chars()
        .map(|c| c as u8)
        .collect()
}

/// Requests after which the connection stays open. The creates reuse a link, and so are 200.
pub const KEPT_ALIVE: [(&str, u16); 14] = [
    ("GET /a HTTP/1.1\r\nHost: h\r\n\r\n", 302),
    ("\r\nGET /a HTTP/1.1\r\nhOsT:\th:80 \r\n\r\n", 302),
    ("GET /a HTTP/1.1\nHost: h\n\n", 302),
    ("GET http://h/a?b HTTP/1.1\r\nHost: other\r\n\r\n", 302),
    ("GET /a HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n", 302),
    (
        "GET /a HTTP/1.1\r\nHost: h\r\nReferer: \u{ff}\u{fe}\r\n\r\n",
        302,
    ),
    (
        "GET /a HTTP/1.1\r\nHost: h\r\nContent-Length: 19\r\n\r\nGET /b HTTP/1.1\r\n\r\n",
        302,
    ),
    (
        "GET /a HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        302,
    ),
    ("GET /b HTTP/1.1\r\nHost: h\r\n\r\n", 404),
    ("POST /a HTTP/1.1\r\nHost: h\r\n\r\n", 405),
    ("OPTIONS * HTTP/1.1\r\nHost: h\r\n\r\n", 405),
    ("GET /healthz HTTP/1.1\r\nHost: h\r\n\r\n", 200),
    (
        "{post}Content-Length: 19\r\n\r\n{\"url\":\"a.example\"}\r\n",
        200,
    ),
    (
        "{post}Transfer-Encoding: Chunked\r\n\r\n7;x=y\r\n{\"url\":\r\nC\r\n\"a.example\"}\r\n0\r\nA: b\r\n\r\n",
        200,
    ),
];

/// Requests after which it closes.
pub const CLOSING: [(&str, u16); 26] = [
    ("GET /a HTTP/1.0\r\n\r\n", 302),
    (
        "GET /a HTTP/1.1\r\nHost: h\r\nConnection: keep-alive, close\r\n\r\n",
        302,
    ),
    ("GET /a HTTP/1.1\r\n\r\n", 400),
    ("GET /a HTTP/1.1\r\nHost: h\r\nHost: h\r\n\r\n", 400),
    ("GET /a HTTP/1.1\r\nHost: h/x\r\n\r\n", 400),
    ("GET /a HTTP/1.1\r\nHost : h\r\n\r\n", 400),
    ("GET /a HTTP/1.1\r\nHost: h\r\n folded\r\n\r\n", 400),
    ("GET /a HTTP/1.1\r\nHost: h\r\nA: b\rc\r\n\r\n", 400),
    ("GET a HTTP/1.1\r\nHost: h\r\n\r\n", 400),
    ("PRI * HTTP/2.0\r\n\r\n", 400),
    ("GET /a HTTP/1.1\r\nHost: h\r\nExpect: tea\r\n\r\n", 417),
    ("{post}Content-Length: 1\r\nContent-Length: 2\r\n\r\n", 400),
    ("{post}Content-Length: +1\r\n\r\n", 400),
    ("{post}Content-Length: 1, 1\r\n\r\n", 400),
    (
        "{post}Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n",
        400,
    ),
    ("{post}Transfer-Encoding: chunked, gzip\r\n\r\n", 400),
    ("{post}Transfer-Encoding: gzip, chunked\r\n\r\n", 501),
    (
        "POST /a HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n",
        400,
    ),
    ("{post}Transfer-Encoding: chunked\r\n\r\n\r\n", 400),
    ("{post}Transfer-Encoding: chunked\r\n\r\n0x1\r\n", 400),
    ("{post}Transfer-Encoding: chunked\r\n\r\n1;a\n", 400),
    ("{post}Transfer-Encoding: chunked\r\n\r\n1\r\nab\r\n", 400),
    (
        "{post}Transfer-Encoding: chunked\r\n\r\n10000000000000000\r\n",
        400,
    ),
    (
        "{post}Content-Length: 16777217\r\nExpect: 100-continue\r\n\r\n",
        413,
    ),
    ("{post}Content-Length: 99999999999999999999999\r\n\r\n", 413),
    (
        "POST /api/v1/links HTTP/1.1\r\nHost: h\r\nContent-Length: 1000000\r\n\r\n",
        401,
    ),
];

#[test]
fn a_request_reads_the_same_however_it_is_split() {
    on_both_drivers("", |server| {
        server.create(json!({"url": "a.example"}));
        let cases = KEPT_ALIVE
            .map(|case| (case, true))
            .into_iter()
            .chain(CLOSING.map(|case| (case, false)));
        for ((request, status), stays_open) in cases {
            let bytes = bytes_of(request, server);
            // All splits are under way at once, and a round trip gives the workers time to read.
            let mut connections = Vec::from_iter((0..bytes.len()).map(|split| {
                let mut connection = server.connect();
                connection.send(&bytes[..split]).unwrap();
                (connection, split)
            }));
            server.visit("/healthz");
            for (connection, split) in &mut connections {
                connection.send(&bytes[*split..]).unwrap();
                let answer = connection.read().unwrap();
                assert_eq!(
                    answer.status,
                    status,
                    "{request:?} split at {split}: {}",
                    answer.text()
                );
                assert!(
                    answer
                        .header("date")
                        .is_some_and(|date| date.ends_with(" GMT"))
                );
                if stays_open {
                    assert_eq!(
                        connection.request("GET", "/a", &[], b"").unwrap().status,
                        302,
                        "after {request:?}"
                    );
                } else {
                    assert!(
                        answer.header("connection") == Some("close") && connection.is_closed(),
                        "{request:?}"
                    );
                }
            }
        }
    });
}

#[test]
fn pipelined_requests_are_answered_in_order_until_one_closes() {
    on_both_drivers("", |server| {
        server.create(json!({"url": "a.example"}));
        for last in CLOSING {
            let cases = Vec::from_iter(KEPT_ALIVE.into_iter().cycle().take(50).chain([last]));
            let requests = cases.iter().map(|case| case.0).chain([KEPT_ALIVE[0].0]);
            let mut connection = server.connect();
            connection
                .send(bytes_of(&String::from_iter(requests), server))
                .unwrap();
            for (request, status) in cases {
                assert_eq!(connection.read().unwrap().status, status, "{request:?}");
            }
            assert!(connection.is_closed(), "after {last:?}");
        }
    });
}

#[test]
fn head_gets_no_body_and_a_waiting_client_is_told_to_continue() {
    on_both_drivers("", |server| {
        let mut connection = server.connect();
        for (path, status) in [("/none", 404), ("/healthz", 200), ("/a", 302)] {
            assert_eq!(
                connection.request("HEAD", path, &[], b"").unwrap().status,
                status
            );
        }
        connection
            .send(bytes_of(
                "{post}Content-Length: 19\r\nExpect: 100-continue\r\n\r\n",
                server,
            ))
            .unwrap();
        assert_eq!(connection.read().unwrap().status, 100);
        connection.send(r#"{"url":"a.example"}"#).unwrap();
        assert_eq!(connection.read().unwrap().status, 201);
    });
}

#[test]
fn limits_hold_to_the_byte() {
    on_both_drivers("max_body_size = '200KiB'", |server| {
        for (length, status) in [(32 * 1024, 302), (32 * 1024 + 1, 431), (200_000, 431)] {
            let (start, mut connection) =
                ("GET /a HTTP/1.1\r\nHost: h\r\nCookie: ", server.connect());
            connection
                .send(format!(
                    "{start}{}\r\n\r\n",
                    "c".repeat(length - start.len() - 4)
                ))
                .unwrap();
            assert_eq!(
                connection.read().unwrap().status,
                status,
                "a head of {length} bytes"
            );
        }
        for (length, status) in [(200 * 1024, 201), (200 * 1024 + 1, 413)] {
            let body = format!(
                r#"{{"url":"a.example","reuse":false{}}}"#,
                " ".repeat(length - 33)
            );
            assert_eq!(
                server
                    .request("POST", LINKS, &[("X-Api-Key", server.admin_key())], &body)
                    .status,
                status
            );
            let mut connection = server.connect();
            let chunked = format!(
                "{{post}}Transfer-Encoding: chunked\r\n\r\n{length:x}\r\n{body}\r\n0\r\n\r\n"
            );
            connection.send(bytes_of(&chunked, server)).unwrap();
            assert_eq!(connection.read().unwrap().status, status);
        }
    });
}

#[test]
fn a_slow_reader_gets_every_byte_of_every_answer() {
    on_both_drivers("", |server| {
        let url = format!("{:x<16000}", page(""));
        server.create(json!({"url": url, "code": "long"}));
        // 32 MB of answers, far more than the sockets hold, are asked for before any is read.
        let mut connection = server.connect();
        connection
            .send("GET /long HTTP/1.1\r\nHost: h\r\n\r\n".repeat(2_000))
            .unwrap();
        assert_eq!(server.follow("a"), Ok(page(1)));
        for _ in 0..2_000 {
            assert_eq!(
                connection.read().unwrap().header("location"),
                Some(url.as_str())
            );
        }
    });
}

#[test]
fn a_client_that_closes_its_side_still_gets_every_answer() {
    on_both_drivers("", |server| {
        let url = format!("{:x<16000}", page(""));
        server.create(json!({"url": url, "code": "long"}));
        for count in [1, 3, 500] {
            let mut connection = server.connect();
            connection.request("GET", "/a", &[], b"").unwrap();
            connection
                .send("GET /long HTTP/1.1\r\nHost: h\r\n\r\n".repeat(count))
                .unwrap();
            connection
                .0
                .get_ref()
                .shutdown(std::net::Shutdown::Write)
                .unwrap();
            for _ in 0..count {
                assert_eq!(connection.read().unwrap().header("location"), Some(&*url));
            }
            assert!(connection.is_closed());
        }
    });
}

#[test]
fn a_client_that_never_pauses_does_not_keep_a_worker_to_itself() {
    for driver in ["auto", "epoll"] {
        let options = Options::new().args(["--workers=1", "--io-driver", driver]);
        let node = Node::start_with(BINARY, &options);
        let open = || Connection::open(node.address()).unwrap();
        let mut talker = open();
        assert_eq!(talker.request("HEAD", "/a", &[], b"").unwrap().status, 404);
        let mut answers = talker.0.get_ref().try_clone().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(move || std::io::copy(&mut answers, &mut std::io::sink()));
            scope.spawn(|| {
                let requests = "HEAD /a HTTP/1.1\r\nHost: h\r\n\r\n".repeat(10_000);
                while talker.send(&requests).is_ok() {}
            });
            let others = (0..3).map(|_| open().request("GET", "/healthz", &[], b"").is_ok());
            let are_served = others.collect::<Vec<_>>();
            node.kill();
            assert_eq!(are_served, [true; 3]);
        });
    }
}

#[test]
fn every_wait_has_an_end() {
    on_both_drivers("", |server| {
        server.create(json!({"url": format!("{:x<16000}", page("")), "code": "long"}));
        let settings =
            server.settings() + "head_timeout = '2s'\nbody_timeout = '2s'\nidle_timeout = '2s'";
        server.restart(Some(&settings));
        let open = |request: &str| {
            let mut connection = server.connect();
            connection.send(bytes_of(request, server)).unwrap();
            connection
        };
        let (mut silent, mut idle) = (open(""), open(KEPT_ALIVE[0].0));
        let stalled = [
            open("GET /a HTTP/1.1\r\nHo"),
            open("{post}Content-Length: 9\r\n\r\n{"),
        ];
        let _never_reads = open(&"GET /long HTTP/1.1\r\nHost: h\r\n\r\n".repeat(2_000));
        at_once(2, |number| {
            let (start, trickle) = [("GET /a HTTP/1.1\r\nX: ", "y"), ("", "\r\n")][number];
            let (began, trickler) = (Instant::now(), open(start));
            wait_until("the trickle to be cut off", || {
                trickler.0.get_ref().write_all(trickle.as_bytes()).is_err()
            });
            assert!(began.elapsed() >= Duration::from_secs(2));
        });

        assert_eq!(idle.read().unwrap().status, 302);
        assert!(idle.is_closed() && silent.is_closed());
        for mut connection in stalled {
            connection.read().unwrap().assert_problem(408, "in time");
        }
        wait_until("every connection to go", || {
            server.metric("connections") == 0.0
        });
    });
}
