//! `calls`, tiny, against the real server.

use std::process::Output;

use crate::bench::PATIENT;
use crate::mock::Mock;
use crate::{Shell, assert_refused};

/// Two rounds, so that a write which cannot be repeated fails.
const TINY: &str = "--links 1k --rounds 2 --duration 50ms --tsv calls.tsv";

fn time(arguments: &str) -> (Shell, Output) {
    let shell = Shell::at(&Mock::start());
    let mut command = shell.command(&format!("calls {arguments} {TINY} {PATIENT}"));
    let output = command.env("TMPDIR", "/var/tmp").output().unwrap();
    (shell, output)
}

#[test]
fn calls_are_timed_on_both_stores() {
    for store in ["sqlite", "postgres"] {
        let (shell, output) = time(store);
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{store}: {complaint}");
        let tsv = shell.read("calls.tsv");
        assert!(tsv.starts_with("call\tfirst, ms\tmedian, ms\tpeak, MiB\n"));
        let filled = |name: &str| {
            let cells = tsv
                .lines()
                .find_map(|line| line.strip_prefix(name)?.strip_prefix('\t'))?;
            let is_filled = |cell: &str| !cell.is_empty() && cell.parse::<f64>().unwrap() > 0.0;
            Some(Vec::from_iter(cells.split('\t').map(is_filled)))
        };
        for request in ["list, deep", "gRPC Create", "cold: console, /admin"] {
            assert_eq!(filled(request).unwrap(), [true, true, false], "{request}");
        }
        assert_eq!(filled("hopwire import").unwrap(), [true; 3]);
        assert_eq!(
            filled("The node's peak memory").unwrap(),
            [false, false, true]
        );
        assert_eq!(filled("hopwire restore").is_some(), store == "sqlite");
    }
}

#[test]
fn a_failed_call_ends_the_run_and_nothing_is_written() {
    let (shell, output) = time("sqlite --server-arg=--max-url-size=12KiB");
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(2), "{complaint}");
    let cause = "`create, 16 KB target` failed: it answered 400, not 201";
    assert!(complaint.contains(cause), "{complaint}");
    assert!(!shell.folder.path().join("calls.tsv").exists());
}

#[test]
fn too_few_links_for_the_calls_are_refused() {
    let shell = Shell::at(&Mock::start());
    assert_refused(shell.output("calls sqlite --links 999"), "1000 or more");
}
