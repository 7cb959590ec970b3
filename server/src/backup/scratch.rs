//! A private folder for work in progress, which goes away even at Ctrl-C.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use hopwire_base::Signals;
use tempfile::TempDir;

pub struct Scratch(TempDir);

impl Scratch {
    pub fn inside(folder: &Path) -> anyhow::Result<Self> {
        let made = tempfile::Builder::new()
            .prefix(".hopwire-unfinished-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(folder);
        let unwritable = || format!("cannot write in {}", folder.display());
        Ok(Self(made.with_context(unwritable)?))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Runs slow work in the folder. A signal becomes an error, so that the folder is dropped.
    pub async fn fill<T: Send + 'static>(
        &self,
        work: impl FnOnce(PathBuf) -> anyhow::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        let (mut signals, path) = (Signals::listen()?, self.path().to_owned());
        tokio::select! {
            done = tokio::task::spawn_blocking(|| work(path)) => done?,
            _ = signals.next() => bail!("it was interrupted"),
        }
    }
}

/// Makes a file's bytes, or a folder's names, survive a power cut.
pub fn sync(path: &Path) -> std::io::Result<()> {
    File::open(path)?.sync_all()
}
