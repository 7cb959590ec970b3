//! Calls to a running server.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::Args;
use hopwire_store::data_dir::{KEY_FILE, KEY_VARIABLE};
use http::{Method, Request};
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use url::Url;

/// With the server's `Retry-After`, about half a minute of overload is waited out.
const MOST_TRIES: usize = 30;
const LONGEST_WAIT_SECONDS: u64 = 60;

#[derive(Args)]
#[command(next_help_heading = "Server")]
pub struct Connection {
    /// The server to call
    #[arg(long, global = true, env = "HOPWIRE_URL", default_value = "http://127.0.0.1:8080", value_name = "URL", value_parser = server_url)]
    server: Url,
    /// Where admin.key is, which is used unless HOPWIRE_API_KEY or HOPWIRE_ADMIN_KEY is set
    #[arg(
        long,
        global = true,
        env = "HOPWIRE_DATA_DIR",
        default_value = "hopwire-data",
        value_name = "FOLDER"
    )]
    data_dir: PathBuf,
}

fn server_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or("expected a URL such as https://s.example.com")
}

/// A failure with an exit code of its own.
#[derive(Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Failure {
    /// As in HTTP.
    status: u16,
    detail: String,
}

impl Failure {
    pub const EXIT_CODES: &str = "Exit codes: 0 done, 1 something was refused, 2 wrong usage, 3 not found, \
        4 taken, 5 no key or not allowed, 6 the server cannot be reached or is busy";

    pub fn new(status: u16, detail: impl Into<String>) -> Self {
        let detail = detail.into();
        Self { status, detail }
    }

    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(match self.status {
            404 | 410 => 3,
            409 => 4,
            401 | 403 => 5,
            429 | 500.. => 6,
            _ => 1,
        })
    }
}

pub struct Client {
    agent: ureq::Agent,
    server: Url,
    authorization: String,
}

impl Connection {
    pub fn open(&self) -> anyhow::Result<Client> {
        let mut config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            // The key must reach no one but the server that was named.
            .max_redirects(0)
            .proxy(None)
            .timeout_connect(Some(Duration::from_secs(10)))
            .timeout_global(Some(Duration::from_secs(300)));
        if self.server.scheme() == "https" {
            let roots = rustls_native_certs::load_native_certs().certs;
            let roots = roots
                .iter()
                .map(|root| Certificate::from_der(root).to_owned());
            let tls = TlsConfig::builder()
                .unversioned_rustls_crypto_provider(hopwire_base::tls_provider())
                .root_certs(RootCerts::Specific(Arc::new(roots.collect())));
            config = config.tls_config(tls.build());
        }
        Ok(Client {
            agent: config.build().into(),
            server: self.server.clone(),
            authorization: format!("Bearer {}", self.key()?.trim()),
        })
    }

    fn key(&self) -> Result<String, Failure> {
        let given = |name| std::env::var(name).ok().filter(|key| !key.is_empty());
        if let Some(key) = given("HOPWIRE_API_KEY").or_else(|| given(KEY_VARIABLE)) {
            return Ok(key);
        }
        let file = self.data_dir.join(KEY_FILE);
        std::fs::read_to_string(&file).map_err(|error| {
            let file = file.display();
            let fix = "set HOPWIRE_API_KEY, or name the server's folder with --data-dir";
            Failure::new(401, format!("cannot read {file} ({error}); {fix}"))
        })
    }
}

impl Client {
    /// A route under `/api/v1`. Parameters without a value are left out.
    pub fn route(&self, path: &[&str], query: &[(&str, Option<&str>)]) -> Url {
        let mut url = self.server.clone();
        (url.path_segments_mut().expect("it is an HTTP URL"))
            .pop_if_empty()
            .extend(["api", "v1"])
            .extend(path);
        for (name, value) in query
            .iter()
            .filter_map(|(name, value)| Some((name, (*value)?)))
        {
            url.query_pairs_mut().append_pair(name, value);
        }
        url
    }

    pub fn get<T: DeserializeOwned>(&self, url: &Url) -> anyhow::Result<T> {
        self.send_repeatable(Method::GET, url, &[])
    }

    /// For a change that might happen twice if it were sent again after a 503.
    pub fn send(&self, method: Method, url: &Url, body: &Value) -> anyhow::Result<Value> {
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        self.call(method, url, body.as_bytes(), &[429])
    }

    pub fn send_repeatable<T: DeserializeOwned>(
        &self,
        method: Method,
        url: &Url,
        body: &[u8],
    ) -> anyhow::Result<T> {
        self.call(method, url, body, &[429, 503])
    }

    fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        url: &Url,
        body: &[u8],
        passing: &[u16],
    ) -> anyhow::Result<T> {
        let server = self.server.origin().ascii_serialization();
        let unreachable = |error: ureq::Error| {
            let fix = match error.to_string().contains("certificate") {
                true => "check the host's name; SSL_CERT_FILE names an authority of your own",
                false => "is it running? HOPWIRE_URL or --server names another",
            };
            Failure::new(503, format!("no answer from {server} ({error}); {fix}"))
        };
        let mut tries = 0;
        let (status, answer) = loop {
            let request = (Request::builder().method(&method).uri(url.as_str()))
                .header("Authorization", &self.authorization)
                .header("Content-Type", "application/json")
                .body(body)
                .context("the key has a character that cannot be sent")?;
            let mut response = self.agent.run(request).map_err(unreachable)?;
            let answer = response
                .body_mut()
                .with_config()
                .read_to_vec()
                .map_err(unreachable)?;
            let (status, wait) = (response.status(), response.headers().get("retry-after"));
            let wait = wait.and_then(|wait| wait.to_str().ok()?.parse().ok());
            tries += 1;
            match wait.filter(|_| passing.contains(&status.as_u16()) && tries < MOST_TRIES) {
                Some(seconds @ ..=LONGEST_WAIT_SECONDS) => {
                    std::thread::sleep(Duration::from_secs(seconds))
                }
                _ => break (status, answer),
            }
        };
        let strange =
            || format!("{server} answered {status}, and not as Hopwire does; check HOPWIRE_URL");
        let answer = if answer.is_empty() {
            &b"null"[..]
        } else {
            &answer
        };
        if status.is_success() {
            return serde_json::from_slice(answer).with_context(strange);
        }
        let problem: Value = serde_json::from_slice(answer).unwrap_or_default();
        ensure!(
            problem["detail"].is_string() || status.is_server_error(),
            strange()
        );
        let detail = problem["detail"]
            .as_str()
            .map_or_else(strange, String::from);
        Err(Failure::new(status.as_u16(), detail).into())
    }
}
