//! Between gRPC's messages and the API's own types.

use hopwire_core::link::Time;

use super::proto;
use crate::api::LinkView;
use crate::api::fields::NewLink;
use crate::json;
use crate::problem::Problem;

pub(super) fn new_link(link: proto::NewLink) -> Result<NewLink<'static>, Problem> {
    let time = |field, text: Option<String>| {
        let time = text.map(|text| {
            text.parse::<Time>()
                .map_err(|cause| Problem::bad_field(field, cause))
        });
        time.transpose().map(Some)
    };
    // Parsed as a field, so that an error names the rule as it does over HTTP.
    let rules = link.rules_json.map(|rules| {
        let fields = format!(r#"{{"url":"","rules":{rules}}}"#);
        NewLink::parse(fields.as_bytes()).map(|fields| fields.rules)
    });
    Ok(NewLink {
        url: link.url.into(),
        code: link.code,
        domain: link.domain,
        pool: link.pool,
        reuse: link.reuse,
        title: Some(link.title),
        tags: Some(Some(link.tags)),
        starts_at: time("starts_at", link.starts_at)?,
        expires_at: time("expires_at", link.expires_at)?,
        enabled: Some(link.enabled),
        max_clicks: Some(link.max_clicks),
        password: Some(link.password),
        redirect_status: Some(
            link.redirect_status
                .map(|status| status.try_into().unwrap_or(0)),
        ),
        forward_query: Some(Some(link.forward_query)),
        forward_path: Some(Some(link.forward_path)),
        rules: rules.transpose()?.flatten(),
    })
}

impl From<LinkView<'_>> for proto::Link {
    fn from(link: LinkView<'_>) -> Self {
        Self {
            url: link.url.into(),
            code: link.code.into(),
            domain: link.domain.to_string(),
            title: link.title.map(String::from),
            tags: link.tags.into(),
            starts_at: link.starts_at.map(|time| time.to_string()),
            expires_at: link.expires_at.map(|time| time.to_string()),
            enabled: link.enabled,
            max_clicks: link.max_clicks,
            has_password: link.has_password,
            redirect_status: link.redirect_status.into(),
            forward_query: link.forward_query,
            forward_path: link.forward_path,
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
