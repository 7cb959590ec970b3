//! The regression gate. Clock time is too noisy to fail a change on, so it compares callgrind's
//! instruction counts with a baseline, and names the functions that grew.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use crate::{Case, Entry};

/// The argument with which this program runs under callgrind.
pub const COUNT: &str = "count";
const BASELINE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../results/gate/instructions.json"
);
const MOST_GROWTH: f64 = 0.05;
/// A function with less than this share of a case is left out of the baseline.
const LEAST_SHARE: f64 = 0.01;

#[derive(Serialize, Deserialize)]
struct Baseline {
    /// Counts from another compiler or architecture differ for no fault of the code.
    compiler: String,
    cases: BTreeMap<String, Count>,
}

/// Instructions for one operation.
#[derive(Serialize, Deserialize)]
struct Count {
    instructions: f64,
    functions: BTreeMap<String, f64>,
}

/// Callgrind counts inside this function alone, and writes a file each time that it returns.
#[unsafe(no_mangle)]
#[inline(never)]
fn hopwire_counted(case: &Case) {
    (case.run)();
    // Keeps the call above from becoming a jump.
    std::hint::black_box(case);
}

pub fn run_each_once(entries: &[Entry]) {
    for Entry { case, .. } in entries.iter().filter(|entry| entry.is_gated) {
        // The first run pays for whatever is set up lazily.
        (case.prepare)();
        (case.run)();
        (case.prepare)();
        hopwire_counted(case);
    }
}

pub fn run(entries: &[Entry], updates: bool) -> anyhow::Result<()> {
    let now = measure(entries)?;
    if updates {
        return Ok(std::fs::write(
            BASELINE,
            serde_json::to_string_pretty(&now)? + "\n",
        )?);
    }
    let before: Baseline = serde_json::from_slice(&std::fs::read(BASELINE).context(BASELINE)?)?;
    println!(
        "{:<34}{:>12}{:>12}{:>9}",
        "Instructions an operation", "baseline", "now", "change"
    );
    let mut failed = Vec::new();
    for (name, count) in &now.cases {
        let old = before
            .cases
            .get(name)
            .with_context(|| format!("{name} has no baseline; run scripts/gate --update"))?;
        let growth = count.instructions / old.instructions - 1.0;
        println!(
            "{name:<34}{:>12.1}{:>12.1}{:>+8.1}%",
            old.instructions,
            count.instructions,
            100.0 * growth
        );
        if growth > MOST_GROWTH {
            failed.push(name.as_str());
            let added = count.functions.iter().map(|(function, cost)| {
                (cost - old.functions.get(function).unwrap_or(&0.0), function)
            });
            let mut added =
                Vec::from_iter(added.filter(|(more, _)| *more > LEAST_SHARE * old.instructions));
            added.sort_by(|a, b| b.0.total_cmp(&a.0));
            added
                .iter()
                .take(5)
                .for_each(|(more, function)| println!("    {more:+.1} in {function}"));
        }
    }
    if now.compiler != before.compiler {
        println!(
            "The baseline is from {}, and this is {}.",
            before.compiler, now.compiler
        );
    }
    ensure!(
        failed.is_empty(),
        "over 5% slower: {}. If that is meant, run scripts/gate --update",
        failed.join(", ")
    );
    Ok(())
}

fn measure(entries: &[Entry]) -> anyhow::Result<Baseline> {
    let folder = tempfile::tempdir()?;
    let out = folder.path().join("counts");
    let status = Command::new(hopwire_rigs::program("valgrind"))
        .args([
            "--tool=callgrind",
            "--quiet",
            "--compress-strings=no",
            "--compress-pos=no",
        ])
        .args([
            "--toggle-collect=hopwire_counted",
            "--dump-after=hopwire_counted",
        ])
        .arg(format!("--callgrind-out-file={}", out.display()))
        .args([std::env::current_exe()?.as_os_str(), COUNT.as_ref()])
        .status()?;
    ensure!(status.success(), "the cases failed under callgrind");

    let mut cases = BTreeMap::new();
    for (entry, number) in entries.iter().filter(|entry| entry.is_gated).zip(1..) {
        let count = read_dump(
            &std::fs::read_to_string(out.with_extension(number.to_string()))?,
            entry.operations,
        );
        ensure!(
            count.instructions > 0.0,
            "callgrind counted nothing for {}",
            entry.name
        );
        cases.insert(entry.name.clone(), count);
    }
    let version = String::from_utf8(Command::new("rustc").arg("--version").output()?.stdout)?;
    Ok(Baseline {
        compiler: format!("{} on {}", version.trim(), std::env::consts::ARCH),
        cases,
    })
}

/// Adds up each function's own cost. The line after `calls=` is a callee's, and is passed over.
fn read_dump(dump: &str, operations: usize) -> Count {
    let (mut functions, mut function, mut lines) =
        (BTreeMap::<String, f64>::new(), "", dump.lines());
    while let Some(line) = lines.next() {
        if let Some(name) = line.strip_prefix("fn=") {
            function = name;
        } else if line.starts_with("calls=") {
            lines.next();
        } else if line.starts_with(|c: char| c.is_ascii_digit()) {
            let cost = line
                .split(' ')
                .nth(1)
                .and_then(|cost| cost.parse().ok())
                .unwrap_or(0.0);
            *functions.entry(function.into()).or_default() += cost / operations as f64;
        }
    }
    let (instructions, tenths) = (functions.values().sum::<f64>(), |cost: f64| {
        (cost * 10.0).round() / 10.0
    });
    functions.retain(|_, cost| *cost >= LEAST_SHARE * instructions);
    functions
        .values_mut()
        .for_each(|cost| *cost = tenths(*cost));
    Count {
        instructions: tenths(instructions),
        functions,
    }
}
