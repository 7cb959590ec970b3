//! A small shortener on threads, which a test can make misbehave.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use hopwire_rigs::Authority;
use rustls::crypto::ring;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{HandshakeKind, ServerConfig, ServerConnection, Stream};
use serde_json::{Value, json};

pub const KEY: &str = "a-key-for-the-mock";
const METRICS: &str = "hopwire_workers 4\nhopwire_cache_bytes 1000\nhopwire_cache_links 10\n\
                       hopwire_store_bytes 3000\nhopwire_store_links 10\n";

/// Takes the number of a visit or acquire, from 0, and the right reply. An empty reply hangs up.
type Tamper = dyn Fn(usize, String) -> String + Send + Sync;

pub struct Mock {
    pub url: String,
    pub connections: AtomicUsize,
    pub full_handshakes: AtomicUsize,
    /// The paths of visits and acquires, in order of arrival.
    pub visits: Mutex<Vec<String>>,
    pub links: Mutex<HashMap<String, String>>,
    codes: AtomicUsize,
    tls: Option<Arc<ServerConfig>>,
    tamper: Box<Tamper>,
}

impl Mock {
    pub fn start() -> Arc<Self> {
        Self::tampering(|_, reply| reply)
    }

    pub fn tampering(
        tamper: impl Fn(usize, String) -> String + Send + Sync + 'static,
    ) -> Arc<Self> {
        Self::listen(None, Box::new(tamper))
    }

    /// Behind TLS, with a certificate for `localhost` and 127.0.0.1.
    pub fn secure(
        authority: &Authority,
        tamper: impl Fn(usize, String) -> String + Send + Sync + 'static,
    ) -> Arc<Self> {
        let folder = tempfile::tempdir().unwrap();
        let [certificate, key] = ["crt", "key"].map(|name| folder.path().join(name));
        authority.issue(&["localhost", "127.0.0.1"], &certificate, &key);
        #[expect(deprecated, reason = "it lacks only post-quantum key exchange")]
        let config = ServerConfig::builder_with_provider(ring::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(
                vec![CertificateDer::from_pem_file(certificate).unwrap()],
                PrivateKeyDer::from_pem_file(key).unwrap(),
            );
        Self::listen(Some(config.unwrap().into()), Box::new(tamper))
    }

    fn listen(tls: Option<Arc<ServerConfig>>, tamper: Box<Tamper>) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let mock = Arc::new(Self {
            url: format!("{scheme}://{}", listener.local_addr().unwrap()),
            connections: AtomicUsize::new(0),
            full_handshakes: AtomicUsize::new(0),
            visits: Mutex::default(),
            links: Mutex::default(),
            codes: AtomicUsize::new(0),
            tls,
            tamper,
        });
        let server = mock.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = server.clone();
                server.connections.fetch_add(1, SeqCst);
                thread::spawn(move || server.accept(stream));
            }
        });
        mock
    }

    fn accept(&self, mut stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let Some(config) = &self.tls else {
            return self.serve(stream);
        };
        let mut session = ServerConnection::new(config.clone()).unwrap();
        session.complete_io(&mut stream)?;
        let is_full = session.handshake_kind() == Some(HandshakeKind::Full);
        self.full_handshakes.fetch_add(is_full.into(), SeqCst);
        self.serve(Stream::new(&mut session, &mut stream))?;
        session.send_close_notify();
        session.write_tls(&mut stream).map(drop)
    }

    fn serve(&self, stream: impl Read + Write) -> io::Result<()> {
        let mut reader = BufReader::new(stream);
        loop {
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") {
                if reader.read_line(&mut head)? == 0 {
                    return Ok(());
                }
            }
            let lower = head.to_lowercase();
            let length = lower
                .lines()
                .find_map(|line| line.strip_prefix("content-length: "));
            let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
            reader.read_exact(&mut body)?;
            let path = head.split(' ').nth(1).unwrap();
            let mut reply = self.answer(path, head.contains(KEY), &body);
            if lower.contains("mozilla") || path.contains("/acquire") {
                let mut visits = self.visits.lock().unwrap();
                visits.push(path.into());
                let number = visits.len() - 1;
                drop(visits);
                reply = (self.tamper)(number, reply);
            }
            reader.get_mut().write_all(reply.as_bytes())?;
            reader.get_mut().flush()?;
            if reply.is_empty() || reply.contains("Connection: close") {
                return Ok(());
            }
        }
    }

    fn answer(&self, path: &str, has_key: bool, body: &[u8]) -> String {
        let body = serde_json::from_slice(body).unwrap_or(Value::Null);
        match path.split_once('?').unwrap_or((path, "")) {
            (path, _) if path.starts_with("/api") && !has_key => reply(401, "", ""),
            ("/metrics", _) => reply(200, "", METRICS),
            ("/api/v1/links", "") => reply(201, "", &self.create(&body).to_string()),
            ("/api/v1/links", _) => reply(200, "", "{}"),
            ("/api/v1/links/batch", _) => {
                let links = body["links"].as_array().unwrap().iter();
                let results: Value = links.map(|link| self.create(link)).collect();
                reply(200, "", &json!({ "results": results }).to_string())
            }
            ("/api/v1/pool/shorturl/acquire", query) => {
                let count = query.strip_prefix("count=").unwrap().parse().unwrap();
                let codes: Value = (0..count).map(|_: usize| self.next_code()).collect();
                reply(200, "", &json!({ "codes": codes }).to_string())
            }
            (path, _) => match self.links.lock().unwrap().get(&path[1..]) {
                Some(url) => reply(302, &format!("Location: {url}\r\n"), ""),
                None => reply(404, "", "no such link"),
            },
        }
    }

    fn next_code(&self) -> String {
        format!("c{}", self.codes.fetch_add(1, SeqCst))
    }

    fn create(&self, link: &Value) -> Value {
        let (code, url) = (self.next_code(), link["url"].as_str().unwrap());
        self.links.lock().unwrap().insert(code.clone(), url.into());
        json!({ "code": code, "url": url, "short_url": format!("{}/{code}", self.url) })
    }
}

pub fn reply(status: u16, headers: &str, body: &str) -> String {
    format!(
        "HTTP/1.1 {status} Mock\r\n{headers}Content-Length: {}\r\n\r\n{body}",
        body.len()
    )
}
