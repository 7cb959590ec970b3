//! Coming Back to a page whose content has changed.

use super::browser::Browser;
use crate::support::*;

#[test]
fn ticks_never_move_to_other_links_and_delete_names_them() {
    let server = Server::start(Store::Sqlite);
    let create = |code| server.create(json!({"url": page(code), "code": code}));
    let _ = ["one", "two", "three"].map(create);
    let browser = Browser::signed_in(&server);
    browser.click("[value$='/three']");
    browser.follow("nav [href$=keys]");
    create("four");
    browser.back();
    browser.expect(".rows", "four");
    assert_eq!(
        browser.value_of("document.querySelectorAll('.links :checked').length"),
        0
    );

    browser.click("[value$='/one']");
    browser.click("[value$='/three']");
    browser.click(".bulk > [popovertarget=delete-chosen]");
    browser.expect("#delete-chosen h2", "Delete 2 links?");
    browser.expect("#delete-chosen ul", "s.example/three\ns.example/one");
    browser.follow("[value=delete]");
    assert_eq!(server.codes(""), ["four", "two"]);
    browser.assert_no_errors(&[]);
}

#[test]
fn rules_are_not_scrambled() {
    let server = Server::start(Store::Sqlite);
    let rules = json!([
        {"device": ["mobile"], "split": [{"url": page("a"), "weight": 3}, {"url": page("b"), "weight": 1}]},
        {"system": ["linux"], "url": page("c")},
    ]);
    server.create(json!({"url": page(1), "code": "menu", "rules": rules}));
    let browser = Browser::signed_in(&server);
    browser.open("/admin/link/edit?link=s.example/menu");
    let fields = || browser.value_of("[...new FormData(document.getElementById('edit'))]");
    let shown = fields();
    browser.click(".rule:nth-child(2) [value=tv]");
    browser.write(".rule:nth-child(1) [name=rule_weight]", "0");
    browser.click(".rule:nth-child(2) [data-raise]");
    browser.follow("nav [href$=keys]");
    browser.back();
    assert_eq!(fields(), shown);
}
