//! Shows a certificate authority the files that an ACME client, such as certbot, has left for it.

use std::path::Path;

use hopwire_core::{ErrorKind, Result};
use http::StatusCode;

use crate::http::Reply;

const PREFIX: &str = "/.well-known/acme-challenge/";

/// Whether the path names a challenge. A token is URL-safe Base64, so it cannot leave the folder.
pub fn is_challenge(path: &str) -> bool {
    let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    (path.strip_prefix(PREFIX)).is_some_and(|token| token.bytes().all(is_base64))
}

pub async fn answer(webroot: &Path, path: &str) -> Result<Reply> {
    let file = webroot.join(path.trim_start_matches('/'));
    let proof = hopwire_base::blocking(|| std::fs::read(file)).await?;
    let proof = proof.map_err(|_| ErrorKind::NotFound.because("there is no such challenge"))?;
    Ok(Reply::new(StatusCode::OK, "text/plain", proof))
}
