//! HTTPS, the plain port beside it, and the admin port.

use std::fs;
use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use hopwire_rigs::{Authority, Node, Options, Port, wait_until};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{
    ClientConfig, ClientConnection, HandshakeKind, StreamOwned, SupportedProtocolVersion,
};

use crate::support::*;
use crate::wire::{CLOSING, KEPT_ALIVE, bytes_of};

type Secure<Stream = TcpStream> = Connection<StreamOwned<ClientConnection, Stream>>;

/// A node with a certificate for `s.example`.
pub struct Site {
    pub server: Server,
    authority: Authority,
    folder: tempfile::TempDir,
    pub port: Port,
}

impl Site {
    pub fn start(settings: &str) -> Self {
        let (authority, folder) = (Authority::create(), tempfile::tempdir().unwrap());
        let (path, port) = (folder.path(), Port::reserve());
        authority.issue(&["s.example"], &path.join("s.crt"), &path.join("s.key"));
        let address = port.address();
        let settings = format!("tls_listen = '{address}'\ntls_dir = {path:?}\n{settings}");
        Self {
            server: Server::with_settings(Store::Sqlite, &settings),
            authority,
            folder,
            port,
        }
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn client(&self, versions: &[&'static SupportedProtocolVersion]) -> Arc<ClientConfig> {
        let mut roots = rustls::RootCertStore::empty();
        roots
            .add(certificate_in(&self.authority.ca_file()))
            .unwrap();
        let config = ClientConfig::builder_with_provider(hopwire_base::tls_provider())
            .with_protocol_versions(versions)
            .unwrap();
        config
            .with_root_certificates(roots)
            .with_no_client_auth()
            .into()
    }

    pub fn connect_as(&self, client: &Arc<ClientConfig>, host: &'static str) -> Secure {
        secure(client, host, self.stream())
    }

    fn connect(&self, host: &'static str) -> Secure {
        self.connect_as(&self.client(rustls::ALL_VERSIONS), host)
    }

    fn stream(&self) -> TcpStream {
        Connection::open(self.port.address())
            .unwrap()
            .0
            .into_inner()
    }

    fn post(&self, path: &str, body: Value) -> Response {
        let key = [("X-Api-Key", self.server.admin_key())];
        (self.connect("s.example"))
            .request("POST", path, &key, body.to_string().as_bytes())
            .unwrap()
    }

    /// The certificate that a client gets and accepts, if it does.
    fn certificate_for(&self, host: &'static str) -> Option<CertificateDer<'static>> {
        let mut connection = self.connect(host);
        connection.request("GET", "/healthz", &[], b"").ok()?;
        Some(connection.0.get_ref().conn.peer_certificates()?[0].clone())
    }
}

fn secure<S: Read + Write>(client: &Arc<ClientConfig>, host: &'static str, stream: S) -> Secure<S> {
    let session = ClientConnection::new(client.clone(), host.try_into().unwrap()).unwrap();
    Connection(BufReader::new(StreamOwned::new(session, stream)))
}

fn certificate_in(file: &Path) -> CertificateDer<'static> {
    CertificateDer::from_pem_file(file).unwrap()
}

#[test]
fn https_answers_as_http_does_and_ends_with_a_notice() {
    for (driver, version) in [
        ("auto", &rustls::version::TLS13),
        ("epoll", &rustls::version::TLS12),
    ] {
        let site = Site::start(&format!("io_driver = '{driver}'"));
        site.post(LINKS, json!({"url": page(1), "code": "a"}))
            .json(201);
        site.post(LINKS, json!({"url": "a.example"})).json(201);
        let client = site.client(&[version]);
        for (number, last) in CLOSING.into_iter().enumerate() {
            let cases = Vec::from_iter(KEPT_ALIVE.into_iter().chain([last]));
            let requests = String::from_iter(cases.iter().map(|case| case.0));
            let mut connection = site.connect_as(&client, "s.example");
            connection.send(bytes_of(&requests, &site.server)).unwrap();
            for (request, status) in cases {
                assert_eq!(connection.read().unwrap().status, status, "{request:?}");
            }
            // Without the notice, the end of the stream would be an error.
            assert!(connection.is_closed(), "after {last:?}");
            let kind = connection.0.get_ref().conn.handshake_kind();
            assert_eq!(kind == Some(HandshakeKind::Resumed), number > 0);
        }

        let urls = Vec::from_iter((0..300).map(|number| format!("{:x<9000}", page(number))));
        let links = Vec::from_iter(urls.iter().map(|url| json!({"url": url})));
        let made = site.post(&format!("{LINKS}/batch"), json!({"links": links}));
        let made = made.json(200)["results"].take();
        assert!(
            made.as_array()
                .unwrap()
                .iter()
                .map(|link| &link["url"])
                .eq(&urls)
        );
    }
}

#[test]
fn a_handshake_may_trickle_in_small_records() {
    struct Trickle(TcpStream);

    impl Read for Trickle {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read(buffer)
        }
    }

    impl Write for Trickle {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            std::thread::yield_now();
            self.0.write(&bytes[..bytes.len().min(1)])
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let site = Site::start("head_timeout = '2m'");
    let mut client = Arc::unwrap_or_clone(site.client(rustls::ALL_VERSIONS));
    client.max_fragment_size = Some(32);
    let mut connection = secure(&client.into(), "s.example", Trickle(site.stream()));
    for _ in 0..3 {
        connection.send(KEPT_ALIVE[0].0).unwrap();
        // The client may go on sending once it has asked for a new key.
        connection.0.get_mut().conn.refresh_traffic_keys().unwrap();
        assert_eq!(connection.read().unwrap().status, 404);
    }
    // It may also close its side, and still read the answer.
    connection.send(KEPT_ALIVE[0].0).unwrap();
    connection.0.get_mut().conn.send_close_notify();
    assert_eq!(connection.read().unwrap().status, 404);
}

#[test]
fn what_is_not_tls_or_stalls_is_sent_away() {
    let site = Site::start("");
    let open = |bytes: &[u8]| {
        let mut connection = Connection(BufReader::new(site.stream()));
        connection.send(bytes).unwrap();
        connection
    };
    let answer = open(KEPT_ALIVE[0].0.as_bytes()).read().unwrap();
    assert_eq!(
        (answer.status, answer.text()),
        (400, "This port takes https://\n")
    );
    for garbage in [&b"\x16\x03\x01\x00\x05\x01\x00\x00\x01\xff"[..], &[0; 5]] {
        let mut alert = Vec::new();
        open(garbage).0.read_to_end(&mut alert).unwrap();
        assert_eq!((alert[0], alert.len()), (21, 7), "one alert");
    }

    let settings = site.server.settings() + "head_timeout = '2s'\nidle_timeout = '1h'";
    site.server.restart(Some(&settings));
    let mut stalled = [open(b""), open(b"\x16\x03\x01\x02\x00\x01")];
    assert!(stalled.iter_mut().all(Connection::is_closed));
}

#[test]
fn each_domain_gets_its_certificate_and_new_files_need_no_restart() {
    let site = Site::start("head_timeout = '10m'\nidle_timeout = '10m'");
    let issue = |names: &[&str], chain: &str, key: &str| {
        (site.authority).issue(names, &site.file(chain), &site.file(key));
        Some(certificate_in(&site.file(chain)))
    };
    let (first, mut kept) = (site.certificate_for("s.example"), site.connect("s.example"));
    assert_eq!(first, Some(certificate_in(&site.file("s.crt"))));
    assert_eq!(site.certificate_for("go.example"), None);
    let key = [("X-Api-Key", site.server.admin_key())];
    let metrics = kept.request("GET", "/metrics", &key, b"").unwrap();
    let expiry = (metrics.text().lines())
        .find_map(|line| line.strip_prefix("hopwire_tls_certificate_expiry_timestamp_seconds "));
    let expiry = SystemTime::UNIX_EPOCH + Duration::from_secs_f64(expiry.unwrap().parse().unwrap());
    let left = expiry.duration_since(SystemTime::now()).unwrap();
    assert_eq!(left.as_secs() / 86_400, 29);

    fs::create_dir(site.file("go")).unwrap();
    let wild = issue(
        &["Go.Example", "*.go.example"],
        "go/fullchain.pem",
        "go/privkey.pem",
    );
    let exact = issue(&["a.go.example"], "a.crt", "a.key");
    wait_until("the new certificates", || {
        site.certificate_for("GO.example") == wild && site.certificate_for("a.go.example") == exact
    });
    assert_eq!(site.certificate_for("b.go.example"), wild);
    assert_eq!(site.certificate_for("a.b.go.example"), None);

    // Halfway through a renewal, the certificate is new and the key old.
    let renewed = issue(&["s.example", "127.0.0.1"], "new.pem", "new.secret");
    fs::rename(site.file("new.pem"), site.file("s.crt")).unwrap();
    wait_until("the warning", || {
        site.server.log().contains("s.key is not the key")
    });
    assert_eq!(site.certificate_for("s.example"), first);
    fs::rename(site.file("new.secret"), site.file("s.key")).unwrap();
    wait_until("the renewal", || {
        site.certificate_for("s.example") == renewed
    });
    // A client that names no host gets the default domain's.
    assert_eq!(site.certificate_for("127.0.0.1"), renewed);

    let aside = tempfile::tempdir().unwrap();
    fs::rename(site.folder.path(), aside.path().join("all")).unwrap();
    fs::create_dir(site.folder.path()).unwrap();
    wait_until("the warning", || {
        site.server.log().contains("s.crt or its key has gone")
    });
    assert_eq!(site.certificate_for("s.example"), renewed);
    assert_eq!(
        kept.request("GET", "/healthz", &[], b"").unwrap().status,
        200
    );
}

#[test]
fn a_certificate_that_cannot_be_used_stops_the_start() {
    let (authority, folder) = (Authority::create(), tempfile::tempdir().unwrap());
    let file = |name| folder.path().join(name);
    authority.issue(&["a.example"], &file("a"), &file("a-key"));
    authority.issue(&["b.example"], &file("b"), &file("b-key"));
    for (chain, key, words) in [
        (
            "a",
            "b-key",
            "s.key is not the key of the first certificate in",
        ),
        ("a-key", "a-key", "s.crt holds no PEM certificate"),
        ("a", "a", "cannot read a PEM key with no password from"),
    ] {
        fs::copy(file(chain), file("s.crt")).unwrap();
        fs::copy(file(key), file("s.key")).unwrap();
        let options = Options::new().args(["--tls-listen=127.0.0.1:0", "--tls-dir"]);
        let failure = Node::try_start(BINARY, &options.args([folder.path()])).err();
        let output = failure.unwrap().output;
        assert!(output.contains(words), "{output}");
    }
}

#[test]
fn the_plain_port_leads_to_https_on_our_own_hosts_and_shows_challenges() {
    let webroot = tempfile::tempdir().unwrap();
    let challenges = webroot.path().join(".well-known/acme-challenge");
    fs::create_dir_all(&challenges).unwrap();
    fs::write(challenges.join("to-K_3n"), "proof").unwrap();
    fs::write(webroot.path().join("secret"), "secret").unwrap();
    let site = Site::start(&format!("acme_webroot = {:?}", webroot.path()));
    site.post("/api/v1/domains", json!({"host": "go.example"}))
        .json(201);

    let outside = "/.well-known/acme-challenge/../../secret";
    for (method, host, path, status, start) in [
        ("GET", "s.example", "/a/b%20?c=d", 301, "https://s.example"),
        ("HEAD", "GO.example:80", "/", 301, "https://go.example"),
        (
            "GET",
            "other.example",
            "//other.example",
            301,
            "https://s.example",
        ),
        ("GET", "s.example", "/admin", 301, "https://s.example"),
        ("POST", "s.example", "/a", 308, "https://s.example"),
        ("GET", "s.example", outside, 301, "https://s.example"),
    ] {
        let answer = site.server.request(method, path, &[("Host", host)], "");
        let location = format!("{start}{path}");
        assert_eq!(
            (answer.status, answer.header("location")),
            (status, Some(&*location))
        );
    }
    let plain = &site.server;
    assert_eq!(
        plain.visit("/.well-known/acme-challenge/to-K_3n").text(),
        "proof"
    );
    assert_eq!(plain.visit("/.well-known/acme-challenge/none").status, 404);
    assert_eq!(plain.visit("/healthz").status, 200);
    (plain.api("POST", LINKS, json!({"url": page(1)})))
        .assert_problem(403, "use https://s.example");
}

#[test]
fn the_admin_port_takes_the_api_console_and_metrics_off_the_public_one() {
    let port = Port::reserve();
    let server = Server::with_settings(
        Store::Sqlite,
        &format!("admin_listen = '{}'", port.address()),
    );
    let (key, link) = (
        [("X-Api-Key", server.admin_key())],
        br#"{"url": "a.example", "code": "a"}"#,
    );
    let mut admin = Connection::open(port.address()).unwrap();
    for (method, path, body, on_admin, on_public) in [
        ("POST", LINKS, &link[..], 201, 404),
        ("GET", LINKS, b"", 200, 404),
        ("GET", "/api/openapi.json", b"", 200, 404),
        ("GET", "/metrics", b"", 200, 404),
        ("GET", "/admin/sign-in", b"", 200, 404),
        ("POST", LINKS, &[b' '; 70_000], 400, 413),
        ("GET", "/admin/visitor.css", b"", 200, 200),
        ("GET", "/readyz", b"", 200, 200),
        ("GET", "/a", b"", 302, 302),
    ] {
        let public = server.request(method, path, &key, body).status;
        let admin = admin.request(method, path, &key, body).unwrap().status;
        assert_eq!((admin, public), (on_admin, on_public), "{method} {path}");
    }
}
