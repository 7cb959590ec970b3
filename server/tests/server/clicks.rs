//! Clicks, from a redirect to the statistics.

use std::fs;

use hopwire_core::LinkId;
use hopwire_core::clicks::{Batch, BatchId, Click, Clicks, Quarter};
use hopwire_rigs::{Postgres, wait_until};
use hopwire_store::data_dir::SPOOL_FOLDER;
use jiff::Timestamp;

use crate::support::*;

on_both_stores!(
    a_link_a_tag_and_the_instance_show_who_clicked,
    a_clean_stop_under_load_loses_no_click,
    a_code_taken_anew_starts_from_no_clicks,
    old_clicks_fall_in_their_zones_days_until_retention_takes_them,
);

pub const STATS: &str = "/api/v1/stats";
const FIREFOX: &str = "Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0";
const IPHONE: &str = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_1 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18.1 Mobile/15E148 Safari/604.1";
const PREVIEW: &str = "Slackbot-LinkExpanding 1.0 (+https://api.slack.com/robots)";

/// By a browser, unless `headers` name another user agent.
pub fn click(server: &Server, code: &str, headers: &[(&str, &str)]) {
    let headers = &[&[("User-Agent", BROWSER)], headers].concat();
    assert_eq!(
        server
            .request("GET", &format!("/{code}"), headers, "")
            .status,
        302
    );
}

pub fn click_many(server: &Server, code: &str, times: usize) {
    let mut connection = server.connect();
    let request =
        format!("GET /{code} HTTP/1.1\r\nHost: s.example\r\nUser-Agent: {FIREFOX}\r\n\r\n");
    for burst in vec![request; times].chunks(100) {
        connection.send(burst.concat()).unwrap();
        burst
            .iter()
            .for_each(|_| assert_eq!(connection.read().unwrap().status, 302));
    }
}

/// Waits for a figure to reach `expected`, which it must not pass.
#[track_caller]
pub fn reach(server: &Server, path: &str, figure: &str, expected: usize) -> Value {
    let mut answer = Value::Null;
    wait_until(&format!("{path} has {expected} {figure}"), || {
        answer = server.get(path);
        answer[figure].as_u64().unwrap() >= expected as u64
    });
    assert_eq!(answer[figure], expected);
    answer
}

pub fn stats_of(code: &str) -> String {
    format!("{LINKS}/{code}/stats")
}

/// A list of objects as `name=clicks name=clicks`.
pub fn shares(list: &Value, key: &str) -> String {
    let share = |share: &Value| format!("{}={}", share[key].as_str().unwrap(), share["clicks"]);
    Vec::from_iter(list.as_array().unwrap().iter().map(share)).join(" ")
}

fn a_link_a_tag_and_the_instance_show_who_clicked(store: Store) {
    let server = Server::start(store);
    server.create_all([
        json!({"url": page(1), "code": "menu", "tags": ["print"]}),
        json!({"url": page(2), "code": "map", "tags": ["print"]}),
    ]);
    let plain = server.create(json!({"url": page(3)}));
    assert_eq!(
        server
            .request("HEAD", "/menu", &[("User-Agent", FIREFOX)], "")
            .status,
        302
    );
    assert_eq!(server.follow("nothing"), Err(404));
    click(&server, "menu", &[("User-Agent", PREVIEW)]);
    let long = format!("https://www.example.org/{}", "a".repeat(4_000));
    for code in ["menu", "Menu)."] {
        click(
            &server,
            code,
            &[
                ("user-agent", IPHONE),
                ("Referer", &long),
                ("Accept-Language", "de-CH,de;q=0.9"),
            ],
        );
    }
    let mut connection = server.connect();
    connection
        .send(b"GET /menu HTTP/1.1\r\nHost: h\r\nReferer: \xff\xfe\r\nUser-Agent: Mozilla/5.0 Gecko \xff\r\n\r\n")
        .unwrap();
    let response = connection.read().unwrap();
    assert_eq!(
        (response.status, response.header("set-cookie")),
        (302, None)
    );
    click_many(&server, "map", 5);
    click_many(&server, &plain, 7);

    reach(&server, STATS, "bots", 1);
    let instance = reach(&server, STATS, "clicks", 15);
    assert_eq!(
        shares(&instance["top_links"], "code"),
        format!("{plain}=7 map=5 menu=3")
    );
    reach(&server, STATS, "links_made", 3);
    let tag = server.get(&format!("{STATS}?tag=print"));
    assert_eq!((&tag["clicks"], &tag["visitors"]), (&json!(8), &json!(3)));
    assert_eq!(shares(&tag["top_links"], "code"), "map=5 menu=3");
    assert_eq!(server.get(&format!("{STATS}?tag=unused"))["clicks"], 0);

    let menu = server.get(&stats_of("menu"));
    assert_eq!(
        [&menu["clicks"], &menu["bots"], &menu["visitors"]],
        [3, 1, 2]
    );
    for (breakdown, expected) in [
        ("referrers", "example.org=2 unknown=1"),
        ("browsers", "Mobile Safari=2 unknown=1"),
        ("systems", "iOS=2 unknown=1"),
        ("devices", "mobile=2 unknown=1"),
        ("languages", "de=2 unknown=1"),
        ("countries", "unknown=3"),
    ] {
        assert_eq!(shares(&menu[breakdown], "name"), expected);
    }

    // Wherever a link is shown, it carries its total. An expired one keeps its statistics.
    assert_eq!(
        shares(&server.get(LINKS)["links"], "code"),
        format!("{plain}=7 map=5 menu=3")
    );
    assert_eq!(
        server.api("POST", LINKS, json!({"url": page(3)})).json(200)["clicks"],
        7
    );
    let batch = server.create_all([4, 3].map(|number| json!({"url": page(number)})));
    assert_eq!([&batch[0]["clicks"], &batch[1]["clicks"]], [0, 7]);
    assert_eq!(
        server
            .edit("map", json!({"expires_at": "2001-01-01T00:00:00Z"}))
            .json(200)["clicks"],
        5
    );
    assert_eq!(server.follow("map"), Err(410));
    assert_eq!(server.get(&stats_of("map"))["clicks"], 5);
}

fn a_clean_stop_under_load_loses_no_click(store: Store) {
    let server = Server::start(store);
    let codes = Vec::from_iter((0..3).map(|number| server.create(json!({"url": page(number)}))));
    // Enough to leave the root of the tree, and for a link to get rollups.
    at_once(3, |thread| {
        click_many(&server, &codes[thread], [70_000, 9_000, 1][thread])
    });
    assert!(server.stop().success());
    server.start_again();
    reach(&server, STATS, "clicks", 79_001);
    assert_eq!(server.get(&stats_of(&codes[0]))["clicks"], 70_000);
    assert_eq!(
        server.get(&format!("{LINKS}/{}", codes[1]))["clicks"],
        9_000
    );
}

fn a_code_taken_anew_starts_from_no_clicks(store: Store) {
    let server = Server::start(store);
    let sale = json!({"url": page(1), "code": "sale", "expires_at": "2999-01-01T00:00:00Z"});
    server.create(sale.clone());
    click_many(&server, "sale", 4);
    server.delete("sale");
    server
        .api("GET", &stats_of("sale"), Value::Null)
        .assert_problem(404, "no link");
    server.create(sale);
    click_many(&server, "sale", 1);
    server.edit("sale", json!({"title": "Sale"})).json(200);
    server.restart(None);
    click_many(&server, "sale", 1);
    assert_eq!(
        shares(&reach(&server, STATS, "clicks", 6)["top_links"], "code"),
        "sale=2"
    );
    assert_eq!(server.get(&stats_of("sale"))["clicks"], 2);
}

fn old_clicks_fall_in_their_zones_days_until_retention_takes_them(store: Store) {
    let server = Server::start(store);
    // The first alias in a store gets the first id that no code decodes to.
    server.create(json!({"url": page(1), "code": "old"}));
    let mut clicks = Clicks::default();
    for time in [
        "2020-03-08T02:30:00Z",
        "2020-03-08T05:00:00Z",
        "2020-03-09T03:59:00Z",
    ] {
        clicks.list.push(Click {
            link: LinkId(LinkId::CODED),
            generation: 0,
            is_bot: false,
            quarter: Quarter::at(time.parse::<Timestamp>().unwrap().as_second()),
            visitor: 1,
            names: [clicks.names.place("unknown"); 5],
        });
    }
    let batch = Batch {
        id: BatchId {
            stream: 1,
            number: 0,
        },
        clicks,
    }
    .to_bytes();
    let spool = server.data_dir().join(SPOOL_FOLDER);
    let leave_in_spool = || {
        fs::write(spool.join("0000000000000001-0"), &batch).unwrap();
        fs::write(spool.join("0000000000000001-1"), &batch[..batch.len() / 2]).unwrap();
    };
    // The second time is as if the process had died before it could remove the files.
    for _ in 0..2 {
        assert!(server.stop().success());
        leave_in_spool();
        server.start_again();
        wait_until("the spool is empty", || {
            server.metric("click_spool_bytes") == 0.0
        });
        assert_eq!(server.metric("click_messages_skipped_total"), 1.0);
    }
    let path = format!(
        "{}?tz=America/New_York&to=2020-03-10T00:00:00-04:00",
        stats_of("old")
    );
    assert_eq!(
        shares(&server.get(&path)["series"], "start"),
        "2020-03-07T05:00:00Z=1 2020-03-08T05:00:00Z=2 2020-03-09T04:00:00Z=0"
    );

    server.restart(Some("click_retention = '30d'"));
    assert_eq!(server.get(&stats_of("old"))["clicks"], 0);
    assert_eq!(server.get(&format!("{LINKS}/old"))["clicks"], 3);
}

#[test]
fn a_bad_question_is_a_400_that_names_its_cause() {
    let server = Server::start(Store::Sqlite);
    server.create(json!({"url": page(1), "code": "menu"}));
    for (query, words) in [
        (
            "from=2020-01-01T00:00:00",
            "from: must be a time with an offset",
        ),
        ("to=2020-01-01T00:00:00+02:00", "%2B"),
        (
            "from=2020-01-02T00:00:00Z&to=2020-01-01T00:00:00Z",
            "from: must be earlier",
        ),
        ("tz=Mars/Olympus", "tz: "),
        ("tz=../../etc/passwd", "tz: "),
        ("interval=week", "interval: "),
        (
            "interval=hour&from=2001-01-01T00:00:00Z",
            "over 10000 points",
        ),
        ("format=xml", "format: "),
        ("zone=UTC", "unknown field `zone`"),
    ] {
        for path in [STATS.into(), stats_of("menu")] {
            server
                .api("GET", &format!("{path}?{query}"), Value::Null)
                .assert_problem(400, words);
        }
    }
    server.visit(STATS).assert_problem(401, "");
}

#[test]
fn csv_has_the_same_figures_and_no_formula() {
    let server = Server::start(Store::Sqlite);
    server.create(json!({"url": page(1), "code": "menu"}));
    click(
        &server,
        "menu",
        &[("User-Agent", "=SUM(1,2)/1 CFNetwork/1 Mozilla/5.0 Gecko")],
    );
    reach(&server, STATS, "clicks", 1);
    let path = format!(
        "{STATS}?format=csv&interval=month&from=2020-01-01T00:00:00Z&to=2100-01-01T00:00:00Z"
    );
    let csv = server.api("GET", &path, Value::Null);
    assert_eq!(csv.header("content-type"), Some("text/csv; charset=utf-8"));
    let lines = Vec::from_iter(csv.text().lines());
    assert_eq!(lines[0], "kind,name,clicks,bots,visitors,links_made");
    assert!(lines[1].starts_with("total,2020-01-01T00:00:00Z/2100-01-01T00:00:00Z,1,0,1,"));
    for line in [
        "series,2020-01-01T00:00:00Z,0,0,,0",
        "referrer,direct,1,,,",
        "browser,\"'=SUM(1,2)\",1,,,",
        "link,https://s.example/menu,1,,,",
    ] {
        assert!(
            lines.contains(&line),
            "{line} is not in {:?}",
            &lines[960..]
        );
    }
}

#[test]
fn statistics_can_be_turned_off() {
    let server = Server::with_settings(Store::Sqlite, "statistics = false");
    let code = server.create(json!({"url": page(1)}));
    click_many(&server, &code, 5);
    server.restart(Some(""));
    click_many(&server, &code, 1);
    reach(&server, &stats_of(&code), "clicks", 1);
}

#[test]
fn the_spool_outlasts_the_store_and_the_process_and_counts_what_it_cannot_hold() {
    let postgres = Postgres::start();
    let server = Server::with_flags(
        vec![format!("--database-url={}", postgres.url())],
        "click_spool_size = '16KiB'\ndatabase_timeout = '30s'",
    );
    let code = server.create(json!({"url": page(1)}));
    postgres.kill();
    click_many(&server, &code, 100);
    wait_until("the first clicks are spooled", || {
        server.metric("clicks_spooled_total") == 100.0
    });
    click_many(&server, &code, 10_000);
    let counts =
        || ["clicks_spooled_total", "clicks_lost_total"].map(|name| server.metric(name) as usize);
    wait_until("every click is spooled or lost", || {
        counts().iter().sum::<usize>() == 10_100
    });
    let [spooled, lost] = counts();
    assert!(lost > 0);

    server.kill();
    postgres.start_again();
    server.start_again();
    reach(&server, &stats_of(&code), "clicks", spooled);
}

#[test]
fn warm_up_takes_the_most_clicked_links_first() {
    let server = Server::with_settings(Store::Sqlite, "cache_size = '4MiB'");
    let links =
        server.create_all((0..3_000).map(|number| json!({"url": page(format!("{number:04000}"))})));
    // Without its clicks, an alias would come last.
    let popular = server.create(json!({"url": page(0), "code": "popular"}));
    click_many(&server, &popular, 3);
    reach(&server, &stats_of(&popular), "clicks", 3);
    server.restart(None);
    assert!(server.metric("cache_links") < links.len() as f64 / 2.0);
    click_many(&server, &popular, 1);
    assert_eq!(server.metric("store_lookups_total"), 0.0);
}
