//! What the tests share.

mod command;
mod http;
mod sql;

use std::ops::Deref;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use hopwire_rigs::{Node, Options, Postgres, wait_until};
pub use serde_json::{Value, json};

pub use self::command::{Ran, hopwire, run};
pub use self::http::{Connection, Response};

pub const BINARY: &str = env!("CARGO_BIN_EXE_hopwire");
pub const LINKS: &str = "/api/v1/links";
pub const POOL: &str = "/api/v1/pool/shorturl";

#[derive(Clone, Copy, PartialEq)]
pub enum Store {
    Sqlite,
    Postgres,
}

/// Runs each of these functions as two tests, one on each store.
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {
        $crate::support::on_both_stores!(@ sqlite Sqlite $($test)*);
        $crate::support::on_both_stores!(@ postgres Postgres $($test)*);
    };
    (@ $module:ident $store:ident $($test:ident)*) => {
        mod $module {
            $(
                #[test]
                fn $test() {
                    super::$test($crate::support::Store::$store);
                }
            )*
        }
    };
}
pub(crate) use on_both_stores;

impl Store {
    /// The flags for a new, empty store. Tests that harm Postgres start one of their own.
    pub fn flags(self) -> Vec<String> {
        static POSTGRES: LazyLock<Postgres> = LazyLock::new(|| {
            Postgres::start_with(&Options::new().args(["-c", "max_connections=1000"]))
        });
        static DATABASES: AtomicU32 = AtomicU32::new(0);
        match self {
            Self::Sqlite => Vec::new(),
            Self::Postgres => {
                let name = format!("test_{}", DATABASES.fetch_add(1, Ordering::Relaxed));
                vec![format!(
                    "--database-url={}",
                    POSTGRES.create_database(&name)
                )]
            }
        }
    }
}

/// A running node whose base URL is `https://s.example`, and a client for it.
pub struct Server {
    node: Node,
    store_flags: Vec<String>,
    settings_file: tempfile::NamedTempFile,
}

impl Deref for Server {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.node
    }
}

impl Server {
    pub fn start(store: Store) -> Self {
        Self::with_settings(store, "")
    }

    /// `settings` is the text of a settings file.
    pub fn with_settings(store: Store, settings: &str) -> Self {
        // The shared Postgres never hangs, but on a busy machine it may be slow.
        let patience = ["--database-timeout=30s", "--search-time=1m"].map(String::from);
        Self::with_flags([store.flags(), patience.into()].concat(), settings)
    }

    /// Another node on the same Postgres.
    pub fn sibling(&self) -> Self {
        Self::with_flags(self.store_flags.clone(), &self.settings())
    }

    /// The text of its settings file.
    pub fn settings(&self) -> String {
        std::fs::read_to_string(&self.settings_file).unwrap()
    }

    pub fn with_flags(store_flags: Vec<String>, settings: &str) -> Self {
        Self::with_options(Options::new(), store_flags, settings)
    }

    pub fn with_options(options: Options, store_flags: Vec<String>, settings: &str) -> Self {
        let settings_file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&settings_file, settings).unwrap();
        let options = options
            .args(["--base-url=https://s.example", "--workers=2", "--config"])
            .args([settings_file.path()])
            .args(&store_flags);
        let server = Self {
            node: Node::start_with(BINARY, &options),
            store_flags,
            settings_file,
        };
        server.wait_warm();
        server
    }

    /// What it prints when it refuses to start again. It must have stopped.
    #[track_caller]
    pub fn refusal(&self) -> String {
        let options = Options::new()
            .args(["--config"])
            .args([self.settings_file.path()])
            .args(&self.store_flags);
        let options = options.args(["--base-url=https://s.example", "--workers=2"]);
        self.try_start_again_with(&options)
            .expect_err("it started")
            .to_string()
    }

    /// Stops cleanly and starts again, with other settings if they are given.
    pub fn restart(&self, settings: Option<&str>) {
        assert!(self.stop().success());
        self.start_again_with_settings(settings.unwrap_or(&self.settings()));
    }

    pub fn start_again_with_settings(&self, settings: &str) {
        std::fs::write(&self.settings_file, settings).unwrap();
        self.start_again();
        self.wait_warm();
    }

    pub fn wait_warm(&self) {
        wait_until("warm-up", || {
            self.visit("/readyz").json(200)["warm"] == true
        });
    }

    pub fn connect(&self) -> Connection {
        Connection::open(self.address()).unwrap()
    }

    pub fn request(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: impl AsRef<[u8]>,
    ) -> Response {
        self.connect()
            .request(method, path, headers, body.as_ref())
            .unwrap()
    }

    /// A request with the admin key. `Value::Null` means no body.
    pub fn api(&self, method: &str, path: &str, body: Value) -> Response {
        self.api_as(self.admin_key(), method, path, body)
    }

    pub fn api_as(&self, key: &str, method: &str, path: &str, body: Value) -> Response {
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        self.request(
            method,
            path,
            &[("Authorization", &format!("Bearer {key}"))],
            body,
        )
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.api("GET", path, Value::Null).json(200)
    }

    /// Makes a new link, and returns its code.
    #[track_caller]
    pub fn create(&self, link: Value) -> String {
        code_of(&self.api("POST", LINKS, link).json(201))
    }

    #[track_caller]
    pub fn create_all(&self, links: impl IntoIterator<Item = Value>) -> Vec<Value> {
        let answer = self.api(
            "POST",
            &format!("{LINKS}/batch"),
            json!({"links": Vec::from_iter(links)}),
        );
        serde_json::from_value(answer.json(200)["results"].take()).unwrap()
    }

    pub fn edit(&self, code: &str, changes: Value) -> Response {
        self.api("PATCH", &format!("{LINKS}/{code}"), changes)
    }

    pub fn delete(&self, code: &str) -> Response {
        self.api("DELETE", &format!("{LINKS}/{code}"), Value::Null)
    }

    #[track_caller]
    pub fn acquire(&self, query: &str) -> Vec<String> {
        serde_json::from_value(self.get(&format!("{POOL}/acquire?{query}"))["codes"].take())
            .unwrap()
    }

    pub fn visit(&self, path: &str) -> Response {
        self.request("GET", path, &[], "")
    }

    /// Where a code leads, or the status that it answers with instead.
    pub fn follow(&self, code: &str) -> Result<String, u16> {
        let response = self.visit(&format!("/{code}"));
        response
            .header("location")
            .map(String::from)
            .ok_or(response.status)
    }

    /// The sum of a metric's lines that start with `name`, without `hopwire_`.
    #[track_caller]
    pub fn metric(&self, name: &str) -> f64 {
        let response = self.api("GET", "/metrics", Value::Null);
        let lines = response
            .text()
            .lines()
            .filter_map(|line| line.strip_prefix("hopwire_")?.strip_prefix(name));
        let values = lines
            .filter(|rest| rest.starts_with([' ', '{']))
            .map(|rest| rest.rsplit(' ').next().unwrap().parse::<f64>().unwrap());
        values
            .reduce(|sum, value| sum + value)
            .unwrap_or_else(|| panic!("there is no metric {name}"))
    }
}

pub fn code_of(link: &Value) -> String {
    link["code"]
        .as_str()
        .unwrap_or_else(|| panic!("not a link: {link}"))
        .into()
}

pub fn page(number: impl std::fmt::Display) -> String {
    format!("https://example.com/{number}")
}

/// Runs `job` on so many threads that start together.
pub fn at_once<T: Send>(count: usize, job: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (start, job) = (&std::sync::Barrier::new(count), &job);
    std::thread::scope(|scope| {
        let run = |number| {
            scope.spawn(move || {
                start.wait();
                job(number)
            })
        };
        Vec::from_iter((0..count).map(run))
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    })
}

pub const BROWSER: &str = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0";

impl Store {
    /// A node to write to, and one to check on: on Postgres, another.
    pub fn two_nodes(self, settings: &str) -> [std::sync::Arc<Server>; 2] {
        let first = std::sync::Arc::new(Server::with_settings(self, settings));
        [
            first.clone(),
            if self == Self::Postgres {
                first.sibling().into()
            } else {
                first
            },
        ]
    }
}

impl Server {
    /// Makes a key, and returns the secret.
    #[track_caller]
    pub fn create_key(&self, key: Value) -> String {
        self.api("POST", "/api/v1/keys", key).json(201)["key"]
            .as_str()
            .unwrap()
            .into()
    }

    /// The codes that a list shows.
    #[track_caller]
    pub fn codes(&self, query: &str) -> Vec<String> {
        self.get(&format!("{LINKS}?{query}"))["links"]
            .as_array()
            .unwrap()
            .iter()
            .map(code_of)
            .collect()
    }

    /// As [`Server::follow`], by a browser that sends these headers too.
    pub fn browse(&self, path: &str, headers: &[(&str, &str)]) -> Result<String, u16> {
        let headers = [&[("User-Agent", BROWSER), ("Accept", "text/html")], headers].concat();
        let response = self.request("GET", path, &headers, "");
        response
            .header("location")
            .map(String::from)
            .ok_or(response.status)
    }
}
