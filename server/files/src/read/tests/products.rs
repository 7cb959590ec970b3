//! Files in the shapes of other products.

use super::*;

const T: &str = "https://example.com/t";
const U: &str = "https://example.org/u?a=1,2";

#[test]
fn what_closes_or_steers_a_link_comes_along() {
    for (file, rows) in [
        (
            json!({"shortUrls": {"pagination": {"pagesCount": 1}, "data": [{
                "shortCode": "Ab", "shortUrl": "https://o.example/Ab", "longUrl": T, "dateCreated": null, "domain": null,
                "visitsSummary": {"total": 4, "bots": 1}, "forwardQuery": false, "deviceLongUrls": {"android": U, "ios": null},
                "meta": {"validSince": "2020-01-01T01:00:00+01:00", "validUntil": "2021-01-01T00:00:00Z", "maxVisits": 9},
            }]}}),
            json!([{
                "code": "Ab", "domain": "o.example", "url": T, "clicks": 4, "max_clicks": 9, "starts_at": "2020-01-01T00:00:00Z",
                "expires_at": "2021-01-01T00:00:00Z", "rules": [{"system": ["android"], "url": U}],
            }]),
        ),
        (
            json!([{"shortlink": "a", "longlink": T, "hits": 1, "expiry_time": 0}, {"shortlink": "b", "longlink": U, "hits": 2, "expiry_time": 1_600_000_000}]),
            json!([{"code": "a", "url": T, "clicks": 1}, {"code": "b", "url": U, "clicks": 2, "expires_at": "2020-09-13T12:26:40Z"}]),
        ),
        (
            json!([{
                "key": "Big-Sale", "url": T, "shortLink": "https://o.example/Big-Sale", "archived": true, "password": "x",
                "disabledAt": "2024-01-01T00:00:00Z", "expiresAt": "2023-01-01T00:00:00Z", "expiredUrl": U, "ios": U, "geo": {"FR": U},
                "testVariants": [{"url": T, "percentage": 70}, {"url": U, "percentage": 30}], "testCompletedAt": "2022-01-01T00:00:00Z",
                "tags": [{"id": "1", "name": "x"}], "user": {"name": "n", "image": U},
            }]),
            json!([{
                "code": "big-sale", "domain": "o.example", "url": T, "enabled": false, "has_password": true, "forward_query": true, "tags": ["x"],
                "rules": [
                    {"from": "2023-01-01T00:00:00Z", "url": U}, {"system": ["ios"], "url": U}, {"country": ["FR"], "url": U},
                    {"until": "2022-01-01T00:00:00Z", "split": [{"url": T, "weight": 70}, {"url": U, "weight": 30}]},
                ],
            }]),
        ),
        (
            json!({"next": U, "links": [{"id": "1", "slug": "a", "url": T, "createdAt": null, "updatedAt": 1, "redirectWithQuery": true, "apple": U}]}),
            json!([{"code": "a", "url": T, "forward_query": true, "rules": [{"system": ["ios"], "url": U}]}]),
        ),
        (
            json!({"Short": "Wiki", "Long": T, "LastEdit": "2020-01-01T00:00:00Z"}),
            json!([{"code": "wiki", "url": T, "forward_query": true, "forward_path": true}]),
        ),
        (
            json!({"data": {"history": [{"link": "http://o.example/1", "keyword_link": "http://o.example/name", "aggregate_link": "http://o.example/2", "long_url": T, "private": true}]}}),
            json!([{"code": "1", "domain": "o.example", "url": T}, {"code": "name", "domain": "o.example", "url": T}]),
        ),
        (
            json!({"stats": {"total": "1"}, "links": {"link_1": {"shorturl": "https://o.example/y/a", "url": T, "timestamp": null, "ip": "", "clicks": "3"}}}),
            json!([{"code": "y/a", "domain": "o.example", "url": T, "clicks": 3}]),
        ),
        (
            json!({"a": T, "link": U, "z": T}),
            json!([{"code": "a", "url": T}, {"code": "link", "url": U}, {"code": "z", "url": T}]),
        ),
        (
            json!({"version": 2, "links": {"a": T}}),
            json!([{"code": "a", "url": T}]),
        ),
        (
            json!({"a": {"url": T}, "b": {"url": U}}),
            json!([{"code": "a", "url": T}, {"code": "b", "url": U}]),
        ),
        (json!([T, U]), json!([{"url": T}, {"url": U}])),
    ] {
        assert_eq!(read(file.to_string()), rows, "{file}");
        assert_eq!(read(format!("{file:#}")), rows, "{file:#}");
    }
    let template =
        json!({"Short": "q", "Long": "https://example.com/?q={{.Path}}", "LastEdit": ""});
    assert_says(&read(template.to_string())[0], "template");
}

#[test]
fn the_user_can_say_what_wrote_a_file() {
    let from = |name| ReadOptions {
        source: Source::named(name).ok(),
        ..ReadOptions::default()
    };
    assert_eq!(
        read_with(format!("key,url\nAb,{T}\n"), &from("dub")),
        json!([{"code": "ab", "url": T, "forward_query": true}])
    );
    assert_eq!(
        read_with(
            format!("Short link,Destination URL\nAb,{T}\n"),
            &from("other")
        ),
        json!([{"code": "Ab", "url": T}])
    );
}

#[test]
fn of_several_lists_or_tables_the_user_names_one() {
    let lists =
        json!({"old": [{"code": "a", "url": T}], "new": [{"code": "b", "url": U}]}).to_string();
    let insert = |table, code, url| {
        format!("INSERT INTO {table} VALUES ('{code}','{url}',NULL,NULL,'',NULL);\n")
    };
    let dump = insert("old_url", "a", T) + &insert("new_url", "b", U);
    for (file, table) in [(lists, "new"), (dump, "new_url")] {
        assert_says(&read(&file), "--table");
        let options = ReadOptions {
            table: Some(table.into()),
            ..ReadOptions::default()
        };
        assert_eq!(read_with(&file, &options), json!([{"code": "b", "url": U}]));
    }
}

#[test]
fn a_dump_gives_its_links_and_nothing_of_its_other_tables() {
    let rows = json!([
        {"code": "a", "url": T, "title": "It's (1),(2); \\ -- /*", "created_at": "2020-02-03T04:05:06Z", "clicks": 7},
        {"code": "7", "url": U, "created_at": "2020-02-03T04:05:06Z", "clicks": 0},
    ]);
    let (time, names) = (
        "'2020-02-03 04:05:06'",
        "keyword, url, title, timestamp, ip, clicks",
    );
    let first = |title: &str| format!("('a', '{T}', '{title}', {time}, '::1', 7)");
    let second = |code: &str| format!("({code},'{U}',NULL,{time},'::1',0)");
    let (escaped, doubled) = (r"It\'s (1),(2); \\ -- /*", r"It''s (1),(2); \ -- /*");
    let create = "CREATE TABLE IF NOT EXISTS `x_url` (\n`keyword` varchar(9) DEFAULT 'a,b', url text, title text,
        `timestamp` timestamp, ip char(41), clicks decimal(9,0), PRIMARY KEY (`keyword`), KEY `ip` (`ip`)) ENGINE=InnoDB;";
    // Longer than the sample, and with bytes that are no text.
    let log = format!("INSERT INTO `x_log` VALUES (1,'a','{U}','\\');\u{1}');\n")
        .repeat(SAMPLE_BYTES / 50);
    let log = Vec::from_iter(log.bytes().map(|byte| if byte == 1 { 0xff } else { byte }));
    let mysql = format!(
        "{create}\n/*!40000 it's; */;\nINSERT INTO `x_url` VALUES {},{};\n",
        first(escaped),
        second("0x37")
    );
    for file in [
        [b"-- It's a dump\n", &log[..], mysql.as_bytes(), &log].concat(),
        format!("REPLACE INTO db.x_url VALUES\r\n{},\r\n{};", first(escaped), second("_binary '7'")).into(),
        format!("INSERT INTO t ({names}) VALUES{} ON DUPLICATE KEY UPDATE url = VALUES(url);\ninsert into t ({names}) values {};", first(escaped), second("7")).into(),
        format!("PRAGMA foreign_keys=OFF;\n{create}\nINSERT INTO x_url VALUES{};\nINSERT INTO x_url VALUES{};", first(doubled), second("X'37'")).into(),
        format!(
            "-- PostgreSQL database dump\n\\restrict it's\nCREATE TABLE public.log (a text);\nCOPY public.log (a) FROM stdin;\nit's {U}\n\\.\n\
             COPY public.x_url ({names}) FROM stdin;\na\t{T}\t{}\t{at}\t::1\t7\n7\t{U}\t\\N\t{at}\t::1\t0\n\\.\n",
            r"It's (1),(2); \\ -- /*",
            at = time.trim_matches('\'')
        ).into(),
    ] {
        assert_eq!(read(&file), rows, "{:.300}", String::from_utf8_lossy(&file));
    }
    assert_says(&read(&mysql[..mysql.len() - 9]), "cut short");
    assert_says(&read(&log), "Its tables are: x_log");
}

#[test]
fn a_secret_link_of_polr_keeps_its_guard_in_every_form() {
    let names = "id,short_url,long_url,ip,creator,clicks,secret_key,is_disabled,is_custom,is_api,created_at,updated_at,long_url_hash";
    let row = |n, secret, off| {
        format!("{n},'c{n}','{T}','::1','me',5,'{secret}',{off},0,0,'2020-01-01 00:00:00',NULL,'9'")
    };
    let rows = [row(1, "", 0), row(2, "0a1f", 0), row(3, "", 1)];
    let table = rows.join("\n").replace('\'', "\"") + "\n";
    for file in [
        format!("INSERT INTO `links` VALUES ({});", rows.join("),(")),
        format!("{names}\n{table}"),
        table,
    ] {
        let rows = read(&file);
        let guards = [0, 1, 2]
            .map(|n| json!([rows[n]["code"], rows[n]["has_password"], rows[n]["enabled"]]));
        assert_eq!(
            json!(guards),
            json!([["c1", null, null], ["c2", true, null], ["c3", null, false]]),
            "{file}"
        );
    }
}

#[test]
fn an_nginx_map_gives_its_plain_entries_and_refuses_the_rest() {
    let entries = format!("/A {T}; # one\n\"/b/\"\n  '{U}';\n~*^/c/?$ {T}$is_args$args;\n");
    let rows = json!([{"code": "a", "url": T}, {"code": "b", "url": U}, {"code": "c", "url": T, "forward_query": true}]);
    let whole = format!(
        "map $http_upgrade $x {{ default upgrade; '' close; }}\nmap $request_uri $to {{\ndefault \"\";\n{entries}}}\n\
         server {{ proxy_pass {T}; if ($to) {{ return 302 $to; }} }}"
    );
    assert_eq!(read(&whole), rows);
    assert_eq!(read(format!("/z {T};\n/y {T};\n{entries}"))[3], rows[1]);
    for (entry, words) in [
        (format!("~^/d/(.*) {T};"), "pattern"),
        (format!("/d {T}/$1;"), "variable"),
        (format!("default {T};"), "not_found_url"),
        ("include more.map;".into(), "another file"),
    ] {
        assert_says(&read(format!("map $uri $to {{\n{entry}\n}}"))[0], words);
    }
    assert_says(&read(format!("map $uri $to {{\n/a {T};\n")), "cut short");
}

#[test]
fn a_redirects_file_keeps_statuses_and_splats() {
    let rows = read(format!(
        "# Ours\n/a  {T}\n/b\t{U}\t302! # two\n/docs/v1/*  {T}/:splat  308\n/old /gone.html 410\n/p {T} 200\n/de {T} 302 Country=de\n/n/:id {T} 301\n/docs/v1/a {T} 301\n"
    ));
    let row = |code, url, status| json!({"code": code, "url": url, "redirect_status": status, "forward_query": true});
    assert_eq!([&rows[0], &rows[1]], [&row("a", T, 301), &row("b", U, 302)]);
    assert_eq!(
        json!([
            rows[2]["code"],
            rows[2]["url"],
            rows[2]["forward_path"],
            rows[3]["enabled"]
        ]),
        json!(["docs/v1", T, true, false])
    );
    for (place, words) in [
        (4, "6: redirect_status"),
        (5, "7: it has a condition"),
        (6, "8: its path is a pattern"),
        (7, "9: it was never reached"),
    ] {
        assert_says(&rows[place], words);
    }
}
