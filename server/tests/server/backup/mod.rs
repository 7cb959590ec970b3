//! Backups, restores, and the data of earlier versions.

mod codes;
mod copies;
mod data_sets;
mod example;
mod files;
mod move_to_postgres;
mod postgres;

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::support::*;

/// A folder with a settings file and a backup.
struct Vault(TempDir);

impl Vault {
    fn new(settings: &str) -> Self {
        let vault = Self(tempfile::tempdir().unwrap());
        fs::write(vault.path("hopwire.toml"), settings).unwrap();
        vault
    }

    fn path(&self, name: &str) -> std::path::PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, data_dir: &Path, args: &[&str]) -> std::process::Command {
        let mut command = hopwire(args);
        command
            .args(["--config=hopwire.toml", "--data-dir"])
            .arg(data_dir)
            .current_dir(&self.0);
        command
    }

    fn run(&self, data_dir: &Path, args: &[&str]) -> Ran {
        run(&mut self.command(data_dir, args), "")
    }

    #[track_caller]
    fn back_up(&self, server: &Server) {
        self.run(&server.data_dir(), &["backup", "saved"]).ok();
    }

    /// Loses the server's disk, and starts it again from the backup alone.
    #[track_caller]
    fn recover(&self, server: &Server, flags: &[&str]) -> String {
        server.kill();
        fs::remove_dir_all(server.data_dir()).unwrap();
        let args = [&["restore", "saved"], flags].concat();
        let said = self.run(&server.data_dir(), &args).ok();
        start_again(server);
        said
    }
}

fn start_again(server: &Server) {
    server.start_again();
    server.wait_warm();
}

/// Every code that has gone out, in any life of an installation.
#[derive(Default)]
struct Issued(HashSet<String>);

impl Issued {
    /// Takes codes from a pool in both ways, and fails if one has gone out before.
    #[track_caller]
    fn draw(&mut self, server: &Server, pool: &str, count: usize) {
        let mut codes = server.acquire(&format!("pool={pool}&count={count}"));
        let first = self.0.len();
        let links = (first..first + 20).map(|n| json!({"url": page(n), "pool": pool}));
        codes.extend(server.create_all(links).iter().map(code_of));
        for code in codes {
            assert!(self.0.insert(code.clone()), "{pool} repeated {code}");
        }
    }
}

fn names_in(folder: &Path) -> Vec<String> {
    let name = |entry: std::io::Result<fs::DirEntry>| entry.unwrap().file_name().into_string();
    let mut names = Vec::from_iter(fs::read_dir(folder).unwrap().flat_map(name));
    names.sort();
    names
}
