//! Fills an installation with a little of everything, for a data set.

use std::fs;

use hopwire_core::LinkId;
use hopwire_core::clicks::{Batch, BatchId, Buffer, Click, Clicks, Quarter};
use jiff::{SignedDuration, Timestamp};

use super::data_sets::Probe;
use crate::clicks::{STATS, click, reach, stats_of};
use crate::support::*;

pub const SETTINGS: &str = "click_detail = '36500d'
[pool]
local_size = 20
shared_size = 200
batch_size = 50
[pools.counted]
strategy = 'sequential'
alphabet = 'base36'
length = 5
local_size = 20
shared_size = 200
[pools.hashed]
strategy = 'hash'
enabled = false
[pools.hashids]
strategy = 'hashids'
length = 8
local_size = 20
shared_size = 200
";
pub const POOLS: [&str; 4] = ["default", "counted", "hashed", "hashids"];

/// Enough clicks for a link to get rollups of its own.
const BUSY_CLICKS: usize = 300_000;
const GO: (&str, &str) = ("Host", "go.example");
const IPHONE: &str = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_1 like Mac OS X) Safari/604.1";

/// Returns the questions that show it all: first those that change nothing, then visits.
pub fn fill(server: &Server) -> Vec<Probe> {
    // The first alias in a store gets the first id that no code decodes to.
    server.create(json!({"url": page("busy"), "code": "busy", "tags": ["print"]}));
    let keys = fill_registry(server);
    let (codes, mut visits) = fill_links(server, &keys[0]);
    fill_statistics(server);
    let sign_in = server.request(
        "POST",
        "/admin/sign-in",
        &[("Sec-Fetch-Site", "same-origin")],
        format!("key={}", keys[0]),
    );
    assert_eq!(sign_in.status, 303);

    let tomorrow = Timestamp::now() + SignedDuration::from_hours(24);
    let range = format!("from=2025-01-01T00:00:00Z&to={tomorrow:.0}&interval=month");
    let mut paths = Vec::from(
        [
            "export",
            "keys",
            "domains",
            "blocked-hosts",
            "links?limit=100",
            "links?tag=print",
            "links?q=CAF",
            "links?title=spring",
            "links?owner=sales",
            "links?domain=go.example",
            "links?state=scheduled",
            "links?state=expired",
            "links?state=disabled",
            "links/edited/history",
            "links/deleted/history",
            "pool/shorturl/generation-stats?pool=counted",
        ]
        .map(String::from),
    );
    paths.extend(codes.iter().map(|code| format!("links/{code}")));
    let reports = [
        "stats?",
        "stats?tag=print&",
        "links/busy/stats?",
        "links/ruled/stats?",
    ];
    paths.extend(reports.map(|report| format!("{report}{range}")));
    let read = |path| Probe::new("GET", &format!("/api/v1/{path}"), &[], 200);
    let mut probes = Vec::from_iter(paths.iter().map(read));
    for (key, status) in keys.iter().zip([200, 200, 200, 200, 401, 401]) {
        probes.push(Probe::new(
            "GET",
            "/api/v1/me",
            &[("X-Api-Key", key)],
            status,
        ));
    }
    probes.append(&mut visits);
    probes
}

/// Returns four keys that work, then one that was rotated away and one that is revoked.
fn fill_registry(server: &Server) -> Vec<String> {
    let post = |path: &str, body| server.api("POST", &format!("/api/v1/{path}"), body);
    let made = [
        json!({"name": "shop", "owner": "sales", "rate_limit": "600/1m"}),
        json!({"name": "deputy", "role": "admin", "expires_at": "2200-01-01T00:00:00Z"}),
        json!({"name": "form", "role": "creator"}),
        json!({"name": "monitor", "role": "viewer"}),
        json!({"name": "rotated"}),
        json!({"name": "revoked"}),
    ]
    .map(|key| post("keys", key).json(201));
    let id = |place: usize| made[place]["id"].to_string().replace('"', "");
    post(&format!("keys/{}/rotate", id(4)), Value::Null).json(200);
    let remove = |path: &str| {
        let answer = server.api("DELETE", &format!("/api/v1/{path}"), Value::Null);
        assert_eq!(answer.status, 204);
    };
    remove(&format!("keys/{}", id(5)));

    post("domains", json!({"host": "removed.example"})).json(201);
    remove("domains/removed.example");
    let site = json!({"host": GO.1, "home_url": page("home"), "not_found_url": page("missing"),
        "expired_url": page("over")});
    post("domains", site).json(201);
    server.create(json!({"url": "https://bad.example/", "code": "blocked"}));
    let block = json!({"host": "bad.example", "reason": "Reported"});
    assert!(post("blocked-hosts", block).status < 300);
    Vec::from_iter(made.iter().map(|key| key["key"].as_str().unwrap().into()))
}

fn fill_links(server: &Server, other_key: &str) -> (Vec<String>, Vec<Probe>) {
    let rules = json!([
        {"system": "ios", "url": page("ios")},
        {"language": "de", "device": "desktop", "query": {"src": null}, "url": page("de")},
        {"country": ["AT", "CH"], "until": "2200-01-01T00:00:00Z", "url": page("alps")},
        {"split": [{"url": page("a"), "weight": 3}, {"url": page("b"), "weight": 0}]},
    ]);
    let mut links = Vec::from(POOLS.map(|pool| (json!({"pool": pool}), 302)));
    links.extend([
        (
            json!({"code": "café🎉", "title": "Spring Sale", "tags": ["print", "été"]}),
            302,
        ),
        (json!({"code": server.acquire("count=1")[0]}), 302),
        (json!({"code": "Foreign"}), 302),
        (
            json!({"code": "scheduled", "starts_at": "2200-01-01T00:00:00Z"}),
            404,
        ),
        (
            json!({"code": "expiring", "expires_at": "2200-01-01T00:00:00Z"}),
            302,
        ),
        (json!({"code": "disabled", "enabled": false}), 410),
        (json!({"code": "limited", "max_clicks": 2}), 302),
        (json!({"code": "used-up", "max_clicks": 1}), 410),
        (json!({"code": "moved", "redirect_status": 301}), 301),
        (
            json!({"code": "forwards", "forward_query": true, "forward_path": true}),
            302,
        ),
        (json!({"code": "ruled", "rules": rules}), 302),
        (json!({"code": "edited"}), 302),
    ]);
    let visit = |path: &str, headers: &[_], status| Probe::new("GET", path, headers, status);
    let (mut codes, mut visits) = (Vec::new(), Vec::new());
    for (number, (mut link, status)) in links.into_iter().enumerate() {
        link["url"] = page(number).into();
        let code = server.create(link);
        let code = percent_encoding::utf8_percent_encode(&code, percent_encoding::CONTROLS);
        visits.push(visit(&format!("/{code}"), &[], status));
        codes.push(code.to_string());
    }

    server.create(json!({"url": page("secret"), "code": "locked", "password": "open sesame"}));
    server.create(json!({"url": page("other"), "code": "edited", "domain": GO.1}));
    let edit = json!({"url": page("after"), "tags": ["changed"]});
    server.edit("edited", edit).json(200);
    for code in ["deleted", "retaken"] {
        server.create(json!({"url": page(code), "code": code}));
        assert_eq!(server.delete(code).status, 204);
    }
    server.create(json!({"url": page("anew"), "code": "retaken"}));
    let headers = [("X-Api-Key", other_key), ("Idempotency-Key", "order-1")];
    let owned = json!({"url": page("owned"), "code": "owned"}).to_string();
    server.request("POST", LINKS, &headers, owned).json(201);
    let imported = json!({"links": [
        {"url": page("imported"), "code": "docs/start", "created_at": "2019-05-01T12:00:00Z"},
        {"url": page("expired"), "code": "expired", "expires_at": "2020-01-01T00:00:00Z", "clicks": 41},
    ]});
    server.api("POST", "/api/v1/import", imported).json(200);
    let stop = format!("{POOL}/stop?pool=counted");
    server.api("POST", &stop, Value::Null).json(200);

    let unlock = |password: &str, status| Probe {
        body: format!("password={password}"),
        ..Probe::new("POST", "/locked", &[], status)
    };
    visits.extend([
        visit("/limited", &[], 410),
        visit("/forwards/guide?q=1", &[], 302),
        visit("/ruled", &[("User-Agent", IPHONE)], 302),
        visit("/ruled?src=x", &[("Accept-Language", "de-AT")], 302),
        visit("/EDITED", &[], 302),
        visit("/edited", &[GO], 302),
        visit("/", &[GO], 302),
        visit("/absent", &[GO], 302),
        visit("/deleted", &[], 410),
        visit("/retaken", &[], 302),
        visit("/blocked", &[], 410),
        visit("/expired", &[], 410),
        visit("/docs/start", &[], 302),
        unlock("wrong", 403),
        unlock("open+sesame", 303),
    ]);
    (codes, visits)
}

fn fill_statistics(server: &Server) {
    for first in (0..BUSY_CLICKS).step_by(Buffer::MOST_CLICKS) {
        spool(server, first..BUSY_CLICKS.min(first + Buffer::MOST_CLICKS));
    }
    server.restart(None);
    reach(server, &stats_of("busy"), "clicks", BUSY_CLICKS);
    let from_a_page = [
        ("User-Agent", BROWSER),
        ("Referer", "https://news.example/"),
    ];
    for code in ["limited", "used-up", "ruled", "busy"] {
        click(server, code, &from_a_page);
    }
    click(
        server,
        "ruled",
        &[("User-Agent", IPHONE), ("Accept-Language", "fr")],
    );
    click(server, "busy", &[("User-Agent", "curl/8.0")]);
    reach(server, &stats_of("ruled"), "clicks", 2);
    reach(server, STATS, "bots", 1);
}

/// Leaves a batch of old clicks on the busy link, for the next start.
pub fn spool(server: &Server, numbers: std::ops::Range<usize>) {
    let (number, mut clicks) = (numbers.start as u64, Clicks::default());
    for n in numbers {
        // One day has more visitors than are counted one by one.
        let (day, visitor) = if n % 10 == 0 {
            (40, n % 70)
        } else {
            (0, n % 6_000)
        };
        let referrer = ["direct", "t.co", "news.example"][n % 3];
        let names = ["Firefox\tLinux\tdesktop", referrer, "de", "CH", "none"];
        clicks.list.push(Click {
            link: LinkId(LinkId::CODED),
            generation: 0,
            is_bot: false,
            quarter: Quarter::at(1_750_000_000 + day * 86_400),
            visitor: (xxhash_rust::xxh3::xxh3_64(&visitor.to_le_bytes()) >> 35) as u32,
            names: names.map(|name| clicks.names.place(name)),
        });
    }
    let id = BatchId { stream: 1, number };
    let file = server
        .data_dir()
        .join(format!("spool/{:016x}-{number}", id.stream));
    fs::write(file, Batch { id, clicks }.to_bytes()).unwrap();
}
