//! The page of blocked hosts.

use std::sync::Arc;

use askama::Template;
use hopwire_core::hosts::Blocked;

use super::confirm::Confirmation;
use super::form::Form;
use super::user::User;
use super::{Answer, State, assets, done, render, text};
use crate::api::blocked::{self, Block, BlockedHosts, MOST_AT_ONCE};
use crate::api::extract::{check_host, text_of};
use crate::node::Node;
use crate::problem::Problem;
use crate::store::Listing;

const PATH: &str = "/admin/blocked";
/// A question names no more hosts than this.
const MOST_NAMED: usize = 20;

#[derive(Template)]
#[template(path = "blocked.html")]
struct Page<'a> {
    user: &'a User,
    form: Form,
    list: BlockedHosts,
    all: Arc<Blocked>,
}

pub async fn show(node: State, user: User, form: Form) -> Answer {
    let list = blocked::page(&node, text_of("cursor", &form.text("cursor"))?).await?;
    let page = Page {
        user: &user,
        form,
        list,
        all: node.registry.now().blocked.clone(),
    };
    render(page.form.status(), &page)
}

pub async fn change(node: State, user: User, form: Form) -> Answer {
    if form.has("unblock") {
        return unblock(&node, &check_host("unblock", form.get("unblock"))?).await;
    }
    match block(&node, &user, &form).await {
        Err(problem) => show(node, user, form.refused(problem)).await,
        answer => answer,
    }
}

async fn block(node: &Node, user: &User, form: &Form) -> Answer {
    let reason = form.text("reason");
    let block = Block::new(hosts_in(form.get("hosts"))?, reason.as_deref())?;
    if !Confirmation::is_given(form) {
        return ask(node, user, form, &block).await;
    }
    let new = blocked::add(node, &block).await?;
    let mut notice = format!("Blocked {}.", text::count_of(new, "host"));
    if let listed @ 1.. = block.hosts.len() - new {
        let hosts = text::count_of(listed, "host");
        notice += &match reason {
            Some(_) => format!(" Saved the reason for {hosts} already on the list."),
            None => format!(" {hosts} had been blocked already."),
        };
    }
    done(PATH, &notice)
}

async fn ask(node: &Node, user: &User, form: &Form, block: &Block<'_>) -> Answer {
    let listing = Listing {
        target_hosts: block.hosts.clone(),
        ..Listing::default()
    };
    let time = node.settings().search_time;
    let links = text::links_found(node.store.count_links(listing, time).await?);
    let mut named = block.hosts[..block.hosts.len().min(MOST_NAMED)].join(", ");
    if block.hosts.len() > MOST_NAMED {
        named += &format!(" and {} more", block.hosts.len() - MOST_NAMED);
    }
    Confirmation {
        user,
        form,
        question: format!("Block {}?", text::count_of(block.hosts.len(), "host")),
        facts: vec![
            format!("The block covers {named}, with all subdomains."),
            format!("It stops {links}."),
        ],
        button: "Block",
    }
    .ask()
}

async fn unblock(node: &Node, host: &str) -> Answer {
    let mut notice = match blocked::remove(node, host).await? {
        true => format!("Took {host} off the list."),
        false => format!("{host} was off the list already."),
    };
    let list = node.registry.now().blocked.clone();
    if let Some(parent) = list.parent_of(host) {
        notice += &format!(" It is still blocked, because {parent} is.");
    } else if let below @ 1.. = list.count_below(host) {
        let subdomains = text::count_of(below, "subdomain");
        notice += &format!(" The list still has {subdomains} of it.");
    }
    done(PATH, &notice)
}

fn hosts_in(text: &str) -> Result<Vec<String>, Problem> {
    let entries = text.split(['\n', '\r', ',']).map(str::trim);
    let entries = Vec::from_iter(entries.filter(|entry| !entry.is_empty()));
    if !(1..=MOST_AT_ONCE).contains(&entries.len()) {
        let fix = format!("give 1 to {MOST_AT_ONCE} hosts");
        return Err(Problem::bad_field("hosts", fix));
    }
    entries.into_iter().map(host_in).collect()
}

/// Many words are top-level domains too, so a stray one must never be taken for a host.
fn host_in(entry: &str) -> Result<String, Problem> {
    let field = format!("hosts: “{entry}”");
    if entry.contains(char::is_whitespace) {
        let fix = "put one host on each line, and any words under Reason";
        return Err(Problem::bad_field(&field, fix));
    }
    let host = check_host(&field, entry.strip_prefix('.').unwrap_or(entry))?;
    if !entry.trim_end_matches('.').contains(['.', '[']) {
        let fix = format!("this is not a whole host; to block all that ends in it, write .{entry}");
        return Err(Problem::bad_field(&field, fix));
    }
    Ok(host)
}
