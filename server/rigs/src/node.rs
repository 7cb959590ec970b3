//! A throwaway Hopwire server.

use std::path::{self, Path, PathBuf};
use std::sync::LazyLock;
use std::{env, iter};

use crate::folder::Folder;
use crate::port::ask;
use crate::service::{Recipe, deref_to_service};
use crate::{FailedStart, Options, Port, Service};

const DATA_DIR: &str = "data";
const READY_REQUEST: &[u8] =
    b"GET /readyz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n";

static ADMIN_KEY: LazyLock<String> =
    LazyLock::new(|| iter::repeat_with(fastrand::alphanumeric).take(32).collect());

/// A `hopwire` binary with its own `--listen` and `--data-dir`.
pub struct Node {
    service: Service,
}

deref_to_service!(Node);

impl Node {
    pub fn start(binary: impl AsRef<Path>) -> Self {
        Self::start_with(binary, &Options::new())
    }

    /// Waits until `/readyz` answers 200.
    pub fn start_with(binary: impl AsRef<Path>, options: &Options) -> Self {
        let node = Self::spawn(binary, options);
        node.wait_ready();
        node
    }

    /// Like `start_with`, for a start that may fail.
    pub fn try_start(binary: impl AsRef<Path>, options: &Options) -> Result<Self, FailedStart> {
        let node = Self::spawn(binary, options);
        node.try_wait_ready().map(|()| node)
    }

    /// Like `start_with`, without the wait.
    pub fn spawn(binary: impl AsRef<Path>, options: &Options) -> Self {
        let folder = Folder::new("node");
        let port = Port::reserve();
        // The settings of whoever runs the tests could point at a real database.
        let base = env::vars_os()
            .filter(|(name, _)| name.as_encoded_bytes().starts_with(b"HOPWIRE_"))
            .fold(Options::new(), |base, (name, _)| base.without_env(name))
            .env("HOPWIRE_ADMIN_KEY", &*ADMIN_KEY)
            // The kit asks /readyz, but is no load balancer that a stop must wait for.
            .env("HOPWIRE_DRAIN_TIME", "0s")
            .args(["--listen", &port.address().to_string(), "--data-dir"])
            .args([folder.path().join(DATA_DIR)]);
        let recipe = Recipe {
            name: "Hopwire",
            program: path::absolute(binary).expect("the path of the hopwire binary"),
            base,
            folder,
            port,
            is_ready: |node| ask(node.address(), READY_REQUEST) == Some(*b"HTTP/1.1 200"),
        };
        Self {
            service: Service::spawn(recipe, options),
        }
    }

    /// `http://127.0.0.1:PORT`, without a final slash.
    pub fn url(&self) -> String {
        format!("http://{}", self.address())
    }

    /// The kit's `HOPWIRE_ADMIN_KEY`, the same for every node that this process starts.
    pub fn admin_key(&self) -> &'static str {
        &ADMIN_KEY
    }

    pub fn data_dir(&self) -> PathBuf {
        self.folder().join(DATA_DIR)
    }
}
