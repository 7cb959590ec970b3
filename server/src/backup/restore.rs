//! `hopwire restore`. All that can fail is done aside, before any file of the data folder moves.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use hopwire_engine::copies::{Known, Mark, Skipped, skip_codes};
use hopwire_store::data_dir::{
    CLICKS_FILE, DataDir, KEY_FILE, LINKS_FILE, MARK_FILE, RESTORING_FILE, SPOOL_FOLDER, if_there,
};
use hopwire_store::{Counters, Kept, Replaced, Store};
use jiff::Timestamp;

use super::scratch::{Scratch, sync};
use super::{STANDARD_STREAM, archive};
use crate::config::Config;

/// Postgres takes a moment to notice that a node has gone.
const SESSIONS_END_WITHIN: Duration = Duration::from_secs(3);

pub struct Restored {
    pub made_at: Timestamp,
    /// Deleted ones too.
    pub links: u64,
    pub skipped: Vec<Skipped>,
    /// Where the data that was in the folder is now.
    pub replaced: Option<PathBuf>,
    /// What was taken over from that data, if it is later than the backup and could be read.
    pub kept: Option<Kept>,
}

impl Restored {
    async fn of(store: &Store, made_at: Timestamp, skipped: Vec<Skipped>) -> anyhow::Result<Self> {
        Ok(Self {
            made_at,
            links: store.feed_state().await?.links,
            skipped,
            replaced: None,
            kept: None,
        })
    }
}

/// Unpacks and opens a backup, and keeps nothing.
pub async fn check(mut config: Config, file: &Path) -> anyhow::Result<Restored> {
    config.settings.postgres.database_url = None;
    let scratch = Scratch::inside(&std::env::temp_dir())?;
    let (store, made_at) = open(&mut config, file, &scratch).await?;
    Restored::of(&store, made_at, Vec::new()).await
}

pub async fn restore(
    mut config: Config,
    file: &Path,
    may_replace: bool,
    skip: Option<u64>,
) -> anyhow::Result<Restored> {
    ensure!(
        config.settings.postgres.database_url.is_none(),
        "this installation is in Postgres; restore that, then run `hopwire restore --in-place`"
    );
    let data = config.settings.data_dir.clone();
    check_user(&data)?;
    let _lock = DataDir::lock_as_it_is(&data)?;
    let old = data_in(&data);
    ensure!(
        may_replace || old.is_empty(),
        "{} has data already; add --replace to move that aside, or choose another --data-dir",
        data.display()
    );

    let scratch = Scratch::inside(&data)?;
    let (store, made_at) = open(&mut config, file, &scratch).await?;
    // What is replaced is often damaged, and then tells nothing.
    let replaced = Replaced::open(&data.join(LINKS_FILE), &store.name).ok();
    // An older copy tells nothing either.
    let in_backup = store.counters().await?;
    let is_later = |counters: &Counters| counters.is_past(&in_backup);
    let in_replaced = replaced
        .as_ref()
        .and_then(|old| old.counters().ok())
        .filter(is_later);
    let kept = match replaced.filter(|_| in_replaced.is_some()) {
        Some(replaced) => replaced.repeat_in(&store).await.ok(),
        None => None,
    };
    let in_mark = Mark::counters_in(&data, &store).filter(is_later);
    let later = (in_mark.into_iter().chain(in_replaced))
        .reduce(|one, other| if one.is_past(&other) { one } else { other });
    let skipped = skip_codes(
        &store,
        &config.pools,
        made_at,
        &Known::after_restore(skip, later),
    )
    .await?;
    let mut restored = Restored {
        kept,
        ..Restored::of(&store, made_at, skipped).await?
    };
    drop(store);
    restored.replaced = swap(scratch.path(), &data)
        .with_context(|| format!("cannot move files in {}", data.display()))?;
    Ok(restored)
}

/// For a store that other tools have put back.
pub async fn restore_in_place(config: Config, skip: Option<u64>) -> anyhow::Result<Restored> {
    let (data, mut _lock) = (&config.settings.data_dir, None);
    if config.settings.postgres.database_url.is_none() {
        ensure!(
            data.join(LINKS_FILE).exists(),
            "{} has no {LINKS_FILE}; give the server's --database-url, --data-dir or --config",
            data.display()
        );
        check_user(data)?;
        _lock = Some(DataDir::lock(data)?);
    }
    let store = config.open_store().await?;
    check_no_sessions(&store).await?;
    let made_at = store.marked_time().await?.context(
        "no server has ever run on it, so it is not a restored one; check which database it is",
    )?;
    let in_store = store.counters().await?;
    let later = Mark::counters_in(data, &store).filter(|mark| mark.is_past(&in_store));
    let skipped = skip_codes(
        &store,
        &config.pools,
        made_at,
        &Known::after_restore(skip, later),
    )
    .await?;
    // It may be a copy too, and the next start would then skip again.
    if !store.is_shared() {
        if_there(fs::remove_file(data.join(MARK_FILE)))?;
    }
    Restored::of(&store, made_at, skipped).await
}

/// Unpacks a backup into `scratch`, points the settings there, and brings the schemas up to date.
async fn open(
    config: &mut Config,
    file: &Path,
    scratch: &Scratch,
) -> anyhow::Result<(Store, Timestamp)> {
    let file = file.to_owned();
    let unpack = move |folder: PathBuf| match file == Path::new(STANDARD_STREAM) {
        true => archive::unpack(std::io::stdin().lock(), &folder),
        false => archive::unpack(File::open(file)?, &folder),
    };
    let made_at = scratch.fill(unpack).await?;
    config.settings.data_dir = scratch.path().into();
    // The context would name the scratch folder, which means nothing to the reader.
    let cause = |error: anyhow::Error| anyhow::anyhow!("{}", error.root_cause());
    hopwire_store::clicks::open_file(scratch.path()).map_err(cause)?;
    Ok((config.open_store().await.map_err(cause)?, made_at))
}

/// Root would leave files that the server cannot open.
fn check_user(data: &Path) -> anyhow::Result<()> {
    let owner = fs::metadata(data).map_or(0, |folder| folder.uid());
    ensure!(
        owner == 0 || !rustix::process::geteuid().is_root(),
        "{} belongs to another user; run this as that user: sudo -u '#{owner}' hopwire restore …",
        data.display()
    );
    Ok(())
}

async fn check_no_sessions(store: &Store) -> anyhow::Result<()> {
    let give_up_at = Instant::now() + SESSIONS_END_WITHIN;
    while store.is_shared() && store.other_sessions().await? > 0 {
        if Instant::now() > give_up_at {
            bail!(
                "another Hopwire is using the database; stop every node, and have any pooler close \
                 their connections"
            );
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

/// The names in a data folder that a restore replaces. A database's log must stay with it.
fn data_in(folder: &Path) -> Vec<String> {
    let with_logs = |name| ["", "-wal", "-shm"].map(|ending| format!("{name}{ending}"));
    let names = [LINKS_FILE, CLICKS_FILE].into_iter().flat_map(with_logs);
    let names = names.chain([SPOOL_FOLDER, MARK_FILE].map(String::from));
    names.filter(|name| folder.join(name).exists()).collect()
}

/// Moves the folder's data aside, and the new data in. Returns where the old data went.
fn swap(new: &Path, data: &Path) -> std::io::Result<Option<PathBuf>> {
    let move_data = |from: &Path, to: &Path| {
        for name in data_in(from) {
            fs::rename(from.join(&name), to.join(&name))?;
        }
        sync(to)
    };
    File::create(data.join(RESTORING_FILE))?;
    sync(&new.join(SPOOL_FOLDER))?;
    sync(data)?;
    let mut aside = None;
    if !data_in(data).is_empty() {
        let name = Timestamp::now().strftime("replaced-%Y%m%dT%H%M%S%.3fZ");
        let folder = aside.insert(data.join(name.to_string()));
        fs::create_dir(&folder)?;
        move_data(data, folder)?;
    }
    // A key that is there may have been changed because the backup's had leaked.
    if !data.join(KEY_FILE).exists() {
        if_there(fs::rename(new.join(KEY_FILE), data.join(KEY_FILE)))?;
    }
    move_data(new, data)?;
    fs::remove_file(data.join(RESTORING_FILE))?;
    sync(data)?;
    Ok(aside)
}
