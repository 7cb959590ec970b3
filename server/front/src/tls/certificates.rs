//! Which certificate a client gets, as the files come and go.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use ahash::HashMap;
use anyhow::Context;
use arc_swap::ArcSwap;
use parking_lot::Mutex;
use rustls::crypto::CryptoProvider;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::folder::{self, Certificate, Files, Stamp};

pub struct Certificates {
    folder: PathBuf,
    default_host: String,
    provider: Arc<CryptoProvider>,
    known: Mutex<BTreeMap<Files, Known>>,
    in_use: ArcSwap<Choice>,
}

struct Known {
    stamp: Stamp,
    /// The last that these files held. A renewal writes one file and then the other.
    good: Option<Arc<Certificate>>,
}

#[derive(Default)]
struct Choice {
    by_host: HashMap<String, Arc<Certificate>>,
    default: Option<Arc<Certificate>>,
}

impl Certificates {
    pub(super) fn load(
        folder: &Path,
        default_host: &str,
        provider: Arc<CryptoProvider>,
    ) -> anyhow::Result<Self> {
        let certificates = Self {
            folder: folder.into(),
            default_host: default_host.into(),
            provider,
            known: Mutex::default(),
            in_use: ArcSwap::default(),
        };
        certificates.look()?.pop().map_or(Ok(certificates), Err)
    }

    pub(super) fn reload(&self) {
        for fault in self.look().unwrap_or_else(|fault| vec![fault]) {
            tracing::warn!("{fault:#}; the certificate in use stays");
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.in_use.load().default.is_none()
    }

    /// When the first of those in use expires.
    pub fn expiry(&self) -> Option<SystemTime> {
        let choice = self.in_use.load();
        let in_use = choice.by_host.values().chain(&choice.default);
        in_use.map(|certificate| certificate.expires_at).min()
    }

    /// Reads the files that have changed, and returns what is wrong with them.
    fn look(&self) -> anyhow::Result<Vec<anyhow::Error>> {
        let listed = folder::list(&self.folder)
            .with_context(|| format!("cannot read --tls-dir {}", self.folder.display()))?;
        let (known, mut faults) = (&mut *self.known.lock(), Vec::new());
        let mut before = std::mem::take(known);
        for files in listed {
            let (old, stamp) = (before.remove(&files), files.stamp());
            let has_changed = old.as_ref().is_none_or(|old| old.stamp != stamp);
            let mut good = old.and_then(|old| old.good);
            match has_changed.then(|| files.read(&self.provider)) {
                Some(Ok(certificate)) => {
                    tracing::info!("read the certificate in {}", files.chain.display());
                    good = Some(certificate.into());
                }
                Some(Err(fault)) => faults.push(fault),
                None => {}
            }
            known.insert(files, Known { stamp, good });
        }
        for files in before.into_keys() {
            tracing::warn!("{} or its key has gone", files.chain.display());
        }
        let all = known.values().filter_map(|known| known.good.clone());
        let choice = Choice::among(all.collect(), &self.default_host, SystemTime::now());
        // With none, no client could connect. More likely they are being replaced.
        if choice.default.is_some() {
            self.in_use.store(choice.into());
        }
        Ok(faults)
    }
}

impl Choice {
    /// Of several for one host, the one that has begun and lasts longest. An expired one gives way
    /// to a wildcard.
    fn among(mut all: Vec<Arc<Certificate>>, default_host: &str, now: SystemTime) -> Self {
        all.sort_by_key(|certificate| (certificate.starts_at <= now, certificate.expires_at));
        let mut choice = Self::default();
        for certificate in &all {
            let hosts = certificate.hosts.iter().cloned();
            (choice.by_host).extend(hosts.map(|host| (host, certificate.clone())));
        }
        let is_valid = |certificate: &Arc<Certificate>| now < certificate.expires_at;
        let outdone = choice.by_host.iter().filter(|(host, certificate)| {
            !is_valid(certificate) && choice.wildcard_for(host).is_some_and(is_valid)
        });
        for host in Vec::from_iter(outdone.map(|(host, _)| host.clone())) {
            choice.by_host.remove(&host);
        }
        choice.default = choice.of(default_host).or(all.last()).cloned();
        choice
    }

    fn of(&self, host: &str) -> Option<&Arc<Certificate>> {
        self.by_host.get(host).or_else(|| self.wildcard_for(host))
    }

    fn wildcard_for(&self, host: &str) -> Option<&Arc<Certificate>> {
        self.by_host.get(&format!("*.{}", host.split_once('.')?.1))
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let choice = self.in_use.load();
        let named = hello.server_name().and_then(|host| choice.of(host));
        Some(named.or(choice.default.as_ref())?.key.clone())
    }
}

impl fmt::Debug for Certificates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the certificates in {}", self.folder.display())
    }
}
