//! The page that edits a link.

use std::net::IpAddr;

use askama::Template;
use axum::Extension;
use hopwire_core::link::LinkView;
use hopwire_core::{Error, ErrorKind, Result};
use hopwire_service::Service;
use hopwire_service::links::ShownLink;

use super::form::Form;
use super::link::{Shown, name_in};
use super::user::User;
use super::{Answer, State, address, assets, done, link_form, render, rule_form, text};

#[derive(Template)]
#[template(path = "link_edit.html")]
struct Page<'a> {
    user: &'a User,
    link: LinkView<'a>,
    form: Form,
}

fn page(user: &User, link: &ShownLink, form: Form) -> Answer {
    let link = link.view();
    render(form.status(), &Page { user, link, form })
}

pub async fn show(service: State, user: User, query: Form) -> Answer {
    let link = service
        .links
        .get(&user.caller, name_in(query.get("link")))
        .await?;
    page(&user, &link, link_form::of(&link.link, &user.zone)?)
}

pub async fn save(
    service: State,
    user: User,
    Extension(client): Extension<IpAddr>,
    form: Form,
) -> Answer {
    let name = form.get("link");
    let saved = || done(&address("/admin/link", &[("link", name)]), "Saved.");
    let link = still_there(&service, &user, &form).await?;
    let (caller, name) = (&user.caller, name_in(name));
    let changes = match link_form::changes(&form) {
        Ok(changes) => changes,
        Err(error) => return page(&user, &link, form.refused(error)),
    };
    match service.links.edit(caller, name, changes.clone()).await {
        Ok(_) => return saved(),
        Err(error) if error.kind == ErrorKind::Stale => {}
        Err(error) => return page(&user, &link, form.refused(error)),
    }
    let link = still_there(&service, &user, &form).await?;
    // The change that came first may be this form's own, if it was sent twice.
    if service
        .links
        .is_as_asked(caller, name, changes, client)
        .await
        == Ok(true)
    {
        return saved();
    }
    let (form, clashes) = link_form::rebased(&form, &link.link)?;
    page(&user, &link, form.refused(conflict(&clashes)))
}

/// The link that the form was opened for. One that has taken its code since is another.
async fn still_there(service: &Service, user: &User, form: &Form) -> Result<ShownLink> {
    let gone = |rest| {
        let detail =
            format!("this link was deleted after you opened it, so nothing was saved{rest}");
        ErrorKind::Gone.because(detail)
    };
    let generation = form.get("generation").parse().ok();
    match service
        .links
        .get(&user.caller, name_in(form.get("link")))
        .await
    {
        Ok(link) if generation.is_some_and(|seen: u16| seen != link.link.details.generation) => {
            Err(gone(". A new link has its code"))
        }
        Err(error) if error.kind == ErrorKind::NotFound => Err(gone("")),
        found => found,
    }
}

fn conflict(clashes: &[&str]) -> Error {
    let labels = Vec::from_iter(clashes.iter().map(|field| text::field_label(field)));
    let advice = match labels.join(", ") {
        none if none.is_empty() => "Save again to keep both".into(),
        labels => {
            format!("Saving again replaces their {labels} with yours; the history has theirs")
        }
    };
    ErrorKind::Stale.because(format!(
        "this link was changed after you opened it, so nothing was saved. The form now shows that change together with yours. {advice}"
    ))
}
