//! A throwaway certificate authority, and the certificates that it signs.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Service;
use crate::folder::Folder;
use crate::programs::{program, run};

// Its own settings, because the system's would add extensions that differ between machines.
const SETTINGS: &str = "\
[req]
distinguished_name = req
[ca]
basicConstraints = critical, CA:TRUE
keyUsage = critical, keyCertSign
[server]
basicConstraints = critical, CA:FALSE
extendedKeyUsage = serverAuth
";

pub struct Authority(Folder);

impl Authority {
    pub fn create() -> Self {
        let folder = Folder::new("authority");
        create(folder.path());
        Self(folder)
    }

    /// What a client must trust.
    pub fn ca_file(&self) -> PathBuf {
        self.0.path().join("ca.crt")
    }

    /// Writes a P-256 certificate for these host names or addresses, and its key.
    pub fn issue(&self, names: &[&str], certificate: &Path, key: &Path) {
        sign(self.0.path(), names, certificate, key);
    }
}

/// Writes `ca.crt`, and `server.crt` and `server.key` for `localhost` alone.
pub(crate) fn issue(folder: &Folder) {
    create(folder.path());
    let (certificate, key) = (Path::new("server.crt"), Path::new("server.key"));
    sign(folder.path(), &["localhost"], certificate, key);
}

fn create(folder: &Path) {
    std::fs::write(folder.join("openssl.cnf"), SETTINGS).expect("write in a temporary folder");
    run(request(folder, "ca", "Hopwire throwaway CA").args(["-out", "ca.crt", "-keyout", "ca.key"]));
}

fn sign(folder: &Path, names: &[&str], certificate: &Path, key: &Path) {
    let typed = names.iter().map(|name| match name.parse() {
        Ok::<std::net::IpAddr, _>(_) => format!("IP:{name}"),
        Err(_) => format!("DNS:{name}"),
    });
    let alternatives = format!("subjectAltName={}", typed.collect::<Vec<_>>().join(","));
    run(request(folder, "server", names[0])
        .args([
            "-CA",
            "ca.crt",
            "-CAkey",
            "ca.key",
            "-addext",
            &alternatives,
        ])
        .arg("-out")
        .arg(certificate)
        .arg("-keyout")
        .arg(key));
}

fn request(folder: &Path, extensions: &str, name: &str) -> Command {
    let mut command = Command::new(program("openssl"));
    command
        .current_dir(folder)
        .args(["req", "-x509", "-config", "openssl.cnf", "-days", "30"])
        .args(["-nodes", "-newkey", "ec"])
        .args(["-pkeyopt", "ec_paramgen_curve:P-256"])
        .args(["-extensions", extensions, "-subj", &format!("/CN={name}")]);
    command
}

#[track_caller]
pub(crate) fn ca_file(service: &Service) -> PathBuf {
    let path = service.folder().join("ca.crt");
    assert!(
        path.exists(),
        "{} was started without TLS",
        service.recipe.name
    );
    path
}
