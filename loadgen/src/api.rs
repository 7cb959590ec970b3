//! One server, and the calls to it that are not load: seeding, metrics and management.

use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::time::Duration;
use std::{fmt, io, mem, thread};

use anyhow::{Context, Result, anyhow, bail, ensure};
use indicatif::ProgressBar;
use serde::Deserialize;
use serde_json::{Value, json};
use ureq::http::response::Parts;
use url::{Position, Url};

use crate::engine::reply::MAX_REPLY_BYTES;
use crate::interrupt;
use crate::metrics::Metrics;
use crate::tls::{self, Tls};
use crate::traffic::Urls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
pub const CALL_TIMEOUT: Duration = Duration::from_secs(60);
const SEED_BATCH: usize = 10_000;

#[derive(Clone)]
pub struct Api {
    pub address: SocketAddr,
    /// The value of the `Host` header.
    pub host: String,
    pub tls: Option<Tls>,
    key: Option<String>,
    agent: ureq::Agent,
}

/// Leaves the key out.
impl fmt::Debug for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        write!(f, "{scheme}://{}", self.host)
    }
}

pub struct Answer {
    pub status: u16,
    pub location: Option<String>,
    pub body: String,
}

/// A link as the server returned it.
#[derive(Deserialize)]
pub struct Seeded {
    pub code: String,
    pub url: String,
}

impl Api {
    pub fn at(address: SocketAddr, key: Option<&str>) -> Self {
        Self::new(address, address.to_string(), None, key)
    }

    pub fn new(address: SocketAddr, host: String, tls: Option<Tls>, key: Option<&str>) -> Self {
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            .tls_config(tls.as_ref().map(Tls::for_calls).unwrap_or_default())
            .timeout_global(Some(CALL_TIMEOUT));
        Self {
            address,
            host,
            tls,
            key: key.map(str::to_owned),
            agent: config.build().new_agent(),
        }
    }

    /// Checks the URL and the key's form, finds an address that takes connections, and checks
    /// its certificate.
    pub fn reach(text: &str, key: Option<&str>, ca_file: Option<&Path>) -> Result<Self> {
        let url = Url::parse(text).ok().filter(|url| {
            matches!(url.scheme(), "http" | "https")
                && url.path() == "/"
                && url.username().is_empty()
        });
        let url = url.with_context(|| {
            format!("{text:?} is not a server's address, such as http://127.0.0.1:8080")
        })?;
        let key = key.map(str::trim).filter(|key| !key.is_empty());
        ensure!(
            key.is_none_or(|key| key.bytes().all(|byte| byte.is_ascii_graphic())),
            "HOPWIRE_API_KEY holds a space or a character that no key has"
        );
        let (address, stream) = connect(&url).map_err(|cause| {
            anyhow!("cannot reach {text}: {cause}; start the server, or set --url or HOPWIRE_URL")
        })?;
        let name = url.host_str().unwrap_or_default();
        let tls = (url.scheme() == "https").then(|| Tls::new(name, ca_file, tls::like_a_browser()));
        let tls = tls.transpose()?;
        if let Some(Err(cause)) = tls.as_ref().map(|tls| tls.check(stream)) {
            bail!("no TLS with {text}: {cause}; check the URL, and give a private CA as --ca-file");
        }
        let host = url[Position::BeforeHost..Position::AfterPort].to_owned();
        Ok(Self::new(address, host, tls, key))
    }

    pub fn authorization(&self) -> String {
        format!("Bearer {}", self.key.as_deref().unwrap_or_default())
    }

    /// Any answer at all, if it comes whole. A redirect is never followed.
    pub fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: String,
    ) -> Result<(Parts, Vec<u8>)> {
        let uri = match self.tls {
            // The certificate is for the name.
            Some(_) => format!("{self:?}{path}"),
            None => format!("http://{}{path}", self.address),
        };
        let mut request = ureq::http::Request::builder()
            .method(method)
            .uri(uri)
            .header("Host", &self.host)
            .header("Authorization", self.authorization());
        for &(name, value) in headers {
            request = request.header(name, value);
        }
        let failed = || format!("{method} {self:?}{path} failed");
        let response = self.agent.run(request.body(body)?).with_context(failed)?;
        let (head, body) = response.into_parts();
        let body = body.into_with_config().limit(MAX_REPLY_BYTES as u64);
        Ok((head, body.read_to_vec().with_context(failed)?))
    }

    /// Sends JSON, and takes any answer as text.
    pub fn request(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Answer> {
        let json = [("Content-Type", "application/json")];
        let (head, body) = self.send(method, path, &json, body.map_or_default(Value::to_string))?;
        let location = head.headers.get("location");
        Ok(Answer {
            status: head.status.as_u16(),
            location: location.and_then(|value| Some(value.to_str().ok()?.to_owned())),
            body: String::from_utf8_lossy_owned(body),
        })
    }

    /// The body of a successful answer.
    pub fn call(&self, method: &str, path: &str, body: Option<&Value>) -> Result<String> {
        let answer = self.request(method, path, body)?;
        match answer.status {
            200..=299 => Ok(answer.body),
            401 if self.key.is_none() => {
                bail!("{self:?} needs a key: set HOPWIRE_API_KEY to the one in its admin.key")
            }
            401 => bail!("{self:?} refused the key in HOPWIRE_API_KEY"),
            status @ (301..=308 | 404 | 405) => bail!(
                "{method} {self:?}{path} answered {status}; if the API has an address of its own, \
                 give it as --api-url"
            ),
            status => {
                let problem = serde_json::from_str(&answer.body).unwrap_or(Value::Null);
                let detail = problem["detail"].as_str();
                let detail = detail.unwrap_or("is it a Hopwire server?");
                bail!("{method} {self:?}{path} answered {status}: {detail}")
            }
        }
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        serde_json::from_str(&self.call("GET", path, None)?)
            .with_context(|| format!("{self:?}{path} did not answer with JSON"))
    }

    pub fn post(&self, path: &str, body: &Value) -> Result<String> {
        self.call("POST", path, Some(body))
    }

    /// Fails if there is no API, or it does not know the key. A key that may not list links passes.
    pub fn check_key(&self) -> Result<()> {
        let path = "/api/v1/links?limit=1";
        match self.request("GET", path, None)?.status {
            301..=308 | 401 | 404 => self.call("GET", path, None).map(drop),
            _ => Ok(()),
        }
    }

    /// Makes `count` links through the batch API. The URLs are the same every time, so that
    /// the server can reuse the links of an earlier run.
    pub fn seed(&self, count: usize, link: fn(String) -> Value) -> Result<Vec<Seeded>> {
        let mut seeded = Vec::new();
        self.seed_in_batches(count, link, |batch| seeded.extend(batch))?;
        Ok(seeded)
    }

    /// Hands the batches over in order. Two are under way, so that the server never waits for us.
    pub fn seed_in_batches(
        &self,
        count: usize,
        link: fn(String) -> Value,
        mut take: impl FnMut(Vec<Seeded>),
    ) -> Result<()> {
        let (bar, mut urls) = (ProgressBar::new(count as u64), Urls::new(1).take(count));
        thread::scope(|scope| {
            let mut earlier = None;
            loop {
                interrupt::check()?;
                let links = Vec::from_iter(urls.by_ref().take(SEED_BATCH).map(link));
                let next = (!links.is_empty()).then(|| scope.spawn(|| self.make_batch(links)));
                if let Some(sent) = mem::replace(&mut earlier, next) {
                    let batch = sent.join().expect("it cannot panic")?;
                    bar.inc(batch.len() as u64);
                    take(batch);
                }
                if earlier.is_none() {
                    bar.finish_and_clear();
                    return Ok(());
                }
            }
        })
    }

    fn make_batch(&self, links: Vec<Value>) -> Result<Vec<Seeded>> {
        #[derive(Deserialize)]
        struct Batch {
            results: Vec<Outcome>,
        }
        #[derive(Deserialize)]
        struct Outcome {
            code: Option<String>,
            url: Option<String>,
            detail: Option<String>,
        }
        let (size, body) = (links.len(), Value::from_iter([("links", links)]));
        let answer = self.post("/api/v1/links/batch", &body)?;
        let batch = serde_json::from_str(&answer).ok();
        let Batch { results } = batch
            .filter(|batch: &Batch| batch.results.len() == size)
            .with_context(|| format!("{self:?} did not answer a batch as Hopwire does"))?;
        let seeded = |Outcome { code, url, detail }| {
            let (code, url) = code.zip(url).with_context(|| {
                format!("{self:?} refused a link: {}", detail.unwrap_or_default())
            })?;
            Ok(Seeded { code, url })
        };
        results.into_iter().map(seeded).collect()
    }

    pub fn metrics(&self) -> Result<Metrics> {
        self.call("GET", "/metrics", None).map(Metrics)
    }

    /// See [`Metrics::sum`].
    pub fn metric(&self, selector: &str) -> Result<f64> {
        self.metrics()?.sum(selector)
    }
}

/// For [`Api::seed`]: a link with nothing but its target.
pub fn plain_link(url: String) -> Value {
    json!({ "url": url })
}

/// To the first of the host's addresses that answers.
fn connect(url: &Url) -> io::Result<(SocketAddr, TcpStream)> {
    let mut failure = io::ErrorKind::AddrNotAvailable.into();
    for address in url.socket_addrs(|| None)? {
        match TcpStream::connect_timeout(&address, CONNECT_TIMEOUT) {
            Ok(stream) => return Ok((address, stream)),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn an_answer_that_is_cut_short_is_an_error() {
        for (rest, is_whole) in [
            ("Content-Length: 4\r\n\r\nhalf", true),
            ("Content-Length: 8\r\n\r\nhalf", false),
            ("Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n", false),
        ] {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let api = Api::at(listener.local_addr().unwrap(), None);
            thread::spawn(move || {
                let mut socket = listener.accept().unwrap().0;
                let mut head = BufReader::new(&socket).lines();
                while !head.next().unwrap().unwrap().is_empty() {}
                write!(socket, "HTTP/1.1 200 OK\r\n{rest}").unwrap();
            });
            let answer = api.send("GET", "/", &[], String::new());
            assert_eq!(answer.is_ok(), is_whole, "{rest}");
        }
    }
}
