//! Hopwire's load generator, capacity planner and benchmark reports.

mod api;
mod bench;
mod capacity;
mod engine;
mod figure;
mod files;
mod interrupt;
mod machine;
mod metrics;
mod options;
mod report;
mod results;
mod run;
mod tls;
mod traffic;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser};
use rustix::process::{Resource, getrlimit, setrlimit};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Load generator, capacity planner and benchmark reports for Hopwire
#[derive(Parser)]
#[command(name = "hopwire-loadgen", version)]
enum Command {
    /// Send one scenario's load to running servers. The key comes from HOPWIRE_API_KEY
    Run(run::Run),
    /// Find the highest rate that holds a p99, and plan a deployment from it
    Capacity(capacity::Capacity),
    /// Join the results of generators that ran at the same time
    Merge(run::merge::Merge),
    /// Write Markdown and HTML from one result or two; exit with 1 on a regression
    Report(report::Report),
    /// Measure Hopwire on one core, beside nginx and a canned-reply server
    Compare(bench::compare::Compare),
    /// Start the services, and time an acquire on each path through the pools
    Pools(bench::pools::Pools),
    /// Start the services, and measure a node of a cluster
    Cluster(bench::cluster::Cluster),
    /// Measure Hopwire with many links on SQLite, and a cache for a tenth of them
    Scale(bench::scale::Scale),
    /// Time single requests and commands, on a store of a given size
    Calls(bench::calls::Calls),
    #[command(hide = true)]
    Floor(bench::floor::Floor),
}

fn main() -> ExitCode {
    execute().unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}

fn execute() -> Result<ExitCode> {
    let command = Command::from_arg_matches(&run::scenario_file::parse(Command::command())?)?;
    // The usual soft limit of 1,024 files is less than a test's connections.
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files)?;
    if !matches!(command, Command::Floor(_)) {
        interrupt::listen()?;
    }
    match command {
        Command::Run(run) => run.run(),
        Command::Capacity(capacity) => capacity.run(),
        Command::Merge(merge) => merge.run(),
        Command::Report(report) => report.run(),
        Command::Compare(compare) => compare.run(),
        Command::Pools(pools) => pools.run(),
        Command::Cluster(cluster) => cluster.run(),
        Command::Scale(scale) => scale.run(),
        Command::Calls(calls) => calls.run(),
        Command::Floor(floor) => floor.run().map(|()| ExitCode::SUCCESS),
    }
}
