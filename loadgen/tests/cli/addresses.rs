//! Servers behind TLS, and those whose API has an address of its own.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use hopwire_rigs::Authority;
use serde_json::json;

use crate::mock::{Mock, reply};
use crate::run::{DRIVERS, HUNDRED};
use crate::{Shell, assert_refused, number};

fn secure(authority: &Authority) -> Arc<Mock> {
    Mock::secure(authority, |_, right| right)
}

fn trusting(authority: &Authority, mock: &Mock) -> Shell {
    let shell = Shell::at(mock);
    shell.write("ca.crt", std::fs::read(authority.ca_file()).unwrap());
    shell
}

#[test]
fn over_tls_each_new_connection_makes_a_full_handshake() {
    let authority = Authority::create();
    for driver in DRIVERS {
        for options in ["", "--pipeline 7", "--no-keep-alive"] {
            let mock = secure(&authority);
            let line = format!("run {HUNDRED} --ca-file ca.crt --timeout 2m {options} {driver}");
            let result = trusting(&authority, &mock).json(&line);
            assert_eq!(
                (&result["requests"], &result["faults"]),
                (&json!(100), &json!({})),
                "{line}"
            );
            let handshakes = mock.full_handshakes.load(SeqCst);
            assert_eq!(handshakes > 100, options == "--no-keep-alive", "{line}");
        }
    }
}

#[test]
fn over_tls_large_bodies_get_through_and_faults_keep_their_causes() {
    let authority = Authority::create();
    for driver in DRIVERS {
        let mock = Mock::secure(&authority, |number, right| match number {
            10 => reply(302, "Location: https://example.com/elsewhere\r\n", ""),
            20 => String::new(),
            30 => right.replacen("\r\n", "\r\nConnection: close\r\n", 1),
            _ => right,
        });
        // The seeding's answer and each batch are many records long.
        let line = "run mixed --mix redirect=1,batch=1 --batch-size 300 --seed 1 --timeout 2m";
        let line = format!("{line} {HUNDRED} --ca-file ca.crt {driver}");
        let result = trusting(&authority, &mock).json(&line);
        let faults = json!({ "wrong Location": 1, "closed without a reply": 1 });
        assert_eq!(result["faults"], faults, "{driver}");
        let batches = number(&result["kinds"]["batch"]["requests"]) as usize;
        assert_eq!(mock.links.lock().unwrap().len(), 20 + 300 * batches);
    }
}

#[test]
fn a_certificate_that_is_not_trusted_ends_the_run_before_the_key_is_sent() {
    let authority = Authority::create();
    let mock = secure(&authority);
    let shell = trusting(&Authority::create(), &mock);
    assert_refused(shell.output("run"), "--ca-file");
    assert_refused(
        shell.output("run --ca-file ca.crt"),
        "invalid peer certificate",
    );
    shell.write("empty.crt", "no certificate");
    assert_refused(
        shell.output("run --ca-file empty.crt"),
        "holds no certificate",
    );
    assert_eq!(mock.full_handshakes.load(SeqCst), 0);

    // This is how the system's roots are replaced.
    let mut command = shell.command(&format!("run {HUNDRED}"));
    let output = command.env("SSL_CERT_FILE", authority.ca_file()).output();
    assert!(output.unwrap().status.success());
}

#[test]
fn visits_go_to_the_public_address_and_all_else_to_the_api() {
    let authority = Authority::create();
    for options in ["--threads 2", "--pipeline 5", "--no-keep-alive"] {
        for driver in DRIVERS {
            let (public, api) = (secure(&authority), Mock::start());
            let line = format!("run mixed --mix unknown=1,create=1 {HUNDRED} --ca-file ca.crt");
            let line = format!(
                "{line} --api-url {} --timeout 2m {options} {driver}",
                api.url
            );
            let result = trusting(&authority, &public).json(&line);
            assert_eq!(result["errors"], 0, "{line}");
            let sent = |kind: &str| number(&result["kinds"][kind]["requests"]) as usize;
            let got = |mock: &Mock| {
                let visits = mock.visits.lock().unwrap().len();
                (visits, mock.links.lock().unwrap().len())
            };
            assert_eq!(got(&public), (sent("unknown"), 0), "{line}");
            assert_eq!(got(&api), (0, sent("create")), "{line}");
        }
    }
}

#[test]
fn links_are_seeded_through_the_api() {
    let (public, api) = (Mock::start(), Mock::start());
    let shell = Shell::at(&public);
    let table = shell.text(&format!("run {HUNDRED} --api-url {}", api.url), 1);
    // The two mocks share nothing.
    assert!(table.contains("100 × status 404"), "{table}");
    assert_eq!(api.links.lock().unwrap().len(), 20);
    let two = format!("run --api-url {0},{0}", api.url);
    assert_refused(shell.output(&two), "one --api-url for each --url");
}
