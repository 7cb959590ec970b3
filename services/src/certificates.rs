//! A throwaway certificate authority, and its certificate for `localhost` alone.

use std::path::PathBuf;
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
subjectAltName = DNS:localhost
";

/// Writes `ca.crt`, `server.crt` and `server.key`.
pub(crate) fn issue(folder: &Folder) {
    folder.write("openssl.cnf", SETTINGS);
    let make = |name: &str, subject: &str, signer: &[&str]| {
        run(Command::new(program("openssl"))
            .current_dir(folder.path())
            .args([
                "req",
                "-x509",
                "-config",
                "openssl.cnf",
                "-days",
                "30",
                "-nodes",
            ])
            .args(["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"])
            .args(["-extensions", name, "-subj", subject])
            .args([
                "-keyout",
                &format!("{name}.key"),
                "-out",
                &format!("{name}.crt"),
            ])
            .args(signer))
    };
    make("ca", "/CN=Hopwire throwaway CA", &[]);
    make(
        "server",
        "/CN=localhost",
        &["-CA", "ca.crt", "-CAkey", "ca.key"],
    );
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
