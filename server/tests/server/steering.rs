//! Links that do more than a plain 302.

use std::collections::BTreeMap;

use hopwire_rigs::wait_until;

use crate::support::*;

on_both_stores!(
    a_click_limit_is_exact_and_previews_spend_nothing,
    a_password_guards_the_target,
    status_query_and_path_are_the_links_own,
    rules_steer_and_a_bad_one_changes_nothing,
    a_split_is_steady_and_counted_by_variant,
);

const PREVIEW: &str = "Slackbot-LinkExpanding 1.0 (+https://api.slack.com/robots)";

#[track_caller]
fn assert_hides_target(answer: &Response, status: u16) {
    assert_eq!((answer.status, answer.header("location")), (status, None));
    assert!(!answer.text().contains("example.com"));
}

fn a_click_limit_is_exact_and_previews_spend_nothing(store: Store) {
    let nodes = store.two_nodes("");
    nodes[0].create(json!({"url": page(1), "code": "once", "max_clicks": 1}));
    let look = |method, headers: &[_]| nodes[1].request(method, "/once", headers, "");
    assert_hides_target(&look("HEAD", &[("User-Agent", BROWSER)]), 200);
    assert_hides_target(
        &look(
            "GET",
            &[
                ("User-Agent", BROWSER),
                ("Sec-Purpose", "prefetch;prerender"),
            ],
        ),
        200,
    );
    let preview = look("GET", &[("User-Agent", PREVIEW)]);
    assert_hides_target(&preview, 200);
    assert!(preview.text().contains("<form method=post>"));

    let mut outcomes = at_once(2, |n| nodes[n].browse("/once", &[]));
    outcomes.sort();
    assert_eq!(outcomes, [Ok(page(1)), Err(410)]);
    assert_eq!(look("GET", &[("User-Agent", PREVIEW)]).status, 410);

    nodes[1].edit("once", json!({"max_clicks": 2})).json(200);
    let pressed = look("POST", &[("User-Agent", PREVIEW)]);
    assert_eq!(
        (pressed.status, pressed.header("location")),
        (303, Some(page(1).as_str()))
    );
    assert_eq!(nodes[0].get(&format!("{LINKS}/once"))["clicks_left"], 0);

    // Taken anew, it starts afresh.
    nodes[0].delete("once");
    nodes[0].create(json!({"url": page(2), "code": "once", "max_clicks": 50}));
    nodes[1].get("/api/v1/domains");
    let visits = at_once(16, |n| {
        (0..8)
            .filter(|_| nodes[n % 2].browse("/once", &[]).is_ok())
            .count()
    });
    assert_eq!(visits.iter().sum::<usize>(), 50);
}

fn a_password_guards_the_target(store: Store) {
    let [first, second] = store.two_nodes("trusted_proxies = ['127.0.0.1']");
    let link = json!({"url": page(1), "code": "p", "password": "a b&é", "redirect_status": 307, "max_clicks": 2, "forward_query": true});
    let made = first.api("POST", LINKS, link);
    assert!(
        made.json(201)["has_password"] == true
            && !made.text().contains("argon")
            && !made.text().contains("a b&")
    );
    assert_hides_target(
        &second.request("GET", "/p", &[("User-Agent", BROWSER)], ""),
        200,
    );

    let try_from =
        |address, form| second.request("POST", "/p?a=1", &[("X-Forwarded-For", address)], form);
    let right = try_from("192.0.2.1", "password=a+b%26%C3%A9");
    assert_eq!(
        (right.status, right.header("location")),
        (303, Some("https://example.com/1?a=1"))
    );
    (0..10).for_each(|n| {
        assert_hides_target(&try_from("192.0.2.2", ["password=a+b", ""][n % 2]), 403)
    });
    assert_hides_target(&try_from("192.0.2.2", "password=a+b%26%C3%A9"), 429);
    assert_eq!(
        first.get(&format!("{LINKS}/p"))["clicks_left"],
        1,
        "wrong tries spend nothing"
    );

    first
        .edit("p", json!({"password": ""}))
        .assert_problem(400, "password: ");
    first.edit("p", json!({"password": null})).json(200);
    assert_eq!(first.browse("/p", &[]), Ok(page(1)));
}

fn status_query_and_path_are_the_links_own(store: Store) {
    let [first, second] = store.two_nodes("");
    for status in [301, 302, 307, 308] {
        let answer = second.visit(&format!(
            "/{}",
            first.create(json!({"url": page(status), "redirect_status": status}))
        ));
        assert_eq!(
            (answer.status, answer.header("cache-control")),
            (status, Some("no-store"))
        );
    }
    first
        .api(
            "POST",
            LINKS,
            json!({"url": page(1), "redirect_status": 303}),
        )
        .assert_problem(400, "redirect_status: ");
    first.create_all([
        json!({"code": "abc", "url": "https://example.com/m?id=3#!/x", "forward_query": true}),
        json!({"code": "文", "url": "https://example.com/docs", "forward_path": true}),
        json!({"code": "off", "url": page(1), "forward_path": true, "enabled": false}),
    ]);
    let long = "x".repeat(2_000);
    for (path, outcome) in [
        ("abc?a.b=1&t=1&t=2", Ok("m?id=3&a.b=1&t=1&t=2#!/x")),
        ("abc/more", Err(404)),
        ("%E6%96%87?a=1", Ok("docs")),
        ("%E6%96%87/", Ok("docs/")),
        ("%E6%96%87/a%2Fb/%FF.?a=1", Ok("docs/a%2Fb/%FF.")),
        ("%E6%96%87//@other.example", Ok("docs//@other.example")),
        (&format!("%E6%96%87/{long}"), Ok(&format!("docs/{long}"))),
        ("off/more", Err(410)),
    ] {
        assert_eq!(second.follow(path), outcome.map(page), "{path}");
    }
}

fn rules_steer_and_a_bad_one_changes_nothing(store: Store) {
    let [first, second] =
        store.two_nodes("trusted_proxies = ['127.0.0.1']\ncountry_header = 'CF-IPCountry'");
    let rules = json!([
        {"country": ["no", "NO"], "language": ["nb", "nb"], "url": "example.com/norsk"},
        {"query": {"from": "poster"}, "url": page("poster")},
        {"until": "2001-01-01T00:00:00+01:00", "url": page("past")},
        {"system": "linux", "device": "desktop", "url": page("linux")},
    ]);
    let link = first
        .api(
            "POST",
            LINKS,
            json!({"url": page("all"), "code": "r", "rules": rules}),
        )
        .json(201);
    assert_eq!(
        link["rules"][0],
        json!({"country": ["NO"], "language": ["nb"], "url": page("norsk")})
    );
    assert_eq!(
        second.browse(
            "/r?from=poster",
            &[("CF-IPCountry", "NO"), ("Accept-Language", "nb-NO")]
        ),
        Ok(page("norsk"))
    );
    assert_eq!(
        second.browse("/r?from=poster", &[("CF-IPCountry", "NO")]),
        Ok(page("poster"))
    );
    assert_eq!(
        (second.browse("/r", &[]), second.follow("r")),
        (Ok(page("linux")), Ok(page("all")))
    );

    let long = format!("{:x<16000}", page(""));
    for (rule, cause) in [
        (
            json!({"device": "fridge", "url": page(1)}),
            "rules[1].device: unknown variant `fridge`",
        ),
        (
            json!({"browser": "x", "url": page(1)}),
            "rules[1].browser: unknown field",
        ),
        (
            json!({"country": [], "url": page(1)}),
            "rules[1].country: cannot be an empty list",
        ),
        (
            json!({"country": "Norway", "url": page(1)}),
            "rules[1].country: expected",
        ),
        (
            json!({"from": "2030-01-01T00:00:00", "url": page(1)}),
            "rules[1].from: expected an RFC 3339",
        ),
        (json!({"device": "tv"}), "rules[1]: needs either"),
        (
            json!({"url": "javascript:1"}),
            "rules[1].url: uses `javascript:`",
        ),
        (
            json!({"split": [{"url": page(1)}, {"url": "s.example/r"}]}),
            "rules[1].split[1].url: leads back to this link",
        ),
        (
            json!({"split": [{"url": page(1), "weight": 0}]}),
            "rules[1].split: needs a weight",
        ),
        (
            json!({"split": vec![json!({"url": long}); 4]}),
            "rules: together with `url`",
        ),
    ] {
        first
            .edit("r", json!({"title": "New", "rules": [rules[0], rule]}))
            .assert_problem(400, cause);
    }
    first
        .edit("r", json!({"rules": [{"url": page(1)}, rules[0]]}))
        .assert_problem(400, "rules[1]: can never match");
    let kept = second.get(&format!("{LINKS}/r"));
    assert_eq!(
        (&kept["rules"], &kept["title"]),
        (&link["rules"], &Value::Null)
    );
}

fn a_split_is_steady_and_counted_by_variant(store: Store) {
    let nodes = store.two_nodes("trusted_proxies = ['127.0.0.1']");
    let split = json!([{"url": page(1), "weight": 3}, {"url": page(2), "weight": 1}]);
    nodes[0].create(json!({"url": page(0), "code": "ab", "rules": [{"split": split}]}));
    let mut clicks = BTreeMap::<_, u64>::new();
    for visitor in 0..250 {
        let [here, there] = nodes.each_ref().map(|node| {
            node.browse("/ab", &[("X-Forwarded-For", &format!("192.0.2.{visitor}"))])
                .unwrap()
        });
        assert_eq!(here, there);
        *clicks.entry(here).or_default() += 2;
    }
    // Six standard deviations on each side of 375.
    assert!((293..=457).contains(&clicks[&page(1)]), "{clicks:?}");
    let expected = json!([{"name": "1", "clicks": clicks[&page(1)]}, {"name": "2", "clicks": clicks[&page(2)]}]);
    wait_until("the clicks", || {
        nodes[0].get(&format!("{LINKS}/ab/stats"))["variants"] == expected
    });
}

#[test]
fn a_qr_code_decodes_to_the_short_url() {
    fn decode(side: usize, is_dark: impl FnMut(usize, usize) -> bool) -> String {
        rqrr::PreparedImage::prepare_from_bitmap(side, side, is_dark).detect_grids()[0]
            .decode()
            .unwrap()
            .1
    }
    let server = Server::start(Store::Sqlite);
    server.create(json!({"url": page(1), "code": "地图"}));
    let qr = |query| server.api("GET", &format!("{LINKS}/地图/qr?{query}"), Value::Null);

    let answer = qr("format=png&size=200");
    let mut decoder = png::Decoder::new(std::io::Cursor::new(&answer.body));
    decoder.set_transformations(png::Transformations::EXPAND);
    let mut reader = decoder.read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    let side = reader.next_frame(&mut pixels).unwrap().width as usize;
    assert!((200..260).contains(&side) && answer.header("content-type") == Some("image/png"));
    assert_eq!(
        decode(side, |x, y| pixels[y * side + x] == 0),
        "https://s.example/%E5%9C%B0%E5%9B%BE"
    );

    // Its paths are the background and then squares: `M x y h width v height …`.
    let answer = qr("size=200");
    let numbers = |square: &str| {
        Vec::from_iter(
            square
                .split(|c: char| !c.is_ascii_digit())
                .map_while(|n| n.parse::<usize>().ok()),
        )
    };
    let squares = Vec::from_iter(
        answer
            .text()
            .split('M')
            .map(numbers)
            .filter(|numbers| numbers.len() >= 4),
    );
    let mut dark = std::collections::HashSet::new();
    for square in &squares[1..] {
        dark.extend(
            (0..square[2])
                .flat_map(|x| (0..square[3]).map(move |y| (square[0] + x, square[1] + y))),
        );
    }
    assert_eq!(
        decode(squares[0][2], |x, y| dark.contains(&(x, y))),
        "https://s.example/%E5%9C%B0%E5%9B%BE"
    );
    qr("format=gif").assert_problem(400, "format: ");
}
