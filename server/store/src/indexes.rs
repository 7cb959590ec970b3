//! Keeps `tags` and `states`, which lists walk, in step with the links of a batch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hopwire_core::Link;
use hopwire_core::write::Batch;

use super::{Sql, Value, insert, values};

pub(super) fn steps(batch: &Batch) -> [Sql<'_>; 4] {
    let listed = listed_before_and_after(batch);
    let [old_tags, new_tags] = changed_rows(&listed, tags_of);
    let [old_states, new_states] = changed_rows(&listed, state_of);
    [
        Sql::each(
            "DELETE FROM tags WHERE tag = $1 AND created_at = $2 AND link = $3",
            (old_tags.into_iter()).map(|[tag, at, link, _]| [tag, at, link]),
        ),
        insert!("tags", (tag: Text, created_at: Int, link: Int, generation: Int)).rows(
            new_tags,
        ),
        Sql::each(
            "DELETE FROM states WHERE created_at = $1 AND link = $2",
            (old_states.into_iter()).map(|[at, link, ..]| [at, link]),
        ),
        insert!("states", (created_at: Int, link: Int, generation: Int, is_disabled: Int, starts_at: Int, expires_at: Int, max_clicks: Int)).rows(
            new_states,
        ),
    ]
}

fn listed_before_and_after(batch: &Batch) -> [Vec<&Link>; 2] {
    let (created, edited): (Vec<&Link>, Vec<&Link>) =
        (batch.links.iter().map(Arc::as_ref)).partition(|link| link.revision == 0);
    let latest = BTreeMap::from_iter(edited.into_iter().map(|link| (link.id, link)));
    let (made_and_edited, unedited): (Vec<_>, Vec<_>) =
        (created.into_iter()).partition(|link| latest.contains_key(&link.id));
    // What an edit replaces may be of this same batch, and so have no rows yet.
    let unstored = BTreeSet::from_iter(made_and_edited.iter().map(|link| link.id));
    let stored =
        (batch.replaced.iter().map(Arc::as_ref)).filter(|link| !unstored.contains(&link.id));

    let written = unedited.into_iter().chain(latest.into_values());
    let is_listed = |link: &&Link| !link.is_deleted;
    [
        stored.filter(is_listed).collect(),
        written.filter(is_listed).collect(),
    ]
}

/// The rows that go and those that come, in the order of their table's key, so that each of its
/// pages is visited once.
fn changed_rows<'a, Rows: IntoIterator<Item: Ord + Clone>>(
    listed: &[Vec<&'a Link>; 2],
    rows_of: impl Fn(&'a Link) -> Rows,
) -> [Vec<Rows::Item>; 2] {
    let [before, after] = (listed.each_ref())
        .map(|links| BTreeSet::from_iter(links.iter().copied().flat_map(&rows_of)));
    [before.difference(&after), after.difference(&before)].map(|rows| rows.cloned().collect())
}

fn tags_of(link: &Link) -> impl Iterator<Item = [Value<'_>; 4]> {
    let generation = u32::from(link.details.generation);
    let tags = link.details.tags.iter();
    tags.map(move |tag| values![tag.as_str(), link.created_at, link.id, generation])
}

/// None for a link that is always active.
fn state_of(link: &Link) -> Option<[Value<'_>; 7]> {
    let details = &link.details;
    let is_timed = details.starts_at.or(details.expires_at).is_some();
    (details.disabled || is_timed || details.max_clicks.is_some()).then(|| {
        values![
            link.created_at,
            link.id,
            u32::from(details.generation),
            details.disabled,
            details.starts_at,
            details.expires_at,
            details.max_clicks,
        ]
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn link(revision: u32, tags: &[&str]) -> Arc<Link> {
        let mut link = Link::example(1, "code", "https://example.com/");
        link.revision = revision;
        link.details.tags = Vec::from_iter(tags.iter().map(|&tag| tag.into()));
        Arc::new(link)
    }

    /// The tags that go and those that come.
    fn changed_tags(replaced: &Arc<Link>, links: &[Arc<Link>]) -> [Vec<String>; 2] {
        let batch = Batch {
            replaced: vec![replaced.clone()],
            links: links.into(),
            ..Batch::default()
        };
        changed_rows(&listed_before_and_after(&batch), |link| {
            link.details.tags.clone()
        })
    }

    #[test]
    fn edits_write_only_the_tags_that_differ_in_the_end() {
        let edits = [link(4, &["passing"]), link(5, &["kept", "new"])];
        let changed = changed_tags(&link(3, &["kept", "old"]), &edits);
        assert_eq!(changed, [["old"], ["new"]]);
    }

    #[test]
    fn a_link_edited_in_the_batch_that_makes_it_gets_all_its_tags() {
        let made = link(0, &["kept", "old"]);
        let changed = changed_tags(&made, &[made.clone(), link(1, &["kept", "new"])]);
        assert_eq!(changed, [&[][..], &["kept", "new"]]);
    }

    #[test]
    fn a_deleted_link_has_no_tags_to_keep() {
        let deleted = Arc::new(Link {
            is_deleted: true,
            ..(*link(1, &["same"])).clone()
        });
        let retaken = changed_tags(&deleted, &[link(2, &["same"])]);
        assert_eq!(retaken, [&[][..], &["same"]]);
        let removed = changed_tags(&link(0, &["same"]), &[deleted]);
        assert_eq!(removed, [&["same"][..], &[]]);
    }
}
