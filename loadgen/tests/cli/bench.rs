//! Every benchmark, tiny, against the real server and services. `cargo test --workspace` builds
//! the server beside the generator.

use serde_json::Value;

use crate::mock::Mock;
use crate::{Shell, assert_refused, number};

const TINY: &str = "--rounds 1 --duration 200ms --soak 200ms --json";
/// Or a stall of the machine would count as an outage of Postgres or Redis.
pub const PATIENT: &str = "--server-arg=--database-timeout=60s --server-arg=--redis-timeout=3s";

/// Returns the value of a figure by its name. Whether speed targets are met is not for a test.
fn measure(benchmark: &str) -> impl Fn(&str) -> f64 {
    let shell = Shell::at(&Mock::start());
    let mut command = shell.command(&format!("{benchmark} {TINY} {PATIENT} --out result.json"));
    let output = command.env("TMPDIR", "/var/tmp").output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(matches!(output.status.code(), Some(0 | 1)), "{complaint}");
    assert!(
        shell
            .text("report result.json", 0)
            .contains("latency by percentile")
    );
    let result: Value = serde_json::from_slice(&output.stdout).unwrap();
    move |name| {
        let mut figures = result["figures"].as_array().unwrap().iter();
        let figure = figures.find(|figure| figure["name"] == name);
        number(&figure.unwrap_or_else(|| panic!("no figure {name}"))["value"])
    }
}

#[test]
fn compare_measures_hopwire_nginx_and_the_floor() {
    let figure = measure("compare --links 2k");
    for server in ["Hopwire", "nginx", "floor"] {
        assert!(figure(&format!("pipelined: {server}")) > 0.0);
        assert!(figure(&format!("zipf: {server}, CPU a request")) > 0.0);
    }
    for row in ["connect", "tls", "tls-connect"] {
        assert!(figure(&format!("{row}: against nginx")) > 0.0);
    }
    assert!(figure("half: Hopwire, p99") >= figure("half: Hopwire, p50"));
    assert_eq!(figure("memory: links cached"), 2000.0);
    assert_eq!(figure("clicks, even: miscounted"), 0.0);
}

#[test]
fn pools_sends_codes_down_each_path() {
    let figure = measure("pools --links 2k --rate 25k");
    for path in ["local", "spot"] {
        assert_eq!(figure(&format!("{path}: codes by this path")), 100.0);
    }
    for path in ["redis", "table", "redis-down"] {
        assert!(
            figure(&format!("{path}: codes by this path")) > 0.0,
            "{path}"
        );
    }
    assert!(figure("create, the usual way: queries a link") >= 2.0);
}

#[test]
fn cluster_measures_a_node_on_all_three_services() {
    let figure = measure("cluster --links 2k");
    for name in [
        "create: pgbench",
        "outbox: drains",
        "unknown: queries to Postgres",
    ] {
        assert!(figure(name) > 0.0, "{name}");
    }
    assert_eq!(figure("clicks, zipf: miscounted"), 0.0);
}

#[test]
fn scale_serves_links_that_do_not_fit_its_cache() {
    let figure = measure("scale --links 30k");
    assert!(figure("even: links cached") < 50.0);
    assert!(figure("even: answered from memory") < 50.0);
    assert!(figure("zipf: Hopwire") > 0.0);
    // A target alone takes 70.
    assert!(figure("disk: a link") > 70.0);
}

#[test]
fn a_benchmark_refuses_to_time_commits_to_memory() {
    let shell = Shell::at(&Mock::start());
    let output = shell.command("compare").env("TMPDIR", "/dev/shm").output();
    assert_refused(output.unwrap(), "set TMPDIR");
    assert_refused(
        shell.output("pools --hopwire absent"),
        "no server at absent",
    );
}
