//! A change to a link, and the record of it.

use hopwire_core::link::{Details, Rule};
use hopwire_core::{Link, Target};
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use crate::problem::Problem;

/// Fields to change. The inner `None` clears one.
#[derive(Clone, Default)]
pub struct Edit {
    pub target: Option<Target>,
    pub title: Option<Option<String>>,
    pub tags: Option<Vec<String>>,
    pub starts_at: Option<Option<Timestamp>>,
    pub expires_at: Option<Option<Timestamp>>,
    pub disabled: Option<bool>,
    pub max_clicks: Option<Option<u64>>,
    pub password_hash: Option<Option<String>>,
    pub redirect_status: Option<Option<u16>>,
    pub forward_query: Option<bool>,
    pub forward_path: Option<bool>,
    pub rules: Option<Vec<Rule>>,
    pub delete: bool,
    /// The revision that its author saw. On top of any other, the edit is refused.
    pub based_on: Option<u32>,
}

impl Edit {
    pub fn deletion() -> Self {
        Self {
            delete: true,
            ..Self::default()
        }
    }

    /// A new link's details are an edit of none.
    pub fn applied_to_details(self, old: Details, target: &Target) -> Result<Details, Problem> {
        let earlier = Vec::from_iter(self.rules.iter().flat_map(|_| old.variants().cloned()));
        let mut details = Details {
            title: self.title.unwrap_or(old.title),
            tags: self.tags.unwrap_or(old.tags),
            starts_at: self.starts_at.unwrap_or(old.starts_at),
            expires_at: self.expires_at.unwrap_or(old.expires_at),
            disabled: self.disabled.unwrap_or(old.disabled),
            max_clicks: self.max_clicks.unwrap_or(old.max_clicks),
            password_hash: self.password_hash.unwrap_or(old.password_hash),
            redirect_status: self.redirect_status.unwrap_or(old.redirect_status),
            forward_query: self.forward_query.unwrap_or(old.forward_query),
            forward_path: self.forward_path.unwrap_or(old.forward_path),
            rules: self.rules.unwrap_or(old.rules),
            ..old
        };
        if !details.rules.is_empty() {
            details.identify_variants(&earlier)?;
        }
        Ok(details.checked(target)?)
    }

    /// The link as this edit leaves it, at the same revision.
    pub(super) fn applied_to(&self, link: &Link) -> Result<Link, Problem> {
        if self.based_on.is_some_and(|seen| seen != link.revision) {
            return Err(Problem::conflict(
                "someone else has changed this link meanwhile",
            ));
        }
        // No check may keep a link from being deleted.
        if self.delete {
            return Ok(Link {
                is_deleted: true,
                ..link.clone()
            });
        }
        let (target, link) = (
            self.target.clone().unwrap_or_else(|| link.target.clone()),
            link.clone(),
        );
        let details = self.clone().applied_to_details(link.details, &target)?;
        Ok(Link {
            target,
            details,
            ..link
        })
    }
}

/// JSON with the `from` and `to` of each field that differs, named as in the API.
pub(super) fn differences(old: &Link, new: &Link) -> String {
    let [old, new] = [old, new].map(|link| {
        let mut fields = json!(link.details);
        fields["url"] = link.target.as_str().into();
        fields["deleted"] = link.is_deleted.into();
        fields
    });
    let mut changes = Map::new();
    for field in [&old, &new]
        .into_iter()
        .filter_map(Value::as_object)
        .flat_map(Map::keys)
    {
        let (from, to) = (&old[field], &new[field]);
        let (name, change) = match field.as_str() {
            _ if from == to => continue,
            "disabled" => (
                "enabled",
                json!({"from": from.is_null(), "to": to.is_null()}),
            ),
            "password_hash" => (
                "password",
                json!({"from": !from.is_null(), "to": !to.is_null()}),
            ),
            name => (name, json!({"from": from, "to": to})),
        };
        changes.insert(name.into(), change);
    }
    Value::from(changes).to_string()
}
