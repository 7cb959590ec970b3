//! What rules cost a redirect, and what a plain link pays for features that it does not use.

use anyhow::Result;
use serde_json::{Value, json};

use super::process::Server;
use super::rig::Rig;
use super::turns::Entrant;
use crate::figure::Figure;
use crate::traffic::{Keys, Links, Traffic};

/// With four targets each, a million would not fit the default cache.
const MOST_LINKS: usize = 100_000;
const BLOCKED_HOSTS: usize = 1_000;

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let start = |name, link: fn(String) -> Value| -> Result<(Server, Links)> {
        let server = rig.hopwire(name, &[])?;
        let seeded = server.api.seed(rig.options.links.min(MOST_LINKS), link)?;
        Ok((server, Links::of(&seeded)))
    };
    let plain = |url| json!({ "url": url });
    // Every target is the same, so that `Location` can still be checked. Few visitors meet the
    // first two rules, so most visits go through all three.
    let with_rules = |url| {
        let split = json!([{ "url": url }, { "url": url }]);
        json!({ "url": url, "rules": [{ "system": "chromeos", "url": url }, { "language": "is", "url": url }, { "split": split }] })
    };
    let servers = [
        ("plain", start("plain", plain)?),
        ("rules", start("rules", with_rules)?),
        ("guarded", start("guarded", plain)?),
    ];

    let (guarded, hosts) = (
        &servers[2].1.0.api,
        (0..BLOCKED_HOSTS).map(|n| format!("blocked-{n}.example")),
    );
    guarded.call(
        "POST",
        "/api/v1/blocked-hosts",
        Some(&json!({ "hosts": hosts.collect::<Value>() })),
    )?;
    guarded.call(
        "POST",
        "/api/v1/domains",
        Some(&json!({ "host": "other.example" })),
    )?;

    let entrants = servers.each_ref().map(|(name, (server, links))| {
        Entrant::new(rig, server, Traffic::visits(links, Keys::Zipf)).named(name)
    });
    let [plain, rules, guarded] = rig.take_turns(entrants)?;
    Ok(vec![
        plain.rate("rules"),
        rules.rate_against("rules", &plain).at_least(0.9),
        guarded
            .rate_against("blocked hosts and a second domain", &plain)
            .at_least(0.99),
    ])
}
