//! What a person does in the console, in Chromium.

use hopwire_rigs::wait_until;

use super::browser::{Browser, ZONE};
use crate::support::*;

const MARKUP: &str = r#""><img src=x onerror=alert(1)>'</textarea>"#;

#[test]
fn a_link_is_made_edited_watched_and_deleted() {
    let server = Server::start(Store::Sqlite);
    let browser = Browser::signed_in(&server);
    browser.expect("main", "No links yet");

    browser.wait_for("document.activeElement.name == 'url'");
    browser.enter(":focus", "example.com/first");
    let first = server.codes("").remove(0);
    browser.wait_for("document.querySelector('.made img').naturalWidth > 0");
    // The word shows for too short a time to be polled for.
    browser.value_of(
        "new MutationObserver(([{target}]) => window.said ||= target.dataset.said)
            .observe(document.querySelector('.made [data-copy]'), {attributeFilter: ['data-said']})",
    );
    browser.click(".made [data-copy]");
    browser.wait_for("window.said == 'Copied'");
    assert_eq!(browser.clipboard(), format!("https://s.example/{first}"));

    // A taken alias: the error stands beside it, and nothing typed is lost.
    browser.click("#shorten summary");
    browser.write("[name=url]", &page("sale"));
    browser.write("[name=title]", MARKUP);
    browser.write("#shorten [name=tags]", "spring, mail");
    browser.value_of("document.querySelector('[name=expires_at]').value = '2090-01-01T12:00'");
    browser.click("[data-add='.rule']");
    browser.write("[name=rule_url]", &page("a"));
    browser.click("[data-add='.target']");
    browser.write(":focus", &page("b"));
    browser.enter("[name=code]", &first);
    browser.expect("[name=code] + .error", "taken");
    browser.value_of("document.querySelector('[name=code]').value = ''");
    browser.enter("[name=code]", "sale");
    let link = server.get(&format!("{LINKS}/sale"));
    assert_eq!(
        (&link["title"], &link["tags"]),
        (&json!(MARKUP), &json!(["spring", "mail"]))
    );
    assert_eq!(link["expires_at"], "2090-01-01T06:15:00Z");
    assert_eq!(
        link["rules"],
        json!([{"split": [{"id": 1, "url": page("a"), "weight": 1}, {"id": 2, "url": page("b"), "weight": 1}]}])
    );
    browser.expect(".rows li", MARKUP);

    let target = server
        .browse(
            "/sale",
            &[
                ("Referer", "https://news.example/"),
                ("Accept-Language", "de"),
            ],
        )
        .unwrap();
    wait_until("the click shows", || {
        server.get(&format!("{LINKS}/sale"))["clicks"] == 1
    });
    browser.follow(".links .name");
    browser.expect("#clicks", "1");
    browser.expect("figcaption", &ZONE[..8]);
    browser.expect("[data-kind=referrer]", "news.example");
    browser.expect("[data-kind=language]", "German");
    browser.expect(
        "[data-kind=variants] li:has([value='1'])",
        &target["https://".len()..],
    );
    browser.wait_for("document.querySelector('.chart canvas')");

    // What is hard to spell in a form survives an edit of something else.
    let rules = json!([{"query": {"a&b": "c=d %41", "e": null}, "from": "2030-01-01T00:00:30Z", "system": ["ios"], "url": page("c")}]);
    server
        .edit(
            "sale",
            json!({"tags": ["a, b"], "expires_at": "2090-01-01T00:00:30Z", "rules": rules}),
        )
        .json(200);
    browser.follow(".tabs [href*=edit]");
    browser.enter("[name=url]", "-2");
    browser.expect(".notice", "Saved");
    let link = server.get(&format!("{LINKS}/sale"));
    assert_eq!(
        (&link["url"], &link["tags"]),
        (&json!(page("sale-2")), &json!(["a, b"]))
    );
    assert_eq!(
        (&link["expires_at"], &link["rules"]),
        (&json!("2090-01-01T00:00:30Z"), &rules)
    );

    browser.follow("[value=disable]");
    assert_eq!(server.follow("sale"), Err(410));
    browser.follow(".tabs [href*=history]");
    browser.expect(
        ".history",
        &format!("{} → {}", page("sale"), page("sale-2")),
    );
    browser.open("/admin/overview");
    browser.expect("[data-kind=links]", MARKUP);
    browser.follow("[data-kind=links] a");
    browser.click("[popovertarget=delete]");
    browser.follow("[value=delete]");
    assert_eq!(server.codes(""), [first]);
    browser.open("/admin/link?link=s.example/sale");
    browser.expect(".history", "Deleted by admin");
    browser.assert_no_errors(&[409]);
}

#[test]
fn many_links_are_imported_found_and_changed() {
    let server = Server::start(Store::Sqlite);
    let browser = Browser::signed_in(&server);
    let file = server.folder().join("old.csv");
    let rows = String::from_iter((0..60).map(|n| format!("old{n},{},Page {n}\n", page(n))));
    std::fs::write(&file, format!("code,url,remark\n{rows}bad,javascript:1,\n")).unwrap();
    browser.follow("nav [href$=transfer]");
    browser.write("[type=file]", file.to_str().unwrap());
    browser.expect("#result", "Import 60 links");
    browser.expect("#refusals tbody", "62");
    browser.click("[data-column]:has([value^=remark]) [value$='=title']");
    browser.expect("#rows", "Page 0");
    assert!(server.codes("").is_empty());
    browser.click("#result [data-import]");
    browser.expect("#result", "Imported 60 links");
    assert_eq!(server.get(&format!("{LINKS}/old7"))["title"], "Page 7");
    let export =
        browser.value_of("fetch('/admin/export?format=csv').then((answer) => answer.text())");
    assert_eq!(export.as_str().unwrap().lines().count(), 61);

    let listed = || browser.value_of("document.querySelectorAll('.rows li').length");
    browser.open("/admin");
    assert_eq!(listed(), 50);
    browser.follow("[rel=next]");
    assert_eq!(listed(), 10);
    browser.write("body", "/");
    browser.enter(":focus", "page 5");
    assert_eq!(listed(), 11);
    browser.click("[data-choose-all]");
    browser.click(".bulk > [popovertarget=tag-chosen]");
    browser.enter("#tag-chosen input", "fives");
    assert_eq!(server.codes("tag=fives").len(), 11);
    browser.click("[value$='/old55']");
    browser.follow("[value=disable]");
    browser.expect(".notice", "Disabled 1 link.");
    browser.follow("option[value=disabled]");
    assert_eq!((listed(), server.follow("old55")), (1.into(), Err(410)));

    // The server hands over so much in two parts.
    let long = "x".repeat(8_000);
    for batch in 0..4 {
        server.create_all((0..400).map(|n| json!({"url": page(format!("{batch}/{n}/{long}"))})));
    }
    browser.follow("nav [href$=transfer]");
    let whole = browser.value_of("fetch('/admin/export').then((answer) => answer.text())");
    assert!(whole.as_str().unwrap().contains("needs JavaScript"));
    browser.click("#export button");
    let exported = server.run(&["export"]).ok();
    hopwire_rigs::wait_until("the download", || {
        std::fs::read_to_string(server.folder().join("links.csv")).is_ok_and(|it| it == exported)
    });
    browser.assert_no_errors(&[400]);
}

#[test]
fn an_admin_runs_the_server_and_a_visitor_opens_a_link() {
    let server = Server::start(Store::Sqlite);
    let browser = Browser::signed_in(&server);
    browser.follow("nav [href$=keys]");
    browser.write("[name=name]", MARKUP);
    browser.enter("#new-key [name=key]", server.admin_key());
    let key = browser.value_of("document.getElementById('secret').innerText");
    let me = || server.api_as(key.as_str().unwrap(), "GET", "/api/v1/me", Value::Null);
    assert_eq!(me().json(200)["name"], MARKUP);
    browser.click("[popovertarget^=revoke]");
    browser.follow("[value=revoke]");
    assert_eq!(me().status, 401);

    browser.follow("nav [href$=operations]");
    browser.follow("[value=stop]");
    assert_eq!(server.get(&format!("{POOL}/status"))["generating"], false);
    server.create(json!({"url": page(1), "code": "secret", "password": "sesame"}));
    assert_eq!(server.follow("unknown"), Err(404));
    // It comes without a reload.
    browser.expect("#figures", "100%");
    for page in ["domains", "blocked", "api"] {
        browser.follow(&format!("nav [href$={page}]"));
    }
    browser.follow("#sign-out");
    browser.open("/admin/keys");
    browser.expect("h1", "Sign in");

    browser.open("/secret");
    browser.enter("[name=password]", "wrong");
    browser.expect("[role=alert]", "wrong");
    assert_eq!(
        browser.value_of("getComputedStyle(document.body).display"),
        "grid"
    );
    browser.assert_no_errors(&[403]);
}
