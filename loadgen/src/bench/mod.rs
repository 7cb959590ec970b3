//! Benchmarks that start their own servers, on loopback, and hold them to the project's targets.
//! A row is one part of a benchmark, which `--only` can name.

pub mod calls;
mod certificate;
mod clicks;
pub mod cluster;
pub mod compare;
pub mod floor;
mod nginx;
mod pgbench;
pub mod pools;
mod rounds;
mod rules;
pub mod scale;
mod server;
mod stack;
mod usual_way;

use std::cell::RefCell;
use std::env;
use std::ffi::OsStr;
use std::net::SocketAddr;
use std::path::{self, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hopwire_rigs::Port;
use rand::distr::{Alphanumeric, SampleString};
use serde::Serialize;
use tempfile::TempDir;

use self::rounds::{Case, Rounds};
use self::server::Server;
use crate::api::{Api, Seeded, plain_link};
use crate::figure::{self, Figure};
use crate::machine;
use crate::options::{self, Span, name_of};
use crate::results::{Output, Results};

const POLL: Duration = Duration::from_millis(50);
/// The data folder of the server under test.
const DATA: &str = "hopwire";

#[derive(Clone, clap::Args, Serialize)]
pub struct BenchOptions {
    /// Links to seed
    #[arg(long, default_value = "1000000", value_parser = options::count)]
    pub links: usize,
    /// Turns that each server takes; a figure is their median
    #[arg(long, default_value = "5", value_parser = options::count)]
    pub rounds: usize,
    /// Length of one turn
    #[arg(long, default_value = "2s", value_parser = Span::positive)]
    pub duration: Span,
    /// Length of each of the two runs whose clicks are counted
    #[arg(long, default_value = "30s", value_name = "TIME", value_parser = Span::positive)]
    pub soak: Span,
    /// The server's binary [default: hopwire, beside this program]
    #[arg(long, value_name = "PATH")]
    #[serde(skip)]
    pub hopwire: Option<PathBuf>,
    /// An argument for the server, such as --server-arg=--cache-size=1GiB; may be repeated
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    pub server_arg: Vec<String>,
    #[command(flatten)]
    #[serde(skip)]
    pub output: Output,
}

/// What every benchmark stands on: its options, its cores, its scratch folder and its results.
pub struct Bench {
    pub options: BenchOptions,
    pub results: Results,
    /// The first is the servers', and the last the generator's.
    pub cores: Vec<usize>,
    pub binary: PathBuf,
    pub key: String,
    server_cores: Vec<usize>,
    ports: RefCell<Vec<Port>>,
    scratch: TempDir,
}

impl Bench {
    /// Takes the last core for the generator, and leaves the first to the servers.
    pub fn new(options: &BenchOptions, results: Results) -> Result<Self> {
        let mut bench = Self::unpinned(options, results)?;
        ensure!(bench.cores.len() >= 2, "a benchmark needs two cores");
        machine::pin(&bench.cores[bench.cores.len() - 1..])?;
        bench.server_cores.truncate(1);
        Ok(bench)
    }

    pub fn unpinned(options: &BenchOptions, results: Results) -> Result<Self> {
        let hopwire = match &options.hopwire {
            Some(path) => path.clone(),
            None => env::current_exe()?.with_file_name("hopwire"),
        };
        ensure!(
            hopwire.is_file(),
            "there is no server at {}: run `cargo build --release`, or give --hopwire",
            hopwire.display()
        );
        let cores = machine::cores()?;
        let scratch =
            TempDir::with_prefix("hopwire-bench-").context("cannot make a scratch folder")?;
        ensure!(
            i128::from(rustix::fs::statfs(scratch.path())?.f_type) != i128::from(libc::TMPFS_MAGIC),
            "{} is in memory, where a commit costs nothing: set TMPDIR to a folder on a disk",
            env::temp_dir().display()
        );
        Ok(Self {
            options: options.clone(),
            results,
            server_cores: cores.clone(),
            cores,
            binary: path::absolute(hopwire)?,
            key: Alphanumeric.sample_string(&mut rand::rng(), 32),
            ports: RefCell::default(),
            scratch,
        })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// An address that no other socket takes before its server has bound it.
    pub fn free_address(&self) -> SocketAddr {
        self.ports.borrow_mut().push_mut(Port::reserve()).address()
    }

    /// A command whose only setting for Hopwire is the admin key.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        // A setting left in the shell could point the benchmark at a real database.
        for (name, _) in env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"HOPWIRE_") {
                command.env_remove(name);
            }
        }
        command.env("HOPWIRE_ADMIN_KEY", &self.key);
        command
    }

    /// Starts Hopwire on the data folder of that name, with default settings but for `arguments`.
    pub fn hopwire(&self, folder: &str, arguments: &[&str]) -> Result<Server> {
        self.hopwire_with_api(folder, arguments, None)
    }

    /// Likewise, where `arguments` move the API to another address.
    pub fn hopwire_with_api(
        &self,
        folder: &str,
        arguments: &[&str],
        api: Option<SocketAddr>,
    ) -> Result<Server> {
        let address = self.free_address();
        let mut command = self.command(&self.binary);
        // No load balancer has to notice that it is stopping.
        command.env("HOPWIRE_DRAIN_TIME", "0s");
        command.args(["serve", "--listen", &address.to_string(), "--data-dir"]);
        command.arg(self.path(folder));
        command.args(arguments).args(&self.options.server_arg);
        let api = Api::at(api.unwrap_or(address), Some(&self.key));
        self.start("Hopwire", command, api)
    }

    pub fn floor(&self, location: &str) -> Result<Server> {
        let address = self.free_address();
        let mut command = Command::new(env::current_exe()?);
        command.args(["floor", "--listen", &address.to_string()]);
        command.args(["--location", location]);
        self.start("floor", command, Api::at(address, None))
    }

    pub fn seed(&self, server: &Server) -> Result<Vec<Seeded>> {
        let links = self.options.links;
        eprintln!("seeding {} links", figure::number(links as f64));
        server.api.seed(links, plain_link)
    }

    pub fn note_driver(&mut self, server: &Server) -> Result<()> {
        self.results.driver = machine::driver_of(server.pid())?.into();
        Ok(())
    }

    /// Prints the results. The exit code is 1 if a target was missed.
    pub fn finish(&self) -> Result<ExitCode> {
        let figures = &self.results.figures;
        let rows = Vec::from_iter(figures.iter().map(Figure::cells));
        let table = figure::table(&figure::COLUMNS, 1..4, &rows);
        self.options.output.emit(&self.results, &table)?;
        let missed = figures.iter().any(|figure| figure.met() == Some(false));
        Ok(u8::from(missed).into())
    }
}

/// The rows in `only`, or else all, in the order of their declaration.
fn chosen<Row: clap::ValueEnum + PartialEq>(only: &[Row]) -> Vec<Row> {
    let all = Row::value_variants().iter().cloned();
    all.filter(|row| only.is_empty() || only.contains(row))
        .collect()
}

/// Says that a row begins, and returns its name.
fn announce(row: &impl clap::ValueEnum) -> String {
    let name = name_of(row);
    eprintln!("measuring {name}");
    name
}
