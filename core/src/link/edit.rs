//! A change to a link, and the record of it.

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::{Details, FieldRef, Link, Rule, Target};
use crate::{ErrorKind, Result};

macro_rules! edit {
    ($($(#[$attribute:meta])* $name:ident: $type:ty [$($shown:tt)*];)*) => {
        /// The fields to change, each with its new value.
        #[derive(Clone, Default)]
        pub struct Edit {
            pub target: Option<Target>,
            pub disabled: Option<bool>,
            pub password_hash: Option<Option<String>>,
            $(pub $name: Option<$type>,)*
            /// Beside those that it has.
            pub added_tags: Vec<String>,
            pub delete: bool,
            pub seen: Seen,
        }

        impl Edit {
            #[inline]
            fn set_fields(self, details: &mut Details) {
                $(if let Some(value) = self.$name { details.$name = value; })*
                details.disabled = self.disabled.unwrap_or(details.disabled);
                if let Some(hash) = self.password_hash {
                    details.password_hash = hash;
                }
                for tag in self.added_tags {
                    details.tags.extend((!details.tags.contains(&tag)).then_some(tag));
                }
            }

            /// Roughly the memory that it holds beside itself.
            pub fn weight(&self) -> usize {
                let target = self.target.as_ref().map_or(0, |target| target.as_str().len());
                target $(+ self.$name.as_ref().map_or(0, |value| FieldRef::from(value).weight()))*
            }
        }
    };
}
with_fields!(edit);

/// What the author of an edit saw. If the link is no longer so, the edit is refused.
#[derive(Clone, Copy, Default)]
pub struct Seen {
    pub revision: Option<u32>,
    /// The link had been made by then. A later one has only taken its code.
    pub made_by: Option<Timestamp>,
}

impl Edit {
    pub fn deletion() -> Self {
        Self {
            delete: true,
            ..Self::default()
        }
    }

    /// A new link's details are an edit of none.
    pub fn applied_to_details(self, mut details: Details, target: &Target) -> Result<Details> {
        let earlier = Vec::from_iter(self.rules.iter().flat_map(|_| details.variants().cloned()));
        self.set_fields(&mut details);
        if !details.rules.is_empty() {
            details.identify_variants(&earlier)?;
        }
        details.checked(target)
    }

    /// The link as this edit leaves it, at the same revision.
    pub fn applied_to(&self, link: &Link) -> Result<Link> {
        if self.seen.made_by.is_some_and(|time| link.created_at > time) {
            return Err(ErrorKind::Conflict
                .because("the link that you chose was deleted, and a new one has its code"));
        }
        if self.seen.revision.is_some_and(|seen| seen != link.revision) {
            return Err(ErrorKind::Stale.because("someone else has changed this link meanwhile"));
        }
        let link = link.clone();
        // No check may keep a link from being deleted.
        if self.delete {
            return Ok(Link {
                is_deleted: true,
                ..link
            });
        }
        let target = self.target.clone().unwrap_or(link.target);
        let details = self.clone().applied_to_details(link.details, &target)?;
        Ok(Link {
            target,
            details,
            ..link
        })
    }
}

/// JSON with the `from` and `to` of each field that differs, named as in the API.
pub(crate) fn differences(old: &Link, new: &Link) -> String {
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
