//! The first page: make a link, and find links.

use askama::Template;
use jiff::Timestamp;

use super::form::Form;
use super::link::{self, Shown};
use super::user::User;
use super::{
    Answer, HOME, State, address, assets, done, go_to, link_form, render, rule_form, text,
};
use crate::api::extract::parse_query;
use crate::api::fields::NewLink;
use crate::api::list::ListQuery;
use crate::api::{LinkView, Repeatable, Right, domains};
use crate::json;
use crate::node::Node;
use crate::pool::Slot;
use crate::problem::Problem;
use crate::write::{self, Outcome};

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
            || self.form.fault().is_some_and(|(field, _)| field != "url")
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

/// The host and the code, if the text is a short URL.
fn short_url_in<'a>(node: &Node, text: &'a str) -> Option<(&'a str, String)> {
    let (site, code) = text::without_scheme(text.trim()).split_once('/')?;
    let host = site.split(':').next()?;
    node.registry.now().domains.find(host)?;
    let code = percent_encoding::percent_decode_str(code).decode_utf8_lossy();
    Some((host, code.into()))
}

async fn page(node: &Node, user: &User, mut form: Form, mut filter: Form) -> Answer {
    form.renew_token();
    let found = async {
        if !user.may(Right::Read) {
            return Ok(Default::default());
        }
        let query = filtered(&filter, "cursor", filter.get("cursor"));
        let mut query: ListQuery = parse_query(query.split_once('?').map(|(_, query)| query))?;
        // Whoever searches for a whole short URL means that link, and need not wait for all to be read.
        if let Some((host, code)) = short_url_in(node, filter.get("q")) {
            if FILTERS.iter().all(|&name| name == "q" || !filter.has(name))
                && let Ok(link) = link::named(node, user, &format!("{host}/{code}")).await
            {
                return Ok((vec![link], None));
            }
            query.q = Some(code);
        }
        let page = query.page(node, user.caller).await?;
        Ok((page.links, page.next.map(|cursor| cursor.to_string())))
    };
    // What was typed is kept even while the store is down.
    let (links, next_cursor) = found.await.unwrap_or_else(|problem| {
        filter.problem = Some(problem);
        Default::default()
    });
    let made = link::readable_or_made(node, user, filter.get("made"), filter.get("proof"));
    let made = made.await.ok();
    let made = made
        .as_ref()
        .map(|link| LinkView::new(link, &node.registry.now()));
    let page = Page {
        hosts: domains::all(node)
            .iter()
            .map(|domain| domain.host.to_string())
            .collect(),
        links: LinkView::counted(node, links.iter().collect()).await,
        user,
        form,
        filter,
        made,
        next_cursor,
    };
    render(page.form.status().max(page.filter.status()), &page)
}

pub async fn show(node: State, user: User, filter: Form) -> Answer {
    page(&node, &user, Form::default(), filter).await
}

pub async fn create(node: State, user: User, form: Form) -> Answer {
    let written = match make(&node, &user, &form).await {
        Ok(written) => written,
        Err(problem) => return page(&node, &user, form.refused(problem), Form::default()).await,
    };
    let name = LinkView::new(&written.link, &node.registry.now()).name();
    let proof = link::proof(&node, &user, &name);
    let next = address(HOME, &[("made", &name), ("proof", &proof)]);
    match written.is_new {
        true => Ok(go_to(&next)),
        false => done(
            &next,
            "This URL was shortened a short while ago, so here is the same link.",
        ),
    }
}

async fn make(node: &Node, user: &User, form: &Form) -> Outcome {
    let link = json::to_string(&link_form::new_link(form)?);
    let mut idempotency = None;
    if form.has("token") {
        // The key covers every field, so a form that is changed after Back makes another link.
        let sent = [form.get("token"), &link].concat();
        let key = hex::encode(user.session.sign(node, "new link", sent.as_bytes()));
        let (key, body) = (key.as_bytes(), &[]);
        let request = Repeatable { key, body };
        idempotency = Some(request.receipts(node, user.caller, false).await?(0));
    }
    let draft = NewLink::parse(link.as_bytes())?
        .check(node, user.caller, idempotency)
        .await?;
    let mut outcomes = write::create(node, Slot::Background, vec![draft]).await?;
    match outcomes.remove(0) {
        Err(problem) if problem.status() == 410 => Err(Problem::conflict(
            "this form has made a link before, which was deleted; send it again to make a new one",
        )),
        outcome => outcome,
    }
}
