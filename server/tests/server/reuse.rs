//! When a create returns a link made before.

use std::collections::HashSet;

use hopwire_rigs::wait_until;

use crate::support::*;

on_both_stores!(
    only_a_plain_unedited_link_is_reused,
    the_window_runs_from_off_to_forever,
    an_idempotency_key_makes_one_link,
    an_idempotency_key_covers_a_whole_batch,
);

fn create(server: &Server, link: Value) -> (u16, String) {
    let answer = server.api("POST", LINKS, link);
    (answer.status, code_of(&answer.json(answer.status)))
}

fn only_a_plain_unedited_link_is_reused(store: Store) {
    let (server, plain) = (Server::start(store), json!({"url": page(1)}));
    let answers = at_once(16, |_| create(&server, plain.clone()));
    let code = answers[0].1.clone();
    assert!(answers.iter().all(|answer| answer.1 == code));
    assert_eq!(answers.iter().filter(|answer| answer.0 == 201).count(), 1);

    for extra in [
        json!({"reuse": false}),
        json!({"title": "Mine"}),
        json!({"code": "mine"}),
        json!({"expires_at": "2099-01-01T00:00:00Z"}),
    ] {
        let mut link = extra;
        link["url"] = page(1).into();
        assert_ne!(server.create(link), code);
    }
    server.restart(None);
    assert_eq!(
        create(&server, json!({"url": "HTTPS://example.com/1"})),
        (200, code.clone())
    );

    server.edit(&code, json!({"title": "Edited"})).json(200);
    let second = server.create(plain.clone());
    assert_eq!(create(&server, plain.clone()), (200, second.clone()));
    server.delete(&second);
    assert_eq!(server.follow(&server.create(plain)), Ok(page(1)));
}

fn the_window_runs_from_off_to_forever(store: Store) {
    let (server, plain) = (
        Server::with_settings(store, "reuse_window = 'off'"),
        json!({"url": page(1)}),
    );
    let codes = [(); 2].map(|()| server.create(plain.clone()));
    server.create_all((2..10).map(|n| json!({"url": page(n)})));

    server.restart(Some("reuse_window = 'forever'\nreuse_links = 1"));
    assert_eq!(create(&server, plain.clone()), (200, codes[1].clone()));
    let newer = server.create(json!({"url": page("new")}));
    assert_eq!(create(&server, json!({"url": page("new")})), (200, newer));

    server.restart(Some("reuse_window = '300ms'"));
    server.create(json!({"url": page("brief")}));
    wait_until("the window's end", || {
        create(&server, json!({"url": page("brief")})).0 == 201
    });
}

fn send(server: &Server, path: &str, key: &str, body: &Value) -> Response {
    server.request(
        "POST",
        path,
        &[("X-Api-Key", server.admin_key()), ("Idempotency-Key", key)],
        body.to_string(),
    )
}

fn an_idempotency_key_makes_one_link(store: Store) {
    let server = Server::start(store);
    for (key, link) in [
        ("a", json!({"url": page(1), "reuse": false})),
        ("b", json!({"url": page(1), "code": "once"})),
    ] {
        let answers = at_once(20, |_| send(&server, LINKS, key, &link));
        assert_eq!(
            answers.iter().filter(|answer| answer.status == 201).count(),
            1
        );
        assert_eq!(
            HashSet::<_>::from_iter(answers.iter().map(|answer| &answer.body)).len(),
            1
        );
        server.restart(None);
        assert_eq!(send(&server, LINKS, key, &link).body, answers[0].body);
        send(&server, LINKS, key, &json!({"url": page(2)})).assert_problem(422, "another body");
    }
    assert_eq!(server.get(LINKS)["links"].as_array().unwrap().len(), 2);
    server.delete("once");
    send(
        &server,
        LINKS,
        "b",
        &json!({"url": page(1), "code": "once"}),
    )
    .assert_problem(410, "deleted");
    send(&server, LINKS, &"k".repeat(256), &json!({"url": page(1)}))
        .assert_problem(400, "Idempotency-Key");
}

fn an_idempotency_key_covers_a_whole_batch(store: Store) {
    let (server, path) = (Server::start(store), format!("{LINKS}/batch"));
    let batch = |count| json!({"links": vec![json!({"url": page(1), "reuse": false}); count]});
    let first = send(&server, &path, "k", &batch(3)).json(200);
    assert_eq!(send(&server, &path, "k", &batch(3)).json(200), first);
    send(&server, &path, "k", &batch(5)).assert_problem(422, "another body");
    assert_eq!(server.get(LINKS)["links"].as_array().unwrap().len(), 3);
}
