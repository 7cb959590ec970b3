//! `calls`: the time of single requests and commands, on a store of a given size.

mod caller;
mod data;
mod grpc;

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use hopwire_rigs::Postgres;
use rustix::fs::{Advice, fadvise, sync};
use serde::Serialize;

use self::caller::Caller;
use super::{Bench, BenchOptions, DATA, POLL, Server};
use crate::figure::Figure;
use crate::results::Results;
use crate::traffic::{Keys, Links};
use crate::{files, options};

const CLICKS_A_SECOND: f64 = 100_000.0;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
enum Store {
    Sqlite,
    Postgres,
}

#[derive(clap::Args, Serialize)]
#[command(mut_arg("links", |links| links.help("Links to import, 1,000 or more")))]
#[command(mut_arg("rounds", |rounds| rounds.default_value("7").value_parser(options::count_to(9))))]
#[command(mut_arg("rounds", |rounds| rounds.help("Times that each call is made, 9 at most")))]
#[command(mut_arg("duration", |time| time.default_value("5s").help("How long the links get clicks")))]
#[command(mut_arg("soak", |soak| soak.hide(true)))]
pub struct Calls {
    /// Where the links are kept
    store: Store,
    /// Also write each call's first time, median and peak memory to this file
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    tsv: Option<PathBuf>,
    #[command(flatten)]
    #[serde(flatten)]
    bench: BenchOptions,
}

impl Calls {
    pub fn run(&self) -> Result<ExitCode> {
        let BenchOptions { links, rounds, .. } = self.bench;
        ensure!(links >= 1000, "--links must be 1000 or more");
        let bench = Bench::unpinned(&self.bench, Results::new("Single calls", self))?;
        let postgres = (self.store == Store::Postgres).then(Postgres::start);
        let mut caller = Caller {
            grpc: bench.free_address(),
            bench,
            variables: Vec::new(),
            session: String::new(),
            tsv: "call\tfirst, ms\tmedian, ms\tpeak, MiB\n".into(),
        };
        data::write_csv(&caller.bench.path("links.csv"), links)?;
        // Writing it back would disturb the import.
        sync();
        let node = start(&caller, postgres.as_ref())?;
        caller.bench.note_driver(&node)?;
        caller.time(&node.api, "import", 1, "")?;
        check_export(&caller.bench)?;

        let visited = data::visited(links);
        click(&caller.bench, &node, &visited)?;
        caller.variables = data::variables(&node.api, links, &visited)?;
        caller.time(&node.api, "reads", rounds, "")?;
        caller.time(&node.api, "writes", rounds, "")?;
        if self.store == Store::Sqlite {
            caller.time(&node.api, "backup", 1, "")?;
        }
        let peak = node.peak_mib()?.floor();
        let figure = Figure::new("The node's peak memory", "MiB", [peak]);
        caller.record(figure, &format!("\t\t{peak}"));

        node.stop()?;
        go_cold(&caller.bench, postgres.as_ref())?;
        let node = start(&caller, postgres.as_ref())?;
        caller.time(&node.api, "reads", 1, "cold: ")?;
        if let Some(path) = &self.tsv {
            files::write(path, &caller.tsv)?;
        }
        caller.bench.finish()
    }
}

/// Does not wait for the cache to fill.
fn start(caller: &Caller, postgres: Option<&Postgres>) -> Result<Server> {
    let (grpc, database) = (caller.grpc.to_string(), postgres.map(Postgres::url));
    let mut arguments = vec!["--grpc-listen", &grpc];
    arguments.extend(database.iter().flat_map(|url| ["--database-url", url]));
    let node = caller.bench.hopwire(DATA, &arguments)?;
    node.wait_ready()?;
    Ok(node)
}

fn check_export(bench: &Bench) -> Result<()> {
    let (path, links) = (bench.path("export.csv"), bench.options.links);
    let mut rows = BufReader::new(File::open(&path)?).lines().skip(1);
    let rows = rows.try_fold(0, |count, row| row.map(|_| count + 1))?;
    ensure!(rows == links, "the export has {rows} links of {links}");
    Ok(fs::remove_file(path)?)
}

/// Gives the statistics something to show, and waits until that work is over.
fn click(bench: &Bench, node: &Server, links: &Links) -> Result<()> {
    let mut visitors = bench.visits(node, links, Keys::Zipf);
    visitors.load.rate = Some(CLICKS_A_SECOND);
    visitors.run()?;
    node.wait_until("count its clicks", POLL, |api| {
        Ok(api.metric("hopwire_clicks_folded_total")? >= node.visits.get() as f64)
    })?;
    sync();
    Ok(())
}

/// Drops the store from the kernel's cache, and from that of Postgres.
fn go_cold(bench: &Bench, postgres: Option<&Postgres>) -> Result<()> {
    let mut paths = files::under(&bench.path(DATA))?;
    if let Some(postgres) = postgres {
        postgres.stop();
        paths.extend(files::under(postgres.folder())?);
    }
    // The kernel keeps pages that it has not written yet.
    sync();
    for path in paths {
        fadvise(File::open(path)?, 0, None, Advice::DontNeed)?;
    }
    postgres.inspect(|postgres| postgres.start_again());
    Ok(())
}
