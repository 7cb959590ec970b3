//! A/B results.

use hopwire_rigs::wait_until;

use super::{Session, between};
use crate::support::*;

#[test]
fn clicks_stay_with_their_variant_through_edits() {
    let server = Server::start(Store::Sqlite);
    let split = json!([{"url": page("a"), "weight": 1}, {"url": page("b"), "weight": 0}]);
    server.create(json!({"url": page(1), "code": "test", "rules": [{"split": split}]}));
    assert_eq!(server.browse("/test", &[]), Ok(page("a")));
    wait_until("the click shows", || {
        server.get(&format!("{LINKS}/test"))["clicks"] == 1
    });
    let session = Session::admin(&server);
    for (urls, results) in [
        (["b", "a"], &["example.com/b: 0", "example.com/a: 1"][..]),
        (
            ["c", "b"],
            &["example.com/c: 0", "example.com/b: 0", "Variant 1: 1"],
        ),
    ] {
        let split = urls.map(|url| json!({"url": page(url)}));
        server
            .edit("test", json!({"rules": [{"split": split}]}))
            .json(200);
        let page = session.get("/admin/link?link=s.example/test");
        let rows = between(page.text(), "data-kind=\"variants\"", "</ol>")
            .unwrap()
            .split("<li>");
        let shown = rows.filter_map(|row| {
            Some(format!(
                "{}: {}",
                between(row, "<bdi>", "<")?,
                between(row, "<b>", "<")?
            ))
        });
        assert_eq!(Vec::from_iter(shown), results);
    }
}

#[test]
fn the_last_variant_of_a_split_keeps_its_id() {
    let server = Server::start(Store::Sqlite);
    let split = ["a", "b"].map(|url| json!({"url": page(url)}));
    server.create(json!({"url": page(1), "code": "test", "rules": [{"split": split}]}));
    let session = Session::admin(&server);
    let form = session.form("/admin/link/edit?link=s.example/test", "edit");
    let first = "rule_url=https%3A%2F%2Fexample.com%2Fa";
    let saved = session.send(
        "/admin/link/edit",
        form.encoded().replace(first, "rule_url="),
    );
    assert_eq!(saved.status, 303);
    let rules = &server.get(&format!("{LINKS}/test"))["rules"];
    assert_eq!(
        rules[0]["split"],
        json!([{"id": 2, "url": page("b"), "weight": 1}])
    );
}
