//! The one certificate that Hopwire and nginx both serve, and a client that leaves them no choice.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;
use hopwire_rigs::Authority;
use rustls::crypto::CryptoProvider;
use rustls::crypto::ring::{cipher_suite, kx_group};

use super::Bench;
use crate::api::Api;
use crate::tls::{self, Tls};

pub const HOST: &str = "localhost";

pub struct Certificate {
    pub folder: PathBuf,
    authority: Authority,
}

impl Certificate {
    pub fn issue(bench: &Bench) -> Result<Self> {
        let made = Self {
            folder: bench.path("tls"),
            authority: Authority::create(),
        };
        fs::create_dir(&made.folder)?;
        let (certificate, key) = (made.file("crt"), made.file("key"));
        made.authority.issue(&[HOST], &certificate, &key);
        Ok(made)
    }

    pub fn file(&self, extension: &str) -> PathBuf {
        self.folder.join(HOST).with_extension(extension)
    }

    /// It offers only TLS 1.3, X25519 and AES-128-GCM.
    pub fn client(&self, address: SocketAddr) -> Result<Api> {
        let provider = CryptoProvider {
            cipher_suites: vec![cipher_suite::TLS13_AES_128_GCM_SHA256],
            kx_groups: vec![kx_group::X25519],
            ..tls::like_a_browser()
        };
        let tls = Tls::new(HOST, Some(&self.authority.ca_file()), provider)?;
        let host = format!("{HOST}:{}", address.port());
        Ok(Api::new(address, host, Some(tls), None))
    }
}
