//! `compare`: Hopwire on one core, beside nginx and the floor.

mod races;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use serde::Serialize;

use self::races::{Goal, Peers};
use super::process::Server;
use super::rig::{self, Rig, RigOptions};
use super::turns::Entrant;
use super::{clicks, nginx, rules};
use crate::api::Seeded;
use crate::figure::Figure;
use crate::options::name_of;
use crate::results::Results;
use crate::traffic::{Keys, Kind, Links, Traffic};

const DATA: &str = "hopwire";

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
    rig: RigOptions,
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

impl Compare {
    pub fn run(&self) -> Result<ExitCode> {
        let rows = rig::chosen(&self.only);
        let with_tls = rows.contains(&Row::Tls) || rows.contains(&Row::TlsConnect);
        let with_peers = rows.iter().any(|row| row.has_peers());
        ensure!(
            !with_peers || self.nginx.is_file(),
            "there is no nginx at {}: install it, or give --nginx",
            self.nginx.display()
        );
        let rig = Rig::new(&self.rig, Results::new("One core, beside nginx", self))?;
        let mut field = Field::new(rig, with_peers.then_some(&self.nginx), with_tls)?;
        for row in rows {
            let name = name_of(&row);
            eprintln!("measuring {name}");
            let figures = field.measure(row, &name)?;
            field.rig.results.figures.extend(figures);
        }
        field.rig.finish()
    }
}

struct Field {
    hopwire: Server,
    peers: Option<Peers>,
    links: Links,
    /// Links from all over the store, to ask for just after a start.
    probes: Vec<Seeded>,
    empty_mib: f64,
    // Last, so that its folder outlives the servers.
    rig: Rig,
}

impl Field {
    fn new(mut rig: Rig, nginx: Option<&PathBuf>, with_tls: bool) -> Result<Self> {
        let hopwire = rig.hopwire(DATA, &[])?;
        rig::warm(&hopwire)?;
        rig.note_driver(&hopwire)?;
        let empty_mib = hopwire.resident_mib()?;
        let mut seeded = rig.seed(&hopwire)?;
        nginx::drop_case_twins(&mut seeded);
        let peers = nginx.map(|program| Peers::start(&rig, program, &seeded, with_tls));
        let (peers, links) = (peers.transpose()?, Links::of(&seeded));
        let step = seeded.len().div_ceil(rig.options.rounds);
        let mut field = Self {
            hopwire,
            peers,
            links,
            probes: seeded.into_iter().skip(step / 2).step_by(step).collect(),
            empty_mib,
            rig,
        };
        field.restart(&[])?;
        Ok(field)
    }

    fn restart(&mut self, arguments: &[&str]) -> Result<()> {
        self.hopwire.stop()?;
        self.hopwire.give_way_to(self.rig.hopwire(DATA, arguments)?);
        rig::warm(&self.hopwire)
    }

    fn with(
        &mut self,
        setting: &str,
        measure: impl FnOnce(&Self) -> Result<Vec<Figure>>,
    ) -> Result<Vec<Figure>> {
        self.restart(&[setting])?;
        let figures = measure(self)?;
        self.restart(&[])?;
        Ok(figures)
    }

    fn measure(&mut self, row: Row, name: &str) -> Result<Vec<Figure>> {
        self.hopwire.thaw()?;
        let least = Goal::least;
        match row {
            Row::Memory => self.memory(),
            Row::Start => self.start(),
            Row::Zipf => {
                let goals = [least(1.2).aim(1.4), least(0.85).aim(0.95)];
                self.redirects(name, Keys::Zipf, 1, goals)
            }
            Row::Even => self.redirects(name, Keys::Even, 1, [least(1.3), least(0.92)]),
            Row::Pipelined => {
                self.redirects(name, Keys::Zipf, 16, [least(5.0).aim(10.0), Goal::NONE])
            }
            Row::Connect => self.connections(name, least(1.0).aim(1.2)),
            Row::Half => self.half_load(name),
            Row::Latency => self.latency(),
            Row::Clicks => clicks::measure(&self.rig, &self.hopwire, &self.links),
            Row::Unknown => self.unknown(name),
            Row::Uncounted => self.with("--statistics=false", |field| {
                field.redirects(name, Keys::Zipf, 1, [least(1.3), least(0.92)])
            }),
            Row::Epoll => self.with("--io-driver=epoll", |field| {
                field.redirects(name, Keys::Zipf, 1, [least(1.15), Goal::NONE])
            }),
            Row::Tls => self.tls(name, true, least(1.2)),
            Row::TlsConnect => self.tls(name, false, least(1.2)),
            Row::Rules => self
                .hopwire
                .freeze()
                .and_then(|()| rules::measure(&self.rig)),
            Row::Create => self.creates(name),
            Row::Batch => self.batches(name),
        }
    }

    fn entrant(&self, traffic: Traffic) -> Entrant<'_> {
        Entrant::new(&self.rig, &self.hopwire, traffic)
    }

    fn memory(&self) -> Result<Vec<Figure>> {
        let full_mib = self.hopwire.resident_mib()?;
        let cached = self.hopwire.api.metrics()?.sum("hopwire_cache_links")?;
        let mut figures = vec![
            Figure::new("memory: empty", "MiB", [self.empty_mib]).at_most(25.0),
            Figure::new("memory: after warm-up", "MiB", [full_mib]).at_most(170.0),
            Figure::new("memory: links cached", "", [cached])
                .at_least(self.rig.options.links as f64),
        ];
        if let Some(peers) = &self.peers {
            figures.push(Figure::new(
                "memory: nginx",
                "MiB",
                [peers.nginx.resident_mib()?],
            ));
        }
        Ok(figures)
    }

    fn start(&mut self) -> Result<Vec<Figure>> {
        let mut first_answers = Vec::new();
        for Seeded { code, url } in &self.probes {
            self.hopwire.stop()?;
            self.hopwire = self.rig.hopwire(DATA, &[])?;
            self.hopwire
                .wait_until("redirect", Duration::from_millis(1), |api| {
                    let answer = api.request("HEAD", &format!("/{code}"), None)?;
                    match answer.status {
                        302 if answer.location.as_ref() == Some(url) => Ok(true),
                        503 => Ok(false),
                        status => {
                            bail!("just after its start, Hopwire answered wrongly ({status})")
                        }
                    }
                })?;
            first_answers.push(self.hopwire.started.elapsed().as_secs_f64() * 1e3);
        }
        rig::warm(&self.hopwire)?;
        let warm = self.hopwire.started.elapsed().as_secs_f64() * 1e3;
        Ok(vec![
            Figure::new("start: first right answer", "ms", first_answers).at_most(500.0),
            Figure::new("start: warm-up done", "ms", [warm]),
        ])
    }

    fn unknown(&self, row: &str) -> Result<Vec<Figure>> {
        let guesses = || self.entrant(Traffic::of(Kind::Unknown));
        let lookups = || {
            self.hopwire
                .api
                .metrics()?
                .sum("hopwire_store_lookups_total")
        };
        let before = lookups()?;
        let asked = guesses().turn()?.tally.right as f64;
        let share = 100.0 * (lookups()? - before) / asked;
        let visits = self.entrant(Traffic::visits(&self.links, Keys::Zipf));
        let [unknown, redirects] = self
            .rig
            .take_turns([guesses(), visits.named("redirects")])?;
        let mut figures = unknown.ours(row).to_vec();
        figures.extend(Goal::least(1.0).against(row, &unknown, &redirects));
        figures.push(Figure::new("unknown: reach the store", "%", [share]).at_most(1.0));
        Ok(figures)
    }

    fn creates(&self, row: &str) -> Result<Vec<Figure>> {
        let creates = self.entrant(Traffic::of(Kind::Create)).connections(256);
        let visits = self.entrant(Traffic::visits(&self.links, Keys::Zipf));
        let [creates, redirects] = self.rig.take_turns([creates, visits.named("redirects")])?;
        let mut figures = creates.ours(row).to_vec();
        let share = creates.rate_against(row, &redirects);
        figures.push(share.at_least(1.0 / 3.0).aim(0.5));
        Ok(figures)
    }

    fn batches(&self, row: &str) -> Result<Vec<Figure>> {
        let traffic = Traffic::of(Kind::Batch);
        let size = traffic.batch_size as f64;
        let [batches] = self
            .rig
            .take_turns([self.entrant(traffic).connections(8)])?;
        let links = batches.rates().map(|rate| rate * size);
        let links = Figure::new("batch: links", "/s", links).note(batches.rate(row).note);
        Ok(vec![links.at_least(250_000.0)])
    }
}
