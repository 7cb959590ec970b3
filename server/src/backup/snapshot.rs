//! `hopwire backup`: copies a data folder while a server may be writing to it.
//!
//! The order keeps the parts consistent. A batch of clicks leaves the spool only once it is in the
//! statistics, so with the spool first each is in one or both, and its number stops a second count.
//! With the links last, the statistics know of no link that the backup lacks.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::{self, Path};

use anyhow::{Context, ensure};
use hopwire_core::clicks::{Batch, BatchId};
use hopwire_store::data_dir;
use hopwire_store::data_dir::{CLICKS_FILE, DataDir, KEY_FILE, LINKS_FILE, SPOOL_FOLDER, if_there};
use jiff::Timestamp;

use super::STANDARD_STREAM;
use super::archive::{self, Writer};
use super::scratch::{Scratch, sync};
use crate::config::Settings;

const UNFINISHED: &str = "backup";

/// Returns the number of links in the backup, deleted ones too.
pub async fn back_up(settings: &Settings, file: &Path) -> anyhow::Result<u64> {
    let data = settings.data_dir.clone();
    ensure!(
        settings.postgres.database_url.is_none(),
        "this installation is in Postgres; back that up with pg_dump or its log archive"
    );
    DataDir::check_whole(&data)?;
    let unreadable = || format!("cannot read {}", data.display());
    ensure!(
        fs::exists(data.join(LINKS_FILE)).with_context(unreadable)?,
        "{} has no {LINKS_FILE}; give the server's --data-dir or --config",
        data.display()
    );

    data_dir::check_has_links(&data)?;
    if file == STANDARD_STREAM {
        ensure!(
            !io::stdout().is_terminal(),
            "a backup is not for a terminal; send it to a file or a pipe"
        );
        let scratch = Scratch::inside(&std::env::temp_dir())?;
        let work = move |scratch: path::PathBuf| write(&data, &scratch, io::stdout().lock());
        return scratch.fill(work).await;
    }

    let is_free =
        |found: fs::Metadata| found.is_file() && (found.len() == 0 || archive::is_backup(file));
    ensure!(
        fs::metadata(file).map_or(true, is_free),
        "it exists and is not a backup; name another file, or - for standard output"
    );
    // A link is followed, and not replaced.
    let file = fs::canonicalize(file).or_else(|_| path::absolute(file))?;
    let folder = file.parent().context("it names no file")?;
    let scratch = Scratch::inside(folder)?;
    let work = move |scratch: path::PathBuf| {
        let out = archive::create_private(&scratch.join(UNFINISHED))?;
        let links = write(&data, &scratch, &out)?;
        out.sync_all()?;
        Ok(links)
    };
    let links = scratch.fill(work).await?;
    fs::rename(scratch.path().join(UNFINISHED), &file)?;
    sync(folder)?;
    Ok(links)
}

fn write(data: &Path, scratch: &Path, out: impl Write) -> anyhow::Result<u64> {
    let mut archive = Writer::new(out, Timestamp::now())?;
    if let Some(key) = if_there(fs::read(data.join(KEY_FILE)))? {
        archive.add_bytes(KEY_FILE, &key)?;
    }
    add_spool(&data.join(SPOOL_FOLDER), &mut archive).context("cannot copy the click spool")?;
    let mut links = 0;
    for name in [CLICKS_FILE, LINKS_FILE] {
        let (original, copy) = (data.join(name), scratch.join(name));
        // A store that was only migrated has no statistics yet.
        if name == CLICKS_FILE && !fs::exists(&original)? {
            continue;
        }
        hopwire_store::snapshot::copy(&original, &copy).with_context(|| match name {
            CLICKS_FILE => format!(
                "cannot copy {}; if it is damaged, move it away to back up the links alone",
                original.display()
            ),
            _ => format!("cannot copy {}", original.display()),
        })?;
        if name == LINKS_FILE {
            links = hopwire_store::snapshot::count_links(&copy)?;
        }
        let contents = File::open(&copy)?;
        fs::remove_file(copy)?;
        archive.add(name, contents.metadata()?.len(), contents)?;
    }
    archive.finish()?;
    Ok(links)
}

fn add_spool(folder: &Path, archive: &mut Writer<impl Write>) -> io::Result<()> {
    let any = BatchId {
        stream: 0,
        number: 0,
    };
    for entry in if_there(fs::read_dir(folder))?.into_iter().flatten() {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        // One that has gone is counted by now, and one that is not whole is still being written.
        if archive::is_batch_name(&name)
            && let Some(bytes) = if_there(fs::read(entry.path()))?
            && Batch::from_bytes(any, &bytes).is_ok()
        {
            archive.add_bytes(&format!("{SPOOL_FOLDER}/{name}"), &bytes)?;
        }
    }
    Ok(())
}
