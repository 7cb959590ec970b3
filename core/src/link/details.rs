//! Everything that a link may have beyond its code and target.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::sync::LazyLock;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Rule, Target};
use crate::steering::{Steering, USUAL_STATUS};

/// The largest whole number that every JSON reader keeps exact.
pub const MAX_CLICKS: u64 = (1 << 53) - 1;
const MOST_TITLE_CHARS: usize = 1_024;
const MOST_TAGS: usize = 50;
const MOST_TAG_CHARS: usize = 100;

/// Stored as one JSON value, and not at all when empty, so a plain link pays nothing for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starts_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub disabled: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_clicks: Option<u64>,
    /// Argon2, as a PHC string.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password_hash: Option<String>,
    /// None for the usual one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redirect_status: Option<u16>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub forward_query: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub forward_path: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<Rule>,
    /// How often the code has been deleted and taken anew. Each time, its clicks start from none.
    #[serde(skip_serializing_if = "is_zero")]
    pub generation: u16,
    /// The clicks that it had before it was imported. They count only in its total.
    #[serde(skip_serializing_if = "is_zero")]
    pub earlier_clicks: u64,
    /// A hash of the imported row, if that had no code. By it the row finds its link again, even
    /// after an edit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub imported_row: Option<u64>,
    /// The highest id that a variant of this link has ever had.
    #[serde(skip)]
    pub last_variant: u16,
    /// What a newer version has stored, which an edit here must keep.
    #[serde(flatten)]
    pub other_fields: BTreeMap<String, serde_json::Value>,
}

fn is_zero<T: Default + PartialEq>(number: &T) -> bool {
    *number == T::default()
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum DetailsError {
    #[error("title: must be at most {MOST_TITLE_CHARS} characters long")]
    TitleLength,
    #[error("tags: a link takes at most {MOST_TAGS}")]
    TagCount,
    #[error("tags: each must be 1 to {MOST_TAG_CHARS} characters long")]
    TagLength,
    #[error("{0}: cannot contain a control character, such as a line break")]
    Control(&'static str),
    #[error("expires_at: must be later than starts_at")]
    ExpiresFirst,
    #[error("max_clicks: must be from 1 to {MAX_CLICKS}")]
    MaxClicks,
    #[error("redirect_status: must be 301, 302, 307 or 308")]
    Status,
    #[error(
        "rules: together with `url` they take more than {} bytes",
        Target::MOST_BYTES
    )]
    TooLarge,
    #[error("rules: two variants have the id {0}")]
    RepeatedVariant(NonZeroU16),
    #[error("rules: this link has used every id that a variant can have; make a new link")]
    VariantsSpent,
}

impl Details {
    pub fn is_empty(&self) -> bool {
        // Each create asks several times.
        static EMPTY: LazyLock<Details> = LazyLock::new(Details::default);
        *self == *EMPTY
    }

    /// Checks the limits, and trims tags and drops repeated ones.
    pub fn checked(mut self, target: &Target) -> Result<Self, DetailsError> {
        if self.is_empty() {
            return Ok(self);
        }
        self.redirect_status
            .take_if(|status| *status == USUAL_STATUS);
        if self
            .redirect_status
            .is_some_and(|status| ![301, 307, 308].contains(&status))
        {
            return Err(DetailsError::Status);
        }
        if self
            .max_clicks
            .is_some_and(|limit| !(1..=MAX_CLICKS).contains(&limit))
        {
            return Err(DetailsError::MaxClicks);
        }
        if !self.rules.is_empty()
            && Steering::encode(&self).len() + target.as_str().len() > Target::MOST_BYTES
        {
            return Err(DetailsError::TooLarge);
        }
        self.title.take_if(|title| title.is_empty());
        if let Some(title) = &self.title {
            check_text("title", title, MOST_TITLE_CHARS, DetailsError::TitleLength)?;
        }
        if self.tags.len() > MOST_TAGS {
            return Err(DetailsError::TagCount);
        }
        for tag in std::mem::take(&mut self.tags) {
            let tag = tag.trim();
            check_text("tags", tag, MOST_TAG_CHARS, DetailsError::TagLength)?;
            if !self.tags.iter().any(|kept| kept == tag) {
                self.tags.push(tag.to_owned());
            }
        }
        match (self.starts_at, self.expires_at) {
            (Some(start), Some(end)) if end <= start => Err(DetailsError::ExpiresFirst),
            _ => Ok(self),
        }
    }
}

fn check_text(
    field: &'static str,
    text: &str,
    most: usize,
    bad_length: DetailsError,
) -> Result<(), DetailsError> {
    if !(1..=most).contains(&text.chars().count()) {
        Err(bad_length)
    } else if text.contains(char::is_control) {
        Err(DetailsError::Control(field))
    } else {
        Ok(())
    }
}
