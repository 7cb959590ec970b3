//! Forms that are saved after a colleague's change.

use super::{Form, Session, assert_page};
use crate::support::*;

const EDIT: &str = "/admin/link/edit";
const MENU: &str = "/admin/link/edit?link=s.example/menu";

on_both_stores!(
    saving_a_link_again_keeps_a_colleagues_change,
    of_saves_at_once_only_one_passes,
    a_stale_domain_form_keeps_a_colleagues_change
);

fn saving_a_link_again_keeps_a_colleagues_change(store: Store) {
    let server = Server::start(store);
    server.create(json!({"url": page(1), "code": "menu", "title": "Old"}));
    let session = Session::admin(&server);
    let form = session
        .form(MENU, "edit")
        .with("title", "Mine")
        .with("tags", "mine");
    let rules = json!([{"device": ["tv"], "url": page("tv")}]);
    let theirs = json!({"url": page(2), "title": "Theirs", "rules": rules});
    server.edit("menu", theirs).json(200);

    // A mistake on the way must not make the form forget what it first showed.
    let mistake = session.submit(EDIT, &form.with("max_clicks", "many"));
    assert_eq!(mistake.status, 400);
    let form = Form::on(&mistake, "id=\"edit\"").with("max_clicks", "");
    let refused = session.submit(EDIT, &form);
    assert_page(
        &refused,
        409,
        &["changed after you opened it", "their Title with yours"],
    );
    let link = || server.get(&format!("{LINKS}/menu"));
    assert_eq!(link()["title"], "Theirs");

    assert_eq!(
        session
            .submit(EDIT, &Form::on(&refused, "id=\"edit\""))
            .status,
        303
    );
    assert_eq!(
        ["url", "rules", "title", "tags"].map(|field| link()[field].take()),
        [json!(page(2)), rules, json!("Mine"), json!(["mine"])]
    );
}

fn of_saves_at_once_only_one_passes(store: Store) {
    let nodes = store.two_nodes("");
    nodes[0].create(json!({"url": page("old"), "code": "menu"}));
    let sessions = nodes.each_ref().map(|node| Session::admin(node));
    let form = sessions[0].form(MENU, "edit");
    let statuses = at_once(8, |n| {
        // Hashing the password leaves time for the others to start.
        let form = form
            .clone()
            .with("url", &page(n))
            .with("password", "sesame");
        sessions[n % 2].submit(EDIT, &form).status
    });
    let winner = statuses.iter().position(|&status| status == 303).unwrap();
    assert_eq!(statuses.iter().filter(|&&status| status == 409).count(), 7);
    assert_eq!(nodes[0].get(&format!("{LINKS}/menu"))["url"], page(winner));
}

fn a_stale_domain_form_keeps_a_colleagues_change(store: Store) {
    let [first, second] = store.two_nodes("");
    let (session, path) = (Session::admin(&first), "/admin/domains");
    let stale = Form::on(&session.get(path), "class=\"card domain\"");
    let theirs = json!({"home_url": page("theirs")});
    second
        .api("PATCH", "/api/v1/domains/s.example", theirs)
        .json(200);
    let urls = || {
        let domain = second.get("/api/v1/domains")["domains"][0].take();
        json!([domain["home_url"], domain["expired_url"]])
    };
    for _ in 0..2 {
        let form = stale.clone().with("expired_url", "example.com/over");
        assert_eq!(session.submit(path, &form).status, 303);
        assert_eq!(urls(), json!([page("theirs"), page("over")]));
    }

    let refused = session.submit(path, &stale.with("home_url", &page("mine")));
    assert_page(&refused, 409, &["Someone else", &page("theirs")]);
    assert_eq!(urls(), json!([page("theirs"), page("over")]));
    session.submit(path, &Form::on(&refused, "class=\"card domain\""));
    assert_eq!(urls(), json!([page("mine"), page("over")]));
}

#[test]
fn a_form_does_not_save_to_a_link_that_took_its_code() {
    let server = Server::start(Store::Sqlite);
    server.create(json!({"url": page(1), "code": "menu"}));
    let session = Session::admin(&server);
    let form = session.form(MENU, "edit").with("url", &page("mine"));
    assert_eq!(server.delete("menu").status, 204);
    assert_page(
        &session.submit(EDIT, &form),
        410,
        &["deleted after you opened it"],
    );
    server.create(json!({"url": page("new"), "code": "menu"}));
    assert_page(
        &session.submit(EDIT, &form),
        410,
        &["A new link has its code"],
    );
    assert_eq!(server.follow("menu"), Ok(page("new")));
}

#[test]
fn a_password_that_a_colleague_has_set_is_named_before_it_is_replaced() {
    let server = Server::start(Store::Sqlite);
    server.create(json!({"url": page(1), "code": "menu"}));
    let session = Session::admin(&server);
    let form = session.form(MENU, "edit").with("password", "mine");
    server.edit("menu", json!({"password": "theirs"})).json(200);
    assert_page(
        &session.submit(EDIT, &form),
        409,
        &["their Password with yours"],
    );
}
