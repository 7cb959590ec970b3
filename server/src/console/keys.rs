//! The page of keys.

use std::net::IpAddr;

use askama::Template;
use axum::Extension;
use hopwire_core::link::Time;
use jiff::Timestamp;

use super::form::Form;
use super::user::User;
use super::{Answer, State, assets, done, render, sign_in, text};
use crate::api::keys::{self, KeyView, NewKey};
use crate::node::Node;
use crate::problem::Problem;

#[derive(Template)]
#[template(path = "keys.html")]
struct Page<'a> {
    user: &'a User,
    keys: Vec<KeyView>,
    /// The form that was sent, for a new key or the one that its `id` names.
    sent: Form,
    blank: Form,
    /// With its secret.
    issued: Option<KeyView>,
}

impl Page<'_> {
    fn form_for(&self, id: &str) -> &Form {
        if self.sent.get("id") == id {
            &self.sent
        } else {
            &self.blank
        }
    }

    fn has_expired(&self, key: &KeyView) -> bool {
        key.expires_at.is_some_and(|end| end <= Timestamp::now())
    }
}

fn page(node: &Node, user: &User, sent: Form, issued: Option<KeyView>) -> Answer {
    render(
        sent.status(),
        &Page {
            user,
            keys: keys::all(node),
            sent,
            blank: Form::default(),
            issued,
        },
    )
}

pub async fn show(node: State, user: User) -> Answer {
    page(&node, &user, Form::default(), None)
}

pub async fn change(
    node: State,
    user: User,
    Extension(client): Extension<IpAddr>,
    form: Form,
) -> Answer {
    if form.get("action") == "revoke" {
        keys::revoke(&node, form.get("id")).await?;
        return done("/admin/keys", "The key is revoked.");
    }
    match issue(&node, &user, client, &form).await {
        Ok(key) => page(&node, &user, Form::default(), Some(key)),
        Err(problem) => page(&node, &user, form.refused(problem), None),
    }
}

async fn issue(node: &Node, user: &User, client: IpAddr, form: &Form) -> Result<KeyView, Problem> {
    // Or a stolen cookie could be traded for a key.
    if sign_in::check_key(node, client, form).await?.0.key != user.caller.key {
        return Err(Problem::forbidden(
            "key: this is not the key that you signed in with",
        ));
    }
    if form.has("id") {
        return keys::rotate(node, form.get("id")).await;
    }
    let role = serde_json::from_value(form.text("role").into());
    let new = NewKey {
        name: form.get("name").into(),
        role: role.map_err(|cause| Problem::bad_field("role", cause))?,
        owner: form.text("owner"),
        expires_at: form.time("expires_at", &user.zone)?.map(Time),
        rate_limit: form.text("rate_limit"),
    };
    keys::add(node, new).await
}
