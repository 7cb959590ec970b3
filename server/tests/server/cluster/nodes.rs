//! Requests that meet from different nodes.

use std::collections::HashSet;

use hopwire_rigs::wait_until;

use crate::support::*;

#[test]
fn a_link_works_on_another_node_at_once_and_an_edit_soon() {
    let first = Server::start(Store::Postgres);
    let second = first.sibling();
    for n in 0..50 {
        let alias = format!("alias-{n}");
        assert_eq!(second.follow(&alias), Err(404));
        for link in [
            json!({"url": page(n), "code": alias}),
            json!({"url": page(n)}),
        ] {
            assert_eq!(second.follow(&first.create(link)), Ok(page(n)));
        }
    }
    first.edit("alias-0", json!({"url": page("new")})).json(200);
    wait_until("the edit", || second.follow("alias-0") == Ok(page("new")));
    first.edit("alias-1", json!({"enabled": false})).json(200);
    wait_until("the edit", || second.follow("alias-1") == Err(410));
    first.edit("alias-1", json!({"enabled": true})).json(200);
    assert_eq!(second.follow("alias-1"), Ok(page(1)));
}

fn two_nodes() -> [Server; 2] {
    let first = Server::start(Store::Postgres);
    [first.sibling(), first]
}

#[test]
fn of_many_creates_of_one_alias_one_wins() {
    let nodes = two_nodes();
    // The second has the shape of a generated code, and so no row in `aliases`.
    for alias in (0..5).flat_map(|n| [format!("sale-{n}"), format!("abcdef{n}")]) {
        let statuses = at_once(32, |n| {
            let link = json!({"url": page(n), "code": alias});
            nodes[n % 2].api("POST", LINKS, link).status
        });
        let winner = statuses.iter().position(|&status| status == 201).unwrap();
        assert_eq!(statuses.iter().filter(|&&status| status == 409).count(), 31);
        for node in &nodes {
            assert_eq!(node.follow(&alias), Ok(page(winner)));
        }
    }
}

#[test]
fn one_idempotency_key_makes_one_link() {
    let nodes = two_nodes();
    for round in 0..10 {
        let (key, link) = (
            format!("key-{round}"),
            json!({"url": page(round), "reuse": false}),
        );
        let answers = at_once(20, |n| nodes[n % 2].create_once(&key, &link));
        let codes = answers
            .iter()
            .map(|answer| code_of(&answer.json(answer.status)));
        assert_eq!(HashSet::<String>::from_iter(codes).len(), 1);
        let other = nodes[round % 2].create_once(&key, &json!({"url": page("other")}));
        other.assert_problem(422, "another body");
    }
    assert_eq!(nodes[0].get(LINKS)["links"].as_array().unwrap().len(), 10);
}

#[test]
fn edits_that_race_all_take_effect() {
    let nodes = two_nodes();
    nodes[0].create_alias("raced");
    for round in 0..20 {
        let name = format!("round-{round}");
        let edits = [json!({"url": page(&name)}), json!({"title": name})];
        at_once(2, |n| nodes[n].edit("raced", edits[n].clone()).json(200));
        let link = nodes[0].get(&format!("{LINKS}/raced"));
        assert_eq!([&link["url"], &link["title"]], [&page(&name), &name]);
        for node in &nodes {
            wait_until("the edit", || node.follow("raced") == Ok(page(&name)));
        }
    }
    let statuses = at_once(8, |n| nodes[n % 2].delete("raced").status);
    assert_eq!(statuses.iter().filter(|&&status| status == 204).count(), 1);
}

#[test]
fn a_link_made_on_one_node_is_reused_on_another_until_edited() {
    for window in ["6h", "forever"] {
        let first = Server::with_settings(Store::Postgres, &format!("reuse_window = '{window}'"));
        let (second, link) = (first.sibling(), json!({"url": page(1)}));
        let code = first.create(link.clone());
        // A 404 is given only once the node has every change.
        assert_eq!(second.follow("no-such-code"), Err(404));
        assert_eq!(
            code_of(&second.api("POST", LINKS, link.clone()).json(200)),
            code
        );
        first.retarget(&code, "other");
        assert_ne!(second.create(link), code);
    }
}
