//! Managing domains.

use std::sync::Arc;

use axum::body::Bytes;
use hopwire_core::Domain;
use hopwire_core::feed::Table;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::extract::{Segment, check_host};
use super::{Answer, State};
use crate::http::Reply;
use crate::json::{self, present};
use crate::node::Node;
use crate::problem::Problem;
use crate::registry::{self, Fallbacks, Site};
use crate::store::{Listing, Store};

#[derive(Serialize, ToSchema)]
#[schema(as = Domain)]
pub struct DomainView {
    #[schema(value_type = String)]
    pub host: Arc<str>,
    /// Whether it is the host of the base URL, which also answers for any host not registered.
    pub default: bool,
    #[serde(flatten)]
    pub fallbacks: Fallbacks,
}

impl From<&Site> for DomainView {
    fn from(site: &Site) -> Self {
        Self {
            host: site.host.clone(),
            default: site.domain == Domain::DEFAULT,
            fallbacks: site.fallbacks.clone(),
        }
    }
}

/// Fields that are left out stay as they are, and `null` clears one.
#[derive(Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DomainFields {
    /// Needed to register a domain, and cannot be changed.
    #[schema(example = "go.example.com")]
    pub host: Option<String>,
    /// Where the bare host leads.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<String>)]
    pub home_url: Option<Option<String>>,
    /// Where a browser goes in place of a 404.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<String>)]
    pub not_found_url: Option<Option<String>>,
    /// Where a browser goes in place of a 410.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<String>)]
    pub expired_url: Option<Option<String>>,
}

impl DomainFields {
    fn checked_urls(self, node: &Node, host: &str) -> Result<[Option<Option<String>>; 3], Problem> {
        let mut urls = [self.home_url, self.not_found_url, self.expired_url];
        for (field, url) in ["home_url", "not_found_url", "expired_url"]
            .into_iter()
            .zip(&mut urls)
        {
            if let Some(Some(url)) = url {
                // The host may not be registered yet.
                *url = node
                    .registry
                    .check_target_beside(url, Some(host))
                    .map_err(|cause| Problem::bad_field(field, cause))?
                    .as_str()
                    .into();
            }
        }
        Ok(urls)
    }
}

pub fn all(node: &Node) -> Vec<DomainView> {
    node.registry
        .now()
        .domains
        .all()
        .map(DomainView::from)
        .collect()
}

pub async fn add(node: &Node, fields: DomainFields) -> Result<DomainView, Problem> {
    let host = check_host("host", fields.host.as_deref().unwrap_or_default())?;
    let [home_url, not_found_url, expired_url] =
        fields.checked_urls(node, &host)?.map(Option::flatten);
    let taken = || Problem::conflict(format!("host: {host} is registered already"));
    if node.registry.now().domains.find(&host).is_some() {
        return Err(taken());
    }
    let number = 1 + node.store.reserve("domains", 1).await?.start;
    let domain = Domain::numbered(number).ok_or_else(|| {
        Problem::conflict("32,767 domains have been registered, which is the most")
    })?;
    let site = Site {
        domain,
        host: host.as_str().into(),
        fallbacks: Fallbacks {
            home_url,
            not_found_url,
            expired_url,
        },
        is_removed: false,
    };
    registry::change(node, Table::Domains, Store::add_domain(&site))
        .await?
        .then(|| (&site).into())
        .ok_or_else(taken)
}

fn urls_of(site: &Site) -> [&Option<String>; 3] {
    let urls = &site.fallbacks;
    [&urls.home_url, &urls.not_found_url, &urls.expired_url]
}

/// The registered domain that is just as `add` would make it.
pub async fn find_same(node: &Node, fields: DomainFields) -> Result<Option<DomainView>, Problem> {
    let host = check_host("host", fields.host.as_deref().unwrap_or_default())?;
    let urls = fields.checked_urls(node, &host)?.map(Option::flatten);
    node.feed.catch_up().await?;
    let domains = &node.registry.now().domains;
    let site = domains.find(&host);
    Ok(site
        .filter(|site| urls_of(site) == urls.each_ref())
        .map(DomainView::from))
}

/// `seen` has the three URLs as their editor saw them, each empty if it was not set. Changing one
/// that someone else has changed since is a conflict.
pub async fn edit(
    node: &Node,
    host: &str,
    fields: DomainFields,
    seen: Option<[&str; 3]>,
) -> Result<DomainView, Problem> {
    if fields.host.is_some() {
        return Err(Problem::bad_field(
            "host",
            "cannot be changed; register another domain",
        ));
    }
    let site = find(node, host).await?;
    let urls = fields.checked_urls(node, &site.host)?;
    let mut steps = seen.map_or_else(Vec::new, |seen| {
        Store::expect_fallbacks(site.domain, &urls, seen)
    });
    steps.extend(Store::edit_domain(site.domain, &urls));
    let is_saved = registry::change(node, Table::Domains, steps).await?;
    let site = find(node, host).await?;
    if is_saved {
        return Ok((&site).into());
    }
    let clash = |((url, asked), seen): ((&Option<String>, &Option<_>), &str)| {
        let is_clash = asked.as_ref()? != url && url.as_deref().unwrap_or_default() != seen;
        is_clash.then(|| url.clone().unwrap_or_else(|| "nothing".into()))
    };
    let now = urls_of(&site)
        .into_iter()
        .zip(&urls)
        .zip(seen.unwrap_or_default());
    let now = Vec::from_iter(now.filter_map(clash));
    Err(Problem::conflict(format!(
        "someone else has changed the same fall-back meanwhile, to {}",
        now.join(" and ")
    )))
}

pub async fn check_removable(node: &Node, host: &str) -> Result<Domain, Problem> {
    let domain = find(node, host).await?.domain;
    if domain == Domain::DEFAULT {
        return Err(Problem::conflict(
            "this is the host of --base-url, which cannot be removed",
        ));
    }
    let listing = Listing {
        domain: Some(domain),
        ..Listing::default()
    };
    let time = node.settings().search_time;
    let count = match node.store.count_links(listing, time).await? {
        (0, _) => return Ok(domain),
        (count, true) => count.to_string(),
        (count, false) => format!("at least {count}"),
    };
    Err(Problem::conflict(format!(
        "this domain still has links ({count}); delete them first"
    )))
}

pub async fn remove(node: &Node, host: &str) -> Result<(), Problem> {
    let domain = check_removable(node, host).await?;
    let is_removed = registry::change(node, Table::Domains, Store::remove_domain(domain)).await?;
    is_removed
        .then_some(())
        .ok_or_else(|| Problem::conflict("this domain still has links; delete them first"))
}

async fn find(node: &Node, host: &str) -> Result<Site, Problem> {
    node.catch_up().await?;
    node.registry
        .now()
        .domains
        .find(host)
        .cloned()
        .ok_or_else(|| Problem::not_found("this domain is not registered"))
}

#[derive(Serialize, ToSchema)]
struct DomainList {
    domains: Vec<DomainView>,
}

/// List the domains
#[utoipa::path(get, path = "/api/v1/domains", tag = "domains", responses((status = 200, description = "The domains, the default one first", body = DomainList)))]
pub(super) async fn list_domains(node: State) -> Answer {
    node.catch_up().await?;
    Ok(Reply::ok(&DomainList {
        domains: all(&node),
    }))
}

/// Register a domain
#[utoipa::path(post, path = "/api/v1/domains", tag = "domains", request_body = DomainFields, responses((status = 201, description = "The domain", body = DomainView)))]
pub(super) async fn create_domain(node: State, body: Bytes) -> Answer {
    Ok(Reply::json(
        StatusCode::CREATED,
        &add(&node, json::parse_object(&body)?).await?,
    ))
}

/// Change a domain's fall-backs
#[utoipa::path(
    patch, path = "/api/v1/domains/{host}", tag = "domains", params(("host" = String, Path)), request_body = DomainFields,
    responses((status = 200, description = "The domain as it now is", body = DomainView)),
)]
pub(super) async fn edit_domain(node: State, Segment(host): Segment, body: Bytes) -> Answer {
    Ok(Reply::ok(
        &edit(&node, &host, json::parse_object(&body)?, None).await?,
    ))
}

/// Remove a domain that has no links
#[utoipa::path(delete, path = "/api/v1/domains/{host}", tag = "domains", params(("host" = String, Path)), responses((status = 204, description = "It is removed")))]
pub(super) async fn remove_domain(
    node: State,
    Segment(host): Segment,
) -> Result<StatusCode, Problem> {
    remove(&node, &host).await.map(|()| StatusCode::NO_CONTENT)
}
