//! HTTPS: the certificates, and each connection's encryption. The workers do the I/O.

pub mod acme;
mod certificates;
mod folder;
mod session;

use std::sync::Arc;
use std::time::Duration;

use certificates::Certificates;
use hopwire_base::Tasks;
use rustls::ServerConfig;
use rustls::crypto::ring;
pub use session::Session;

use crate::FrontSettings;

/// A look costs two `stat` calls for each certificate.
const LOOK_EVERY: Duration = Duration::from_secs(2);

pub struct Tls {
    config: Arc<ServerConfig>,
    pub certificates: Arc<Certificates>,
}

impl Tls {
    /// None without `--tls-dir`. A client that names no known host gets the certificate of `host`.
    pub fn load(settings: &FrontSettings, host: &str) -> anyhow::Result<Option<Self>> {
        let Some(folder) = &settings.tls_dir else {
            return Ok(None);
        };
        let provider = hopwire_base::tls_provider();
        let certificates = Arc::new(Certificates::load(folder, host, provider.clone())?);
        // The first certificate may have to be won through this very server.
        anyhow::ensure!(
            !certificates.is_empty() || settings.acme_webroot.is_some(),
            "--tls-dir {} holds no certificate; it needs NAME.crt with NAME.key, or \
             NAME/fullchain.pem with NAME/privkey.pem",
            folder.display()
        );
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(certificates.clone());
        config.alpn_protocols = vec![b"http/1.1".into(), b"http/1.0".into()];
        // Tickets resume a session with no state here, and so with no lock between workers.
        config.ticketer = ring::Ticketer::new()?;
        config.session_storage = Arc::new(rustls::server::NoServerSessionStorage {});
        config.send_tls13_tickets = 1;
        Ok(Some(Self {
            config: config.into(),
            certificates,
        }))
    }

    pub fn keep_fresh(&'static self, tasks: &'static Tasks) {
        tasks.every("reload of certificates", LOOK_EVERY, || self.reload());
    }

    pub async fn reload(&'static self) {
        // A panic has been logged, and the certificates in use stay.
        let _ = tokio::task::spawn_blocking(|| self.certificates.reload()).await;
    }

    pub fn session(&self) -> Session {
        Session::new(self.config.clone())
    }
}
