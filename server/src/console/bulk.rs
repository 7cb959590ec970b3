//! One action on each of the links that were ticked.

use askama::Template;
use futures_util::future::join_all;
use hopwire_core::Link;
use http::StatusCode;
use jiff::Timestamp;

use super::form::Form;
use super::user::User;
use super::{Answer, State, assets, done, inside, link, render, tags, text};
use crate::api::extract::text_of;
use crate::node::Node;
use crate::problem::Problem;
use crate::write::{self, Edit};

/// Several pages' worth.
const MOST_CHOSEN: usize = 200;
/// An edit is tried again if someone changes the link between our reading and writing it.
const MOST_TRIES: usize = 5;

enum Action {
    Enable,
    Disable,
    Delete,
    Tag(Vec<String>),
}

impl Action {
    fn of(form: &Form) -> Result<Self, Problem> {
        match form.get("action") {
            "enable" => Ok(Self::Enable),
            "disable" => Ok(Self::Disable),
            "delete" => Ok(Self::Delete),
            "tag" => {
                // Each link gets a copy of them, so their length is checked first.
                let tags = tags::parse(text_of("tags", &form.text("tags"))?.unwrap_or_default())?;
                match tags.is_empty() {
                    true => Err(Problem::bad_request("no tag was typed, so none was added")),
                    false => Ok(Self::Tag(tags)),
                }
            }
            _ => Err(Problem::bad_field(
                "action",
                "must be enable, disable, delete or tag",
            )),
        }
    }

    fn verb(&self) -> &'static str {
        match self {
            Self::Enable => "Enabled",
            Self::Disable => "Disabled",
            Self::Delete => "Deleted",
            Self::Tag(_) => "Tagged",
        }
    }

    fn edit_of(&self, link: &Link) -> Edit {
        let mut edit = Edit {
            based_on: Some(link.revision),
            ..Edit::default()
        };
        match self {
            Self::Enable => edit.disabled = Some(false),
            Self::Disable => edit.disabled = Some(true),
            Self::Delete => edit.delete = true,
            Self::Tag(added) => {
                let old = &link.details.tags;
                let new = added.iter().filter(|tag| !old.contains(tag));
                edit.tags = Some(old.iter().chain(new).cloned().collect());
            }
        }
        edit
    }
}

#[derive(Template)]
#[template(path = "bulk_failures.html")]
struct FailuresPage<'a> {
    user: &'a User,
    summary: String,
    failures: Vec<(&'a str, Problem)>,
    back: String,
}

pub async fn change(node: State, user: User, form: Form) -> Answer {
    let names = Vec::from_iter(form.all("link"));
    if names.len() > MOST_CHOSEN {
        return Err(Problem::bad_request(format!(
            "choose at most {MOST_CHOSEN} links"
        )));
    }
    let action = Action::of(&form)?;
    let newest = form.get("newest").parse().unwrap_or(Timestamp::MAX);
    let changes = names
        .iter()
        .map(|name| change_one(&node, &user, name, &action, newest));
    let outcomes = join_all(changes).await;

    let (mut changed, mut gone, mut failures) = (0, 0, Vec::new());
    for (&name, outcome) in names.iter().zip(outcomes) {
        match outcome {
            Ok(()) => changed += 1,
            Err(problem) if matches!(action, Action::Delete) && problem.status() == 404 => {
                gone += 1
            }
            Err(problem) => failures.push((name, problem)),
        }
    }
    let mut summary = format!("{} {}.", action.verb(), text::count_of(changed, "link"));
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

/// `newest` is when the newest link on the user's page was made.
async fn change_one(
    node: &Node,
    user: &User,
    name: &str,
    action: &Action,
    newest: Timestamp,
) -> Result<(), Problem> {
    let mut tries = 1;
    loop {
        let link = link::named(node, user, name).await?;
        if link.created_at > newest {
            return Err(Problem::conflict(
                "the link that you chose was deleted, and a new one has its code",
            ));
        }
        match write::edit(node, user.caller, link.key(), action.edit_of(&link)).await {
            Err(problem) if problem.status() == 409 && tries < MOST_TRIES => tries += 1,
            outcome => return outcome.map(drop),
        }
    }
}
