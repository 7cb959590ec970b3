//! The first page: make a link, and find links.

use askama::Template;
use hopwire_base::json;
use hopwire_core::link::LinkView;
use hopwire_core::pool::Slot;
use hopwire_core::{Action, Caller, ErrorKind, Result};
use hopwire_service::Service;
use hopwire_service::links::{LinkName, ListQuery, Repeatable, ShownLink};
use jiff::Timestamp;

use super::form::Form;
use super::link::{self, Shown};
use super::user::User;
use super::{
    Answer, HOME, State, address, assets, done, go_to, link_form, render, rule_form, text,
};

const FILTERS: [&str; 5] = ["q", "tag", "state", "domain", "target_host"];

#[derive(Template)]
#[template(path = "list.html")]
struct Page<'a> {
    user: &'a User,
    form: Form,
    filter: Form,
    hosts: Vec<String>,
    made: Option<LinkView<'a>>,
    links: Vec<LinkView<'a>>,
    next_cursor: Option<String>,
}

/// The list with the same filters, and this parameter.
fn filtered(filter: &Form, name: &str, value: &str) -> String {
    let others = FILTERS.into_iter().filter(|other| *other != name);
    address(
        HOME,
        &Vec::from_iter(
            others
                .map(|other| (other, filter.get(other)))
                .chain([(name, value)]),
        ),
    )
}

impl Page<'_> {
    fn is_filtered(&self) -> bool {
        FILTERS.iter().any(|name| self.filter.has(name))
    }

    /// Whether the form came back with more than its URL to show.
    fn has_options(&self) -> bool {
        let is_option =
            |name: &str| !["url", "token", "zone", "domain", "redirect_status"].contains(&name);
        self.form
            .pairs
            .iter()
            .any(|(name, value)| is_option(name) && !value.is_empty())
            || self
                .form
                .field_at_fault()
                .is_some_and(|field| field != "url")
    }

    fn newest(&self) -> Timestamp {
        let times = self.links.iter().map(|link| link.created_at);
        times.max().unwrap_or_default()
    }

    fn made_qr(&self) -> String {
        let (name, proof) = (self.filter.get("made"), self.filter.get("proof"));
        address("/admin/link/qr", &[("link", name), ("proof", proof)])
    }

    fn with(&self, name: &str, value: &str) -> String {
        filtered(&self.filter, name, value)
    }
}

/// The host and the code, if the text is a short URL on one of these hosts.
fn short_url_in<'a>(hosts: &[String], text: &'a str) -> Option<(&'a str, String)> {
    let (site, code) = text::without_scheme(text.trim()).split_once('/')?;
    let host = site.split(':').next()?;
    let code = percent_encoding::percent_decode_str(code).decode_utf8_lossy();
    hosts
        .contains(&hopwire_core::hosts::parse(host)?)
        .then(|| (host, code.into()))
}

/// The links that a filter finds, and the cursor of the next page.
async fn find(
    service: &Service,
    caller: &Caller,
    filter: &Form,
    hosts: &[String],
) -> Result<(Vec<ShownLink>, Option<String>)> {
    let mut query = ListQuery {
        cursor: filter.text("cursor"),
        q: filter.text("q"),
        tag: filter.text("tag"),
        state: filter.choice("state")?,
        domain: filter.text("domain"),
        target_host: filter.text("target_host"),
        ..ListQuery::default()
    };
    // Whoever searches for a whole short URL means that link, and need not wait for all to be read.
    if let Some((host, code)) = short_url_in(hosts, filter.get("q")) {
        let name = LinkName {
            domain: Some(host),
            code: &code,
        };
        if FILTERS.iter().all(|&name| name == "q" || !filter.has(name))
            && let Ok(link) = service.links.get(caller, name).await
        {
            return Ok((vec![link], None));
        }
        query.q = Some(code);
    }
    let page = service.links.list(caller, &query).await?;
    Ok((page.links, page.next_cursor))
}

async fn page(service: &Service, user: &User, mut form: Form, mut filter: Form) -> Answer {
    form.renew_token();
    let (caller, domains) = (&user.caller, service.domains.last_known(&user.caller)?);
    let hosts = Vec::from_iter(domains.iter().map(|domain| domain.host.to_string()));
    let found = match user.may(Action::ListLinks) {
        true => find(service, caller, &filter, &hosts).await,
        false => Ok(Default::default()),
    };
    // What was typed is kept even while the store is down.
    let (links, next_cursor) = found.unwrap_or_else(|error| {
        filter.problem = Some(error.into());
        Default::default()
    });
    let (name, proof) = (link::name_in(filter.get("made")), filter.get("proof"));
    let made = service
        .links
        .get_made(caller, name, user.session, proof)
        .await
        .ok();
    let made = made.as_ref().map(ShownLink::view);
    let links = links.iter().map(ShownLink::view).collect();
    let page = Page {
        user,
        form,
        filter,
        hosts,
        made,
        links,
        next_cursor,
    };
    render(page.form.status().max(page.filter.status()), &page)
}

pub async fn show(service: State, user: User, filter: Form) -> Answer {
    page(&service, &user, Form::default(), filter).await
}

pub async fn create(service: State, user: User, form: Form) -> Answer {
    let made = match make(&service, &user, &form).await {
        Ok(made) => made,
        Err(problem) => return page(&service, &user, form.refused(problem), Form::default()).await,
    };
    let name = made.view().name();
    let proof = user.session.proof(link::name_in(&name));
    let next = address(HOME, &[("made", &name), ("proof", &proof)]);
    match made.is_new {
        true => Ok(go_to(&next)),
        false => done(
            &next,
            "This URL was shortened a short while ago, so here is the same link.",
        ),
    }
}

async fn make(service: &Service, user: &User, form: &Form) -> Result<ShownLink> {
    let typed = link_form::Typed::read(form)?;
    // The key covers every field, so a form that is changed after Back makes another link.
    let key = form.text("token").map(|token| {
        user.session
            .idempotency_key_for(&json::to_string(&(token, &typed)))
    });
    let repeatable = key.as_ref().map(|key| Repeatable {
        key: key.as_bytes(),
        body: &[],
    });
    let made = service.links.create(
        &user.caller,
        Slot::Background,
        typed.into_new_link(),
        repeatable,
    );
    made.await.map_err(|error| match error.kind {
        ErrorKind::Gone => ErrorKind::Conflict.because(
            "this form has made a link before, which was deleted; send it again to make a new one",
        ),
        _ => error,
    })
}
