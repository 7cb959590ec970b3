//! The page that edits a link.

use std::net::IpAddr;

use askama::Template;
use axum::Extension;
use hopwire_core::Link;
use http::StatusCode;

use super::form::Form;
use super::link::{Shown, named};
use super::user::User;
use super::{Answer, State, address, assets, done, link_form, render, rule_form, text};
use crate::api::LinkView;
use crate::api::fields::LinkChanges;
use crate::node::Node;
use crate::problem::Problem;
use crate::write::{self, Edit};
use crate::{json, passwords};

#[derive(Template)]
#[template(path = "link_edit.html")]
struct Page<'a> {
    user: &'a User,
    link: LinkView<'a>,
    form: Form,
}

async fn page(node: &Node, user: &User, link: &Link, form: Form) -> Answer {
    let link = LinkView::one(node, link).await;
    render(form.status(), &Page { user, link, form })
}

pub async fn show(node: State, user: User, query: Form) -> Answer {
    let link = named(&node, &user, query.get("link")).await?;
    page(&node, &user, &link, link_form::of(&link, &user.zone)?).await
}

pub async fn save(
    node: State,
    user: User,
    Extension(client): Extension<IpAddr>,
    form: Form,
) -> Answer {
    let name = form.get("link");
    let saved = || done(&address("/admin/link", &[("link", name)]), "Saved.");
    let link = still_there(&node, &user, &form).await?;
    let edit = match edit_in(&node, &form).await {
        Ok(edit) => edit,
        Err(problem) => return page(&node, &user, &link, form.refused(problem)).await,
    };
    match write::edit(&node, user.caller, link.key(), edit.clone()).await {
        Ok(_) => return saved(),
        Err(problem) if problem.status() == 409 => {}
        Err(problem) => return page(&node, &user, &link, form.refused(problem)).await,
    }

    let link = still_there(&node, &user, &form).await?;
    // The change that came first may be this form's own, if it was sent twice.
    if is_in_place(&node, client, edit, form.get("password"), &link).await {
        return saved();
    }
    let (form, clashes) = link_form::rebased(&form, &link)?;
    page(&node, &user, &link, form.refused(conflict(&clashes))).await
}

/// The link that the form was opened for. One that has taken its code since is another.
async fn still_there(node: &Node, user: &User, form: &Form) -> Result<Link, Problem> {
    let gone = |rest| {
        let detail =
            format!("this link was deleted after you opened it, so nothing was saved{rest}");
        Problem::new(StatusCode::GONE, detail)
    };
    let generation = form.get("generation").parse().ok();
    match named(node, user, form.get("link")).await {
        Ok(link) if generation.is_some_and(|seen: u16| seen != link.details.generation) => {
            Err(gone(". A new link has its code"))
        }
        Err(problem) if problem.status() == 404 => Err(gone("")),
        found => found,
    }
}

async fn edit_in(node: &Node, form: &Form) -> Result<Edit, Problem> {
    let changes = json::to_string(&link_form::changes(form)?);
    let revision = form.get("revision").parse();
    Ok(Edit {
        based_on: Some(revision.map_err(|_| Problem::bad_request("the form has no revision"))?),
        ..LinkChanges::parse(changes.as_bytes())?.check(node).await?
    })
}

/// Whether the link is already as the edit would leave it.
async fn is_in_place(
    node: &Node,
    client: IpAddr,
    mut edit: Edit,
    password: &str,
    link: &Link,
) -> bool {
    // Each hash of a password has a salt of its own, so they cannot be compared.
    if let (Some(Some(_)), Some(hash)) = (&edit.password_hash, &link.details.password_hash) {
        let guess = node.limits.guess(link.id, client);
        if passwords::is_right(&node.tasks, guess, password.into(), hash).await == Ok(true) {
            edit.password_hash = None;
        }
    }
    edit.target.as_ref().is_none_or(|url| *url == link.target)
        && edit
            .applied_to_details(link.details.clone(), &link.target)
            .is_ok_and(|details| details == link.details)
}

fn conflict(clashes: &[String]) -> Problem {
    let labels = Vec::from_iter(clashes.iter().map(|field| text::field_label(field)));
    let advice = match labels.join(", ") {
        none if none.is_empty() => "Save again to keep both".into(),
        labels => {
            format!("Saving again replaces their {labels} with yours; the history has theirs")
        }
    };
    Problem::conflict(format!(
        "this link was changed after you opened it, so nothing was saved. The form now shows that change together with yours. {advice}"
    ))
}
