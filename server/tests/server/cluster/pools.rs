//! The shared tier of a pool, across nodes.

use std::collections::HashSet;

use hopwire_rigs::wait_until;

use super::rig::*;
use crate::support::*;

fn wait_full(node: &Server) {
    wait_until("every tier is full", || {
        let status = node.pool("GET", "status");
        let [listed, stored] =
            ["redis", "store"].map(|tier| status[tier]["size"].as_u64().unwrap());
        // A block that is leased between its commit and its push stays listed until the next lease.
        node.pool("GET", "health")["status"] == "HEALTHY"
            && status["local"]["utilization"].as_f64() >= Some(1.0)
            && listed.abs_diff(stored) <= stored / 4
    });
}

#[test]
fn stop_clear_and_start_hold_for_every_node() {
    let services = Services::start();
    let first = services.node(PATIENT);
    wait_full(&first);
    let second = services.node(PATIENT);
    wait_full(&second);
    assert!(second.tier("redis", "codes_served") > 0);

    first.pool("POST", "stop");
    assert_eq!(second.pool("GET", "generation-stats")["running"], false);
    // A stop waits for a round of generation that is under way, but only on its own node.
    second.pool("POST", "stop");
    first.pool("DELETE", "clear");
    wait_until("the other node is empty", || {
        second.tier("local", "size") == 0
    });
    assert_eq!(
        second.tier("redis", "size") + second.tier("store", "size"),
        0
    );
    assert_eq!(second.pool("GET", "health")["status"], "CRITICAL");
    assert_eq!(second.metric("pool_health"), 2.0);
    let code = second.create(json!({"url": page(1)}));
    assert_eq!(first.follow(&code), Ok(page(1)));
    assert_eq!(second.metric("pool_spot_codes_total"), 1.0);

    first.pool("POST", "refill?count=20000");
    wait_until("a warning", || {
        second.pool("GET", "health")["status"] == "WARNING"
    });
    second.pool("POST", "start");
    wait_full(&first);
    wait_full(&second);
}

#[test]
fn sizes_follow_demand() {
    let services = Services::start();
    let pool = "[pool]\nlocal_size = 100\nshared_size = 1000\nbatch_size = 100";
    let [node] = services.nodes(&[PATIENT, pool].concat());
    assert_eq!(node.tier("local", "capacity"), 3 * 100);
    wait_until("both tiers grow", || {
        node.acquire("count=1000");
        node.tier("local", "capacity") > 5_000 && node.tier("store", "capacity") > 20_000
    });
    wait_until("both tiers fill", || {
        node.tier("local", "size") > 1_000 && node.tier("store", "size") > 5_000
    });
}

#[test]
fn leases_return_to_redis_after_it_missed_a_few_or_was_flushed() {
    let services = Services::start();
    let pool = "[pool]\nlocal_size = 2\nshared_size = 5000\nbatch_size = 50";
    let [node] = services.nodes(&[PATIENT, pool].concat());
    let mut codes = HashSet::new();
    let mut served_by_leases = |count| {
        let tiers = || ["redis", "store"].map(|tier| node.tier(tier, "takes"));
        let before = tiers();
        wait_until("some leases", || {
            let acquired = node.acquire("count=25");
            assert!(acquired.into_iter().all(|code| codes.insert(code)));
            tiers().iter().sum::<u64>() >= before.iter().sum::<u64>() + count
        });
        [0, 1].map(|tier| tiers()[tier] - before[tier])
    };
    wait_full(&node);

    // As if another node had leased these while it could not reach Redis.
    services
        .postgres
        .sql("DELETE FROM blocks WHERE id IN (SELECT id FROM blocks ORDER BY id LIMIT 5)");
    let [from_redis, from_table] = served_by_leases(5);
    assert_eq!(from_table, 0, "{from_redis} came from Redis");

    services.redis.command(&["FLUSHALL"]);
    wait_full(&node);
    assert!(served_by_leases(3)[0] > 0);
}

#[test]
fn another_node_takes_over_from_a_generator_killed_mid_batch() {
    let services = Services::start();
    let pool = &format!("{PATIENT}[pool]\nlocal_size = 100\nshared_size = 2000\nbatch_size = 100");
    let mut codes = HashSet::new();
    let mut take = |node: &Server| {
        let acquired = node.acquire("count=300");
        assert!(acquired.into_iter().all(|code| codes.insert(code)));
    };
    let first = services.node(pool);
    wait_full(&first);
    let stall = Stall::at(&services.postgres, "INSERT ON blocks");
    wait_until("the pool runs low", || {
        take(&first);
        first.tier("store", "size") < 1_000
    });
    stall.wait_caught();
    first.kill();
    // Its batch commits, and never reaches Redis.
    stall.release();

    let second = services.node(pool);
    let generated = || second.pool("GET", "generation-stats")["generated"].as_u64();
    let before = generated();
    wait_until("the other node generates", || {
        take(&second);
        generated() > before
    });
    wait_full(&second);
    first.start_again();
    for node in [&first, &second].repeat(20) {
        take(node);
    }
}
