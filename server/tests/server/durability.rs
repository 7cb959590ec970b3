//! What was acknowledged is there after a crash or a stop.

use std::collections::HashMap;
use std::sync::Mutex;

use hopwire_rigs::wait_until;

use crate::support::*;

on_both_stores!(
    every_acknowledged_link_survives_kill_9,
    a_clean_stop_answers_what_it_has_begun
);

fn every_acknowledged_link_survives_kill_9(store: Store) {
    let (server, acknowledged) = (Server::start(store), Mutex::new(HashMap::new()));
    let key = [("X-Api-Key", server.admin_key())];
    for round in 1..=3 {
        at_once(9, |writer| {
            if writer == 0 {
                wait_until("some creates", || {
                    acknowledged.lock().unwrap().len() > 400 * round
                });
                return server.kill();
            }
            let Ok(mut connection) = Connection::open(server.address()) else {
                return;
            };
            for url in (0..100_000).map(|n| page(format!("{round}/{writer}/{n}"))) {
                let body = json!({"url": url}).to_string();
                let Ok(answer) = connection.request("POST", LINKS, &key, body.as_bytes()) else {
                    return;
                };
                let earlier = acknowledged
                    .lock()
                    .unwrap()
                    .insert(code_of(&answer.json(201)), url);
                assert_eq!(earlier, None, "a code was given twice");
            }
        });
        server.start_again();
        let mut connection = server.connect();
        for (code, url) in &*acknowledged.lock().unwrap() {
            let answer = connection
                .request("GET", &format!("/{code}"), &[], b"")
                .unwrap();
            assert_eq!(answer.header("location"), Some(url.as_str()));
        }
    }
}

fn a_clean_stop_answers_what_it_has_begun(store: Store) {
    let server = Server::start(store);
    let (mut idle, mut busy) = (server.connect(), server.connect());
    idle.request("GET", "/healthz", &[], b"").unwrap().json(200);
    let body = json!({"url": page(1), "code": "last"}).to_string();
    let (key, length) = (server.admin_key(), body.len());
    let head = format!(
        "POST {LINKS} HTTP/1.1\r\nHost: a\r\nX-Api-Key: {key}\r\nContent-Length: {length}\r\nExpect: 100-continue\r\n\r\n"
    );
    busy.send(head).unwrap();
    assert_eq!(busy.read().unwrap().status, 100);

    std::thread::scope(|scope| {
        let stopping = scope.spawn(|| server.stop());
        assert!(idle.is_closed());
        wait_until("the listeners to close", || {
            Connection::open(server.address()).is_err()
        });
        busy.send(body).unwrap();
        let answer = busy.read().unwrap();
        assert_eq!(
            (answer.status, answer.header("connection")),
            (201, Some("close"))
        );
        assert!(stopping.join().unwrap().success());
    });
    server.start_again();
    assert_eq!(server.follow("last"), Ok(page(1)));
}
