//! `compare`: Hopwire on one core, beside nginx and the floor.

mod peers;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use serde::Serialize;

use self::Goal::{Aim, Least, Unjudged};
use self::peers::Peers;
use super::{Bench, BenchOptions, Case, DATA, Rounds, Server, clicks, nginx, rules};
use crate::api::{Api, Seeded};
use crate::figure::{Figure, prefixed};
use crate::results::Results;
use crate::traffic::{Keys, Kind, Links, Traffic};

#[derive(clap::Args, Serialize)]
pub struct Compare {
    /// Rows to measure [default: all]
    #[arg(long, value_name = "ROW,...", value_delimiter = ',')]
    only: Vec<Row>,
    /// nginx's binary
    #[arg(long, value_name = "PATH", default_value = "/usr/sbin/nginx")]
    #[serde(skip)]
    nginx: PathBuf,
    #[command(flatten)]
    #[serde(flatten)]
    bench: BenchOptions,
}

/// In the order in which they run: those that add links come last.
#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Row {
    /// Resident memory, empty and with every link cached
    Memory,
    /// Time from a start to the first right redirect
    Start,
    /// Redirects, a few links getting most of them
    Zipf,
    /// Redirects, spread over all links
    Even,
    /// Zipf redirects, 16 requests at a time on each connection
    Pipelined,
    /// Zipf redirects, with a new connection for each
    Connect,
    /// Latency of Zipf redirects at half of full load
    Half,
    /// Latency of Zipf redirects at rising rates
    Latency,
    /// Clicks counted against redirects served, and memory, at full load
    Clicks,
    /// Codes that do not exist
    Unknown,
    /// Zipf redirects with statistics off
    Uncounted,
    /// Zipf redirects with Hopwire on epoll
    Epoll,
    /// Zipf redirects over TLS
    Tls,
    /// The same, with a new connection and a full handshake for each
    TlsConnect,
    /// Links with rules, and plain links beside a list of blocked hosts
    Rules,
    /// Durable creates, one a request
    Create,
    /// Durable creates, 1,000 a request
    Batch,
}

impl Row {
    fn has_peers(self) -> bool {
        use Row::*;
        !matches!(
            self,
            Memory | Start | Clicks | Unknown | Rules | Create | Batch
        )
    }
}

/// What a ratio to a peer is held to.
#[derive(Clone, Copy)]
enum Goal {
    Unjudged,
    Least(f64),
    /// The least that passes, and what is hoped for.
    Aim(f64, f64),
}

impl Goal {
    fn judge(self, ratios: [Figure; 2]) -> [Figure; 2] {
        ratios.map(|ratio| match self {
            Unjudged => ratio,
            Least(least) => ratio.at_least(least),
            Aim(least, aim) => ratio.at_least(least).aim(aim),
        })
    }
}

impl Compare {
    pub fn run(&self) -> Result<ExitCode> {
        let rows = super::chosen(&self.only);
        let with_tls = rows.contains(&Row::Tls) || rows.contains(&Row::TlsConnect);
        let with_peers = rows.iter().any(|row| row.has_peers());
        ensure!(
            !with_peers || self.nginx.is_file(),
            "there is no nginx at {}: install it, or give --nginx",
            self.nginx.display()
        );
        let bench = Bench::new(&self.bench, Results::new("One core, beside nginx", self))?;
        let mut setup = Setup::new(bench, with_peers.then_some(&self.nginx), with_tls)?;
        for row in rows {
            let figures = setup.measure(row)?;
            setup.bench.results.figures.extend(figures);
        }
        setup.bench.finish()
    }
}

/// The servers, and the links that they hold.
struct Setup {
    hopwire: Server,
    peers: Option<Peers>,
    links: Links,
    /// Links from all over the store, to ask for just after a start.
    probes: Vec<Seeded>,
    empty_mib: f64,
    // Last, so that its folder outlives the servers.
    bench: Bench,
}

impl Setup {
    fn new(mut bench: Bench, nginx: Option<&PathBuf>, with_tls: bool) -> Result<Self> {
        let hopwire = bench.hopwire(DATA, &[])?;
        hopwire.wait_warm()?;
        bench.note_driver(&hopwire)?;
        let empty_mib = hopwire.resident_mib()?;
        let mut seeded = bench.seed(&hopwire)?;
        nginx::drop_case_twins(&mut seeded);
        let peers = nginx.map(|program| Peers::start(&bench, program, &seeded, with_tls));
        let (peers, links) = (peers.transpose()?, Links::of(&seeded));
        let step = seeded.len().div_ceil(bench.options.rounds);
        let mut setup = Self {
            hopwire,
            peers,
            links,
            probes: seeded.into_iter().skip(step / 2).step_by(step).collect(),
            empty_mib,
            bench,
        };
        setup.restart(&[])?;
        Ok(setup)
    }

    fn restart(&mut self, arguments: &[&str]) -> Result<()> {
        let start = || self.bench.hopwire(DATA, arguments);
        self.hopwire.restart(start)?;
        self.hopwire.wait_warm()
    }

    /// Zipf redirects, with one of Hopwire's settings changed.
    fn with_setting(&mut self, setting: &str, nginx: Goal, floor: Goal) -> Result<Vec<Figure>> {
        self.restart(&[setting])?;
        let figures = self.redirects(Keys::Zipf, 1, nginx, floor)?;
        self.restart(&[])?;
        Ok(figures)
    }

    fn measure(&mut self, row: Row) -> Result<Vec<Figure>> {
        let name = super::announce(&row);
        self.hopwire.thaw()?;
        let figures = match row {
            Row::Memory => self.memory(),
            Row::Start => self.start(),
            Row::Zipf => self.redirects(Keys::Zipf, 1, Aim(1.2, 1.4), Aim(0.85, 0.95)),
            Row::Even => self.redirects(Keys::Even, 1, Least(1.3), Least(0.92)),
            Row::Pipelined => self.redirects(Keys::Zipf, 16, Aim(5.0, 10.0), Unjudged),
            Row::Connect => self.connections(Aim(1.0, 1.2)),
            Row::Half => self.half_load(),
            Row::Latency => self.latency(),
            Row::Clicks => return clicks::measure(&self.bench, &self.hopwire, &self.links),
            Row::Unknown => self.unknown(),
            Row::Uncounted => self.with_setting("--statistics=false", Least(1.3), Least(0.92)),
            Row::Epoll => self.with_setting("--io-driver=epoll", Least(1.15), Unjudged),
            Row::Tls => self.tls(true, Least(1.2)),
            Row::TlsConnect => self.tls(false, Least(1.2)),
            Row::Rules => {
                self.hopwire.freeze()?;
                return rules::measure(&self.bench);
            }
            Row::Create => self.creates(),
            Row::Batch => self.batches(),
        };
        Ok(prefixed(&name, figures?))
    }

    fn case(&self, kind: Kind) -> Case<'_> {
        self.bench.case(&self.hopwire, Traffic::of(kind))
    }

    /// The rounds of `case`, and those of Zipf redirects between them.
    fn beside_redirects(&self, case: Case<'_>) -> Result<[Rounds; 2]> {
        let visits = self.bench.visits(&self.hopwire, &self.links, Keys::Zipf);
        self.bench.interleave([case, visits.named("redirects")])
    }

    fn memory(&self) -> Result<Vec<Figure>> {
        let full_mib = self.hopwire.resident_mib()?;
        let cached = self.hopwire.api.metric("hopwire_cache_links")?;
        let mut figures = vec![
            Figure::new("empty", "MiB", [self.empty_mib]).at_most(25.0),
            Figure::new("after warm-up", "MiB", [full_mib]).at_most(170.0),
            Figure::new("links cached", "", [cached]).at_least(self.bench.options.links as f64),
        ];
        if let Some(peers) = &self.peers {
            figures.push(Figure::new("nginx", "MiB", [peers.nginx.resident_mib()?]));
        }
        Ok(figures)
    }

    fn start(&mut self) -> Result<Vec<Figure>> {
        let mut first_answers = Vec::new();
        for Seeded { code, url } in &self.probes {
            self.hopwire.stop()?;
            self.hopwire = self.bench.hopwire(DATA, &[])?;
            let redirects = |api: &Api| {
                let answer = api.request("HEAD", &format!("/{code}"), None)?;
                match answer.status {
                    302 if answer.location.as_ref() == Some(url) => Ok(true),
                    503 => Ok(false),
                    status => bail!("just after its start, Hopwire answered wrongly ({status})"),
                }
            };
            let pause = Duration::from_millis(1);
            self.hopwire.wait_until("redirect", pause, redirects)?;
            first_answers.push(self.hopwire.started.elapsed().as_secs_f64() * 1e3);
        }
        self.hopwire.wait_warm()?;
        let warm = self.hopwire.started.elapsed().as_secs_f64() * 1e3;
        Ok(vec![
            Figure::new("first right answer", "ms", first_answers).at_most(500.0),
            Figure::new("warm-up done", "ms", [warm]),
        ])
    }

    fn unknown(&self) -> Result<Vec<Figure>> {
        let lookups = || self.hopwire.api.metric("hopwire_store_lookups_total");
        let before = lookups()?;
        let asked = self.case(Kind::Unknown).run()?.tally.right as f64;
        let share = 100.0 * (lookups()? - before) / asked;
        let [unknown, redirects] = self.beside_redirects(self.case(Kind::Unknown))?;
        let ratios = Least(1.0).judge(unknown.against(&redirects));
        let mut figures = [unknown.ours(), ratios].concat();
        figures.push(Figure::new("reach the store", "%", [share]).at_most(1.0));
        Ok(figures)
    }

    fn creates(&self) -> Result<Vec<Figure>> {
        let creates = self.case(Kind::Create).connections(256);
        let [creates, redirects] = self.beside_redirects(creates)?;
        let ([rate, cost], share) = (creates.ours(), creates.rate_against(&redirects));
        Ok(vec![rate, cost, share.at_least(1.0 / 3.0).aim(0.5)])
    }

    fn batches(&self) -> Result<Vec<Figure>> {
        let case = self.case(Kind::Batch).connections(8);
        let size = case.traffic.batch_size as f64;
        let [batches] = self.bench.interleave([case])?;
        let links = Figure::new("links", "/s", batches.each(|it| it.tally.rate() * size));
        Ok(vec![links.note(batches.rate().note).at_least(250_000.0)])
    }
}
