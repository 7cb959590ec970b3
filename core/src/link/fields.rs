//! The fields that users give a link, declared once.
//!
//! A row here is a field of the store, of creates and edits, of the API's answers and Kafka's
//! events, of history, of imports and exports, and of what the console's form sends. What is left
//! to write by hand is its check below, its control in the form, its flag, its place in gRPC, and
//! the names that other products give it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::values::{FieldMut, FieldRef, is_unset};
use super::{Rule, Target};
use crate::steering::{Steering, USUAL_STATUS};
use crate::{Error, ErrorKind, Result};

/// The largest whole number that every JSON reader keeps exact.
pub const MAX_CLICKS: u64 = (1 << 53) - 1;
pub const MOST_PASSWORD_BYTES: usize = 1_024;
pub const MOST_TITLE_CHARS: usize = 1_024;
pub const MOST_TAGS: usize = 50;
pub const MOST_TAG_CHARS: usize = 100;

/// Defines [`Details`], and `with_fields!(shape)`, which calls the macro `shape` with each field
/// that is not marked `@stored`. Those that are have another form in each shape, and are written
/// out there.
macro_rules! declare {
    ($(
        $(@stored $stored:ident: $stored_type:ty;)*
        $(#[$attribute:meta])* $name:ident: $type:ty $(, in answers $(#[$shown:meta])+)?;
    )*) => {
        /// Stored as one JSON value, and not at all when empty, so a plain link pays nothing for it.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Details {
            $(
                $(#[serde(skip_serializing_if = "is_unset")] pub $stored: $stored_type,)*
                #[serde(skip_serializing_if = "is_unset")] pub $name: $type,
            )*
            /// How often the code has been deleted and taken anew. Each time, its clicks start from none.
            #[serde(skip_serializing_if = "is_unset")]
            pub generation: u16,
            /// The clicks that it had before it was imported. They count only in its total.
            #[serde(skip_serializing_if = "is_unset")]
            pub earlier_clicks: u64,
            /// A hash of the imported row, if that had no code. By it the row finds its link again,
            /// even after an edit.
            #[serde(skip_serializing_if = "is_unset")]
            pub imported_row: Option<u64>,
            /// The highest id that a variant of this link has ever had.
            #[serde(skip)]
            pub last_variant: u16,
            /// What a newer version has stored, which an edit here must keep.
            #[serde(flatten)]
            pub other_fields: BTreeMap<String, serde_json::Value>,
        }

        impl Details {
            by_name!($($name)*);
        }

        macro_rules! with_fields {
            ($shape:ident) => {
                $shape! { $($(#[$attribute])* $name: $type [$($(#[$shown])+)?];)* }
            };
        }
    };
}

/// Methods that go through a struct's declared fields, for code that treats all of a type alike.
macro_rules! by_name {
    ($($name:ident)*) => {
        pub fn fields(&self) -> impl Iterator<Item = (&'static str, FieldRef<'_>)> {
            [$((stringify!($name), FieldRef::from(&self.$name))),*].into_iter()
        }

        pub fn fields_mut(&mut self) -> impl Iterator<Item = (&'static str, FieldMut<'_>)> {
            [$((stringify!($name), FieldMut::from(&mut self.$name))),*].into_iter()
        }
    };
}

// A new field goes last: the code of an imported row comes from a hash of the stored text.
declare! {
    title: Option<String>;
    tags: Vec<String>;
    /// Until then the link answers 404.
    starts_at: Option<Timestamp>;
    /// From then on the link answers 410.
    expires_at: Option<Timestamp>;
    @stored disabled: bool;
    /// After so many redirects the link answers 410.
    #[schema(minimum = 1)]
    max_clicks: Option<u64>, in answers #[serde(skip_serializing_if = "is_unset")];
    // Argon2, as a PHC string.
    @stored password_hash: Option<String>;
    /// 301, 302, 307 or 308.
    redirect_status: Option<u16>, in answers #[serde(serialize_with = "or_usual")] #[schema(value_type = u16)];
    /// Whether a visit's query is added to the target's.
    forward_query: bool, in answers #[serde(skip_serializing_if = "is_unset")];
    /// Whether `/code/more` leads to the target's path and then `/more`.
    forward_path: bool, in answers #[serde(skip_serializing_if = "is_unset")];
    /// The first that matches picks the target; if none does, it is `url`.
    rules: Vec<Rule>, in answers #[serde(skip_serializing_if = "is_unset")];
}

impl Details {
    pub fn is_empty(&self) -> bool {
        // Each create asks several times.
        static EMPTY: std::sync::LazyLock<Details> = std::sync::LazyLock::new(Details::default);
        *self == *EMPTY
    }

    /// Checks the limits, and trims tags and drops repeated ones.
    pub fn checked(mut self, target: &Target) -> Result<Self> {
        if self.is_empty() {
            return Ok(self);
        }
        self.redirect_status
            .take_if(|status| *status == USUAL_STATUS);
        if self
            .redirect_status
            .is_some_and(|status| ![301, 307, 308].contains(&status))
        {
            return Err(Error::invalid(
                "redirect_status",
                "must be 301, 302, 307 or 308",
            ));
        }
        if self
            .max_clicks
            .is_some_and(|limit| !(1..=MAX_CLICKS).contains(&limit))
        {
            return Err(Error::invalid(
                "max_clicks",
                format_args!("must be from 1 to {MAX_CLICKS}"),
            ));
        }
        let most = Target::MOST_BYTES;
        if !self.rules.is_empty() && Steering::encode(&self).len() + target.as_str().len() > most {
            let cause = format!("together with `url` they take more than {most} bytes");
            return Err(Error::invalid("rules", cause));
        }
        self.title.take_if(|title| title.is_empty());
        if let Some(title) = &self.title {
            check_text(title, "must be at most", MOST_TITLE_CHARS)
                .map_err(|error| error.in_field("title"))?;
        }
        if self.tags.len() > MOST_TAGS {
            return Err(Error::invalid(
                "tags",
                format_args!("a link takes at most {MOST_TAGS}"),
            ));
        }
        for tag in std::mem::take(&mut self.tags) {
            let tag = tag.trim();
            check_text(tag, "each must be 1 to", MOST_TAG_CHARS)
                .map_err(|error| error.in_field("tags"))?;
            if !self.tags.iter().any(|kept| kept == tag) {
                self.tags.push(tag.to_owned());
            }
        }
        match self.starts_at.zip(self.expires_at) {
            Some((start, end)) if end <= start => {
                Err(Error::invalid("expires_at", "must be later than starts_at"))
            }
            _ => Ok(self),
        }
    }
}

fn check_text(text: &str, rule: &str, most_chars: usize) -> Result<()> {
    if !(1..=most_chars).contains(&text.chars().count()) {
        return Err(ErrorKind::Invalid.because(format!("{rule} {most_chars} characters long")));
    }
    let fix = "cannot contain a control character, such as a line break";
    (!text.contains(char::is_control)).ok_or_else(|| ErrorKind::Invalid.because(fix))
}
