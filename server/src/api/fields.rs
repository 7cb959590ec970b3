//! The fields that a create and an edit share, and their checks.

use std::borrow::Cow;

use hopwire_core::Code;
use hopwire_core::link::{Details, MOST_RULES, Rule, Time};
use serde::Deserialize;
use utoipa::ToSchema;

use crate::json::{self, Bounded, present};
use crate::node::Node;
use crate::passwords;
use crate::problem::Problem;
use crate::registry::{Caller, Role};
use crate::write::{Draft, Edit, Idempotency};

/// Several times what the largest link needs. It bounds what parsing one can allocate.
const MOST_LINK_BYTES: usize = 1 << 20;

/// Declares a struct with its own fields and then the shared ones. Serde cannot flatten one struct
/// into another and still refuse unknown fields.
macro_rules! with_link_fields {
    ($(#[$attribute:meta])* pub struct $name:ident $(<$life:lifetime>)? { $($own:tt)* }) => {
        $(#[$attribute])*
        #[derive(Default, Deserialize, ToSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name $(<$life>)? {
            $($own)*
            #[serde(default, deserialize_with = "present")]
            #[schema(value_type = Option<String>)]
            pub title: Option<Option<String>>,
            #[serde(default, deserialize_with = "present")]
            #[schema(value_type = Option<Vec<String>>)]
            pub tags: Option<Option<Vec<String>>>,
            /// Until then the link answers 404.
            #[serde(default, deserialize_with = "present")]
            #[schema(value_type = Option<String>, format = DateTime)]
            pub starts_at: Option<Option<Time>>,
            /// From then on the link answers 410.
            #[serde(default, deserialize_with = "present")]
            #[schema(value_type = Option<String>, format = DateTime)]
            pub expires_at: Option<Option<Time>>,
            /// A link that is not enabled answers 410.
            #[serde(default, deserialize_with = "present")]
            #[schema(value_type = Option<bool>)]
            pub enabled: Option<Option<bool>>,
            /// After so many redirects the link answers 410.
            #[serde(default, deserialize_with = "present")]
            #[schema(value_type = Option<u64>, minimum = 1)]
            pub max_clicks: Option<Option<u64>>,
            /// Visitors must type it. It is never returned.
            #[serde(default, deserialize_with = "present")]
            #[schema(value_type = Option<String>)]
            pub password: Option<Option<String>>,
            /// 301, 302, 307 or 308.
            #[serde(default, deserialize_with = "present")]
            #[schema(value_type = Option<u16>)]
            pub redirect_status: Option<Option<u16>>,
            /// Whether a visit's query is added to the target's.
            #[serde(default, deserialize_with = "present")]
            #[schema(value_type = Option<bool>)]
            pub forward_query: Option<Option<bool>>,
            /// Whether `/code/more` leads to the target's path and then `/more`.
            #[serde(default, deserialize_with = "present")]
            #[schema(value_type = Option<bool>)]
            pub forward_path: Option<Option<bool>>,
            /// The first that matches picks the target; if none does, it is `url`.
            #[serde(default, deserialize_with = "present")]
            #[schema(value_type = Option<Vec<Rule>>)]
            pub rules: Option<Option<Bounded<Rule, MOST_RULES>>>,
        }

        impl $(<$life>)? $name $(<$life>)? {
            pub fn parse(json: &$($life)? [u8]) -> Result<Self, Problem> {
                if json.len() > MOST_LINK_BYTES {
                    return Err(Problem::bad_request(format!("one link's JSON takes at most {MOST_LINK_BYTES} bytes")));
                }
                json::parse_object(json)
            }

            /// Takes the shared fields out. The password stays, since hashing it takes a wait.
            fn take_shared(&mut self, node: &Node) -> Result<Edit, Problem> {
                let time = |change: Option<Option<Time>>| change.map(|time| time.map(|time| time.0));
                let mut edit = Edit {
                    title: self.title.take(),
                    tags: self.tags.take().map(Option::unwrap_or_default),
                    starts_at: time(self.starts_at),
                    expires_at: time(self.expires_at),
                    disabled: self.enabled.map(|enabled| enabled == Some(false)),
                    max_clicks: self.max_clicks,
                    redirect_status: self.redirect_status,
                    forward_query: self.forward_query.map(Option::unwrap_or_default),
                    forward_path: self.forward_path.map(Option::unwrap_or_default),
                    rules: self.rules.take().map(|rules| rules.map(|rules| rules.0).unwrap_or_default()),
                    ..Edit::default()
                };
                if let Some(rules) = &mut edit.rules {
                    Rule::check_all(rules, |url| node.registry.check_target(url))
                        .map_err(|error| Problem::bad_request(error.to_string()))?;
                }
                Ok(edit)
            }
        }
    };
}

with_link_fields! {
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
}

with_link_fields! {
    /// Fields that are left out stay as they are, and `null` clears one.
    pub struct LinkChanges {
        #[serde(default, deserialize_with = "present")]
        #[schema(nullable = false)]
        pub url: Option<String>,
    }
}

impl NewLink<'_> {
    pub fn has_password(&self) -> bool {
        matches!(self.password, Some(Some(_)))
    }

    pub async fn check(
        mut self,
        node: &Node,
        by: Caller,
        idempotency: Option<Idempotency>,
    ) -> Result<Draft, Problem> {
        let target = node.registry.target_in("url", &self.url)?;
        let alias = self
            .code
            .as_deref()
            .map(Code::parse)
            .transpose()
            .map_err(|error| Problem::bad_field("code", error))?;
        if alias.as_ref().is_some_and(Code::is_site_file) && by.role != Role::Admin {
            return Err(Problem::forbidden(
                "code: browsers and crawlers take this name for the whole domain's, so only an admin may use it",
            ));
        }
        let mut details =
            (self.take_shared(node)?).applied_to_details(Details::default(), &target)?;
        let password = self.password.take().flatten();
        let names_more = alias.is_some() || self.domain.is_some() || self.pool.is_some();
        if by.is_anonymous()
            && (names_more || !details.is_empty() || password.is_some() || idempotency.is_some())
        {
            return Err(Problem::forbidden(
                "without a key, a link takes only a `url`",
            ));
        }
        if let Some(password) = password {
            details.password_hash = Some(passwords::hash(&node.tasks, password).await?);
            details = details.checked(&target)?;
        }
        Ok(Draft {
            by,
            domain: node.domain_named(self.domain.as_deref()).await?,
            pool: node.pools.get(self.pool.as_deref())?,
            may_reuse: self.reuse != Some(false),
            alias,
            target,
            details,
            idempotency,
            past: None,
        })
    }
}

impl LinkChanges {
    pub async fn check(mut self, node: &Node) -> Result<Edit, Problem> {
        let target = self
            .url
            .as_deref()
            .map(|url| node.registry.target_in("url", url))
            .transpose()?;
        let shared = self.take_shared(node)?;
        let password_hash = match self.password {
            Some(Some(password)) => Some(Some(passwords::hash(&node.tasks, password).await?)),
            unchanged_or_cleared => unchanged_or_cleared,
        };
        Ok(Edit {
            target,
            password_hash,
            ..shared
        })
    }
}
