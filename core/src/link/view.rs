//! A link as the API and Kafka show it.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use utoipa::ToSchema;

use super::{Link, Rule};
use crate::registry::Tables;
use crate::steering::USUAL_STATUS;

macro_rules! view {
    ($($(#[$attribute:meta])* $name:ident: $type:ty [$($shown:tt)*];)*) => {
        /// Fields that are not required are left out, or `null`, while they are not set.
        #[derive(Serialize, ToSchema)]
        #[schema(as = Link)]
        pub struct LinkView<'a> {
            pub code: &'a str,
            pub domain: Arc<str>,
            pub short_url: String,
            /// The target, as visitors get it in `Location`.
            pub url: &'a str,
            $($(#[$attribute])* $($shown)* pub $name: &'a $type,)*
            pub enabled: bool,
            pub created_at: Timestamp,
            pub owner: Arc<str>,
            /// By people, ever. Left out while the statistics cannot be read, from Kafka's events, and where a
            /// key that only creates is given a link made before.
            #[serde(skip_serializing_if = "Option::is_none")]
            #[schema(nullable = false)]
            pub clicks: Option<u64>,
            #[serde(skip_serializing_if = "Option::is_none")]
            pub clicks_left: Option<u64>,
            #[serde(skip_serializing_if = "std::ops::Not::not")]
            pub has_password: bool,
            /// It answers 410, because a host that it could lead to is blocked.
            #[serde(skip_serializing_if = "std::ops::Not::not")]
            pub blocked: bool,
        }

        impl<'a> LinkView<'a> {
            /// Without the figures that have to be read.
            pub fn new(link: &'a Link, tables: &Tables) -> Self {
                Self {
                    code: link.code.as_str(),
                    domain: tables.domains.host_of(link.id.domain()),
                    short_url: tables.domains.short_url(link),
                    url: link.target.as_str(),
                    $($name: &link.details.$name,)*
                    enabled: !link.details.disabled,
                    created_at: link.created_at,
                    owner: tables.keys.owner_name(link.owner),
                    clicks: None,
                    clicks_left: None,
                    has_password: link.details.password_hash.is_some(),
                    blocked: link.targets().any(|target| tables.blocked.covers(target.as_bytes())),
                }
            }
        }
    };
}
with_fields!(view);

fn is_unset<T: Default + PartialEq>(value: &&T) -> bool {
    **value == T::default()
}

fn or_usual<S: Serializer>(status: &&Option<u16>, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_u16(status.unwrap_or(USUAL_STATUS))
}
