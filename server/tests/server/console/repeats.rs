//! Every form is safe to send twice.

use super::browser::Browser;
use super::{Form, Session, assert_page, between};
use crate::support::*;

const KEYS: &str = "/admin/keys";

on_both_stores!(
    a_key_is_made_and_rotated_once,
    an_admin_who_rotates_its_own_key_twice_is_not_locked_out,
    a_link_is_made_saved_and_deleted_once
);

/// Sends the form several times at once, to both nodes, and then once more.
fn send_often(
    nodes: &[std::sync::Arc<Server>; 2],
    session: &Session<'_>,
    path: &str,
    form: &Form,
) -> Vec<Response> {
    let send = |n: usize| {
        let (server, cookie) = (&*nodes[n % 2], session.cookie.clone());
        Session { server, cookie }.submit(path, form)
    };
    let mut answers = at_once(4, send);
    answers.push(send(0));
    answers
}

#[track_caller]
fn one_secret(pages: &[Response]) -> String {
    let secret = |page: &Response| {
        between(page.text(), "id=\"secret\">", "<")
            .unwrap_or_else(|| panic!("{}", page.text()))
            .to_owned()
    };
    assert!(pages.iter().all(|page| secret(page) == secret(&pages[0])));
    secret(&pages[0])
}

fn works(server: &Server, key: &str) -> bool {
    server.api_as(key, "GET", "/api/v1/me", Value::Null).status == 200
}

fn a_key_is_made_and_rotated_once(store: Store) {
    let nodes = store.two_nodes("");
    let (server, session) = (&nodes[0], Session::admin(&nodes[0]));
    let form = |id: &str| session.form(KEYS, id).with("key", server.admin_key());
    let making = form("new-key").with("name", "shop");
    let made = one_secret(&send_often(&nodes, &session, KEYS, &making));
    assert!(works(server, &made));

    let id = server.get("/api/v1/keys")["keys"][0]["id"].to_string();
    let rotation = form(&format!("rotate-{id}"));
    let rotated = one_secret(&send_often(&nodes, &session, KEYS, &rotation));
    assert!(works(server, &rotated) && !works(server, &made));

    // An old form brings no old secret back.
    let newest = one_secret(&[session.submit(KEYS, &form(&format!("rotate-{id}")))]);
    assert_page(
        &session.submit(KEYS, &rotation),
        409,
        &["was rotated after"],
    );
    assert!(works(server, &newest));
    for notice in ["The key is revoked.", "That key was revoked already."] {
        let answer = session.post(KEYS, &[("id", &id), ("action", "revoke")]);
        assert_eq!(Session::notice(&answer), notice);
    }
    assert_page(&session.submit(KEYS, &making), 409, &["was made after"]);
    assert_page(
        &session.submit(KEYS, &rotation),
        404,
        &["no key with this id"],
    );
    assert!(
        [made, rotated, newest]
            .iter()
            .all(|key| !works(server, key))
    );
}

fn an_admin_who_rotates_its_own_key_twice_is_not_locked_out(store: Store) {
    let nodes = store.two_nodes("");
    let old = nodes[0].create_key(json!({"name": "boss", "role": "admin"}));
    let [session, other] = [(); 2].map(|()| Session::of(&nodes[0], &old));
    let form = session.form(KEYS, "rotate-2").with("key", &old);
    let new = one_secret(&send_often(&nodes, &session, KEYS, &form));
    assert!(Session::of(&nodes[0], &new).is_signed_in() && !session.is_signed_in());

    session.post("/admin/sign-out", &[]);
    for session in [session, other] {
        let answer = session.submit(KEYS, &form);
        assert!(answer.status == 401 && !answer.text().contains(&new));
    }
}

fn a_link_is_made_saved_and_deleted_once(store: Store) {
    let nodes = store.two_nodes("");
    let (server, session) = (&nodes[0], Session::admin(&nodes[0]));
    let send = |path, form: &Form| {
        for answer in send_often(&nodes, &session, path, form) {
            assert_eq!(answer.status, 303, "{}", answer.text());
        }
    };
    let form = session
        .form("/admin", "shorten")
        .with("url", &page(1))
        .with("title", "Menu");
    send("/admin", &form);
    // The same page, as after Back, with something else typed into it.
    let making = form.with("code", "menu");
    send("/admin", &making);
    assert_eq!(server.codes("").len(), 2);

    let form = session.form("/admin/link/edit?link=s.example/menu", "edit");
    send(
        "/admin/link/edit",
        &form.with("url", "example.com/2").with("password", "sesame"),
    );
    let history = server.get(&format!("{LINKS}/menu/history"))["history"].take();
    assert_eq!(history.as_array().unwrap().len(), 2);

    let form = session
        .form("/admin", "links")
        .with("link", "s.example/menu")
        .with("action", "delete");
    send("/admin/links", &form);
    assert_page(
        &session.submit("/admin", &making),
        409,
        &["which was deleted"],
    );
    server.create(json!({"url": page(3), "code": "menu"}));
    assert_page(
        &session.submit("/admin/links", &form),
        409,
        &["a new one has its code"],
    );
    assert_eq!(server.follow("menu"), Ok(page(3)));
}

#[test]
fn a_reload_shows_the_same_secret() {
    let server = Server::start(Store::Sqlite);
    let mut key = server.create_key(json!({"name": "boss", "role": "admin"}));
    let browser = Browser::on(&server);
    // The second time, it is the key of the session itself.
    for is_own in [false, true] {
        let own = if is_own { &key } else { server.admin_key() };
        browser.open("/admin/sign-in?next=/admin/keys");
        browser.enter("[name=key]", own);
        browser.click(".actions > [popovertarget=rotate-2]");
        browser.enter("#rotate-2 [name=key]", own);
        let secret = || browser.value_of("document.getElementById('secret').innerText");
        key = secret().as_str().unwrap().into();
        browser.reload();
        assert!(secret() == key && works(&server, &key));
    }
    browser.assert_no_errors(&[]);
}
