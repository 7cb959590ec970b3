//! Notices that a node is running on an old copy of its store, and skips codes as a restore does.
//!
//! Three things give a copy away: the store notes its own file or database, the data folder notes
//! how far the store has come, and on SQLite that note knows its own file.

mod skip;

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use hopwire_base::{Tasks, leak};
use hopwire_store::data_dir::{MARK_FILE, SPOOL_FOLDER, if_there};
use hopwire_store::{Counters, Origin, Store, file_identity};
use serde::{Deserialize, Serialize};
pub use skip::{Known, Skipped, skip_codes};
use tokio::sync::Mutex;
use tokio::task::block_in_place;

use crate::pool::AllPoolSettings;

/// After a failover, no codes are leased for up to this long.
const LOOK_EVERY: Duration = Duration::from_millis(500);
const LOOKS_A_MARK: u32 = 4;

/// A node's high-water mark.
#[derive(Serialize, Deserialize)]
pub struct Mark {
    installation: String,
    /// The identity of the file that this was written to. Each mark gets a new file.
    file: String,
    counters: Counters,
}

impl Mark {
    /// With it, whether it is a copy.
    fn read(folder: &Path) -> anyhow::Result<Option<(Self, bool)>> {
        let path = folder.join(MARK_FILE);
        let Some(bytes) = if_there(fs::read(&path))? else {
            return Ok(None);
        };
        let unreadable = || {
            format!(
                "cannot read {}; run `hopwire restore --in-place`",
                path.display()
            )
        };
        let mark: Self = serde_json::from_slice(&bytes).with_context(unreadable)?;
        let is_copy = mark.file != file_identity(&path.metadata()?);
        Ok(Some((mark, is_copy)))
    }

    /// How far the folder's last server had come, if it ran on this installation.
    pub fn counters_in(folder: &Path, store: &Store) -> Option<Counters> {
        let (mark, _) = Self::read(folder).ok()??;
        (mark.installation == store.name).then_some(mark.counters)
    }

    fn write(folder: &Path, store: &Store, counters: &Counters) -> anyhow::Result<()> {
        let new = folder.join(format!("{MARK_FILE}.new"));
        let mut file = File::create(&new)?;
        let mark = Self {
            installation: store.name.clone(),
            file: file_identity(&file.metadata()?),
            counters: counters.clone(),
        };
        file.write_all(&serde_json::to_vec(&mark)?)?;
        file.sync_all()?;
        Ok(fs::rename(new, folder.join(MARK_FILE))?)
    }
}

/// Skips codes if the store is a copy, and returns its counters.
pub async fn check_at_start(
    store: &Store,
    pools: &AllPoolSettings,
    folder: &Path,
) -> anyhow::Result<Counters> {
    let (mut later, mut origin) = (None, store.origin().await?);
    match Mark::read(folder)? {
        Some((mark, is_copy)) if mark.installation == store.name => {
            // A node of a cluster may well have its folder moved.
            if is_copy && !store.is_shared() {
                origin = Origin::Copy;
            }
            let counters = store.counters().await?;
            if mark.counters.is_past(&counters) {
                (later, origin) = (Some(mark.counters), Origin::Copy);
            }
        }
        Some(_) => check_no_clicks(folder)?,
        None => {}
    }
    let advice = "the store is a copy, and needs `hopwire restore --in-place`";
    skip_if_copy(store, pools, origin, later)
        .await
        .context(advice)?;
    let counters = store.counters().await?;
    // On a full disk the node must start all the same.
    if let Err(error) = Mark::write(folder, store, &counters) {
        tracing::warn!("cannot write {MARK_FILE}: {error:#}");
    }
    Ok(counters)
}

/// They name links by number, and would be counted for this installation's.
fn check_no_clicks(folder: &Path) -> anyhow::Result<()> {
    let spool = folder.join(SPOOL_FOLDER);
    ensure!(
        if_there(spool.read_dir())?.is_none_or(|mut batches| batches.next().is_none()),
        "{} holds clicks of another installation; check --database-url and --data-dir, or delete it",
        spool.display()
    );
    Ok(())
}

async fn skip_if_copy(
    store: &Store,
    pools: &AllPoolSettings,
    origin: Origin,
    later: Option<Counters>,
) -> anyhow::Result<()> {
    let may_be_whole = origin == Origin::OtherTimeline;
    let cause = match origin {
        Origin::Same => return Ok(()),
        Origin::Unknown => return Ok(store.note_identity().await?),
        Origin::OtherTimeline => "Postgres is on a new timeline, and may lack the last commits",
        Origin::Copy => "the store is a copy, and may lack later changes, such as revoked keys",
    };
    // A failover must not stop the service for a code space that is too small to skip in.
    let later = later.or_else(|| may_be_whole.then(Counters::default));
    let made_at = store
        .marked_time()
        .await?
        .unwrap_or_else(hopwire_store::now);
    let skipped = skip_codes(
        store,
        pools,
        made_at,
        &Known {
            skip: None,
            later,
            may_be_whole,
        },
    )
    .await?;
    let each = |Skipped { space, codes, .. }: &Skipped| format!("{codes} of {space}");
    let skipped = Vec::from_iter(skipped.iter().map(each)).join(", ");
    tracing::warn!("{cause}. Codes skipped, so that none is issued twice: {skipped}");
    Ok(())
}

/// Keeps the mark up to date, and notices a store that is replaced under a running node.
pub struct CopyWatch {
    store: &'static Store,
    pools: &'static AllPoolSettings,
    folder: &'static Path,
    marked: Mutex<Counters>,
}

impl CopyWatch {
    /// Call it before any code is drawn.
    pub async fn start(
        tasks: &'static Tasks,
        store: &'static Store,
        pools: &'static AllPoolSettings,
        folder: &'static Path,
    ) -> anyhow::Result<&'static Self> {
        let marked = check_at_start(store, pools, folder).await?.into();
        let watch = leak(Self {
            store,
            pools,
            folder,
            marked,
        });
        tasks.spawn("watch for a copy", async move {
            for look in (1..=LOOKS_A_MARK).cycle() {
                tokio::time::sleep(LOOK_EVERY).await;
                watch.check(look == LOOKS_A_MARK).await;
            }
        });
        Ok(watch)
    }

    /// Skips codes if the store is a copy. After a failure, the next look does.
    pub async fn check(&self, writes_mark: bool) {
        if let Err(error) = self.look(writes_mark).await {
            tracing::debug!("could not check whether the store is a copy: {error:#}");
        }
    }

    /// Notes how far the store has come, at a stop.
    pub async fn finish(&self) {
        if let Err(error) = self.look(true).await {
            tracing::warn!("cannot write {MARK_FILE}: {error:#}");
        }
    }

    async fn look(&self, writes_mark: bool) -> anyhow::Result<()> {
        let (store, mut marked) = (self.store, self.marked.lock().await);
        skip_if_copy(
            store,
            self.pools,
            store.origin().await?,
            Some(marked.clone()),
        )
        .await?;
        if writes_mark {
            let counters = store.counters().await?;
            if marked.is_past(&counters) {
                store.mark_as_copy().await?;
            } else if counters != *marked {
                *marked = counters;
                block_in_place(|| Mark::write(self.folder, store, &marked))?;
            }
        }
        Ok(())
    }
}
