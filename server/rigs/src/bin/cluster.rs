//! What `scripts/cluster` runs: Postgres, Redis, Kafka and two nodes, until Ctrl-C.

use std::process::ExitCode;
use std::{env, thread};

use hopwire_rigs::{Kafka, Node, Options, Postgres, Redis};

fn main() -> ExitCode {
    let mut args = env::args_os().skip(1);
    let Some(binary) = args.next() else {
        eprintln!("usage: hopwire-cluster HOPWIRE_BINARY [ARGUMENT FOR BOTH NODES]...");
        return ExitCode::FAILURE;
    };

    eprintln!("Starting Postgres, Redis, Kafka and two nodes");
    let (postgres, redis, kafka) = (Postgres::start(), Redis::start(), Kafka::start());
    let options = Options::new()
        .args(["--database-url", &postgres.url()])
        .args(["--redis-url", &redis.url()])
        .args(["--kafka-brokers", &kafka.brokers()])
        .args(args);
    let nodes = match [(); 2].map(|()| Node::try_start(&binary, &options)) {
        [Ok(first), Ok(second)] => [first, second],
        [Err(failure), _] | [_, Err(failure)] => {
            eprintln!("A node did not start: {failure}");
            return ExitCode::FAILURE;
        }
    };

    println!();
    for (name, address, service) in [
        ("Postgres", postgres.url(), &*postgres),
        ("Redis", redis.url(), &redis),
        ("Kafka", kafka.brokers(), &kafka),
        ("Node 1", nodes[0].url(), &nodes[0]),
        ("Node 2", nodes[1].url(), &nodes[1]),
    ] {
        println!(
            "{name:<10}{address:<45}pid {:<8} {}",
            service.pid(),
            service.log_file().display()
        );
    }
    let (first, second, key) = (nodes[0].url(), nodes[1].url(), nodes[0].admin_key());
    println!(
        r#"Admin key {key}

Make a link on one node, and follow it on the other:

  curl {first}/api/v1/links -H 'Authorization: Bearer {key}' \
    -H 'Content-Type: application/json' -d '{{"url": "https://example.com/", "code": "hello"}}'
  curl -i {second}/hello

Ctrl-C stops everything and deletes the data."#
    );

    // No signal handler is needed: the services go when this process does.
    loop {
        thread::park();
    }
}
