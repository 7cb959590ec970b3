//! Finding links by a filter.

use std::time::Duration;

use hopwire_core::{Action, Caller, Error, ErrorKind, Result};
use hopwire_store::{Count, Cursor, LinkState, Listing, Page, Store};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{LinkService, ShownLink};
use crate::checks::{check_host, text_of, within};

const USUAL_PAGE: usize = 50;
pub const LARGEST_PAGE: usize = 1_000;

#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// The most links on a page.
    #[param(minimum = 1, maximum = 1_000, default = 50)]
    pub limit: Option<usize>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
    /// Part of a code, URL, title or tag, in any case.
    pub q: Option<String>,
    /// Exactly this tag.
    pub tag: Option<String>,
    /// Part of the title, in any case.
    pub title: Option<String>,
    /// Only this domain. By default, all.
    pub domain: Option<String>,
    /// Only this owner. An editor always gets its own.
    pub owner: Option<String>,
    /// `expired` takes in links that have used up their clicks.
    #[param(inline)]
    pub state: Option<LinkState>,
    /// Only links that could lead to this host or a subdomain of it, by a rule too.
    pub target_host: Option<String>,
}

impl ListQuery {
    pub(super) fn has_filter(&self) -> bool {
        let texts = [
            &self.q,
            &self.tag,
            &self.title,
            &self.domain,
            &self.owner,
            &self.target_host,
        ];
        self.state.is_some()
            || texts
                .into_iter()
                .flatten()
                .any(|text| !text.trim().is_empty())
    }
}

/// Only a few are held at once, which bounds their memory. So drop it before asking for another.
pub struct LinkPage {
    pub links: Vec<ShownLink>,
    pub next_cursor: Option<String>,
    _turn: Page<'static>,
}

impl LinkService {
    /// Newest first. Large links or a long search may give a short or empty page before the last.
    pub async fn list(&self, caller: &Caller, query: &ListQuery) -> Result<LinkPage> {
        caller.authorize(Action::ListLinks)?;
        let limit = within("limit", query.limit.unwrap_or(USUAL_PAGE), 1..=LARGEST_PAGE)?;
        let listing = self.listing(caller, query, limit).await?;
        let mut page = self
            .store
            .list_links(&listing, self.settings.search_time)
            .await?;
        let mut links = Vec::from_iter(page.links.drain(..).map(|link| self.shown(link)));
        self.count_clicks(links.iter_mut().collect()).await;
        Ok(LinkPage {
            links,
            next_cursor: page.next.map(|cursor| cursor.to_string()),
            _turn: page,
        })
    }

    /// It keeps to the links that the caller can reach.
    pub(crate) async fn listing<'a>(
        &self,
        caller: &Caller,
        query: &'a ListQuery,
        limit: usize,
    ) -> Result<Listing<'a>> {
        let cursor = |text| {
            Cursor::parse(text).ok_or(Error::invalid(
                "cursor",
                "must be the next_cursor of a page",
            ))
        };
        let owner = |name| {
            self.registry
                .now()
                .keys
                .owner_named(name)
                .ok_or(Error::invalid("owner", "no key has this owner"))
        };
        let owner = text_of("owner", &query.owner)?.map(owner).transpose()?;
        if owner
            .zip(caller.confined_to())
            .is_some_and(|(asked, own)| asked != own)
        {
            let fix = "this key reaches only its own owner's links";
            return Err(ErrorKind::Forbidden.because(fix).in_field("owner"));
        }
        let target_host = text_of("target_host", &query.target_host)?;
        Ok(Listing {
            after: text_of("cursor", &query.cursor)?.map(cursor).transpose()?,
            limit,
            search: text_of("q", &query.q)?,
            tag: text_of("tag", &query.tag)?,
            title: text_of("title", &query.title)?,
            state: query.state,
            target_hosts: Vec::from_iter(
                target_host
                    .map(|host| check_host("target_host", host))
                    .transpose()?,
            ),
            owner: owner.or(caller.confined_to()),
            domain: match text_of("domain", &query.domain)? {
                None => None,
                name => Some(self.domain_named(name).await?),
            },
        })
    }
}

/// Counts links for as long as a search may take.
#[derive(Clone, Copy)]
pub(crate) struct Counter {
    pub store: &'static Store,
    pub time: Duration,
}

impl Counter {
    pub async fn count(self, listing: Listing<'_>) -> Result<Count> {
        Ok(self.store.count_links(listing, self.time).await?)
    }
}
