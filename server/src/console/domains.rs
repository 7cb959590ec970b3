//! The page of domains.

use askama::Template;

use super::form::Form;
use super::user::User;
use super::{Answer, State, assets, done, render};
use crate::api::domains::{self, DomainFields, DomainView};
use crate::node::Node;

#[derive(Template)]
#[template(path = "domains.html")]
struct Page<'a> {
    user: &'a User,
    domains: Vec<(DomainView, Form)>,
    new: Form,
}

fn page(node: &Node, user: &User, sent: Form) -> Answer {
    let with_form = |domain: DomainView| {
        if sent.get("domain") == &*domain.host {
            return (domain, sent.clone());
        }
        let (mut form, urls) = (Form::default(), &domain.fallbacks);
        for (name, url) in [
            ("home_url", &urls.home_url),
            ("not_found_url", &urls.not_found_url),
            ("expired_url", &urls.expired_url),
        ] {
            form.push(name, url.as_deref().unwrap_or_default());
        }
        (domain, form)
    };
    let domains = Vec::from_iter(domains::all(node).into_iter().map(with_form));
    let is_placed = domains.iter().any(|(_, form)| form.problem.is_some());
    render(
        sent.status(),
        &Page {
            user,
            domains,
            new: if is_placed { Form::default() } else { sent },
        },
    )
}

pub async fn show(node: State, user: User) -> Answer {
    page(&node, &user, Form::default())
}

pub async fn change(node: State, user: User, form: Form) -> Answer {
    let fields = DomainFields {
        host: form.text("host"),
        home_url: Some(form.text("home_url")),
        not_found_url: Some(form.text("not_found_url")),
        expired_url: Some(form.text("expired_url")),
    };
    let notice = match (form.get("domain"), form.get("action")) {
        ("", _) => domains::add(&node, fields)
            .await
            .map(|domain| format!("Added {}. Point its DNS at this server.", domain.host)),
        (host, "remove") => domains::remove(&node, host)
            .await
            .map(|()| format!("Removed {host}.")),
        (host, _) => domains::edit(&node, host, fields)
            .await
            .map(|_| "Saved.".into()),
    };
    match notice {
        Ok(notice) => done("/admin/domains", &notice),
        Err(problem) => page(&node, &user, form.refused(problem)),
    }
}
