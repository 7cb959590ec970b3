//! The ids of a link's variants. An id stays with its variant through edits and is never given to
//! another, so that clicks are credited to the URL that got them.

use std::num::NonZeroU16;

use super::{Details, Variant};
use crate::{Error, Result};

fn repeated(id: NonZeroU16) -> Error {
    Error::invalid("rules", format_args!("two variants have the id {id}"))
}

fn ids_spent() -> Error {
    Error::invalid(
        "rules",
        "this link has used every id that a variant can have; make a new link",
    )
}

impl Details {
    /// Those of all its splits, in order.
    pub fn variants(&self) -> impl Iterator<Item = &Variant> {
        self.rules.iter().flat_map(|rule| &rule.split)
    }

    pub(super) fn variants_mut(&mut self) -> impl Iterator<Item = &mut Variant> {
        self.rules.iter_mut().flat_map(|rule| &mut rule.split)
    }

    /// Gives each variant without an id that of an `earlier` one with its URL, or else a new one.
    pub fn identify_variants(&mut self, earlier: &[Variant]) -> Result<()> {
        let mut taken = Vec::new();
        for id in self.variants().filter_map(|variant| variant.id) {
            if taken.contains(&id) {
                return Err(repeated(id));
            }
            taken.push(id);
        }
        let mut last = (taken.iter().map(|id| id.get())).fold(self.last_variant, u16::max);
        for variant in self.variants_mut().filter(|variant| variant.id.is_none()) {
            let same = earlier.iter().filter(|old| old.url == variant.url);
            let kept = same.filter_map(|old| old.id).find(|id| !taken.contains(id));
            let new = || NonZeroU16::new(last.checked_add(1)?);
            let id = kept.or_else(new).ok_or_else(ids_spent)?;
            (variant.id, last) = (Some(id), last.max(id.get()));
            taken.push(id);
        }
        self.last_variant = last;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn edit(details: &mut Details, split: Value) -> Result<Vec<u16>> {
        let earlier = Vec::from_iter(details.variants().cloned());
        details.rules = serde_json::from_value(json!([{"split": split}])).unwrap();
        details.identify_variants(&earlier)?;
        // What the store gives back must be the same link.
        assert_eq!(
            *details,
            Details::from_stored(&details.to_stored().json).unwrap()
        );
        Ok(Vec::from_iter(
            details.variants().map(|variant| variant.id.unwrap().get()),
        ))
    }

    #[test]
    fn an_id_follows_its_url_and_is_never_given_again() {
        let mut details = Details::default();
        for (urls, ids) in [
            ("abc", &[1, 2, 3][..]),
            ("cab", &[3, 1, 2]),
            ("ab", &[1, 2]),
            ("abd", &[1, 2, 4]),
            ("ddb", &[4, 5, 2]),
            ("", &[]),
            ("a", &[6]),
        ] {
            let split = Value::from_iter(urls.chars().map(|url| json!({"url": url})));
            assert_eq!(edit(&mut details, split).unwrap(), ids, "{urls}");
        }
    }

    #[test]
    fn an_id_that_is_given_comes_first() {
        let mut details = Details::default();
        edit(&mut details, json!([{"url": "a"}, {"url": "b"}])).unwrap();
        let moved = json!([{"url": "a"}, {"url": "c", "id": 1}]);
        assert_eq!(edit(&mut details, moved), Ok(vec![3, 1]));
        let twice = json!([{"url": "a", "id": 1}, {"url": "c", "id": 1}]);
        assert_eq!(edit(&mut details, twice), Err(repeated(NonZeroU16::MIN)));
        let last = json!([{"url": "a", "id": u16::MAX}, {"url": "new"}]);
        assert_eq!(edit(&mut details, last), Err(ids_spent()));
    }
}
