//! The rows in which Hopwire is measured beside its peers: nginx and the floor.

use std::net::SocketAddr;
use std::path::Path;

use anyhow::Result;

use super::{Goal, Setup};
use crate::api::{Api, Seeded};
use crate::bench::certificate::{self, Certificate};
use crate::bench::{Bench, Case, DATA, Rounds, Server, nginx};
use crate::engine::KEPT_UP;
use crate::figure::{Figure, number};
use crate::results::Curve;
use crate::traffic::{Keys, Link, Links};

pub struct Peers {
    pub nginx: Server,
    floor: Server,
    /// The same codes, all leading to the floor's one target.
    floor_links: Links,
    /// The certificate of both servers, and where nginx serves it.
    tls: Option<(Certificate, SocketAddr)>,
}

impl Peers {
    pub fn start(bench: &Bench, nginx: &Path, seeded: &[Seeded], with_tls: bool) -> Result<Self> {
        let bytes: usize = seeded.iter().map(|link| link.url.len()).sum();
        let target = format!("{:x<1$}", "https://example.com/", bytes / seeded.len());
        let tls = with_tls.then(|| anyhow::Ok((Certificate::issue(bench)?, bench.free_address())));
        let tls = tls.transpose()?;
        let to_target = |link: &Seeded| Link::new(&link.code, Some(&target));
        Ok(Self {
            nginx: nginx::start(bench, nginx, seeded, tls.as_ref())?,
            floor: bench.floor(&target)?,
            floor_links: seeded.iter().map(to_target).collect(),
            tls,
        })
    }
}

impl Setup {
    fn peers(&self) -> &Peers {
        self.peers.as_ref().expect("they were started for this row")
    }

    /// Hopwire, nginx and the floor.
    fn cases(&self, keys: Keys) -> [Case<'_>; 3] {
        let peers = self.peers();
        let servers = [
            (&self.hopwire, &self.links),
            (&peers.nginx, &self.links),
            (&peers.floor, &peers.floor_links),
        ];
        servers.map(|(server, links)| self.bench.visits(server, links, keys))
    }

    pub(super) fn redirects(
        &self,
        keys: Keys,
        pipeline: usize,
        times_nginx: Goal,
        of_floor: Goal,
    ) -> Result<Vec<Figure>> {
        let mut cases = self.cases(keys);
        for case in &mut cases {
            case.load.pipeline = pipeline;
        }
        let [hopwire, nginx, floor] = self.bench.interleave(cases)?;
        let figures = [
            hopwire.ours(),
            [nginx.rate(), nginx.cost()],
            [floor.rate(), floor.cost()],
            times_nginx.judge(hopwire.against(&nginx)),
            of_floor.judge(hopwire.against(&floor)),
        ];
        Ok(figures.concat())
    }

    pub(super) fn connections(&self, goal: Goal) -> Result<Vec<Figure>> {
        let addresses = [&self.hopwire, &self.peers().nginx].map(|server| server.api.clone());
        self.beside_nginx(addresses, false, goal)
    }

    pub(super) fn tls(&mut self, keep_alive: bool, goal: Goal) -> Result<Vec<Figure>> {
        let (certificate, nginx) = self.peers().tls.as_ref().expect("it was made for this row");
        let (public, admin) = (self.bench.free_address(), self.bench.free_address());
        let addresses = [certificate.client(public)?, certificate.client(*nginx)?];
        let arguments = [
            format!("--tls-listen={public}"),
            format!("--tls-dir={}", certificate.folder.display()),
            format!("--base-url=https://{}:{}", certificate::HOST, public.port()),
            format!("--admin-listen={admin}"),
        ];
        let arguments = arguments.each_ref().map(String::as_str);
        let start = || self.bench.hopwire_with_api(DATA, &arguments, Some(admin));
        self.hopwire.restart(start)?;
        self.hopwire.wait_warm()?;
        let figures = self.beside_nginx(addresses, keep_alive, goal)?;
        self.restart(&[])?;
        Ok(figures)
    }

    /// Zipf redirects from these addresses of Hopwire and nginx.
    fn beside_nginx(
        &self,
        addresses: [Api; 2],
        keep_alive: bool,
        goal: Goal,
    ) -> Result<Vec<Figure>> {
        let [hopwire, nginx, _] = self.cases(Keys::Zipf);
        let mut cases = [hopwire, nginx];
        for (case, address) in cases.iter_mut().zip(addresses) {
            (case.load.servers, case.load.keep_alive) = (vec![address], keep_alive);
        }
        let [hopwire, nginx] = self.bench.interleave(cases)?;
        let ratios = goal.judge(hopwire.against(&nginx));
        Ok([hopwire.ours(), [nginx.rate(), nginx.cost()], ratios].concat())
    }

    /// The floor gets the same rate: where it misses the target too, the machine is the cause.
    pub(super) fn half_load(&self) -> Result<Vec<Figure>> {
        let [hopwire, _, floor] = self.cases(Keys::Zipf);
        hopwire.warm_up()?;
        let rate = hopwire.run()?.tally.rate() / 2.0;
        let paced = [hopwire, floor].map(|case| case.at_rate(rate));
        let [hopwire, floor] = self.bench.interleave(paced)?;
        let at = |rounds: &Rounds, p| rounds.percentile(&format!("{}, p{p}", rounds.name), p);
        let asked = format!("of {}/s asked", number(rate));
        Ok(vec![
            Figure::new("redirects", "/s", hopwire.rates()).note(asked),
            at(&hopwire, 50.0),
            at(&hopwire, 99.0).at_most(1_000.0).aim(300.0),
            at(&floor, 99.0),
        ])
    }

    pub(super) fn latency(&mut self) -> Result<Vec<Figure>> {
        const STEP: f64 = 25_000.0;
        const SHOWN: f64 = 50_000.0;
        let peers = self.peers.as_ref().expect("they were started for this row");
        let mut figures = Vec::new();
        for server in [&self.hopwire, &peers.nginx] {
            self.hopwire.freeze()?;
            let (name, mut points) = (&server.name, Vec::new());
            for rate in (1..).map(|step| f64::from(step) * STEP) {
                let visits = self.bench.visits(server, &self.links, Keys::Zipf);
                let tally = visits.at_rate(rate).run()?.tally;
                let latencies = tally.latencies();
                points.push((rate, latencies.micros(99.0)));
                if rate == SHOWN {
                    let results = &mut self.bench.results;
                    results.plot("Redirects at 50,000/s", name, &latencies);
                    figures.extend([50.0, 99.0].map(|percentile| {
                        let name = format!("{name}, p{percentile} at 50,000/s");
                        Figure::new(&name, "µs", [latencies.micros(percentile)])
                    }));
                }
                if rate >= SHOWN && tally.rate() < KEPT_UP * rate {
                    break;
                }
            }
            let curve = Curve::new("Redirects, p99", name, points);
            self.bench.results.rates.push(curve);
        }
        Ok(figures)
    }
}
