//! What is typed is kept as it is, or refused with a reason.

use super::browser::Browser;
use super::{Session, assert_page};
use crate::support::*;

#[test]
fn an_edit_keeps_what_stands_beside_it() {
    let server = Server::start(Store::Sqlite);
    let rules = json!([
        {"query": {"?q": "a+b c"}, "from": "2030-01-01T00:00:30.123456Z", "url": page("a")},
        {"device": ["tv"], "split": [{"id": 7, "url": page("b"), "weight": 5}]},
    ]);
    let tags = ["Paris, France", "\"quoted\"", "5\" disk"];
    let link = json!({"url": page(1), "code": "menu", "tags": tags, "rules": rules, "expires_at": "2090-01-01T00:00:30Z"});
    server.create(link);
    let browser = Browser::signed_in(&server);
    browser.open("/admin/link/edit?link=s.example/menu");
    browser.write("[name=tags]", ", \"x, y\"");
    let expiry = browser.value_of("document.querySelector('[name=expires_at]').value");
    browser.fill(
        "[name=expires_at]",
        &expiry.as_str().unwrap().replace("2090", "2091"),
    );
    browser.fill("[name=starts_at]", "2020-01-01T05:45:07");
    browser.click("[data-add='.rule']");
    browser.write(".rule:last-child [name=rule_query]", "q=c+d%2B");
    browser.enter(".rule:last-child [name=rule_url]", &page("c"));
    browser.expect(".notice", "Saved");

    let link = server.get(&format!("{LINKS}/menu"));
    assert_eq!(link["tags"], json!([tags[0], tags[1], tags[2], "x, y"]));
    assert_eq!(link["starts_at"], "2020-01-01T00:00:07Z");
    assert_eq!(link["expires_at"], "2091-01-01T00:00:30Z");
    assert_eq!(
        [&link["rules"][0], &link["rules"][1]],
        [&rules[0], &rules[1]]
    );
    assert_eq!(server.follow("menu?q=c+d%2B"), Ok(page("c")));
}

#[test]
fn the_hour_that_comes_twice_is_kept() {
    let server = Server::start(Store::Sqlite);
    let second_time = "2030-10-27T01:30:00Z";
    let rules = json!([{"from": second_time, "url": page("a")}]);
    server.create(json!({"url": page(1), "code": "menu", "rules": rules}));
    let mut session = Session::admin(&server);
    session.cookie += "; hopwire_zone=Europe%2FBerlin";
    let form = session.form("/admin/link/edit?link=s.example/menu", "edit");
    session.submit("/admin/link/edit", &form.with("rule_url", &page("b")));
    assert_eq!(
        server.get(&format!("{LINKS}/menu"))["rules"],
        json!([{"from": second_time, "url": page("b")}])
    );
}

#[test]
fn what_cannot_be_kept_is_refused() {
    let server = Server::start(Store::Sqlite);
    let session = Session::admin(&server);
    for (field, cause) in [
        (("tags", "\"a, b"), "must end with one"),
        (("starts_at", "2030-03-31T02:30"), "clocks skip this time"),
        (("rule_from", "2030-03-31T02:30"), "From: the clocks skip"),
        (("rule_query", "a=1&a=2"), "only one value"),
        (("rule_query", "a=%FF"), "not UTF-8"),
        (("remove_password", "on"), "not both"),
    ] {
        let fields = [
            ("url", "example.com"),
            ("zone", "Europe/Berlin"),
            ("password", "sesame"),
            ("rule", ""),
            ("rule_url", "example.org"),
            ("rule_weight", "1"),
            field,
        ];
        assert_page(&session.post("/admin", &fields), 400, &[cause]);
    }
    assert!(server.codes("").is_empty());
}

#[test]
fn a_form_outlasts_its_session() {
    let server = Server::start(Store::Sqlite);
    let browser = Browser::signed_in(&server);
    let end_session =
        || browser.value_of("fetch('/admin/sign-out', {method: 'POST'}).then(() => true)");
    let title = "\"><b>Spring</b> & more";
    browser.click("#shorten summary");
    browser.write("[name=url]", &page(1));
    browser.write("[name=title]", title);
    end_session();
    browser.enter("[name=code]", "kept");
    browser.expect(".notice", "Your session has ended");
    browser.enter("[name=key]", "wrong");
    browser.enter("[name=key]", server.admin_key());
    assert!(server.codes("").is_empty());
    browser.follow("#unsent button");
    assert_eq!(server.get(&format!("{LINKS}/kept"))["title"], title);

    // The key that confirms a form is asked for again, and is in no page.
    browser.follow("nav [href$=keys]");
    browser.write("[name=name]", "shop");
    end_session();
    browser.enter("#new-key [name=key]", server.admin_key());
    for _ in 0..2 {
        let html = browser.value_of("document.body.innerHTML");
        assert!(!html.as_str().unwrap().contains(server.admin_key()));
        browser.enter("[name=key]", server.admin_key());
    }
    browser.expect(".made", "The key for shop");
    browser.assert_no_errors(&[401, 403, 401]);
}
