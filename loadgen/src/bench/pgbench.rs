//! Making links without Hopwire: pgbench as the application. It has no HTTP to serve and no URL to
//! check, so any real program that worked this way would be slower.

use std::fs;
use std::process::{self, Command};
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::Bench;
use super::stack::Stack;
use crate::engine::Latencies;
use crate::{interrupt, machine};

pub const CLIENTS: usize = 64;

const URL: &str = "'https://www.example.com/articles/how-a-short-link-finds-its-way-home-1'";
/// 62 to the power of 7.
const DRAW: &str = "\\set code random(1, 3521614606208)";

#[derive(Clone, Copy)]
pub enum Way {
    /// Make a code, ask whether it is taken, insert.
    Usual,
    /// One transaction a link, with its outbox row.
    WithOutbox,
}

pub struct Pgbench<'a> {
    bench: &'a Bench,
    url: String,
}

/// How links were made, and the CPU time of the program that made them.
pub struct Outcome {
    pub rate: f64,
    pub latencies: Latencies,
    pub cpu: Duration,
}

impl<'a> Pgbench<'a> {
    /// Makes a database that holds as many links as Hopwire's.
    pub fn prepare(bench: &'a Bench, stack: &Stack) -> Self {
        let url = stack.postgres.create_database("pgbench");
        let links = bench.options.links;
        let schema = format!(
            "CREATE TABLE links (code TEXT NOT NULL, url TEXT NOT NULL, created_at TIMESTAMPTZ DEFAULT now());
             CREATE TABLE outbox (id BIGSERIAL PRIMARY KEY, event JSON NOT NULL);
             INSERT INTO links SELECT left(md5(n::TEXT), 16), {URL} FROM generate_series(1, {links}) n;
             ALTER TABLE links ADD PRIMARY KEY (code);"
        );
        stack.postgres.sql_in("pgbench", &schema);
        stack.postgres.sql_in("pgbench", "VACUUM ANALYZE");
        stack.postgres.sql("CHECKPOINT");
        Self { bench, url }
    }

    /// With a rate, latency runs from when each link was due.
    pub fn run(&self, way: Way, rate: Option<f64>) -> Result<Outcome> {
        let seconds = self.bench.options.duration.0.as_secs_f64().ceil();
        // Its clock runs while its clients connect, which on a busy machine can take all the time.
        for factor in [1.0, 4.0, 16.0] {
            if let Some(outcome) = self.run_for(factor * seconds, way, rate)? {
                return Ok(outcome);
            }
        }
        bail!("pgbench made no link")
    }

    fn run_for(&self, seconds: f64, way: Way, rate: Option<f64>) -> Result<Option<Outcome>> {
        let code = "to_hex(:code::BIGINT)";
        let insert = format!("INSERT INTO links VALUES ({code}, {URL}) ON CONFLICT DO NOTHING");
        let script = match way {
            Way::Usual => format!("{DRAW}\nSELECT 1 FROM links WHERE code = {code};\n{insert};\n"),
            // One statement, which is quicker than BEGIN, two inserts and COMMIT.
            Way::WithOutbox => format!(
                "{DRAW}\nWITH link AS ({insert} RETURNING *) \
                 INSERT INTO outbox (event) SELECT to_json(link) FROM link;\n"
            ),
        };
        let folder = tempfile::tempdir_in(self.bench.path(""))?;
        fs::write(folder.path().join("link.sql"), script)?;
        let mut command = Command::new(hopwire_rigs::program("pgbench"));
        command.args(["--no-vacuum", "--protocol=prepared", "--log"]);
        command.args([format!("--client={CLIENTS}"), format!("--time={seconds}")]);
        command.arg("--file=link.sql");
        command.args(rate.map(|rate| format!("--rate={rate}")));
        command
            .arg(&self.url)
            .current_dir(&folder)
            .env("LC_ALL", "C");
        let children_cpu = || machine::process_times(process::id()).unwrap_or_default().1;
        let before = children_cpu();
        let output = command.output()?;
        let cpu = children_cpu() - before;
        interrupt::check()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "pgbench failed: {complaint}");
        let printed = String::from_utf8_lossy(&output.stdout);
        let rate = printed
            .lines()
            .find_map(|line| line.strip_prefix("tps = ")?.split(' ').next()?.parse().ok());
        fs::remove_file(folder.path().join("link.sql"))?;
        let mut latencies = Latencies::default();
        for log in fs::read_dir(&folder)? {
            // A line for each transaction; its third word is the latency in microseconds.
            for line in fs::read_to_string(log?.path())?.lines() {
                let micros: u64 = line.split(' ').nth(2).unwrap_or_default().parse()?;
                latencies.record(micros * 1_000);
            }
        }
        Ok(rate.filter(|&rate| rate > 0.0).map(|rate| Outcome {
            rate,
            latencies,
            cpu,
        }))
    }
}
