//! The command line of `hopwire-loadgen`.

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use hopwire_loadgen::{bench, interrupt};
use rustix::process::{Resource, getrlimit, setrlimit};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Load generator, capacity planner and benchmark reports for Hopwire
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Measure Hopwire on one core, beside nginx and a canned-reply server
    Compare(bench::compare::Compare),
    #[command(hide = true)]
    Floor(bench::floor::Floor),
}

fn main() -> ExitCode {
    execute(Command::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}

fn execute(command: Command) -> Result<ExitCode> {
    // The usual soft limit of 1,024 files is less than a test's connections.
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files)?;
    if !matches!(command, Command::Floor(_)) {
        interrupt::listen()?;
    }
    match command {
        Command::Compare(compare) => compare.run(),
        Command::Floor(floor) => floor.run().map(|()| ExitCode::SUCCESS),
    }
}
