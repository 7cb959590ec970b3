use std::cell::Cell;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use serde_json::Value;

use crate::mock::{Mock, reply};
use crate::{Shell, number};

const QUICK: &str = "capacity --links 5 --connections 2 --warm-up 0s --step 200ms";

fn line<'a>(result: &'a Value, name: &str) -> &'a Value {
    let mut plan = result["plan"].as_array().unwrap().iter();
    plan.find(|line| line["name"] == name).unwrap()
}

#[test]
fn the_plan_follows_from_the_rate_that_held_and_the_servers_metrics() {
    let one_at_a_time = Mutex::new(());
    let mock = Mock::tampering(move |_, right| {
        let _turn = one_at_a_time.lock().unwrap();
        thread::sleep(Duration::from_millis(2));
        right
    });
    let shell = Shell::at(&mock);
    let result = shell.json(&format!(
        "{QUICK} --p99 1s --peak-rate 10k --headroom 0% --out a.json"
    ));
    let rate = number(&result["basis"]["rate"]);
    // The mock cannot pass 500 a second, and a short step may end a few answers behind.
    assert!(rate > 0.0 && rate <= 550.0, "{rate}");
    let nodes = (10_000.0 / rate).ceil();
    assert_eq!(number(&line(&result, "nodes")["value"]), nodes);
    assert_eq!(number(&line(&result, "cores")["value"]), nodes * 4.0);
    assert_eq!(line(&result, "nodes")["source"], "extrapolated");

    let visits = mock.visits.lock().unwrap().len();
    let again = shell.json("capacity --from a.json --total-links 1M --headroom 50%");
    assert_eq!(
        number(&line(&again, "cache_bytes_per_node")["value"]),
        150e6
    );
    assert_eq!(number(&line(&again, "disk_bytes")["value"]), 450e6);
    assert_eq!(mock.visits.lock().unwrap().len(), visits);
    assert!(
        shell
            .text("report a.json", 0)
            .contains("latency against rate")
    );
}

#[test]
fn limits_that_no_rate_holds_give_no_plan() {
    // The mock has a thread for each connection.
    thread_local!(static IS_FIRST: Cell<bool> = const { Cell::new(true) });
    // Half fail, and so does a trial of a single request. The closed loop gets one answer at least.
    let failing = Mock::tampering(|number, right| {
        if (IS_FIRST.replace(false) || number % 2 == 0) && number != 1 {
            reply(503, "", "")
        } else {
            right
        }
    });
    for (mock, limit) in [(failing, "--p99 1m"), (Mock::start(), "--p99 1ns")] {
        let output = Shell::at(&mock).output(&format!("{QUICK} {limit}"));
        assert_eq!(output.status.code(), Some(2));
        assert!(
            String::from_utf8(output.stderr)
                .unwrap()
                .contains("no rate holds")
        );
    }
}
