//! Each part killed, frozen and restarted under traffic on two nodes.

use hopwire_rigs::{Service, wait_until};

#[cfg(feature = "kafka")]
use super::events::{Events, KAFKA, brokers_setting};
use super::rig::*;
use super::traffic::Traffic;
use crate::support::*;

/// Pools so small that codes keep moving through every tier.
const SMALL_POOLS: &str = "[pool]\nlocal_size = 200\nshared_size = 2000\nbatch_size = 100\n";

/// Runs `faults` under traffic, and then checks the links and the events.
fn survive(faults: impl FnOnce(&Services, &[Server; 2], &Traffic)) {
    let (services, settings) = (Services::start(), [IMPATIENT, SMALL_POOLS].concat());
    #[cfg(feature = "kafka")]
    let settings = brokers_setting(KAFKA.brokers()) + &settings;
    let nodes = services.nodes(&settings);
    Traffic::during(&nodes, |traffic| faults(&services, &nodes, traffic));
    #[cfg(feature = "kafka")]
    Events::read_all(&KAFKA, &services.postgres);
}

/// Kills a service and then freezes it, with a call of `while_down` and a recovery after each.
fn each_outage(service: &Service, traffic: &Traffic, while_down: impl Fn()) {
    service.kill();
    while_down();
    service.start_again();
    traffic.wait_served();

    service.freeze();
    while_down();
    service.thaw();
    traffic.wait_served();
}

#[test]
fn without_postgres_cached_links_redirect_and_the_rest_is_a_503() {
    survive(|services, nodes, traffic| {
        wait_until("a link is made", || {
            let link = json!({"url": page("cached"), "code": "cached"});
            nodes[0].api("POST", LINKS, link).status != 503
        });
        for node in nodes {
            assert_eq!(node.follow_when_known("cached"), Ok(page("cached")));
        }
        each_outage(&services.postgres, traffic, || {
            for node in nodes {
                assert_eq!(node.follow("unknown"), Err(503));
                node.wait_dependency("postgres", false);
                assert_eq!(node.follow("cached"), Ok(page("cached")));
                let refused = node.api("POST", LINKS, json!({"url": page("refused")}));
                assert_eq!(refused.status, 503);
                assert!(refused.header("retry-after").is_some());
            }
        });
    });
}

#[test]
fn without_redis_everything_works() {
    survive(|services, nodes, traffic| {
        each_outage(&services.redis, traffic, || {
            for node in nodes {
                node.wait_dependency("redis", false);
                let reasons = node.pool("GET", "health")["reasons"].to_string();
                assert!(reasons.contains("Redis cannot be reached"), "{reasons}");
            }
            traffic.wait_served();
        });
        for node in nodes {
            node.wait_dependency("redis", true);
        }
    });
}

#[test]
fn nodes_killed_frozen_and_stopped_lose_nothing() {
    survive(|_, nodes, traffic| {
        for (node, other) in [(&nodes[0], &nodes[1]), (&nodes[1], &nodes[0])] {
            each_outage(node, traffic, || {
                wait_until("the other node writes", || {
                    let link = json!({"url": page("alone"), "reuse": false});
                    other.api("POST", LINKS, link).status == 201
                });
            });
        }
        assert!(nodes[0].stop().success());
        nodes[0].start_again();
    });
}

#[cfg(feature = "kafka")]
#[test]
fn without_kafka_everything_works_and_no_event_is_lost() {
    use hopwire_rigs::Kafka;

    let (services, kafka) = (Services::start(), Kafka::start());
    let nodes: [_; 2] = services.nodes(&(brokers_setting(kafka.brokers()) + SMALL_POOLS));
    let flushed = || number(&services.postgres, "SELECT version FROM flushed");
    let wait_flushing = || {
        let head = number(&services.postgres, "SELECT head FROM feed");
        wait_until("events reach Kafka", || flushed() >= head);
    };
    let outages: [[fn(&Service); 2]; 2] = [
        [Service::freeze, Service::thaw],
        [Service::kill, Service::start_again],
    ];
    for [begin, end] in outages {
        Traffic::during(&nodes, |traffic| {
            wait_flushing();
            begin(&kafka);
            traffic.wait_served();
            wait_until("a lag shows", || {
                nodes[1].metric("outbox_lag_batches") > 20.0
            });
        });
        end(&kafka);
        wait_flushing();
    }
    Events::read_all(&kafka, &services.postgres);
}
