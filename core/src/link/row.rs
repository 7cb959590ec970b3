//! A link as it travels between installations.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::values::is_unset;
use super::{Details, FieldMut, FieldRef, Rule};

macro_rules! row {
    ($($(#[$attribute:meta])* $name:ident: $type:ty [$($shown:tt)*];)*) => {
        /// Everything about a link. Only `url` is needed, and what is not set is left out.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
        #[serde(default, deny_unknown_fields)]
        #[schema(as = LinkRow)]
        pub struct Row {
            /// Any code that a visitor can reach, such as `r&d`. Without one, the row itself decides the code.
            #[serde(skip_serializing_if = "is_unset")]
            pub code: Option<String>,
            /// Left out for the default domain.
            #[serde(skip_serializing_if = "is_unset")]
            pub domain: Option<String>,
            /// For other programs. An import passes over it.
            #[serde(skip_serializing_if = "is_unset")]
            pub short_url: Option<String>,
            pub url: String,
            $($(#[$attribute])* #[serde(skip_serializing_if = "is_unset")] pub $name: $type,)*
            #[serde(skip_serializing_if = "is_unset")]
            pub created_at: Option<Timestamp>,
            /// The total so far.
            #[serde(skip_serializing_if = "is_unset")]
            pub clicks: Option<u64>,
            /// An owner that does not exist is made, without a key.
            #[serde(skip_serializing_if = "is_unset")]
            pub owner: Option<String>,
            #[serde(skip_serializing_if = "is_unset")]
            pub enabled: Option<bool>,
            /// A host that it could lead to is blocked. Elsewhere it may not be, so the link arrives disabled.
            #[serde(skip_serializing_if = "is_unset")]
            pub blocked: bool,
            /// How much of `max_clicks` is used up. By default, `clicks`.
            #[serde(skip_serializing_if = "is_unset")]
            pub clicks_spent: Option<u64>,
            /// Argon2, as a PHC string.
            #[serde(skip_serializing_if = "is_unset")]
            pub password_hash: Option<String>,
            /// With no `password_hash`, such a link arrives disabled.
            #[serde(skip_serializing_if = "is_unset")]
            pub has_password: bool,
            /// Whether someone chose the code. Only Hopwire's exports say, and the domain of such a row is
            /// registered if need be.
            #[serde(skip_serializing_if = "is_unset")]
            pub is_alias: Option<bool>,
        }

        impl Row {
            by_name!($($name)*);

            /// Its declared fields.
            pub fn details(&self) -> Details {
                Details { $($name: self.$name.clone(),)* ..Details::default() }
            }
        }

        impl From<Details> for Row {
            fn from(details: Details) -> Self {
                let (enabled, password_hash) = (Some(!details.disabled), details.password_hash);
                Self { $($name: details.$name,)* enabled, password_hash, ..Self::default() }
            }
        }
    };
}
with_fields!(row);

impl Row {
    /// Roughly the memory that it holds.
    pub fn weight(&self) -> usize {
        size_of::<Self>()
            + self.url.len()
            + self
                .fields()
                .map(|(_, value)| value.weight())
                .sum::<usize>()
    }

    pub fn is_open(&self) -> bool {
        self.enabled != Some(false) && !self.blocked && !self.lacks_password()
    }

    /// Whether the link had a password that cannot be brought along.
    pub fn lacks_password(&self) -> bool {
        self.has_password && self.password_hash.is_none()
    }
}
