//! The rows in which Hopwire takes turns with nginx and the floor.

use std::net::SocketAddr;
use std::path::Path;

use anyhow::Result;

use super::{DATA, Field};
use crate::api::{Api, Seeded};
use crate::bench::certificate::{self, Certificate};
use crate::bench::nginx;
use crate::bench::process::Server;
use crate::bench::rig::{self, Rig};
use crate::bench::turns::{Entrant, Turns};
use crate::engine::KEPT_UP;
use crate::figure::{Figure, number};
use crate::results::Curve;
use crate::traffic::{Keys, Link, Links, Traffic};

pub struct Peers {
    pub nginx: Server,
    floor: Server,
    /// The same codes, all leading to the floor's one target.
    floor_links: Links,
    /// The certificate of both servers, and where nginx serves it.
    tls: Option<(Certificate, SocketAddr)>,
}

/// The least ratio that passes, and the one that is hoped for.
#[derive(Clone, Copy)]
pub struct Goal(pub Option<f64>, pub Option<f64>);

impl Goal {
    pub const NONE: Self = Self(None, None);

    pub fn least(ratio: f64) -> Self {
        Self(Some(ratio), None)
    }

    pub fn aim(self, ratio: f64) -> Self {
        Self(self.0, Some(ratio))
    }

    /// The ratio by rate and by CPU, both held to this.
    pub fn against(self, row: &str, ours: &Turns, peer: &Turns) -> [Figure; 2] {
        let ratios = [ours.rate_against(row, peer), ours.cost_against(row, peer)];
        ratios.map(|ratio| match self {
            Self(Some(least), aim) => Figure {
                aim,
                ..ratio.at_least(least)
            },
            _ => ratio,
        })
    }
}

impl Peers {
    pub fn start(rig: &Rig, nginx: &Path, seeded: &[Seeded], with_tls: bool) -> Result<Self> {
        let bytes: usize = seeded.iter().map(|link| link.url.len()).sum();
        let target = format!("{:x<1$}", "https://example.com/", bytes / seeded.len());
        let tls = with_tls.then(|| anyhow::Ok((Certificate::issue(rig)?, rig.free_address())));
        let tls = tls.transpose()?;
        let to_target = |link: &Seeded| Link::new(&link.code, Some(&target));
        Ok(Self {
            nginx: nginx::start(rig, nginx, seeded, tls.as_ref())?,
            floor: rig.floor(&target)?,
            floor_links: seeded.iter().map(to_target).collect(),
            tls,
        })
    }
}

impl Field {
    fn peers(&self) -> &Peers {
        self.peers.as_ref().expect("they were started for this row")
    }

    /// Hopwire, nginx and the floor.
    fn entrants(&self, keys: Keys) -> [Entrant<'_>; 3] {
        let peers = self.peers();
        let servers = [
            (&self.hopwire, &self.links),
            (&peers.nginx, &self.links),
            (&peers.floor, &peers.floor_links),
        ];
        servers.map(|(server, links)| Entrant::new(&self.rig, server, Traffic::visits(links, keys)))
    }

    pub(super) fn redirects(
        &self,
        row: &str,
        keys: Keys,
        pipeline: usize,
        [times_nginx, of_floor]: [Goal; 2],
    ) -> Result<Vec<Figure>> {
        let mut entrants = self.entrants(keys);
        for entrant in &mut entrants {
            entrant.load.pipeline = pipeline;
        }
        let [hopwire, nginx, floor] = self.rig.take_turns(entrants)?;
        let mut figures = hopwire.ours(row).to_vec();
        for peer in [&nginx, &floor] {
            figures.extend([peer.rate(row), peer.cost(row)]);
        }
        figures.extend(times_nginx.against(row, &hopwire, &nginx));
        figures.extend(of_floor.against(row, &hopwire, &floor));
        Ok(figures)
    }

    pub(super) fn connections(&self, row: &str, goal: Goal) -> Result<Vec<Figure>> {
        let addresses = [&self.hopwire, &self.peers().nginx].map(|server| server.api.clone());
        self.beside_nginx(row, addresses, false, goal)
    }

    pub(super) fn tls(&mut self, row: &str, keep_alive: bool, goal: Goal) -> Result<Vec<Figure>> {
        let (certificate, nginx) = self.peers().tls.as_ref().expect("it was made for this row");
        let (public, admin) = (self.rig.free_address(), self.rig.free_address());
        let addresses = [certificate.client(public)?, certificate.client(*nginx)?];
        let arguments = [
            format!("--tls-listen={public}"),
            format!("--tls-dir={}", certificate.folder.display()),
            format!("--base-url=https://{}:{}", certificate::HOST, public.port()),
            format!("--admin-listen={admin}"),
        ];
        self.hopwire.stop()?;
        let arguments = arguments.each_ref().map(String::as_str);
        let next = self.rig.hopwire_with_api(DATA, &arguments, Some(admin))?;
        self.hopwire.give_way_to(next);
        rig::warm(&self.hopwire)?;
        let figures = self.beside_nginx(row, addresses, keep_alive, goal)?;
        self.restart(&[])?;
        Ok(figures)
    }

    /// Zipf redirects from these addresses of Hopwire and nginx.
    fn beside_nginx(
        &self,
        row: &str,
        addresses: [Api; 2],
        keep_alive: bool,
        goal: Goal,
    ) -> Result<Vec<Figure>> {
        let [hopwire, nginx, _] = self.entrants(Keys::Zipf);
        let mut entrants = [hopwire, nginx];
        for (entrant, address) in entrants.iter_mut().zip(addresses) {
            (entrant.load.servers, entrant.load.keep_alive) = (vec![address], keep_alive);
        }
        let [hopwire, nginx] = self.rig.take_turns(entrants)?;
        let theirs = [nginx.rate(row), nginx.cost(row)];
        let ratios = goal.against(row, &hopwire, &nginx);
        Ok([hopwire.ours(row), theirs, ratios].concat())
    }

    /// The floor gets the same rate: where it misses the target too, the machine is the cause.
    pub(super) fn half_load(&self, row: &str) -> Result<Vec<Figure>> {
        let [hopwire, _, floor] = self.entrants(Keys::Zipf);
        hopwire.warm_up()?;
        let rate = hopwire.turn()?.tally.rate() / 2.0;
        let paced = [hopwire, floor].map(|entrant| entrant.at_rate(rate));
        let [hopwire, floor] = self.rig.take_turns(paced)?;
        let at = |turns: &Turns, percentile| {
            turns.percentile(&format!("{row}: {}, p{percentile}", turns.name), percentile)
        };
        let asked = format!("of {}/s asked", number(rate));
        Ok(vec![
            Figure::new(&format!("{row}: redirects"), "/s", hopwire.rates()).note(asked),
            at(&hopwire, 50.0),
            at(&hopwire, 99.0).at_most(1_000.0).aim(300.0),
            at(&floor, 99.0),
        ])
    }

    pub(super) fn latency(&mut self) -> Result<Vec<Figure>> {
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
}
