//! The page of keys.

use std::collections::BTreeSet;
use std::net::IpAddr;

use askama::Template;
use axum::Extension;
use hopwire_base::json;
use hopwire_core::link::Time;
use hopwire_core::{ErrorKind, Result};
use hopwire_service::Service;
use hopwire_service::keys::{KeyList, KeyView, NewKey, NewSecret};
use hopwire_service::sessions::Session;
use http::StatusCode;

use super::form::Form;
use super::user::User;
use super::{Answer, State, assets, done, render, text};
use crate::http::Reply;
use crate::problem::Problem;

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

fn page(list: KeyList, user: &User, sent: Form, issued: Option<Issued>) -> Answer {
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
    let with_form = |key: KeyView| {
        let form = form_for(&key.id.to_string(), key.version.clone());
        (key, form)
    };
    let keys = Vec::from_iter(list.keys.into_iter().map(with_form));
    let mut new = form_for("", list.newest.to_string());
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

pub async fn show(service: State, user: User) -> Answer {
    page(
        service.keys.list(&user.caller).await?,
        &user,
        Form::default(),
        None,
    )
}

pub async fn change(
    service: State,
    user: User,
    Extension(client): Extension<IpAddr>,
    form: Form,
) -> Answer {
    if form.get("action") == "revoke" {
        return match service.keys.revoke(&user.caller, form.get("id")).await {
            Err(error) if error.kind == ErrorKind::NotFound => {
                done(PATH, "That key was revoked already.")
            }
            revoked => done(PATH, revoked.map(|()| "The key is revoked.")?),
        };
    }
    let list = || service.keys.last_known(&user.caller);
    match issue_once(&service, &user, client, &form).await {
        Ok(key) if key.id == user.caller.key => render(StatusCode::OK, &OwnKeyPage { key }),
        Ok(key) => {
            // A count that fails must not keep the secret from being shown.
            let shared = service.keys.links_of(&user.caller, &key.owner).await;
            let shared = shared.ok().flatten().map(text::links_found);
            page(
                list()?,
                &user,
                Form::default(),
                Some(Issued { key, shared }),
            )
        }
        Err(problem) => page(list()?, &user, form.refused(problem), None),
    }
}

/// The page with the new key again, if this very form ended the session by rotating its key.
pub async fn repeat_own_rotation(
    service: &Service,
    session: Session,
    form: &Form,
) -> Result<Option<Reply>, Problem> {
    let Some(own) = service.sessions.key_of(session).await? else {
        return Ok(None);
    };
    let key = service.keys.with_secret(&secret_for(session, form)).await?;
    key.filter(|key| key.id == own)
        .map(|key| render(StatusCode::OK, &OwnKeyPage { key }))
        .transpose()
}

/// The form has a random token.
fn secret_for(session: Session, form: &Form) -> NewSecret {
    if !form.has("token") {
        return NewSecret::random();
    }
    // A page that offers to send the form again has its fields in another order.
    let filled = BTreeSet::from_iter(form.pairs.iter().filter(|(_, value)| !value.is_empty()));
    session.secret_for(&json::to_string(&filled))
}

async fn issue_once(
    service: &Service,
    user: &User,
    client: IpAddr,
    form: &Form,
) -> Result<KeyView> {
    let secret = secret_for(user.session, form);
    if let Some(key) = service.keys.with_secret(&secret).await? {
        return Ok(key);
    }
    match issue(service, user, client, form, secret.clone()).await {
        // The other click of a double click may have got there first.
        Err(problem) => service.keys.with_secret(&secret).await?.ok_or(problem),
        issued => issued,
    }
}

async fn issue(
    service: &Service,
    user: &User,
    client: IpAddr,
    form: &Form,
    secret: NewSecret,
) -> Result<KeyView> {
    let caller = &user.caller;
    service
        .sessions
        .confirm(caller, client, form.get("key").trim())
        .await?;
    match form.get("id") {
        "" => {
            service
                .keys
                .create(caller, new_key(service, user, form).await?, secret)
                .await
        }
        id => {
            service
                .keys
                .rotate(caller, id, secret, form.text("seen").as_deref())
                .await
        }
    }
}

async fn new_key(service: &Service, user: &User, form: &Form) -> Result<NewKey> {
    let name = form.get("name").trim();
    let known = service.keys.last_known(&user.caller)?;
    if !form.has("owner")
        && known.keys.iter().all(|key| &*key.name != name)
        && let Some(links) = service
            .keys
            .links_of(&user.caller, name)
            .await?
            .map(text::links_found)
    {
        let fix = format!(
            "“{name}” already owns {links}. To give them to this key, type that name here; otherwise type another"
        );
        return Err(ErrorKind::Conflict.because(fix).in_field("owner"));
    }
    Ok(NewKey {
        name: name.into(),
        role: form.choice("role")?,
        owner: form.text("owner"),
        expires_at: form.time("expires_at", &form.zone(&user.zone))?.map(Time),
        rate_limit: form.text("rate_limit"),
        newest_seen: form.get("seen").parse().ok(),
    })
}
