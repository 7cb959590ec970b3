//! A link as the API and Kafka show it.

use std::sync::Arc;

use hopwire_core::Link;
use hopwire_core::link::Rule;
use hopwire_core::steering::USUAL_STATUS;
use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::Right;
use crate::node::Node;
use crate::problem::Problem;
use crate::registry::{Caller, Tables};
use crate::write::{Outcome, Written};

/// Fields from `max_clicks` on are left out while they are not set.
#[derive(Serialize, ToSchema)]
#[schema(as = Link)]
pub struct LinkView<'a> {
    pub code: &'a str,
    #[schema(value_type = String)]
    pub domain: Arc<str>,
    pub short_url: String,
    /// The target, as visitors get it in `Location`.
    pub url: &'a str,
    pub title: Option<&'a str>,
    pub tags: &'a [String],
    pub enabled: bool,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub starts_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = String)]
    pub owner: Arc<str>,
    pub redirect_status: u16,
    /// By people, ever. Left out while the statistics cannot be read, from Kafka's events, and where a
    /// key that only creates is given a link made before.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub clicks: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_clicks: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clicks_left: Option<u64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_password: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub forward_query: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub forward_path: bool,
    #[serde(skip_serializing_if = "<[Rule]>::is_empty")]
    pub rules: &'a [Rule],
    /// It answers 410, because a host that it could lead to is blocked.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub blocked: bool,
}

impl<'a> LinkView<'a> {
    /// Without the figures that have to be read.
    pub fn new(link: &'a Link, tables: &Tables) -> Self {
        let details = &link.details;
        Self {
            code: link.code.as_str(),
            domain: tables.domains.host_of(link.id.domain()),
            short_url: tables.domains.short_url(link),
            url: link.target.as_str(),
            title: details.title.as_deref(),
            tags: &details.tags,
            enabled: !details.disabled,
            starts_at: details.starts_at,
            expires_at: details.expires_at,
            created_at: link.created_at,
            owner: tables.keys.owner_name(link.owner),
            redirect_status: details.redirect_status.unwrap_or(USUAL_STATUS),
            clicks: None,
            max_clicks: details.max_clicks,
            clicks_left: None,
            has_password: details.password_hash.is_some(),
            forward_query: details.forward_query,
            forward_path: details.forward_path,
            rules: &details.rules,
            blocked: link
                .targets()
                .any(|target| tables.blocked.covers(target.as_bytes())),
        }
    }

    pub fn with_clicks(self, clicks: Option<u64>) -> Self {
        Self { clicks, ..self }
    }

    /// With their clicks. A figure that cannot be read is left out, and the links still show.
    pub async fn counted(node: &Node, links: Vec<&'a Link>) -> Vec<Self> {
        let totals = node.clicks.reports.totals(links.iter().copied()).await;
        let limited = Vec::from_iter(
            links
                .iter()
                .filter(|link| link.details.max_clicks.is_some())
                .map(|link| link.subject()),
        );
        let base = **node;
        let spent = if limited.is_empty() {
            None
        } else {
            node.tasks
                .run(async move { Ok(base.store.spent_clicks(&limited).await?) })
                .await
                .ok()
        };
        let tables = node.registry.now();
        let view = |(link, clicks): (&'a Link, _)| {
            let spent = spent
                .as_ref()
                .map(|spent| spent.get(&link.subject()).copied().unwrap_or(0));
            let clicks_left = link
                .details
                .max_clicks
                .zip(spent)
                .map(|(limit, spent)| limit.saturating_sub(spent));
            Self {
                clicks,
                clicks_left,
                ..Self::new(link, &tables)
            }
        };
        links.into_iter().zip(totals).map(view).collect()
    }

    pub async fn one(node: &Node, link: &'a Link) -> Self {
        Self::counted(node, vec![link]).await.remove(0)
    }

    /// The results of writes. Nothing is read for a link that is new, or for a caller who may not
    /// read links.
    pub async fn written(
        node: &Node,
        caller: Caller,
        written: impl Iterator<Item = &'a Written> + Clone,
    ) -> Vec<Self> {
        let may_read = Right::Read.allows(&caller);
        let older = written
            .clone()
            .filter(|written| may_read && !written.is_new)
            .map(|written| &*written.link);
        let (mut older, tables) = (
            Self::counted(node, older.collect()).await.into_iter(),
            node.registry.now(),
        );
        let view = |Written { link, is_new }: &'a Written| match is_new {
            true => Some(Self {
                clicks: Some(0),
                clicks_left: link.details.max_clicks,
                ..Self::new(link, &tables)
            }),
            false if may_read => older.next(),
            false => Some(Self::new(link, &tables)),
        };
        written.filter_map(view).collect()
    }

    /// For each outcome in turn, its link and whether that is new, or its problem.
    pub async fn of_outcomes(
        node: &Node,
        caller: Caller,
        outcomes: &'a [Outcome],
    ) -> impl Iterator<Item = Result<(Self, bool), Problem>> + use<'a> {
        let mut views = Self::written(node, caller, outcomes.iter().flatten())
            .await
            .into_iter();
        outcomes.iter().filter_map(move |outcome| match outcome {
            Ok(written) => Some(Ok((views.next()?, written.is_new))),
            Err(problem) => Some(Err(problem.clone())),
        })
    }
}
