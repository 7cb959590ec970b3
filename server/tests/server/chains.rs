//! Links that lead to other links here.

use crate::support::*;

on_both_stores!(
    a_link_may_lead_to_another_unless_that_closes_a_loop,
    two_edits_at_once_close_no_loop
);

fn own(path: &str) -> String {
    format!("https://s.example/{path}")
}

fn a_link_may_lead_to_another_unless_that_closes_a_loop(store: Store) {
    let server = Server::start(store);
    server.create(json!({"code": "year", "url": page(1), "forward_path": true}));
    server.create(json!({"code": "fair", "url": own("year")}));
    let generated = server.create(json!({"url": own("fair?from=poster")}));
    assert_eq!(server.follow("fair"), Ok(own("year")));

    for target in ["year", "fair", "FAIR", "fair).", "year/more", &generated].map(own) {
        server
            .edit("year", json!({"url": target}))
            .assert_problem(400, "would loop");
        let rules = json!([{"language": "de", "url": target}]);
        server
            .edit("year", json!({"rules": rules}))
            .assert_problem(400, "would loop");
    }
    assert_eq!(server.follow("year"), Ok(page(1)));
    // Someone else could take the code.
    server
        .api("POST", LINKS, json!({"url": own("nothing")}))
        .assert_problem(400, "is no link");
    assert_eq!(server.delete("year").status, 204);
    server
        .api("POST", LINKS, json!({"code": "year", "url": own("fair")}))
        .assert_problem(400, "would loop");

    let link = |code: &str, url: String| json!({"code": code, "url": url});
    let made = server.create_all([
        link("a", own("b")),
        link("b", page(2)),
        link("c", own("d")),
        link("d", own("c")),
    ]);
    assert_eq!(
        Vec::from_iter(made.iter().map(|link| link["code"].as_str())),
        [Some("a"), Some("b"), None, None]
    );

    // Each row is a batch of its own, and comes before the one that it leads to.
    let file = format!(
        "code,url\ne,{}\nf,{}\ng,{}\nh,{}\n",
        own("f"),
        page(3),
        own("h"),
        own("g")
    );
    let summary = run(
        &mut server.command(&["import", "-", "--json", "--batch-size=1"]),
        file,
    )
    .json(1);
    assert_eq!([&summary["made"], &summary["refused"]], [3, 1]);
    assert!(
        summary["refusals"][0]["cause"]
            .as_str()
            .unwrap()
            .contains("would loop")
    );
    assert_eq!(server.follow("e"), Ok(own("f")));
}

fn two_edits_at_once_close_no_loop(store: Store) {
    let nodes = store.two_nodes("");
    for round in 0..10 {
        let codes = ["a", "b"]
            .map(|name| nodes[0].create(json!({"code": format!("{name}{round}"), "url": page(1)})));
        let mut statuses = at_once(2, |n| {
            nodes[n]
                .edit(&codes[n], json!({"url": own(&codes[1 - n])}))
                .status
        });
        statuses.sort_unstable();
        assert_eq!(statuses, [200, 400]);
    }
}
