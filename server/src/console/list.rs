//! The first page: make a link, find links, and change many at once.

use askama::Template;
use futures_util::future::join_all;

use super::form::Form;
use super::link::{self, Shown};
use super::user::User;
use super::{
    Answer, HOME, State, address, assets, done, go_to, link_form, render, rule_form, text,
};
use crate::api::extract::{parse_query, text_of};
use crate::api::fields::NewLink;
use crate::api::list::ListQuery;
use crate::api::{LinkView, Right, domains};
use crate::node::Node;
use crate::pool::Slot;
use crate::problem::Problem;
use crate::write::{self, Edit, Outcome};

const FILTERS: [&str; 4] = ["q", "tag", "state", "domain"];
/// Several pages' worth.
const MOST_CHOSEN: usize = 200;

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
        let is_option = |name: &str| !["url", "zone", "domain", "redirect_status"].contains(&name);
        self.form
            .pairs
            .iter()
            .any(|(name, value)| is_option(name) && !value.is_empty())
            || self.form.fault().is_some_and(|(field, _)| field != "url")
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

async fn page(node: &Node, user: &User, form: Form, mut filter: Form) -> Answer {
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
    let made = link::named(node, user, filter.get("made")).await.ok();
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
    let made = async {
        let json = link_form::new_link(&form)?;
        let draft = NewLink::parse(json.as_bytes())?
            .check(&node, user.caller, None)
            .await?;
        write::create(&node, Slot::Background, vec![draft])
            .await?
            .remove(0)
    };
    match made.await {
        Ok(written) => {
            let next = address(
                HOME,
                &[(
                    "made",
                    &LinkView::new(&written.link, &node.registry.now()).name(),
                )],
            );
            match written.is_new {
                true => Ok(go_to(&next)),
                false => done(
                    &next,
                    "You shortened this URL a short while ago, so here is the same link.",
                ),
            }
        }
        Err(problem) => page(&node, &user, form.refused(problem), Form::default()).await,
    }
}

pub async fn change_chosen(node: State, user: User, form: Form) -> Answer {
    let names = Vec::from_iter(form.all("link"));
    if names.len() > MOST_CHOSEN {
        return Err(Problem::bad_request(format!(
            "choose at most {MOST_CHOSEN} links"
        )));
    }
    let verb = match form.get("action") {
        "enable" => "Enabled",
        "disable" => "Disabled",
        "delete" => "Deleted",
        "tag" => "Tagged",
        _ => {
            return Err(Problem::bad_field(
                "action",
                "must be enable, disable, delete or tag",
            ));
        }
    };
    // Each link gets a copy of them.
    text_of("tags", &Some(form.list("tags").join(",")))?;
    // Sent together, they commit together.
    let outcomes = join_all(names.iter().map(|name| change(&node, &user, name, &form))).await;
    let mut notice = format!(
        "{verb} {}.",
        text::count_of(outcomes.iter().flatten().count(), "link")
    );
    let problems = Vec::from_iter(outcomes.into_iter().filter_map(Result::err));
    match problems.first() {
        Some(problem) if problems.len() == names.len() => return Err(problem.clone()),
        Some(problem) => notice += &format!(" {} not: {}.", problems.len(), problem.detail),
        None => {}
    }
    done(form.get("back"), &notice)
}

async fn change(node: &Node, user: &User, name: &str, form: &Form) -> Outcome {
    let edit = match form.get("action") {
        "delete" => Edit::deletion(),
        "tag" => {
            let mut tags = link::named(node, user, name).await?.details.tags;
            tags.extend(form.list("tags").into_iter().map(String::from));
            Edit {
                tags: Some(tags),
                ..Edit::default()
            }
        }
        action => Edit {
            disabled: Some(action == "disable"),
            ..Edit::default()
        },
    };
    write::edit(node, user.caller, link::key_named(node, name).await?, edit).await
}
