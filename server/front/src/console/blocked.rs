//! The page of blocked hosts.

use askama::Template;
use hopwire_core::link::Bounded;
use hopwire_core::{Error, Result};
use hopwire_service::Service;
use hopwire_service::blocks::{Blocked, BlockedHosts, MOST_AT_ONCE, NewBlock, Preview, Unblocked};
use hopwire_service::checks::check_host;

use super::confirm::Confirmation;
use super::form::Form;
use super::user::User;
use super::{Answer, State, assets, done, render, text};

const PATH: &str = "/admin/blocked";
/// A question names no more hosts than this.
const MOST_NAMED: usize = 20;

#[derive(Template)]
#[template(path = "blocked.html")]
struct Page<'a> {
    user: &'a User,
    form: Form,
    list: BlockedHosts,
}

pub async fn show(service: State, user: User, form: Form) -> Answer {
    let list = service
        .blocks
        .list(&user.caller, &form.text("cursor"))
        .await?;
    let page = Page {
        user: &user,
        form,
        list,
    };
    render(page.form.status(), &page)
}

pub async fn change(service: State, user: User, form: Form) -> Answer {
    if form.has("unblock") {
        return unblock(
            &service,
            &user,
            &check_host("unblock", form.get("unblock"))?,
        )
        .await;
    }
    match block(&service, &user, &form).await {
        Err(problem) => show(service, user, form.refused(problem)).await,
        answer => answer,
    }
}

async fn block(service: &Service, user: &User, form: &Form) -> Answer {
    let hosts = Some(Bounded(hosts_in(form.get("hosts"))?));
    let block = NewBlock {
        host: None,
        hosts,
        reason: form.text("reason"),
    };
    if !Confirmation::is_given(form) {
        return ask(
            user,
            form,
            service.blocks.preview(&user.caller, &block).await?,
        );
    }
    let Blocked { hosts, new } = service.blocks.block(&user.caller, &block).await?;
    let mut notice = format!("Blocked {}.", text::count_of(new, "host"));
    if let listed @ 1.. = hosts.len() - new {
        let hosts = text::count_of(listed, "host");
        notice += &match block.reason {
            Some(_) => format!(" Saved the reason for {hosts} already on the list."),
            None => format!(" {hosts} had been blocked already."),
        };
    }
    done(PATH, &notice)
}

fn ask(user: &User, form: &Form, block: Preview) -> Answer {
    let links = text::links_found(block.stopped);
    let mut named = block.hosts[..block.hosts.len().min(MOST_NAMED)].join(", ");
    if block.hosts.len() > MOST_NAMED {
        named += &format!(" and {} more", block.hosts.len() - MOST_NAMED);
    }
    Confirmation {
        user,
        form,
        question: format!("Block {}?", text::count_of(block.hosts.len(), "host")),
        effects: vec![
            format!("The block covers {named}, with all subdomains."),
            format!("It stops {links}."),
        ],
        button: "Block",
    }
    .ask()
}

async fn unblock(service: &Service, user: &User, host: &str) -> Answer {
    let Unblocked {
        was_listed,
        parent,
        subdomains,
        ..
    } = service.blocks.unblock(&user.caller, host).await?;
    let mut notice = match was_listed {
        true => format!("Took {host} off the list."),
        false => format!("{host} was off the list already."),
    };
    if let Some(parent) = parent {
        notice += &format!(" It is still blocked, because {parent} is.");
    } else if subdomains > 0 {
        let subdomains = text::count_of(subdomains, "subdomain");
        notice += &format!(" The list still has {subdomains} of it.");
    }
    done(PATH, &notice)
}

fn hosts_in(text: &str) -> Result<Vec<String>> {
    let entries = text.split(['\n', '\r', ',']).map(str::trim);
    let entries = Vec::from_iter(entries.filter(|entry| !entry.is_empty()));
    if !(1..=MOST_AT_ONCE).contains(&entries.len()) {
        let fix = format!("give 1 to {MOST_AT_ONCE} hosts");
        return Err(Error::invalid("hosts", fix));
    }
    entries.into_iter().map(host_in).collect()
}

/// Many words are top-level domains too, so a stray one must never be taken for a host.
fn host_in(entry: &str) -> Result<String> {
    let refusal = |fix: &str| Error::invalid("hosts", format_args!("“{entry}”: {fix}"));
    if entry.contains(char::is_whitespace) {
        let fix = "put one host on each line, and any words under Reason";
        return Err(refusal(fix));
    }
    let host = check_host("hosts", entry.strip_prefix('.').unwrap_or(entry));
    let host = host.map_err(|error| refusal(&error.message))?;
    if !entry.trim_end_matches('.').contains(['.', '[']) {
        let fix = format!("this is not a whole host; to block all that ends in it, write .{entry}");
        return Err(refusal(&fix));
    }
    Ok(host)
}
