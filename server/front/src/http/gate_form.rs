//! The form that stands before a link with a password or a click limit.

use hopwire_base::random;
use hopwire_core::link::MOST_PASSWORD_BYTES;
use hopwire_service::visits::GateForm;
use url::{Url, form_urlencoded};

use super::Head;

/// For the page that a visit gets.
pub fn blank(head: &Head<'_>) -> GateForm {
    GateForm {
        is_ours: true,
        password: String::new(),
        token: Some(u64::from_le_bytes(random())),
        referrer: Some(site_of(&String::from_utf8_lossy(head.referrer))),
    }
}

/// A script's post may have none of the fields.
pub fn parse(body: &[u8]) -> GateForm {
    let mut form = GateForm {
        is_ours: !body.is_empty(),
        ..GateForm::default()
    };
    for (name, value) in form_urlencoded::parse(body) {
        match &*name {
            "password" if value.len() <= MOST_PASSWORD_BYTES => form.password = value.into(),
            "password" => {}
            "token" => form.token = value.parse().ok(),
            "referrer" => form.referrer = Some(site_of(&value)),
            _ => form.is_ours = false,
        }
    }
    form
}

pub(super) fn hidden_fields(form: &GateForm) -> String {
    let field = |name, value: String| {
        let Ok(value) = askama::filters::escape(value, askama::filters::Html);
        format!(r#"<input type="hidden" name="{name}" value="{value}">"#)
    };
    let token = form.token.map(|token| field("token", token.to_string()));
    let referrer = form.referrer.clone().map(|site| field("referrer", site));
    token.into_iter().chain(referrer).collect()
}

/// A URL's scheme and host, which is all that statistics keep. Empty if it has none.
fn site_of(url: &str) -> String {
    let site = |url: Url| Some(format!("{}://{}/", url.scheme(), url.host_str()?));
    Url::parse(url).ok().and_then(site).unwrap_or_default()
}
