//! `compare`: Hopwire on one core, beside nginx and the floor.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use serde::Serialize;

use super::process::Server;
use super::rig::{self, Rig, RigOptions};
use super::turns::{Entrant, Turns};
use super::{clicks, nginx, rules};
use crate::api::Seeded;
use crate::engine::KEPT_UP;
use crate::figure::Figure;
use crate::options::name_of;
use crate::results::{Curve, Results};
use crate::traffic::{Keys, Kind, Link, Links, Traffic};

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
#[serde(rename_all = "lowercase")]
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
    /// Links with rules, and plain links beside a list of blocked hosts
    Rules,
    /// Durable creates, one a request
    Create,
    /// Durable creates, 1,000 a request
    Batch,
}

impl Compare {
    pub fn run(&self) -> Result<ExitCode> {
        let rows = rig::chosen(&self.only);
        let with_peers = [
            Row::Zipf,
            Row::Even,
            Row::Pipelined,
            Row::Latency,
            Row::Uncounted,
            Row::Epoll,
        ];
        let with_peers = rows.iter().any(|row| with_peers.contains(row));
        ensure!(
            !with_peers || self.nginx.is_file(),
            "there is no nginx at {}: install it, or give --nginx",
            self.nginx.display()
        );
        let rig = Rig::new(&self.rig, Results::new("One core, beside nginx", self))?;
        let mut field = Field::new(rig, with_peers.then_some(&self.nginx))?;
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

struct Peers {
    nginx: Server,
    floor: Server,
    /// The same codes, all leading to the floor's one target.
    floor_links: Links,
}

impl Field {
    fn new(mut rig: Rig, nginx: Option<&PathBuf>) -> Result<Self> {
        let hopwire = rig.hopwire(DATA, &[])?;
        rig::warm(&hopwire)?;
        rig.note_driver(&hopwire)?;
        let empty_mib = hopwire.resident_mib()?;
        let mut seeded = rig.seed(&hopwire)?;
        nginx::drop_case_twins(&mut seeded);
        let peers = nginx.map(|program| {
            let bytes: usize = seeded.iter().map(|link| link.url.len()).sum();
            let target = format!("{:x<1$}", "https://example.com/", bytes / seeded.len());
            anyhow::Ok(Peers {
                nginx: nginx::start(&rig, program, &seeded)?,
                floor: rig.floor(&target)?,
                floor_links: seeded
                    .iter()
                    .map(|link| Link::new(&link.code, Some(&target)))
                    .collect(),
            })
        });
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
        match row {
            Row::Memory => self.memory(),
            Row::Start => self.start(),
            Row::Zipf => self.redirects(name, Keys::Zipf, 1, 1.2, Some(0.85)),
            Row::Even => self.redirects(name, Keys::Even, 1, 1.3, Some(0.92)),
            Row::Pipelined => self.redirects(name, Keys::Zipf, 16, 7.0, None),
            Row::Latency => self.latency(),
            Row::Clicks => clicks::measure(&self.rig, &self.hopwire, &self.links),
            Row::Unknown => self.unknown(name),
            Row::Uncounted => self.with("--statistics=false", |field| {
                field.redirects(name, Keys::Zipf, 1, 1.3, Some(0.92))
            }),
            Row::Epoll => self.with("--io-driver=epoll", |field| {
                field.redirects(name, Keys::Zipf, 1, 1.15, None)
            }),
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

    fn redirects(
        &self,
        row: &str,
        keys: Keys,
        pipeline: usize,
        times_nginx: f64,
        of_floor: Option<f64>,
    ) -> Result<Vec<Figure>> {
        let peers = self.peers.as_ref().expect("they were started for this row");
        let entrants = [
            (&self.hopwire, &self.links),
            (&peers.nginx, &self.links),
            (&peers.floor, &peers.floor_links),
        ];
        let [hopwire, nginx, floor] = self.rig.take_turns(entrants.map(|(server, links)| {
            let mut entrant = Entrant::new(&self.rig, server, Traffic::visits(links, keys));
            entrant.load.pipeline = pipeline;
            entrant
        }))?;
        let mut figures = hopwire.ours(row).to_vec();
        for peer in [&nginx, &floor] {
            figures.extend([peer.rate(row), peer.cost(row)]);
        }
        figures.extend(against(row, &hopwire, &nginx, Some(times_nginx)));
        figures.extend(against(row, &hopwire, &floor, of_floor));
        Ok(figures)
    }

    fn latency(&mut self) -> Result<Vec<Figure>> {
        const STEP: f64 = 25_000.0;
        const SHOWN: f64 = 50_000.0;
        let nginx = &self
            .peers
            .as_ref()
            .expect("they were started for this row")
            .nginx;
        let mut figures = Vec::new();
        for server in [&self.hopwire, nginx] {
            self.hopwire.freeze()?;
            let (name, mut points) = (&server.name, Vec::new());
            for rate in (1..).map(|step| f64::from(step) * STEP) {
                let visits = Traffic::visits(&self.links, Keys::Zipf);
                let tally = Entrant::new(&self.rig, server, visits)
                    .at_rate(rate)
                    .turn()?
                    .tally;
                let latencies = tally.latencies();
                points.push((rate, latencies.micros(99.0)));
                if rate == SHOWN {
                    let curve = Curve::of_percentiles("Redirects at 50,000/s", name, &latencies);
                    self.rig.results.percentiles.push(curve);
                    figures.extend([50.0, 99.0].map(|percentile| {
                        let name = format!("latency: {name}, p{percentile} at 50,000/s");
                        Figure::new(&name, "µs", [latencies.micros(percentile)])
                    }));
                }
                if rate >= SHOWN && tally.rate() < KEPT_UP * rate {
                    break;
                }
            }
            self.rig.results.rates.push(Curve {
                plot: "Redirects, p99".into(),
                name: name.clone(),
                points,
            });
        }
        Ok(figures)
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
        figures.extend(against(row, &unknown, &redirects, Some(1.0)));
        figures.push(Figure::new("unknown: reach the store", "%", [share]).at_most(1.0));
        Ok(figures)
    }

    fn creates(&self, row: &str) -> Result<Vec<Figure>> {
        let creates = self.entrant(Traffic::of(Kind::Create)).connections(256);
        let visits = self.entrant(Traffic::visits(&self.links, Keys::Zipf));
        let [creates, redirects] = self.rig.take_turns([creates, visits.named("redirects")])?;
        let mut figures = creates.ours(row).to_vec();
        figures.push(creates.rate_against(row, &redirects).at_least(1.0 / 3.0));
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

/// The ratio by rate and by CPU, both held to the target.
fn against(row: &str, ours: &Turns, peer: &Turns, target: Option<f64>) -> [Figure; 2] {
    let ratios = [ours.rate_against(row, peer), ours.cost_against(row, peer)];
    ratios.map(|ratio| match target {
        Some(target) => ratio.at_least(target),
        None => ratio,
    })
}
