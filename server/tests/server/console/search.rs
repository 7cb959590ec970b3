//! A search that outlasts `--search-time`, through each interface.

use super::{Session, assert_page};
use crate::support::*;

on_both_stores!(a_long_search_answers_in_parts_and_misses_nothing);

fn a_long_search_answers_in_parts_and_misses_nothing(store: Store) {
    let flags = ["--database-timeout=30s", "--search-time=1ms"].map(String::from);
    let server = Server::with_flags([store.flags(), flags.into()].concat(), "");
    let mut needles = Vec::new();
    for part in 0..3 {
        needles.insert(
            0,
            server.create(json!({"url": page(format!("rare-word/{part}"))})),
        );
        server.create_all((0..7_000).map(|number| json!({"url": page(part * 7_000 + number)})));
    }

    let (mut found, mut pages, mut cursor) = (Vec::new(), 0, Some(String::new()));
    while let Some(after) = cursor {
        let page = server.get(&format!("{LINKS}?q=rare-word&cursor={after}"));
        found.extend(page["links"].as_array().unwrap().iter().map(code_of));
        (pages, cursor) = (pages + 1, page["next_cursor"].as_str().map(String::from));
    }
    assert!(found == needles && pages > 1, "{found:?} in {pages} pages");

    let listed = server
        .run(&["link", "list", "--search", "rare-word", "--json"])
        .json(0);
    assert!(
        listed["links"]
            .as_array()
            .unwrap()
            .iter()
            .map(code_of)
            .eq(needles)
    );
    let page = Session::admin(&server).get("/admin?q=no-such-word");
    assert_page(&page, 200, &["No match so far", "Older links"]);
    // A bulk change is never cut short.
    let deleted = server.api("DELETE", &format!("{LINKS}?q=rare-word"), Value::Null);
    assert_eq!(deleted.json(200)["links"], 3);
}
