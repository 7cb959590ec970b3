//! Actions on ticked links.

use super::{Session, assert_page};
use crate::support::*;

const PATH: &str = "/admin/links";

#[test]
fn each_link_that_fails_is_named_with_its_cause() {
    let server = Server::start(Store::Sqlite);
    let tags = Vec::from_iter((0..50).map(|n| n.to_string()));
    server.create(json!({"url": page(1), "code": "full", "tags": tags}));
    server.create(json!({"url": page(2), "code": "fine"}));
    let session = Session::admin(&server);
    let tag = |tags| {
        let links =
            ["s.example/full", "s.example/fine", "s.example/lost"].map(|name| ("link", name));
        session.post(
            PATH,
            &[&links[..], &[("action", "tag"), ("tags", tags)]].concat(),
        )
    };
    let words = [
        "Tagged 1 link.",
        "2 links could not be changed",
        "s.example/full</a><td>tags: a link takes at most 50",
        "s.example/lost</a><td>There is no link",
    ];
    assert_page(&tag("\"a, b\""), 200, &words);
    assert_eq!(
        server.get(&format!("{LINKS}/fine"))["tags"],
        json!(["a, b"])
    );
    assert_page(&tag(" , "), 400, &["No tag was typed"]);
}

#[test]
fn tags_that_are_added_at_once_are_all_kept() {
    let server = Server::start(Store::Sqlite);
    server.create(json!({"url": page(1), "code": "menu"}));
    let session = Session::admin(&server);
    at_once(4, |n| {
        let fields = [
            ("link", "s.example/menu"),
            ("action", "tag"),
            ("tags", &n.to_string()),
        ];
        assert_eq!(session.post(PATH, &fields).status, 303);
    });
    let tags = server.get(&format!("{LINKS}/menu"))["tags"].take();
    assert_eq!(tags.as_array().unwrap().len(), 4);
}
