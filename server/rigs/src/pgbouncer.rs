//! A throwaway PgBouncer.

use std::fs;
use std::net::TcpStream;

use crate::folder::Folder;
use crate::postgres::{DATABASE, USER, psql};
use crate::programs::program;
use crate::service::{Recipe, deref_to_service};
use crate::{Options, Port, Postgres, Service};

const SETTINGS_FILE: &str = "pgbouncer.ini";

/// PgBouncer in front of a [`Postgres`] without TLS. It asks for no password.
pub struct PgBouncer {
    service: Service,
}

deref_to_service!(PgBouncer);

impl PgBouncer {
    /// `settings` are lines of its settings file, such as `pool_mode = transaction`.
    pub fn start(postgres: &Postgres, settings: &str) -> Self {
        let (folder, port) = (Folder::unprivileged("pgbouncer"), Port::reserve());
        let text = format!(
            "[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\nunix_socket_dir =\n\
             auth_type = any\nadmin_users = {USER}\n{settings}\n{}",
            port.number(),
            databases(postgres)
        );
        folder.write(SETTINGS_FILE, text);
        let recipe = Recipe {
            name: "PgBouncer",
            program: program("pgbouncer"),
            base: Options::new().args([SETTINGS_FILE]),
            folder,
            port,
            is_ready: |bouncer| TcpStream::connect(bouncer.address()).is_ok(),
        };
        Self {
            service: Service::start(recipe, &Options::new()),
        }
    }

    pub fn url(&self) -> String {
        self.url_of(DATABASE)
    }

    /// As [`Postgres::sql`], through the pooler.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        psql(&self.url(), statements)
    }

    /// Sends later transactions to another server. Clients stay connected.
    pub fn point_at(&self, postgres: &Postgres) {
        let text = fs::read_to_string(self.folder().join(SETTINGS_FILE)).expect("its settings");
        let (own, _) = text.split_once("[databases]").expect("its databases");
        let text = [own, &databases(postgres)].concat();
        self.recipe.folder.write(SETTINGS_FILE, text);
        psql(&self.url_of("pgbouncer"), "RELOAD");
    }

    fn url_of(&self, database: &str) -> String {
        format!("postgres://{USER}@{}/{database}", self.address())
    }
}

fn databases(postgres: &Postgres) -> String {
    let port = postgres.address().port();
    format!("[databases]\n{DATABASE} = host=127.0.0.1 port={port} user={USER}\n")
}
