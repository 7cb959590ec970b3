//! Each hot path is written once, as a [`Case`]. criterion times all of them, and the gate counts
//! the instructions of those that run on one thread.
//!
//! `cargo bench -p hopwire-benches` takes criterion's arguments, or `gate [--update]`.

mod cases;
mod gate;

use std::process::ExitCode;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use criterion::{Criterion, Throughput};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A benchmark, whose fixtures are built only if it is run.
pub struct Entry {
    name: String,
    /// Whether its instruction count repeats: all of its work is on the calling thread.
    is_gated: bool,
    operations: usize,
    case: LazyLock<Case, Box<dyn FnOnce() -> Case>>,
}

pub struct Case {
    /// Restores what a run uses up. It is not measured.
    prepare: Box<dyn Fn() + Sync>,
    run: Box<dyn Fn() + Sync>,
}

impl Case {
    fn new(run: impl Fn() + Sync + 'static) -> Self {
        Self {
            prepare: Box::new(|| ()),
            run: Box::new(run),
        }
    }

    fn after(self, prepare: impl Fn() + Sync + 'static) -> Self {
        Self {
            prepare: Box::new(prepare),
            ..self
        }
    }

    /// The same work from two threads at once.
    fn contended(self) -> Self {
        let Self { prepare, run } = self;
        let both = move || {
            std::thread::scope(|scope| {
                scope.spawn(&run);
                run();
            });
        };
        Self::new(both).after(move || (0..2).for_each(|_| prepare()))
    }
}

fn main() -> ExitCode {
    let (entries, arguments) = (cases::all(), Vec::from_iter(std::env::args().skip(1)));
    let result = match arguments.first().map(String::as_str) {
        Some("gate") => gate::run(
            &entries,
            arguments.iter().any(|argument| argument == "--update"),
        ),
        Some(gate::COUNT) => {
            gate::run_each_once(&entries);
            Ok(())
        }
        _ => {
            time(&entries);
            Ok(())
        }
    };
    result
        .inspect_err(|error| eprintln!("error: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn time(entries: &[Entry]) {
    let mut criterion = Criterion::default().configure_from_args();
    for Entry {
        name,
        operations,
        case,
        ..
    } in entries
    {
        let (group, name) = name.split_once('/').expect("a name has a group");
        let once = |_| {
            (case.prepare)();
            let began = Instant::now();
            (case.run)();
            began.elapsed()
        };
        criterion
            .benchmark_group(group)
            .throughput(Throughput::Elements(*operations as u64))
            .bench_function(name, |bencher| {
                bencher.iter_custom(|runs| (0..runs).map(once).sum::<Duration>())
            });
    }
    criterion.final_summary();
}
