//! A throwaway Postgres.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use crate::folder::Folder;
use crate::programs::{program, run};
use crate::service::{Recipe, deref_to_service};
use crate::{Options, Port, Relay, Service, certificates, wait_until};

pub(crate) const USER: &str = "hopwire";
pub(crate) const DATABASE: &str = "postgres";

/// Postgres with its default durability, and a superuser `hopwire` who needs no password.
pub struct Postgres {
    service: Service,
    tls: bool,
}

deref_to_service!(Postgres);

impl Postgres {
    pub fn start() -> Self {
        Self::start_with(&Options::new())
    }

    pub fn start_with(options: &Options) -> Self {
        Self::launch(options, false)
    }

    /// Accepts only TLS, with a certificate that names `localhost` and not `127.0.0.1`.
    pub fn start_tls(options: &Options) -> Self {
        Self::launch(options, true)
    }

    fn launch(options: &Options, tls: bool) -> Self {
        let folder = Folder::unprivileged("postgres");
        folder.initialise(
            Command::new(program("initdb"))
                .args([
                    "--pgdata=data",
                    "--username",
                    USER,
                    "--auth=trust",
                    "--no-sync",
                ])
                // A linguistic collation would differ between machines.
                .args(["--encoding=UTF8", "--locale=C"]),
        );
        Self::serve(folder, options, tls)
    }

    /// A copy that streams from this server, whose commits wait for it from now on.
    pub fn start_standby(&self) -> Self {
        let folder = Folder::unprivileged("standby");
        run(Command::new(program("pg_basebackup"))
            .args(["--write-recovery-conf", "--checkpoint=fast", "--no-sync"])
            .args(["--no-manifest", "--dbname", &self.url(), "--pgdata"])
            .arg(folder.path().join("data")));
        let standby = Self::serve(folder, &Options::new(), self.tls);
        self.sql("ALTER SYSTEM SET synchronous_standby_names = '*'");
        self.sql("SELECT pg_reload_conf()");
        wait_until("the standby is synchronous", || {
            self.sql("SELECT sync_state FROM pg_stat_replication") == "sync"
        });
        // It is the checkpointer that tells commits to wait, once it has read the setting.
        self.sql("CHECKPOINT");
        standby
    }

    /// Makes a standby a primary, with no standby of its own.
    pub fn promote(&self) {
        assert_eq!(self.sql("SELECT pg_promote(wait_seconds => 90)"), "t");
    }

    fn serve(folder: Folder, options: &Options, tls: bool) -> Self {
        let port = Port::reserve();
        let mut settings = vec![
            format!("port={}", port.number()),
            "listen_addresses=127.0.0.1".into(),
            "unix_socket_directories=".into(),
            // The default leaves files in /dev/shm after a kill.
            "dynamic_shared_memory_type=mmap".into(),
        ];
        if tls {
            certificates::issue(&folder);
            folder.write("data/pg_hba.conf", "hostssl all all 127.0.0.1/32 trust\n");
            let files = [
                "ssl=on",
                "ssl_cert_file=../server.crt",
                "ssl_key_file=../server.key",
            ];
            settings.extend(files.map(String::from));
        }
        let recipe = Recipe {
            name: "Postgres",
            program: program("postgres"),
            base: Options::new()
                .args(["-D", "data"])
                .args(settings.iter().flat_map(|setting| ["-c", setting])),
            folder,
            port,
            is_ready,
        };
        Self {
            service: Service::start(recipe, options),
            tls,
        }
    }

    /// With TLS it names `localhost`, and carries `sslmode=verify-full` and `sslrootcert`.
    pub fn url(&self) -> String {
        self.url_of(self.address(), DATABASE)
    }

    pub fn url_through(&self, relay: &Relay) -> String {
        self.url_of(relay.address(), DATABASE)
    }

    /// Makes an empty database and returns its URL, for tests that share one server.
    pub fn create_database(&self, name: &str) -> String {
        self.sql(&format!(r#"CREATE DATABASE "{name}""#));
        self.url_of(self.address(), name)
    }

    /// The PEM file of the authority behind `start_tls`.
    pub fn ca_file(&self) -> PathBuf {
        certificates::ca_file(self)
    }

    /// Runs statements, and returns a line a row with `|` between columns. Panics on an error.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        self.sql_in(DATABASE, statements)
    }

    #[track_caller]
    pub fn sql_in(&self, database: &str, statements: &str) -> String {
        psql(&self.url_of(self.address(), database), statements)
    }

    fn url_of(&self, address: SocketAddr, database: &str) -> String {
        if !self.tls {
            return format!("postgres://{USER}@{address}/{database}");
        }
        format!(
            "postgres://{USER}@localhost:{}/{database}?sslmode=verify-full&sslrootcert={}",
            address.port(),
            self.ca_file().display()
        )
    }
}

#[track_caller]
pub(crate) fn psql(url: &str, statements: &str) -> String {
    run(Command::new(program("psql"))
        .args(["--no-psqlrc", "--quiet", "--no-align", "--tuples-only"])
        .args(["--command", statements, url])
        .env("PGCLIENTENCODING", "UTF8"))
}

/// Reads the lock file, as `pg_ctl` does. Its lines are the process id, five that do not matter
/// here, the key and id of a System V segment, and the state.
fn is_ready(service: &Service) -> bool {
    let lock = fs::read_to_string(service.folder().join("data/postmaster.pid")).unwrap_or_default();
    let lines: Vec<_> = lock.lines().map(str::trim).collect();
    let [pid, _, _, _, _, _, segment, "ready"] = lines[..] else {
        return false;
    };
    // After a kill the file is still the last run's.
    if pid.parse().ok() != service.pids().first().copied() {
        return false;
    }
    // A killed Postgres would leak the segment, and a machine has only 4,096. Marked as removed,
    // it lasts until its last user ends.
    run(Command::new("ipcrm")
        .arg("-m")
        .args(segment.split_whitespace().last()));
    true
}
