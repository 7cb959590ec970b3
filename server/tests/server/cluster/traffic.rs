//! Clients that keep two nodes busy, and hold them to what they acknowledged.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use hopwire_services::wait_until;
use parking_lot::Mutex;

use crate::support::*;

/// Leaves the processor to the services, on a small machine.
const PACE: Duration = Duration::from_millis(5);

#[derive(Default)]
pub struct Traffic {
    /// Every code that was handed out, for a link or by an acquire.
    codes: Mutex<HashSet<String>>,
    /// Each link's acknowledged target, then that of an edit whose outcome is unknown.
    links: Mutex<HashMap<String, Vec<String>>>,
    /// Rounds in which every request to a node succeeded.
    clean_rounds: [AtomicUsize; 2],
    is_over: AtomicBool,
}

impl Traffic {
    /// Runs `faults` under traffic. It must leave the services working.
    pub fn during(nodes: &[Server; 2], faults: impl FnOnce(&Self)) {
        /// A panic in any thread must end the others.
        struct Ending<'a>(&'a AtomicBool);
        impl Drop for Ending<'_> {
            fn drop(&mut self) {
                self.0.store(true, Relaxed);
            }
        }

        let traffic = Self::default();
        thread::scope(|scope| {
            let traffic = &traffic;
            for client in 0..4 {
                scope.spawn(move || {
                    let _ending = Ending(&traffic.is_over);
                    for round in (0..).take_while(|_| !traffic.is_over.load(Relaxed)) {
                        let (own, other) = (&nodes[client % 2], &nodes[1 - client % 2]);
                        if traffic.round(own, other, format!("{client}/{round}")) == Some(()) {
                            traffic.clean_rounds[client % 2].fetch_add(1, Relaxed);
                        }
                        thread::sleep(PACE);
                    }
                });
            }
            let _ending = Ending(&traffic.is_over);
            traffic.wait_served();
            faults(traffic);
            traffic.wait_served();
        });
        traffic.check_links(nodes);
    }

    /// Waits until both nodes have served some more whole rounds.
    pub fn wait_served(&self) {
        for rounds in &self.clean_rounds {
            let goal = rounds.load(Relaxed) + 6;
            wait_until("both nodes serve", || {
                assert!(!self.is_over.load(Relaxed), "a client failed");
                rounds.load(Relaxed) >= goal
            });
        }
    }

    /// None once a request gets a 503, or no answer.
    fn round(&self, own: &Server, other: &Server, name: String) -> Option<()> {
        let acquired = ask(own, "POST", &format!("{POOL}/acquire?count=100"), "")?.json(200);
        for code in acquired["codes"].as_array().unwrap() {
            self.claim(code.as_str().unwrap());
        }

        let (first, second) = (page(&name), page(format!("{name}/edited")));
        let code =
            code_of(&ask(own, "POST", LINKS, json!({"url": first, "reuse": false}))?.json(201));
        self.claim(&code);
        let expect = |targets: &[&String]| {
            let targets = targets.iter().copied().cloned().collect();
            self.links.lock().insert(code.clone(), targets);
        };
        let follow = |node, target: &str| {
            let answer = ask(node, "GET", &format!("/{code}"), "")?;
            assert_eq!(answer.header("location"), Some(target), "{answer:?}");
            Some(())
        };
        expect(&[&first]);
        follow(other, &first)?;

        // On the node that has only heard of the link.
        expect(&[&first, &second]);
        let path = format!("{LINKS}/{code}");
        ask(other, "PATCH", &path, json!({"url": second}))?.json(200);
        expect(&[&second]);
        follow(other, &second)
    }

    fn claim(&self, code: &str) {
        let is_new = self.codes.lock().insert(code.into());
        assert!(is_new, "{code} was handed out twice");
    }

    fn check_links(&self, nodes: &[Server; 2]) {
        for node in nodes {
            // A 404 is given only once the node has every change.
            assert_eq!(node.follow_when_known("no-such-code"), Err(404));
            for (code, targets) in &*self.links.lock() {
                let target = node.follow_when_known(code);
                let is_right = target.as_ref().is_ok_and(|url| targets.contains(url));
                assert!(is_right, "{code} leads to {target:?}, not {targets:?}");
            }
        }
    }
}

fn ask(node: &Server, method: &str, path: &str, body: impl ToString) -> Option<Response> {
    let (headers, body) = ([("X-Api-Key", node.admin_key())], body.to_string());
    Connection::open(node.address())
        .and_then(|mut connection| connection.request(method, path, &headers, body.as_bytes()))
        .ok()
        .filter(|answer| answer.status != 503)
}
