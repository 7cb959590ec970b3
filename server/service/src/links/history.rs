//! Who changed a link, and when.

use std::sync::Arc;

use hopwire_core::{Action, Caller, Result};
use hopwire_store::PAGE_BYTES;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::{LinkName, LinkService};

const PAGE_ENTRIES: usize = 100;

#[derive(Serialize, ToSchema)]
pub struct History {
    /// Newest first. The last page ends with the link's making.
    pub history: Vec<HistoryEntry>,
    /// `null` on the last page.
    pub next_cursor: Option<u32>,
}

#[derive(Serialize, ToSchema)]
pub struct HistoryEntry {
    pub at: Timestamp,
    /// The name of the key.
    pub by: Arc<str>,
    /// `created`, `updated` or `deleted`.
    pub action: &'static str,
    /// For each field that changed, its `from` and `to`. A password shows only as set or not.
    #[schema(value_type = Object)]
    pub changes: Map<String, Value>,
}

impl LinkService {
    /// It can still be read after the link is deleted.
    pub async fn history(
        &self,
        caller: &Caller,
        name: LinkName<'_>,
        cursor: Option<u32>,
    ) -> Result<History> {
        caller.authorize(Action::ReadHistory)?;
        let link = self.find_row(caller, name).await?;
        let revisions = self
            .store
            .history(&link, cursor.unwrap_or(u32::MAX), PAGE_ENTRIES)
            .await?;
        let bytes: usize = revisions
            .iter()
            .map(|revision| revision.changes.len())
            .sum();
        let is_full = revisions.len() == PAGE_ENTRIES || bytes >= PAGE_BYTES;
        let next_cursor = revisions.last().filter(|_| is_full).map(|last| last.number);

        let keys = &self.registry.now().keys;
        let entry = |at, key, action, changes| HistoryEntry {
            at,
            by: keys.name_of(key),
            action,
            changes,
        };
        let entries = revisions.iter().map(|revision| {
            let mut changes: Map<_, _> =
                serde_json::from_str(&revision.changes).unwrap_or_default();
            let action = changes.remove("deleted").map_or("updated", |_| "deleted");
            entry(revision.at, revision.key, action, changes)
        });
        let making = entry(link.created_at, link.creator, "created", Map::new());
        let history = entries
            .chain(next_cursor.is_none().then_some(making))
            .collect();
        Ok(History {
            history,
            next_cursor,
        })
    }
}
