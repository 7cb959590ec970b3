//! The data folder: one server at a time, and the home of the admin key.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use hopwire_base::random;
use hopwire_core::registry::KeyHash;

use crate::Sqlite;

pub const KEY_VARIABLE: &str = "HOPWIRE_ADMIN_KEY";
const FEWEST_KEY_CHARS: usize = 16;
pub const LINKS_FILE: &str = "links.db";
pub const CLICKS_FILE: &str = "clicks.db";
pub const SPOOL_FOLDER: &str = "spool";
pub const KEY_FILE: &str = "admin.key";
/// Exists while a restore swaps files, when the folder holds some of the old and some of the new.
pub const RESTORING_FILE: &str = "restoring";

/// Which installation last ran here, and how far it had come.
pub const MARK_FILE: &str = "installation.json";

pub struct DataDir {
    path: PathBuf,
    /// The kernel frees the lock however the process ends.
    _lock: File,
}

impl DataDir {
    pub fn lock(path: &Path) -> anyhow::Result<Self> {
        let folder = Self::lock_as_it_is(path)?;
        Self::check_whole(path)?;
        Ok(folder)
    }

    pub fn check_whole(path: &Path) -> anyhow::Result<()> {
        ensure!(
            !path.join(RESTORING_FILE).exists(),
            "a restore into {} did not finish; run it again, with --replace",
            path.display()
        );
        Ok(())
    }

    pub fn lock_as_it_is(path: &Path) -> anyhow::Result<Self> {
        let unusable = || {
            format!(
                "cannot write to {}; choose another --data-dir",
                path.display()
            )
        };
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(path)
            .with_context(unusable)?;
        let lock = File::create(path.join("lock")).with_context(unusable)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self {
                path: path.into(),
                _lock: lock,
            }),
            Err(TryLockError::WouldBlock) => {
                bail!(
                    "another Hopwire is using {}; stop it, or choose another --data-dir",
                    path.display()
                )
            }
            Err(TryLockError::Error(error)) => Err(error).with_context(unusable),
        }
    }

    /// The key from the environment, else from `admin.key`, which is made if it is missing.
    pub fn admin_key(&self) -> anyhow::Result<String> {
        let file = self.path.join(KEY_FILE);
        let (key, source) = match std::env::var_os(KEY_VARIABLE) {
            Some(key) => (key.to_string_lossy().into_owned(), KEY_VARIABLE.into()),
            None => {
                let key = match std::fs::read_to_string(&file) {
                    Err(error) if error.kind() == ErrorKind::NotFound => write_key(&self.path),
                    read => read,
                };
                (
                    key.with_context(|| format!("cannot use {}", file.display()))?,
                    file.display().to_string(),
                )
            }
        };
        let key = key.trim();
        ensure!(
            key.len() >= FEWEST_KEY_CHARS && key.bytes().all(|byte| byte.is_ascii_graphic()),
            "{source} must hold {FEWEST_KEY_CHARS} or more ASCII characters, with no spaces"
        );
        tracing::info!("the admin key is in {source}");
        Ok(key.into())
    }
}

/// A new `links.db` beside what is left of an installation would pass for it, and its links would
/// get the old ones' clicks.
pub fn check_has_links(folder: &Path) -> anyhow::Result<()> {
    let (links, log) = (folder.join(LINKS_FILE), format!("{LINKS_FILE}-wal"));
    let remains = [MARK_FILE, CLICKS_FILE, &log]
        .into_iter()
        .find(|name| folder.join(name).exists());
    let cause = match remains {
        _ if links.exists() => match Sqlite::check_not_empty(&links) {
            Ok(()) => return Ok(()),
            Err(error) => format!("cannot open {}: {error}", links.display()),
        },
        Some(name) => format!("{} has {name}, but no {LINKS_FILE}", folder.display()),
        None => return Ok(()),
    };
    bail!(
        "{cause}. Put a sound file back, or run `hopwire restore --replace` with a backup. If this \
         folder ran on Postgres, give --database-url. To start anew, choose another --data-dir"
    )
}

/// Written aside and renamed, so that a crash cannot leave half a key. Only its owner can read it.
fn write_key(folder: &Path) -> std::io::Result<String> {
    let key = KeyHash::spell(random()) + "\n";
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(key.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(folder.join(KEY_FILE))?;
    Ok(key)
}

/// None for a file that does not exist.
pub fn if_there<T>(result: std::io::Result<T>) -> std::io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
