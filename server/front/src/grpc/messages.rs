//! Between gRPC's messages and the service's types.

use hopwire_base::json;
use hopwire_core::link::{NewLink, Time};
use hopwire_core::{Error, Result};
use hopwire_service::links::ShownLink;

use super::proto;
use crate::api::extract::parse_link;

pub(super) fn new_link(link: proto::NewLink) -> Result<NewLink<'static>> {
    let time = |field, text: Option<String>| {
        let time = text.map(|text| text.parse::<Time>()).transpose();
        time.map(|time| Some(time.map(|time| time.0)))
            .map_err(|cause| Error::invalid(field, cause))
    };
    // Parsed as a field, so that an error names the rule as it does over HTTP.
    let rules = link.rules_json.map(|rules| {
        let fields = format!(r#"{{"url":"","rules":{rules}}}"#);
        parse_link::<NewLink<'_>>(fields.as_bytes()).map(|fields| fields.rules)
    });
    Ok(NewLink {
        url: link.url.into(),
        code: link.code,
        domain: link.domain,
        pool: link.pool,
        reuse: link.reuse,
        title: Some(link.title),
        tags: Some(link.tags),
        starts_at: time("starts_at", link.starts_at)?,
        expires_at: time("expires_at", link.expires_at)?,
        enabled: Some(link.enabled),
        max_clicks: Some(link.max_clicks),
        password: Some(link.password),
        redirect_status: Some(
            link.redirect_status
                .map(|status| status.try_into().unwrap_or(0)),
        ),
        forward_query: Some(link.forward_query),
        forward_path: Some(link.forward_path),
        rules: rules.transpose()?.flatten(),
    })
}

impl From<ShownLink> for proto::Link {
    fn from(shown: ShownLink) -> Self {
        let link = shown.view();
        Self {
            url: link.url.into(),
            code: link.code.into(),
            domain: link.domain.to_string(),
            title: link.title.clone(),
            tags: link.tags.clone(),
            starts_at: link.starts_at.map(|time| time.to_string()),
            expires_at: link.expires_at.map(|time| time.to_string()),
            enabled: link.enabled,
            max_clicks: *link.max_clicks,
            has_password: link.has_password,
            redirect_status: link
                .redirect_status
                .unwrap_or(hopwire_core::steering::USUAL_STATUS)
                .into(),
            forward_query: *link.forward_query,
            forward_path: *link.forward_path,
            rules_json: (!link.rules.is_empty()).then(|| json::to_string(&link.rules)),
            short_url: link.short_url,
            created_at: link.created_at.to_string(),
            owner: link.owner.to_string(),
            clicks: link.clicks,
            clicks_left: link.clicks_left,
            blocked: link.blocked,
            reused: false,
        }
    }
}
