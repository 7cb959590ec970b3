//! A throwaway Redis.

use std::fs;
use std::process::Command;

use crate::folder::Folder;
use crate::port::ask;
use crate::programs::{program, run};
use crate::service::{Recipe, deref_to_service};
use crate::{Options, Port, Relay, Service};

/// Redis with an append-only file, so a restart keeps every write. For one that loses them, pass
/// `--appendonly no`.
pub struct Redis {
    service: Service,
    password: Option<&'static str>,
}

deref_to_service!(Redis);

/// The contents of an RDB file.
pub struct Snapshot(Vec<u8>);

impl Redis {
    pub fn start() -> Self {
        Self::start_with(&Options::new())
    }

    pub fn start_with(options: &Options) -> Self {
        // Without fsync a write still reaches the kernel before its reply leaves.
        let persistent = Options::new().args(["--appendonly", "yes", "--appendfsync", "no"]);
        Self::launch(Folder::new("redis"), persistent, None, options)
    }

    /// `first` starts the command line, where a settings file must stand.
    pub(crate) fn launch(
        folder: Folder,
        first: Options,
        password: Option<&'static str>,
        options: &Options,
    ) -> Self {
        let port = Port::reserve();
        let recipe = Recipe {
            name: "Redis",
            program: program("redis-server"),
            base: first
                .args(["--bind", "127.0.0.1", "--port", &port.number().to_string()])
                .args(["--save", ""]),
            folder,
            port,
            // It answers LOADING until its data is in, and NOAUTH if given a password.
            is_ready: |redis| {
                matches!(
                    ask(redis.address(), b"PING\r\n").as_ref(),
                    Some(b"+PONG" | b"-NOAU")
                )
            },
        };
        Self {
            service: Service::start(recipe, options),
            password,
        }
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    pub fn url_through(&self, relay: &Relay) -> String {
        format!("redis://{}", relay.address())
    }

    /// Runs one command, and returns a line a value; nil is empty. Panics on an error reply.
    #[track_caller]
    pub fn command(&self, words: &[&str]) -> String {
        run(Command::new(program("redis-cli"))
            .args(["-u", &self.url(), "-e", "--raw"])
            .envs(self.password.map(|password| ("REDISCLI_AUTH", password)))
            .args(words))
    }

    pub fn snapshot(&self) -> Snapshot {
        self.command(&["SAVE"]);
        Snapshot(fs::read(self.folder().join("dump.rdb")).expect("read the snapshot"))
    }

    /// Kills Redis if it runs, and starts it again with nothing but the snapshot's data.
    pub fn restore(&self, snapshot: &Snapshot) {
        self.kill();
        let folder = &self.recipe.folder;
        folder.write("dump.rdb", &snapshot.0);
        // With an append-only file Redis ignores dump.rdb, and loads what the manifest lists.
        let history = folder.path().join("appendonlydir");
        if history.exists() {
            fs::remove_dir_all(&history)
                .and_then(|()| fs::create_dir(&history))
                .expect("empty a folder");
            folder.write("appendonlydir/restored.rdb", &snapshot.0);
            folder.write(
                "appendonlydir/appendonly.aof.manifest",
                "file restored.rdb seq 1 type b\n",
            );
        }
        self.start_again();
    }
}
