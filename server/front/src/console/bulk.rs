//! One action on each of the links that were ticked.

use askama::Template;
use hopwire_core::{Error, ErrorKind, Result};
use hopwire_service::checks::text_of;
use hopwire_service::links::BulkChange;
use http::StatusCode;

use super::form::Form;
use super::user::User;
use super::{Answer, State, assets, done, inside, link, render, tags, text};
use crate::problem::Problem;

/// The change that the form asks for, and what to call it afterwards.
fn change_in(form: &Form) -> Result<(BulkChange, &'static str)> {
    Ok(match form.get("action") {
        "enable" => (BulkChange::SetEnabled(true), "Enabled"),
        "disable" => (BulkChange::SetEnabled(false), "Disabled"),
        "delete" => (BulkChange::Delete, "Deleted"),
        // Each link gets a copy of them, so their length is checked first.
        "tag" => match tags::parse(text_of("tags", &form.text("tags"))?.unwrap_or_default())? {
            tags if tags.is_empty() => {
                return Err(ErrorKind::Invalid.because("no tag was typed, so none was added"));
            }
            tags => (BulkChange::AddTags(tags), "Tagged"),
        },
        _ => {
            return Err(Error::invalid(
                "action",
                "must be enable, disable, delete or tag",
            ));
        }
    })
}

#[derive(Template)]
#[template(path = "bulk_failures.html")]
struct FailuresPage<'a> {
    user: &'a User,
    summary: String,
    failures: Vec<(&'a str, Problem)>,
    back: String,
}

pub async fn change(service: State, user: User, form: Form) -> Answer {
    let names = Vec::from_iter(form.all("link"));
    let (change, verb) = change_in(&form)?;
    let is_deletion = matches!(change, BulkChange::Delete);
    let chosen = Vec::from_iter(names.iter().map(|name| link::name_in(name)));
    let outcomes = service
        .links
        .change_each(
            &user.caller,
            &chosen,
            change,
            form.get("newest").parse().ok(),
        )
        .await?;

    let (mut changed, mut gone, mut failures) = (0, 0, Vec::new());
    for (&name, outcome) in names.iter().zip(outcomes) {
        match outcome {
            Ok(()) => changed += 1,
            Err(error) if is_deletion && error.kind == ErrorKind::NotFound => gone += 1,
            Err(error) => failures.push((name, Problem::from(error))),
        }
    }
    let mut summary = format!("{} {}.", verb, text::count_of(changed, "link"));
    if gone > 0 {
        summary += &format!(
            " {} had been deleted already.",
            text::count_of(gone, "link")
        );
    }
    let status = match failures.first() {
        None => return done(form.get("back"), &summary),
        Some((_, problem)) if changed == 0 => problem.status(),
        Some(_) => StatusCode::OK,
    };
    // A notice travels in a cookie, which is too small for their names.
    let page = FailuresPage {
        user: &user,
        summary,
        failures,
        back: inside(form.get("back")),
    };
    render(status, &page)
}
