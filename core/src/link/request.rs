//! What a user asks for: a new link, or changes to one.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer};
use utoipa::ToSchema;

use super::values::FieldType;
use super::{Details, Edit, Rule, Seen, present};
use crate::Result;
use crate::registry::Tables;

fn given<'de, D: Deserializer<'de>, T: FieldType>(field: D) -> Result<Option<T>, D::Error> {
    T::read(field).map(Some)
}

/// Serde cannot flatten one struct into another and still refuse unknown fields.
macro_rules! request {
    (
        $(#[$doc:meta])* pub struct $request:ident $(<$life:lifetime>)? { $($own:tt)* }
        $($(#[$attribute:meta])* $name:ident: $type:ty [$($shown:tt)*];)*
    ) => {
        $(#[$doc])*
        #[derive(Clone, Default, Deserialize, ToSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $request $(<$life>)? {
            $($own)*
            /// A link that is not enabled answers 410.
            #[serde(default, deserialize_with = "present")]
            pub enabled: Option<Option<bool>>,
            /// Visitors must type it. It is never returned.
            #[serde(default, deserialize_with = "present")]
            pub password: Option<Option<String>>,
            $(
                $(#[$attribute])*
                #[serde(default, deserialize_with = "given")]
                pub $name: Option<$type>,
            )*
        }

        impl $(<$life>)? $request $(<$life>)? {
            /// Asks for those of these values whose field `is_wanted`.
            pub fn with(self, details: Details, is_wanted: impl Fn(&str) -> bool) -> Self {
                Self { $($name: is_wanted(stringify!($name)).then_some(details.$name),)* ..self }
            }

            /// Takes the shared fields out, and checks the rules. The password stays, since hashing
            /// it takes a wait.
            #[inline]
            pub fn take_edit(&mut self, tables: &Tables) -> Result<Edit> {
                if let Some(rules) = &mut self.rules {
                    Rule::check_all(rules, |url| tables.check_url(url))?;
                }
                let disabled = self.enabled.map(|enabled| enabled == Some(false));
                Ok(Edit { disabled, $($name: self.$name.take(),)* ..Edit::default() })
            }
        }
    };
}

macro_rules! requests {
    ($($fields:tt)*) => {
        request! {
            pub struct NewLink<'a> {
                /// The target. Without a scheme, `https://` is assumed.
                #[serde(borrow)]
                #[schema(value_type = String, example = "https://example.com/pricing")]
                pub url: Cow<'a, str>,
                /// An alias: 1 to 128 letters, digits, emoji and `- _ . ~ +`. Without one, a code is generated.
                pub code: Option<String>,
                /// A registered domain, if not the default one.
                pub domain: Option<String>,
                /// The pool to draw the code from.
                pub pool: Option<String>,
                /// `false` makes a new link even if the same URL was shortened recently.
                pub reuse: Option<bool>,
            }
            $($fields)*
        }

        request! {
            /// Fields that are left out stay as they are, and `null` clears one.
            pub struct LinkChanges {
                #[serde(default, deserialize_with = "present")]
                #[schema(nullable = false)]
                pub url: Option<String>,
                #[serde(skip)]
                pub seen: Seen,
            }
            $($fields)*
        }
    };
}
with_fields!(requests);

impl NewLink<'_> {
    pub fn has_password(&self) -> bool {
        matches!(self.password, Some(Some(_)))
    }
}
