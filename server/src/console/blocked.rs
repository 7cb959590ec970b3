//! The page of blocked hosts.

use askama::Template;
use serde_json::json;

use super::form::Form;
use super::user::User;
use super::{Answer, State, assets, done, render, text};
use crate::api::blocked::{self, BlockedHosts};
use crate::api::extract::text_of;
use crate::json;
use crate::problem::Problem;

const PATH: &str = "/admin/blocked";

#[derive(Template)]
#[template(path = "blocked.html")]
struct Page<'a> {
    user: &'a User,
    form: Form,
    list: BlockedHosts,
}

pub async fn show(node: State, user: User, form: Form) -> Answer {
    let list = blocked::page(&node, text_of("cursor", &form.text("cursor"))?).await?;
    render(
        form.status(),
        &Page {
            user: &user,
            form,
            list,
        },
    )
}

pub async fn change(node: State, user: User, form: Form) -> Answer {
    if form.has("unblock") {
        blocked::remove(&node, form.get("unblock")).await?;
        return done(PATH, "The block is lifted.");
    }
    let hosts = form
        .get("hosts")
        .split(|letter: char| letter == ',' || letter.is_whitespace());
    let hosts = Vec::from_iter(hosts.filter(|host| !host.is_empty()));
    let block = json!({"hosts": hosts, "reason": form.text("reason")}).to_string();
    let problem =
        match async { blocked::add(&node, json::parse_object(block.as_bytes())?).await }.await {
            Ok(hosts) => {
                return done(
                    PATH,
                    &format!("Blocked {}.", text::count_of(hosts.len(), "host")),
                );
            }
            Err(problem) => problem,
        };
    // The API names a host by its place in the list.
    let place = problem
        .detail
        .strip_prefix("hosts[")
        .and_then(|rest| rest.split_once("]: "));
    let named = place.and_then(|(place, cause)| {
        Some(format!(
            "“{}”: {cause}",
            hosts.get(place.parse::<usize>().ok()?)?
        ))
    });
    let problem = named.map_or(problem, |cause| Problem::bad_field("hosts", cause));
    show(node, user, form.refused(problem)).await
}
