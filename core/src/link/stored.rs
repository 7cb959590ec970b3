//! A link's details as the store keeps them: one JSON object, which nodes of several versions share.
//!
//! A new field goes at the top of that object, where an older node carries it through an edit. It
//! must not go inside a rule, which an older node could then not read at all.

use std::num::NonZeroU16;

use serde_json::Value;

use super::Details;

/// The last id that was given, and then those of the variants. Left out while they count from 1.
const VARIANT_IDS: &str = "variant_ids";

pub struct StoredDetails {
    pub json: String,
    /// Whether it has a field that the first release does not know, and would drop.
    pub is_extended: bool,
}

impl Details {
    pub fn to_stored(&self) -> StoredDetails {
        let write = |details: &Self| StoredDetails {
            json: serde_json::to_string(details).expect("every key is text"),
            is_extended: !details.other_fields.is_empty(),
        };
        if self.last_variant == 0 {
            return write(self);
        }
        let mut details = self.clone();
        let ids = details
            .variants_mut()
            .filter_map(|variant| variant.id.take());
        let ids = Vec::from_iter(ids.map(NonZeroU16::get));
        if !ids.iter().copied().eq(1..=self.last_variant) {
            let ids = Value::from_iter([self.last_variant].into_iter().chain(ids));
            details.other_fields.insert(VARIANT_IDS.into(), ids);
        }
        write(&details)
    }

    pub fn from_stored(json: &str) -> serde_json::Result<Self> {
        let mut details: Self = serde_json::from_str(json)?;
        let count = details.variants().count() as u16;
        let ids: Vec<u16> = match details.other_fields.remove(VARIANT_IDS) {
            Some(ids) => serde_json::from_value(ids)?,
            None if count == 0 => return Ok(details),
            None => [count].into_iter().chain(1..=count).collect(),
        };
        let mut ids = ids.into_iter();
        details.last_variant = ids.next().unwrap_or(count);
        for (variant, id) in details.variants_mut().zip(ids) {
            variant.id = NonZeroU16::new(id);
        }
        Ok(details)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variants_of_the_first_release_have_their_numbers_as_ids_and_are_stored_as_before() {
        let json = r#"{"rules":[{"device":["tv"],"split":[{"url":"a","weight":1},{"url":"b","weight":2}]},{"split":[{"url":"c","weight":1}]}]}"#;
        let details = Details::from_stored(json).unwrap();
        assert!(
            details
                .variants()
                .map(|variant| variant.id.unwrap().get())
                .eq(1..=3)
        );
        let stored = details.to_stored();
        assert_eq!((&*stored.json, stored.is_extended), (json, false));
    }

    #[test]
    fn a_field_of_a_newer_version_is_kept() {
        let json = r#"{"title":"Menu","imported_row":18446744073709551615,"later":{"a":[1]}}"#;
        let stored = Details::from_stored(json).unwrap().to_stored();
        assert_eq!((&*stored.json, stored.is_extended), (json, true));
    }
}
