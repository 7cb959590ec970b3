//! The pool API.

use std::collections::HashSet;

use hopwire_rigs::wait_until;

use crate::support::*;

on_both_stores!(
    no_code_is_handed_out_twice,
    a_stopped_and_cleared_pool_still_serves,
    clearing_a_pool_is_no_demand,
    offered_codes_are_handed_out_unless_refused,
    a_clean_stop_loses_no_code,
    a_spent_code_space_is_a_clear_error,
);

fn call(server: &Server, method: &str, route: &str) -> Value {
    server
        .api(method, &format!("{POOL}/{route}"), Value::Null)
        .json(200)
}

fn wait_healthy(server: &Server) {
    wait_until("a full pool", || {
        let status = call(server, "GET", "status");
        call(server, "GET", "health")["status"] == "HEALTHY"
            && status["local"]["utilization"].as_f64() >= Some(1.0)
    });
}

fn no_code_is_handed_out_twice(store: Store) {
    let server = Server::with_settings(
        store,
        "[pools.twin]\nlocal_size = 50\n[pools.short]\nlength = 5\nalphabet = 'base36'",
    );
    let mut seen = HashSet::new();
    for _ in 0..2 {
        let batches = at_once(6, |n| {
            (0..8)
                .flat_map(|_| server.acquire(["count=700", "count=700&pool=twin"][n % 2]))
                .collect::<Vec<_>>()
        });
        assert!(
            batches
                .into_iter()
                .flatten()
                .all(|code| code.len() == 7 && seen.insert(code))
        );
        server.kill();
        server.start_again();
    }
    assert_eq!(seen.len(), 2 * 6 * 8 * 700);

    let code = server.acquire("").remove(0);
    assert_eq!(server.create(json!({"url": page(1), "code": code})), code);
    assert_eq!(
        server
            .create(json!({"url": page(1), "pool": "short"}))
            .len(),
        5
    );
    for (query, cause) in [
        ("count=0", "count: "),
        ("count=10001", "count: "),
        ("pool=other", "default, short, twin"),
    ] {
        server
            .api("POST", &format!("{POOL}/acquire?{query}"), Value::Null)
            .assert_problem(400, cause);
    }
}

fn clearing_a_pool_is_no_demand(store: Store) {
    let server = Server::with_settings(store, "[pool]\nlocal_size = 10\nshared_size = 20000");
    for _ in 0..3 {
        wait_healthy(&server);
        call(&server, "DELETE", "clear");
    }
    wait_healthy(&server);
    assert_eq!(call(&server, "GET", "status")["store"]["capacity"], 20_000);
}

fn a_stopped_and_cleared_pool_still_serves(store: Store) {
    let server = Server::start(store);
    wait_healthy(&server);
    assert_eq!(call(&server, "POST", "stop")["running"], false);
    let status = call(&server, "DELETE", "clear");
    assert_eq!(
        (&status["local"]["size"], &status["store"]["size"]),
        (&json!(0), &json!(0))
    );
    assert_eq!(call(&server, "GET", "health")["status"], "CRITICAL");
    assert_eq!(
        server.follow(&server.create(json!({"url": page(1)}))),
        Ok(page(1))
    );
    let status = call(&server, "GET", "status");
    assert_eq!(
        (&status["fallbacks"], &status["success_rate"]),
        (&json!(1), &json!(1.0))
    );
    assert_eq!(
        (
            server.metric("pool_spot_codes_total"),
            server.metric("pool_health")
        ),
        (1.0, 2.0)
    );

    let before = call(&server, "GET", "generation-stats")["generated"]
        .as_u64()
        .unwrap();
    call(&server, "POST", "refill?count=20000");
    server.restart(None);
    let stats = call(&server, "GET", "generation-stats");
    assert_eq!(
        (&stats["running"], &stats["generated"]),
        (&json!(false), &json!(before + 20_000))
    );
    assert_eq!(call(&server, "GET", "health")["status"], "WARNING");
    assert_eq!(call(&server, "POST", "start")["running"], true);
    wait_healthy(&server);
}

fn offered_codes_are_handed_out_unless_refused(store: Store) {
    let server = Server::with_settings(store, "[pools.off]\nenabled = false");
    server.create(json!({"url": page(1), "code": "taken"}));
    wait_healthy(&server);
    call(&server, "POST", "stop");
    call(&server, "DELETE", "clear");
    let offer = server
        .api(
            "POST",
            &format!("{POOL}/offer"),
            json!(["abc123", "taken", "a b", "abc123", "地图"]),
        )
        .json(200);
    let refused = Vec::from_iter(offer["refused"].as_array().unwrap().iter().map(code_of));
    assert_eq!(
        (&offer["accepted"], refused),
        (
            &json!(2),
            ["taken", "a b", "abc123"].map(String::from).into()
        )
    );

    // They go to the first local pool in need, which is the one that batches draw from.
    wait_until("the lease", || {
        call(&server, "GET", "status")["local"]["size"] == 2
    });
    let links = server.create_all([json!({"url": page(2)}), json!({"url": page(3)})]);
    assert_eq!(
        Vec::from_iter(links.iter().map(code_of)),
        ["abc123", "地图"]
    );
    server
        .api("POST", &format!("{POOL}/offer?pool=off"), json!(["x"]))
        .assert_problem(409, "not enabled");
}

fn a_clean_stop_loses_no_code(store: Store) {
    let server = Server::start(store);
    wait_healthy(&server);
    call(&server, "POST", "stop");
    let held = || {
        wait_healthy(&server);
        let status = call(&server, "GET", "status");
        status["local"]["size"].as_u64().unwrap() + status["store"]["size"].as_u64().unwrap()
    };
    let before = held();
    server.restart(None);
    assert_eq!(held(), before);
}

fn a_spent_code_space_is_a_clear_error(store: Store) {
    // Hashids of four Base36 characters spell about 12,000 ids.
    let server = Server::with_settings(
        store,
        "[pool]\nstrategy = 'hashids'\nalphabet = 'base36'\nlength = 4\nenabled = false",
    );
    let mut seen = HashSet::new();
    let refusal = loop {
        let answer = server.api("GET", &format!("{POOL}/acquire?count=500"), Value::Null);
        if answer.status != 200 {
            break answer;
        }
        let codes: Vec<String> = serde_json::from_value(answer.json(200)["codes"].take()).unwrap();
        assert!(
            codes
                .into_iter()
                .all(|code| code.len() == 4 && seen.insert(code))
        );
    };
    refusal.assert_problem(507, "greater length");
    assert!(seen.len() > 10_000);
    assert_eq!(call(&server, "GET", "health")["status"], "CRITICAL");
    assert!(server.log().contains("nearly spent"));
    server.create(json!({"url": page(1), "code": "still-works"}));
}
