//! What the page of keys says about a new one.

use super::{Session, assert_page};
use crate::support::*;

const PATH: &str = "/admin/keys";

#[test]
fn an_owners_links_are_shared_only_on_purpose() {
    let server = Server::start(Store::Sqlite);
    let old = server.create_key(json!({"name": "old", "owner": "sales"}));
    server
        .api_as(&old, "POST", LINKS, json!({"url": page(1)}))
        .json(201);
    let session = Session::admin(&server);
    let form = session
        .form(PATH, "new-key")
        .with("key", server.admin_key())
        .with("name", "sales");
    assert_page(
        &session.submit(PATH, &form),
        409,
        &["“sales” already owns 1 link."],
    );
    let issued = session.submit(PATH, &form.with("owner", "sales"));
    assert_page(
        &issued,
        200,
        &["id=\"secret\"", "<b>sales</b>, has 1 link."],
    );
}

#[test]
fn no_key_is_issued_expired() {
    let server = Server::start(Store::Sqlite);
    let session = Session::admin(&server);
    let form = session
        .form(PATH, "new-key")
        .with("key", server.admin_key())
        .with("name", "late");
    let refused = session.submit(PATH, &form.with("expires_at", "2020-01-01T00:00"));
    assert_page(&refused, 400, &["Must be in the future"]);
    assert_eq!(server.get("/api/v1/keys")["keys"], json!([]));
}
