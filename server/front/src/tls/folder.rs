//! The certificates in `--tls-dir`.

use std::io;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, anyhow};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use x509_cert::der::Decode;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

/// The two files of one certificate.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Files {
    pub chain: PathBuf,
    key: PathBuf,
}

/// Changes whenever either file is written, replaced or made readable.
pub type Stamp = [Option<(u64, u64, i64, i64)>; 2];

pub struct Certificate {
    pub key: Arc<CertifiedKey>,
    /// In lower case. One may start with `*.`.
    pub hosts: Vec<String>,
    pub starts_at: SystemTime,
    pub expires_at: SystemTime,
}

/// Each `NAME.crt`, and each `NAME/fullchain.pem` as certbot has it.
pub fn list(folder: &Path) -> io::Result<Vec<Files>> {
    let mut all = Vec::new();
    for entry in folder.read_dir()? {
        let path = entry?.path();
        let is_flat = path.extension().is_some_and(|extension| extension == "crt");
        let files = match is_flat {
            true => Files {
                key: path.with_extension("key"),
                chain: path,
            },
            false => Files {
                chain: path.join("fullchain.pem"),
                key: path.join("privkey.pem"),
            },
        };
        // An authority's certificate, such as `ca.crt`, comes with no key.
        if may_exist(&files.chain) && (may_exist(&files.key) || !is_flat) {
            all.push(files);
        }
    }
    Ok(all)
}

/// What cannot be looked at is listed, so that reading it tells why.
fn may_exist(path: &Path) -> bool {
    let is_absent = |error: io::Error| matches!(error.kind(), NotFound | NotADirectory);
    !path.symlink_metadata().is_err_and(is_absent)
}

impl Files {
    pub fn stamp(&self) -> Stamp {
        [&self.chain, &self.key].map(|path| {
            let file = path.metadata().ok()?;
            Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
        })
    }

    pub fn read(&self, provider: &CryptoProvider) -> anyhow::Result<Certificate> {
        let (chain_name, key_name) = (self.chain.display(), self.key.display());
        let chain: Vec<_> = CertificateDer::pem_file_iter(&self.chain)
            .and_then(Iterator::collect)
            .with_context(|| format!("cannot read {chain_name}"))?;
        let first = chain
            .first()
            .with_context(|| format!("{chain_name} holds no PEM certificate"))?;
        let parsed = x509_cert::Certificate::from_der(first)
            .with_context(|| format!("{chain_name} is not a valid certificate"))?;
        let key = PrivateKeyDer::from_pem_file(&self.key)
            .with_context(|| format!("cannot read a PEM key with no password from {key_name}"))?;
        let key = CertifiedKey::from_der(chain, key, provider).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => {
                anyhow!("{key_name} is not the key of the first certificate in {chain_name}")
            }
            error => anyhow!("cannot use {chain_name} with {key_name}: {error}"),
        })?;

        let fields = parsed.tbs_certificate();
        let names = (fields.get_extension::<SubjectAltName>().ok().flatten())
            .with_context(|| format!("{chain_name} has no subjectAltName, which browsers need"))?;
        let hosts = names.1.0.iter().filter_map(|name| match name {
            GeneralName::DnsName(host) => Some(host.as_str().to_ascii_lowercase()),
            _ => None,
        });
        Ok(Certificate {
            key: key.into(),
            hosts: hosts.collect(),
            starts_at: fields.validity().not_before.to_system_time(),
            expires_at: fields.validity().not_after.to_system_time(),
        })
    }
}
