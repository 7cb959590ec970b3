//! The page of domains.

use askama::Template;

use super::confirm::Confirmation;
use super::form::Form;
use super::user::User;
use super::{Answer, State, assets, done, render};
use crate::api::domains::{self, DomainFields, DomainView};
use crate::node::Node;
use crate::problem::Problem;
use crate::registry::Fallbacks;

const PATH: &str = "/admin/domains";
/// Each fall-back's field, and the hidden one that holds what the page first showed in it.
const FIELDS: [(&str, &str); 3] = [
    ("home_url", "shown_home_url"),
    ("not_found_url", "shown_not_found_url"),
    ("expired_url", "shown_expired_url"),
];

#[derive(Template)]
#[template(path = "domains.html")]
struct Page<'a> {
    user: &'a User,
    domains: Vec<(DomainView, Form)>,
    new: Form,
}

/// For each fall-back, what the user made of it, unless they left it alone.
fn changes_in(form: &Form) -> [Option<Option<String>>; 3] {
    FIELDS.map(|(name, shown)| Some(form.text(name)).filter(|url| *url != form.text(shown)))
}

/// The domain as it is now, under whatever the user changed in `sent`.
fn form_of(domain: &DomainView, sent: &Form) -> Form {
    let Fallbacks {
        home_url,
        not_found_url,
        expired_url,
    } = &domain.fallbacks;
    let urls = [home_url, not_found_url, expired_url];
    let mut form = Form::default();
    for (((name, shown), url), change) in FIELDS.into_iter().zip(urls).zip(changes_in(sent)) {
        form.push(name, change.unwrap_or(url.clone()).unwrap_or_default());
        form.push(shown, url.as_deref().unwrap_or_default());
    }
    form.problem = sent.problem.clone();
    form
}

fn page(node: &Node, user: &User, sent: Form) -> Answer {
    let blank = Form::default();
    let with_form = |domain: DomainView| {
        let is_sent = sent.get("domain") == &*domain.host;
        let form = form_of(&domain, if is_sent { &sent } else { &blank });
        (domain, form)
    };
    let domains = Vec::from_iter(domains::all(node).into_iter().map(with_form));
    let is_placed = domains.iter().any(|(_, form)| form.problem.is_some());
    render(
        sent.status(),
        &Page {
            user,
            domains,
            new: if is_placed { blank } else { sent },
        },
    )
}

pub async fn show(node: State, user: User) -> Answer {
    node.catch_up().await?;
    page(&node, &user, Form::default())
}

pub async fn change(node: State, user: User, form: Form) -> Answer {
    let [home_url, not_found_url, expired_url] = changes_in(&form);
    let fields = DomainFields {
        host: form.text("host"),
        home_url,
        not_found_url,
        expired_url,
    };
    let answer = match (form.get("domain"), form.get("action")) {
        ("", _) => add(&node, fields).await,
        (host, "remove") => remove(&node, &user, host, &form).await,
        (host, _) => save(&node, host, fields, &form).await,
    };
    answer.or_else(|problem| page(&node, &user, form.refused(problem)))
}

async fn add(node: &Node, fields: DomainFields) -> Answer {
    let host = match domains::add(node, fields.clone()).await {
        Ok(domain) => domain.host,
        // The form may have been sent twice.
        Err(problem) if problem.status() == 409 => {
            domains::find_same(node, fields).await?.ok_or(problem)?.host
        }
        Err(problem) => return Err(problem),
    };
    let notice = format!("{host} is registered. Point its DNS at this server.");
    done(PATH, &notice)
}

async fn save(node: &Node, host: &str, fields: DomainFields, form: &Form) -> Answer {
    let shown = FIELDS.map(|(_, shown)| form.get(shown));
    match domains::edit(node, host, fields, Some(shown)).await {
        Ok(_) => done(PATH, "Saved."),
        Err(problem) if problem.status() == 409 => Err(Problem::conflict(format!(
            "{}. Nothing was saved; save again to replace that",
            problem.detail
        ))),
        Err(problem) => Err(problem),
    }
}

async fn remove(node: &Node, user: &User, host: &str, form: &Form) -> Answer {
    let removed = async {
        if Confirmation::is_given(form) {
            domains::remove(node, host).await?;
            return done(PATH, &format!("Removed {host}."));
        }
        domains::check_removable(node, host).await?;
        Confirmation {
            user,
            form,
            question: format!("Remove {host}?"),
            facts: vec![
                "It has 0 links.".into(),
                "Its fall-backs stop, and it answers “gone” for every path.".into(),
            ],
            button: "Remove",
        }
        .ask()
    };
    match removed.await {
        Err(problem) if problem.status() == 404 => done(PATH, "That domain was removed already."),
        answer => answer,
    }
}
