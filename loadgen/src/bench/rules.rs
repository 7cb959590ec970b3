//! What rules cost a redirect, and what a plain link pays for features that it does not use.

use anyhow::Result;
use serde_json::{Value, json};

use super::Bench;
use crate::api::plain_link;
use crate::figure::{Figure, prefixed};
use crate::traffic::{Keys, Links};

/// With four targets each, a million would not fit the default cache.
const MOST_LINKS: usize = 100_000;
const BLOCKED_HOSTS: usize = 1_000;

pub fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let start = |name, link: fn(String) -> Value| {
        let server = bench.hopwire(name, &[])?;
        let seeded = server.api.seed(bench.options.links.min(MOST_LINKS), link)?;
        anyhow::Ok((server, Links::of(&seeded)))
    };
    // Every target is the same, so that `Location` can still be checked. Few visitors meet the
    // first two rules, so most visits go through all three.
    let with_rules = |url| {
        let split = json!([{ "url": url }, { "url": url }]);
        json!({ "url": url, "rules": [{ "system": "chromeos", "url": url }, { "language": "is", "url": url }, { "split": split }] })
    };
    let plain = start("plain", plain_link)?;
    let rules = start("rules", with_rules)?;
    let guarded = start("guarded", plain_link)?;

    let api = &guarded.0.api;
    let hosts = Value::from_iter((0..BLOCKED_HOSTS).map(|n| format!("blocked-{n}.example")));
    api.post("/api/v1/blocked-hosts", &json!({ "hosts": hosts }))?;
    api.post("/api/v1/domains", &json!({ "host": "other.example" }))?;

    let cases = [("plain", &plain), ("rules", &rules), ("guarded", &guarded)]
        .map(|(name, (server, links))| bench.visits(server, links, Keys::Zipf).named(name));
    let [plain, rules, guarded] = bench.interleave(cases)?;
    let rules = [plain.rate(), rules.rate_against(&plain).at_least(0.9)];
    let guarded = [guarded.rate_against(&plain).at_least(0.99)];
    let guarded = prefixed("blocked hosts and a second domain", guarded);
    Ok([prefixed("rules", rules), guarded].concat())
}
