use std::collections::HashSet;
use std::process::Stdio;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::thread;
use std::time::{Duration, SystemTime};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::mock::{Mock, reply};
use crate::{Shell, assert_refused, number};

/// `auto` is io_uring wherever the kernel allows it.
pub const DRIVERS: [&str; 2] = ["--io-driver auto", "--io-driver epoll"];
/// An open loop sends exactly rate × duration requests: here 100.
pub const HUNDRED: &str = "--links 20 --connections 4 --warm-up 0s --rate 1000 --duration 100ms";

#[test]
fn every_scenario_is_answered_rightly_on_both_drivers() {
    for driver in DRIVERS {
        for scenario in ["redirect", "unknown", "create", "batch", "acquire", "mixed"] {
            let mock = Mock::start();
            let line =
                format!("run {scenario} {HUNDRED} --batch-size 3 --acquire-count 2 {driver}");
            let result = Shell::at(&mock).json(&line);
            assert_eq!(
                (&result["requests"], &result["errors"]),
                (&json!(100), &json!(0)),
                "{line}"
            );
            let made = mock
                .links
                .lock()
                .unwrap()
                .values()
                .collect::<HashSet<_>>()
                .len();
            match scenario {
                "create" => assert_eq!(made, 100),
                "batch" => assert_eq!(made, 300),
                "mixed" => assert!(made >= 20),
                _ => assert_eq!(mock.visits.lock().unwrap().len(), 100),
            }
        }
    }
}

#[test]
fn each_kind_of_wrong_answer_is_counted_under_its_cause() {
    for driver in DRIVERS {
        let mock = Mock::tampering(|number, right| match number {
            10 | 11 => reply(503, "", ""),
            20 => reply(302, "Location: https://example.com/elsewhere\r\n", ""),
            30 => String::new(),
            40 => "nonsense\r\n\r\n".into(),
            // A server may end a connection with any reply.
            50 => right.replacen("\r\n", "\r\nConnection: close\r\n", 1),
            _ => right,
        });
        let result = Shell::at(&mock).json(&format!("run redirect {HUNDRED} {driver}"));
        let faults = json!({
            "status 503": 2, "wrong Location": 1, "closed without a reply": 1, "malformed reply": 1
        });
        assert_eq!(result["faults"], faults, "{driver}");
        assert_eq!(
            (&result["requests"], &result["errors"]),
            (&json!(100), &json!(5))
        );
    }
}

#[test]
fn a_code_that_is_acquired_twice_is_an_error() {
    let mock = Mock::tampering(|number, right| match number {
        5 | 90 => reply(200, "", r#"{"codes":["again"]}"#),
        _ => right,
    });
    let result = Shell::at(&mock).json(&format!("run acquire {HUNDRED} --threads 2"));
    assert_eq!(result["faults"], json!({ "code handed out twice": 1 }));
}

#[test]
fn a_server_that_redirects_unknown_codes_fails_the_run() {
    let mock = Mock::tampering(|_, _| reply(302, "Location: https://example.com/\r\n", ""));
    let table = Shell::at(&mock).text(&format!("run unknown {HUNDRED}"), 1);
    assert!(table.contains("100 × status 302"), "{table}");
}

#[test]
fn a_server_frozen_for_an_eighth_of_the_run_shows_in_p99() {
    for driver in DRIVERS {
        let gate = Mutex::new(0);
        let mock = Mock::tampering(move |_, right| {
            let mut passed = gate.lock().unwrap();
            *passed += 1;
            if *passed == 500 {
                thread::sleep(Duration::from_millis(200));
            }
            right
        });
        // Only 2 of 1,600 requests are on the wire meanwhile; the other 198 must count too.
        let line = "run --links 5 --connections 2 --warm-up 0s --rate 1000 --duration 1600ms";
        let result = Shell::at(&mock).json(&format!("{line} {driver}"));
        assert_eq!(result["requests"], 1600);
        assert!(
            number(&result["p99_us"]) > 180_000.0,
            "{}",
            result["p99_us"]
        );
    }
}

#[test]
fn a_server_that_never_answers_ends_the_run_with_timeouts() {
    for driver in DRIVERS {
        let mock = Mock::tampering(|_, _| {
            loop {
                thread::park();
            }
        });
        let table = Shell::at(&mock).text(&format!("run {HUNDRED} --timeout 100ms {driver}"), 1);
        assert!(table.contains("100 × timeout"), "{table}");
    }
}

#[test]
fn requests_and_replies_larger_than_any_buffer_get_through() {
    for driver in DRIVERS {
        let mock = Mock::start();
        let line =
            "run batch --batch-size 10k --connections 1 --pipeline 8 --warm-up 0s --timeout 2m";
        let result = Shell::at(&mock).json(&format!("{line} --rate 10M --duration 800ns {driver}"));
        assert_eq!(
            (&result["requests"], &result["errors"]),
            (&json!(8), &json!(0))
        );
        assert_eq!(mock.links.lock().unwrap().len(), 80_000);
    }
}

#[test]
fn cold_visits_each_link_once_and_then_stops() {
    for options in ["--threads 3", "--pipeline 7", "--no-keep-alive"] {
        for driver in DRIVERS {
            let mock = Mock::start();
            let line =
                format!("run cold --links 100 --connections 5 --duration 1h {options} {driver}");
            let result = Shell::at(&mock).json(&line);
            assert_eq!(
                (&result["requests"], &result["errors"]),
                (&json!(100), &json!(0)),
                "{line}"
            );
            assert_eq!(
                mock.visits
                    .lock()
                    .unwrap()
                    .iter()
                    .collect::<HashSet<_>>()
                    .len(),
                100
            );
            assert_eq!(
                mock.connections.load(SeqCst) > 100,
                options == "--no-keep-alive"
            );
        }
    }
}

#[test]
fn the_warm_up_is_sent_but_not_measured() {
    let mock = Mock::tampering(|number, right| {
        if number == 0 {
            reply(503, "", "")
        } else {
            right
        }
    });
    let line = "run --links 5 --connections 1 --rate 1000 --warm-up 50ms --duration 100ms";
    let result = Shell::at(&mock).json(line);
    assert_eq!(
        (&result["requests"], &result["errors"]),
        (&json!(100), &json!(0))
    );
    assert_eq!(mock.visits.lock().unwrap().len(), 150);
}

#[test]
fn a_seed_repeats_the_sequence() {
    let visits = |seed: u32| {
        let mock = Mock::start();
        let line = "run --links 50 --connections 1 --warm-up 0s --rate 1000 --duration 50ms";
        Shell::at(&mock).json(&format!("{line} --seed {seed}"));
        mock.visits.lock().unwrap().clone()
    };
    assert_eq!(visits(1), visits(1));
    assert_ne!(visits(1), visits(2));
}

#[test]
fn several_servers_share_the_load() {
    let mocks = [Mock::start(), Mock::start()];
    let urls = format!("--url {},{}", mocks[0].url, mocks[1].url);
    Shell::at(&mocks[0]).json(&format!("run unknown {HUNDRED} {urls}"));
    let visits = mocks.map(|mock| mock.visits.lock().unwrap().len());
    assert!(
        visits[0] > 0 && visits[1] > 0 && visits[0] + visits[1] == 100,
        "{visits:?}"
    );
}

#[test]
fn limits_on_latency_and_errors_set_the_exit_code() {
    let mock = Mock::tampering(|number, right| {
        if number % 10 == 0 {
            reply(500, "", "")
        } else {
            right
        }
    });
    let shell = Shell::at(&mock);
    shell.text(&format!("run {HUNDRED} --max-errors 10% --max-p99 1m"), 0);
    shell.text(&format!("run {HUNDRED} --max-errors 9%"), 1);
    shell.text(&format!("run {HUNDRED} --max-p99 1ns"), 1);
}

#[test]
fn ctrl_c_ends_the_run_and_keeps_its_result() {
    let (visited, visits) = mpsc::channel();
    let mock = Mock::tampering(move |_, right| {
        let _ = visited.send(());
        right
    });
    let shell = Shell::at(&mock);
    let mut command = shell.command("run --links 5 --rate 100 --warm-up 0s --duration 10m --json");
    let child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    visits.recv().unwrap();
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let result: serde_json::Value =
        serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    assert!(number(&result["requests"]) >= 1.0 && number(&result["elapsed_s"]) < 60.0);
}

#[test]
fn a_run_waits_for_its_start_and_refuses_one_that_has_passed() {
    let first_visit = Arc::new(OnceLock::new());
    let visited = first_visit.clone();
    let shell = Shell::at(&Mock::tampering(move |_, right| {
        visited.get_or_init(SystemTime::now);
        right
    }));
    let run_at = |start| {
        let start = humantime::format_rfc3339_nanos(start);
        shell.output(&format!("run unknown {HUNDRED} --start-at {start}"))
    };
    assert_refused(run_at(SystemTime::now()), "has passed");
    // A slow machine may need longer than this just to start the program.
    let mut lead = Duration::from_millis(500);
    loop {
        let start = SystemTime::now() + lead;
        let output = run_at(start);
        if output.status.success() {
            return assert!(*first_visit.get().unwrap() >= start);
        }
        assert_refused(output, "has passed");
        assert!(SystemTime::now() >= start);
        lead *= 2;
    }
}

#[test]
fn runs_at_the_same_time_merge_and_others_do_not() {
    let slow = Mock::tampering(|_, right| {
        thread::sleep(Duration::from_millis(20));
        right
    });
    let shell = Shell::at(&Mock::start());
    let line = "run unknown --warm-up 0s --duration 200ms";
    let a = shell.json(&format!("{line} --rate 4500"));
    let mut b = shell.json(&format!("{line} --rate 500 --url {}", slow.url));
    shell.write("a.json", a.to_string());
    shell.write("later.json", b.to_string());
    // As if two machines had started at the very same moment.
    b["started_at"] = a["started_at"].clone();
    shell.write("b.json", b.to_string());

    let merged = shell.json("merge a.json b.json --out both.json");
    assert_eq!(
        (&merged["requests"], number(&merged["target_rate"])),
        (&json!(1000), 5000.0)
    );
    // A tenth of the requests were slow: the histograms were added, not the percentiles averaged.
    assert!(number(&merged["p99_us"]) >= 20_000.0);

    assert_refused(shell.output("merge a.json later.json"), "--start-at");
    for twice in ["a.json a.json", "a.json b.json b.json", "both.json b.json"] {
        assert_refused(shell.output(&format!("merge {twice}")), "already given");
    }
}

#[test]
fn a_rate_far_beyond_the_server_ends_on_time_with_every_request_counted() {
    let line = "run batch --batch-size 10k --connections 1 --warm-up 0s --timeout 50ms --json";
    let output = Shell::at(&Mock::start()).output(&format!("{line} --rate 1M --duration 200ms"));
    let result: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(result["requests"], 200_000);
    assert!(number(&result["faults"]["timeout"]) > 199_000.0);
}
