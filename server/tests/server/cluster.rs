//! Nodes on one Postgres act as one service.

use hopwire_services::wait_until;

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
