//! Finding and running the programs that `scripts/install-services` installs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

pub(crate) const INSTALL_HINT: &str = "run scripts/install-services";

/// The folder that `scripts/env.sh` calls `cache`.
pub(crate) fn cache() -> PathBuf {
    env::var_os("XDG_CACHE_HOME")
        .filter(|folder| !folder.is_empty())
        .map_or_else(
            || env::home_dir().expect("a home folder").join(".cache"),
            PathBuf::from,
        )
        .join("hopwire")
}

/// The path of an installed program, such as `pgbench` or `nginx`.
pub fn program(name: &str) -> PathBuf {
    // Debian keeps Postgres off PATH, and puts slow Perl wrappers for its clients on it.
    let mut debian: Vec<_> = entries("/usr/lib/postgresql")
        .map(|version| version.join("bin"))
        .collect();
    debian.sort();
    [cache().join("conda/bin")]
        .into_iter()
        .chain(debian.into_iter().rev())
        .chain(env::split_paths(&env::var_os("PATH").unwrap_or_default()))
        .chain(["/usr/sbin".into()])
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
        .unwrap_or_else(|| panic!("{name} is not installed: {INSTALL_HINT}"))
}

/// The paths in a folder; none if it cannot be read.
pub(crate) fn entries(folder: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}

/// Runs a command that must succeed, and returns its output without the last newline.
#[track_caller]
pub(crate) fn run(command: &mut Command) -> String {
    let output = match command.output() {
        Ok(output) => output,
        Err(error) => panic!("cannot run {command:?}: {error}"),
    };
    let printed = String::from_utf8_lossy(&output.stdout);
    let complaints = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success(),
        "{command:?} failed, {}:\n{printed}{complaints}",
        output.status
    );
    printed.strip_suffix('\n').unwrap_or(&printed).to_owned()
}
