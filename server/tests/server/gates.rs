//! The forms before links with a password or a click limit, and who counts as a visitor.

use crate::clicks::{reach, shares, stats_of};
use crate::support::*;

on_both_stores!(
    a_form_that_is_sent_twice_is_one_visit,
    a_click_through_the_password_form_keeps_its_referrer,
    clicks_stay_with_their_variant_through_edits,
);

const BROWSING: [(&str, &str); 2] = [("User-Agent", BROWSER), ("Accept", "text/html")];

/// What a browser sends of a page's form, but for the password.
fn fields_of(page: &Response) -> String {
    let mut fields = url::form_urlencoded::Serializer::new(String::new());
    for input in page.text().split(r#"<input type="hidden" "#).skip(1) {
        let quoted = Vec::from_iter(input.split('"'));
        fields.append_pair(quoted[1], quoted[3]);
    }
    fields.finish()
}

fn submit(server: &Server, code: &str, fields: &str) -> Response {
    let own_page = format!("https://s.example/{code}");
    let headers = [&BROWSING[..], &[("Referer", &own_page)]].concat();
    server.request("POST", &format!("/{code}"), &headers, fields)
}

fn a_form_that_is_sent_twice_is_one_visit(store: Store) {
    let nodes = store.two_nodes("");
    nodes[0].create(json!({"url": page(1), "code": "twice", "max_clicks": 2}));
    let forms = [(); 3].map(|()| fields_of(&nodes[0].visit("/twice")));
    for (form, left) in forms.iter().zip([1, 0]) {
        let taps = at_once(6, |n| submit(&nodes[n % 2], "twice", form).status);
        assert_eq!(taps, [303; 6]);
        assert_eq!(nodes[0].get(&format!("{LINKS}/twice"))["clicks_left"], left);
    }
    assert_eq!(
        submit(&nodes[1], "twice", &forms[0]).header("location"),
        Some(&*page(1))
    );
    for _ in 0..2 {
        assert_eq!(submit(&nodes[1], "twice", &forms[2]).status, 410);
    }
    // A stop hands over every click.
    nodes.iter().for_each(|node| node.restart(None));
    reach(&nodes[0], &stats_of("twice"), "clicks", 2);
}

fn a_click_through_the_password_form_keeps_its_referrer(store: Store) {
    let server = Server::start(store);
    server.create(json!({"url": page(1), "code": "p", "password": "right"}));
    for referrer in ["https://news.example/story?id=\"><b>", ""] {
        let headers = [&BROWSING[..], &[("Referer", referrer)]].concat();
        let form = server.request("GET", "/p", &headers, "");
        assert!(!form.text().contains("<b>"));
        let again = submit(&server, "p", &(fields_of(&form) + "&password=wrong"));
        assert_eq!(again.status, 403);
        assert_eq!(
            submit(&server, "p", &(fields_of(&again) + "&password=right")).status,
            303
        );
    }
    let stats = reach(&server, &stats_of("p"), "clicks", 2);
    assert_eq!(
        shares(&stats["referrers"], "name"),
        "direct=1 news.example=1"
    );
}

#[test]
fn only_wrong_passwords_use_up_the_tries_of_an_address() {
    let server = Server::start(Store::Sqlite);
    server.create(json!({"url": page(1), "code": "p", "password": "right"}));
    let office = at_once(25, |_| submit(&server, "p", "password=right").status);
    assert_eq!(office, [303; 25]);
    let guesses = at_once(25, |_| submit(&server, "p", "password=wrong").status);
    // Two are checked at a time.
    let checked = guesses.iter().filter(|&&status| status == 403).count();
    assert!((10..=11).contains(&checked), "{guesses:?}");
    let refused = submit(&server, "p", "password=right");
    assert_eq!(
        (refused.status, refused.header("content-type")),
        (429, Some("text/html; charset=utf-8"))
    );
}

#[test]
fn a_browser_never_gets_json_from_the_form() {
    let server = Server::start(Store::Sqlite);
    server.create(json!({"url": page(1), "code": "p", "password": "right"}));
    server.sql(r#"UPDATE links SET details = '{"password_hash":"damaged"}'"#);
    server.restart(None);
    let failed = submit(&server, "p", "password=right");
    assert_eq!(
        (failed.status, failed.header("content-type")),
        (500, Some("text/html; charset=utf-8"))
    );

    server.edit("p", json!({"password": null})).json(200);
    let late = submit(&server, "p", "password=right");
    assert_eq!(
        (late.status, late.header("location")),
        (303, Some(&*page(1)))
    );
    server
        .request("POST", "/p", &[], "")
        .assert_problem(405, "GET");
}

#[test]
fn a_prefetch_or_an_unknown_client_is_no_click_and_spends_none() {
    let server = Server::start(Store::Sqlite);
    server.create(json!({"url": page(1), "code": "plain"}));
    server.create(json!({"url": page(2), "code": "once", "max_clicks": 1}));
    for purpose in [
        ("Sec-Purpose", "prefetch;prerender"),
        ("Purpose", "prefetch"),
        ("X-Moz", "prefetch"),
        ("X-Purpose", "preview"),
    ] {
        assert_eq!(server.browse("/plain", &[purpose]), Ok(page(1)));
        assert_eq!(server.browse("/once", &[purpose]), Err(200));
    }
    for agent in [&[][..], &[("User-Agent", "SomeNewPreviewer")]] {
        assert_eq!(server.request("GET", "/plain", agent, "").status, 302);
        assert_eq!(server.request("GET", "/once", agent, "").status, 200);
    }
    assert_eq!(server.browse("/once", &[]), Ok(page(2)));
    server.restart(None);
    assert_eq!(reach(&server, &stats_of("plain"), "bots", 2)["clicks"], 0);
}

fn clicks_stay_with_their_variant_through_edits(store: Store) {
    let server = Server::start(store);
    // The first has all of the weight.
    let rules = |urls: &[&str]| {
        let variant = |(n, url)| json!({"url": page(url), "weight": u8::from(n == 0)});
        json!([{"split": Value::from_iter(urls.iter().enumerate().map(variant))}])
    };
    server.create(json!({"url": page(0), "code": "ab", "rules": rules(&["a", "b"])}));
    assert_eq!(server.browse("/ab", &[]), Ok(page("a")));
    for (urls, ids, clicks) in [
        (&["b", "a"][..], json!([2, 1]), 2),
        (&["c", "b"], json!([3, 2]), 3),
    ] {
        let edited = server.edit("ab", json!({"rules": rules(urls)})).json(200);
        let split = edited["rules"][0]["split"].as_array().unwrap();
        assert_eq!(
            Value::from_iter(split.iter().map(|variant| variant["id"].clone())),
            ids
        );
        server.restart(None);
        (0..clicks).for_each(|_| assert_eq!(server.browse("/ab", &[]), Ok(page(urls[0]))));
    }
    let stats = reach(&server, &stats_of("ab"), "clicks", 6);
    assert_eq!(shares(&stats["variants"], "name"), "3=3 2=2 1=1");
}
