//! Whom the generator trusts, and how it starts a TLS session with a server.

use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustls::client::Resumption;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{CipherSuite, ClientConfig, ClientConnection, RootCertStore};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::files;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Tls {
    name: ServerName<'static>,
    config: Arc<ClientConfig>,
    roots: RootCerts,
}

/// All that rustls has, with the cipher first that browsers put first.
pub fn like_a_browser() -> CryptoProvider {
    #[expect(deprecated, reason = "it lacks only post-quantum key exchange")]
    let mut provider = ring::default_provider();
    let suites = &mut provider.cipher_suites;
    suites.sort_by_key(|suite| suite.suite() != CipherSuite::TLS13_AES_128_GCM_SHA256);
    provider
}

impl Tls {
    /// Trusts the certificates in `ca_file`, or else the system's.
    pub fn new(host: &str, ca_file: Option<&Path>, provider: CryptoProvider) -> Result<Self> {
        let roots = match ca_file {
            Some(path) => read_certificates(path)?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots.iter().cloned());
        let mut config = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(store)
            .with_no_client_auth();
        // Most visitors of a short link are new to its host.
        config.resumption = Resumption::disabled();
        config.alpn_protocols = vec![b"http/1.1".into()];
        let roots = roots.iter().map(|root| Certificate::from_der(root));
        Ok(Self {
            name: ServerName::try_from(host.trim_matches(['[', ']']).to_owned())?,
            config: config.into(),
            roots: roots.map(|root| root.to_owned()).into(),
        })
    }

    pub fn session(&self) -> Result<ClientConnection, rustls::Error> {
        let mut session = ClientConnection::new(self.config.clone(), self.name.clone())?;
        // A request is handed over whole, however large.
        session.set_buffer_limit(None);
        Ok(session)
    }

    /// One handshake, so that a fault is told once and by its cause.
    pub fn check(&self, mut stream: TcpStream) -> Result<()> {
        stream.set_read_timeout(Some(HANDSHAKE_TIMEOUT))?;
        let mut session = self.session()?;
        while session.is_handshaking() {
            session.complete_io(&mut stream)?;
        }
        Ok(())
    }

    /// The same trust, for the calls that are not load.
    pub fn for_calls(&self) -> TlsConfig {
        TlsConfig::builder()
            .unversioned_rustls_crypto_provider(self.config.crypto_provider().clone())
            .root_certs(self.roots.clone())
            .build()
    }
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let text = files::read_text(path)?;
    let fault = || format!("{} holds no certificate in PEM form", path.display());
    let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text.as_bytes()).collect();
    let certificates = certificates.with_context(fault)?;
    ensure!(!certificates.is_empty(), fault());
    Ok(certificates)
}
