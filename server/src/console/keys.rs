//! The page of keys.
//!
//! A new secret is worked out from the session and the form, which has a random token. So a form
//! that is sent again finds the key that it made and can show it, though no secret is stored.

use std::collections::BTreeSet;
use std::net::IpAddr;

use askama::Template;
use axum::Extension;
use hopwire_core::link::Time;
use http::StatusCode;

use super::form::Form;
use super::session::Session;
use super::user::User;
use super::{Answer, State, assets, done, render, sign_in, text};
use crate::api::keys::{self, KeyView, NewKey};
use crate::http::Reply;
use crate::json;
use crate::node::Node;
use crate::problem::Problem;
use crate::registry::{Key, Secret};
use crate::store::Listing;

pub const PATH: &str = "/admin/keys";

#[derive(Template)]
#[template(path = "keys.html")]
struct Page<'a> {
    user: &'a User,
    /// Each with the form that rotates it.
    keys: Vec<(KeyView, Form)>,
    new: Form,
    issued: Option<Issued>,
}

struct Issued {
    /// With its secret.
    key: KeyView,
    /// The links that its owner has, in words.
    shared: Option<String>,
}

/// Rotating one's own key ends the session, so this page stands outside the console.
#[derive(Template)]
#[template(path = "key_rotated.html")]
struct OwnKeyPage {
    key: KeyView,
}

/// Tells one secret of a key from the next, and is of no use for finding it.
fn version_of(key: &Key) -> String {
    hex::encode(&Secret::of(&key.secret.0).0[..8])
}

fn page(node: &Node, user: &User, sent: Form, issued: Option<Issued>) -> Answer {
    // `seen` is how things stood when the page was made, by which an old form is refused.
    let form_for = |id: &str, seen: String| {
        let mut form = match sent.get("id") == id {
            true => sent.clone(),
            false => Form::default(),
        };
        if form.renew_token() {
            form.set("seen", seen);
        }
        form
    };
    let all = node.registry.now().keys.clone();
    let with_form = |key: &Key| {
        let form = form_for(&key.id.to_string(), version_of(key));
        (KeyView::new(key, None), form)
    };
    let keys = Vec::from_iter(all.in_use().map(with_form));
    let mut new = form_for("", all.all().last().map_or(0, |key| key.id).to_string());
    // The key that was to be rotated may be gone from the list.
    if keys.iter().all(|(_, form)| form.problem.is_none()) {
        new.problem = sent.problem.clone();
    }
    let page = Page {
        user,
        keys,
        new,
        issued,
    };
    render(sent.status(), &page)
}

pub async fn show(node: State, user: User) -> Answer {
    node.catch_up().await?;
    page(&node, &user, Form::default(), None)
}

pub async fn change(
    node: State,
    user: User,
    Extension(client): Extension<IpAddr>,
    form: Form,
) -> Answer {
    if form.get("action") == "revoke" {
        return match keys::revoke(&node, form.get("id")).await {
            Ok(()) => done(PATH, "The key is revoked."),
            Err(problem) if problem.status() == 404 => done(PATH, "That key was revoked already."),
            Err(problem) => Err(problem),
        };
    }
    match issue_once(&node, &user, client, &form).await {
        Ok(key) if key.id == user.caller.key => render(StatusCode::OK, &OwnKeyPage { key }),
        Ok(key) => {
            // A count that fails must not keep the secret from being shown.
            let shared = links_of(&node, &key.owner).await.ok().flatten();
            page(&node, &user, Form::default(), Some(Issued { key, shared }))
        }
        Err(problem) => page(&node, &user, form.refused(problem), None),
    }
}

/// The page with the new key again, if this very form ended the session by rotating its key.
pub async fn repeat_own_rotation(
    node: &Node,
    session: Session,
    form: &Form,
) -> Result<Option<Reply>, Problem> {
    let Some(own) = session.key(node).await? else {
        return Ok(None);
    };
    let key = key_with(node, &secret_for(node, session, form)).await?;
    key.filter(|key| key.id == own)
        .map(|key| render(StatusCode::OK, &OwnKeyPage { key }))
        .transpose()
}

fn secret_for(node: &Node, session: Session, form: &Form) -> String {
    if !form.has("token") {
        return Secret::generate();
    }
    // A page that offers to send the form again has its fields in another order.
    let filled = BTreeSet::from_iter(form.pairs.iter().filter(|(_, value)| !value.is_empty()));
    let hash = session.sign(node, "new key", json::to_string(&filled).as_bytes());
    Secret::spell(std::array::from_fn(|place| hash[place]))
}

/// The key in use that has this secret.
async fn key_with(node: &Node, secret: &str) -> Result<Option<KeyView>, Problem> {
    node.feed.catch_up().await?;
    let keys = &node.registry.now().keys;
    let caller = keys.check(Some(secret.as_bytes())).ok();
    let key = caller.and_then(|caller| keys.get(caller.key));
    Ok(key.map(|key| KeyView::new(key, Some(secret.into()))))
}

async fn issue_once(
    node: &Node,
    user: &User,
    client: IpAddr,
    form: &Form,
) -> Result<KeyView, Problem> {
    let secret = secret_for(node, user.session, form);
    if let Some(key) = key_with(node, &secret).await? {
        return Ok(key);
    }
    match issue(node, user, client, form, secret.clone()).await {
        // The other click of a double click may have got there first.
        Err(problem) => key_with(node, &secret).await?.ok_or(problem),
        issued => issued,
    }
}

async fn issue(
    node: &Node,
    user: &User,
    client: IpAddr,
    form: &Form,
    secret: String,
) -> Result<KeyView, Problem> {
    // Or a stolen cookie could be traded for a key.
    if sign_in::check_key(node, client, form).await?.0.key != user.caller.key {
        return Err(Problem::forbidden(
            "key: this is not the key that you signed in with",
        ));
    }
    if !form.has("id") {
        return keys::add(node, new_key(node, user, form).await?, secret).await;
    }
    let key = keys::find(node, form.get("id")).await?;
    if form.has("seen") && form.get("seen") != version_of(&key) {
        return Err(Problem::conflict(
            "this key was rotated after you opened the page; confirm again to rotate it once more",
        ));
    }
    keys::rotate(node, &key, secret).await
}

async fn new_key(node: &Node, user: &User, form: &Form) -> Result<NewKey, Problem> {
    let (name, known) = (form.get("name").trim(), node.registry.now().keys.clone());
    let newest_seen = form.get("seen").parse().unwrap_or(u32::MAX);
    let mut namesakes = known.all().iter().filter(|key| &*key.name == name);
    // Or an old form would bring back a secret that has been revoked.
    if namesakes.any(|key| key.id > newest_seen) {
        return Err(Problem::conflict(
            "name: a key of this name was made after you opened the page",
        ));
    }
    if !form.has("owner")
        && known.in_use().all(|key| &*key.name != name)
        && let Some(links) = links_of(node, name).await?
    {
        return Err(Problem::conflict(format!(
            "owner: “{name}” already owns {links}. To give them to this key, type that name here; otherwise type another"
        )));
    }
    let role = serde_json::from_value(form.text("role").into());
    let zone = form.zone(&user.zone);
    Ok(NewKey {
        name: name.into(),
        role: role.map_err(|cause| Problem::bad_field("role", cause))?,
        owner: form.text("owner"),
        expires_at: form.time("expires_at", &zone)?.map(Time),
        rate_limit: form.text("rate_limit"),
    })
}

/// An owner's links in words, unless it surely has none.
async fn links_of(node: &Node, owner: &str) -> Result<Option<String>, Problem> {
    let Some(owner) = node.registry.now().keys.owner_named(owner) else {
        return Ok(None);
    };
    let listing = Listing {
        owner: Some(owner),
        ..Listing::default()
    };
    let time = node.settings().search_time;
    let count = node.store.count_links(listing, time).await?;
    Ok((count != (0, true)).then(|| text::links_found(count)))
}
