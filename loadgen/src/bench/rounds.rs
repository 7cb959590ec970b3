//! Measures servers in short rounds, one after another, so that a slow spell of the machine falls
//! on all of them alike. What `--help` calls a turn is one server's [`Round`].

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::{Bench, Server};
use crate::engine::{FULL_CORE, Load, Progress, Tally};
use crate::figure::{Better, Figure, median, number, time};
use crate::traffic::{Keys, Kind, Links, Traffic};
use crate::{interrupt, machine};

const CONNECTIONS: usize = 128;

/// A server and the load that it gets.
pub struct Case<'a> {
    pub name: &'a str,
    pub server: &'a Server,
    pub load: Load,
    pub traffic: Traffic,
}

pub struct Round {
    pub tally: Tally,
    pub server_cpu: Duration,
}

/// All the rounds of one case.
pub struct Rounds {
    pub name: String,
    pub all: Vec<Round>,
}

impl<'a> Case<'a> {
    pub fn named(self, name: &'a str) -> Self {
        Self { name, ..self }
    }

    pub fn connections(mut self, connections: usize) -> Self {
        self.load.connections = connections;
        self
    }

    pub fn lasting(mut self, duration: Duration) -> Self {
        self.load.duration = duration;
        self
    }

    /// An open loop. Each round makes its connections anew, which its own warm-up leaves out.
    pub fn at_rate(mut self, rate: f64) -> Self {
        self.load.rate = Some(rate);
        self.load.warm_up = self.load.duration / 8;
        self
    }

    pub fn warm_up(&self) -> Result<()> {
        self.run_for(self.load.duration / 2).map(drop)
    }

    pub fn run(&self) -> Result<Round> {
        self.run_for(self.load.duration)
    }

    /// All the rounds, for a case that has no peer.
    pub fn rounds(&self, bench: &Bench) -> Result<Rounds> {
        let rounds = (0..bench.options.rounds).map(|_| self.run());
        Ok(Rounds {
            name: self.name.into(),
            all: rounds.collect::<Result<_>>()?,
        })
    }

    /// Each round has a new sequence of requests. Any wrong answer ends the benchmark.
    fn run_for(&self, duration: Duration) -> Result<Round> {
        let (mut load, mut traffic) = (self.load.clone(), self.traffic.clone());
        load.duration = duration;
        traffic.seed = rand::random();
        let pid = self.server.pid();
        let (before, after_handshakes) = (machine::process_cpu(pid)?, OnceLock::new());
        // Handshakes are no part of what a request costs on a connection that is kept.
        let connected = || {
            if load.servers[0].tls.is_some() && load.keep_alive {
                after_handshakes.get_or_init(|| machine::process_cpu(pid));
            }
        };
        self.server.thaw()?;
        let progress = Progress::default();
        let tally = load.run(&traffic, &progress, &connected)?;
        if traffic.share(&[Kind::Redirect, Kind::Cold]) == 1.0 {
            let answers = progress.answers.into_inner();
            self.server.visits.update(|visits| visits + answers);
        }
        interrupt::check()?;
        let (name, faults) = (self.name, tally.describe_faults());
        ensure!(faults.is_empty(), "{name} answered wrongly: {faults}");
        let before = after_handshakes.into_inner().unwrap_or(Ok(before))?;
        let server_cpu = machine::process_cpu(pid)? - before;
        Ok(Round { tally, server_cpu })
    }
}

impl Bench {
    pub fn case<'a>(&self, server: &'a Server, traffic: Traffic) -> Case<'a> {
        Case {
            name: &server.name,
            server,
            load: Load::closed(&server.api, CONNECTIONS, self.options.duration.0),
            traffic,
        }
    }

    pub fn visits<'a>(&self, server: &'a Server, links: &Links, keys: Keys) -> Case<'a> {
        let mut traffic = Traffic::of(Kind::Redirect);
        traffic.links = links.clone();
        traffic.keys = keys;
        self.case(server, traffic)
    }

    /// A warm-up round each, then the rounds, each begun by the next case. Only the server
    /// that is measured runs; all are left frozen.
    pub fn interleave<const N: usize>(&self, cases: [Case<'_>; N]) -> Result<[Rounds; N]> {
        let mut measured = cases.each_ref().map(|case| Rounds {
            name: case.name.into(),
            all: Vec::new(),
        });

        for case in &cases {
            case.server.freeze()?;
        }
        for round in 0..=self.options.rounds {
            for index in (0..N).map(|offset| (round + offset) % N) {
                let case = &cases[index];
                match round {
                    0 => case.warm_up()?,
                    _ => measured[index].all.push(case.run()?),
                }
                case.server.freeze()?;
            }
        }
        Ok(measured)
    }
}

/// Microseconds of `cpu` for each right answer.
fn cpu_per_answer(cpu: Duration, tally: &Tally) -> f64 {
    cpu.as_secs_f64() * 1e6 / tally.right.max(1) as f64
}

impl Rounds {
    pub fn each(&self, value: impl Fn(&Round) -> f64) -> Vec<f64> {
        self.all.iter().map(value).collect()
    }

    pub fn total(&self) -> Tally {
        let mut total = Tally::default();
        self.all.iter().for_each(|round| total.add(&round.tally));
        total
    }

    /// Over the requests of all the rounds: a median of rounds would hide one that stalled.
    pub fn percentile(&self, name: &str, percentile: f64) -> Figure {
        let total = self.total();
        let rounds = self.each(|round| round.tally.latencies().micros(percentile));
        let lag = time(total.send_lag.micros(percentile));
        let best = time(rounds.iter().copied().fold(f64::INFINITY, f64::min));
        Figure::new(name, "µs", rounds)
            .of(total.latencies().micros(percentile))
            .note(format!("best round {best}; generator's lag {lag}"))
    }

    pub fn rates(&self) -> Vec<f64> {
        self.each(|round| round.tally.rate())
    }

    pub fn rate(&self) -> Figure {
        let server = median(self.each(|it| it.server_cpu.div_duration_f64(it.tally.elapsed)));
        let generator = median(self.each(|round| round.tally.busy));
        let limit = match generator >= FULL_CORE && server < FULL_CORE {
            true => ": the generator was the limit",
            false => "",
        };
        let (server, generator) = (server * 100.0, generator * 100.0);
        let note = format!("server {server:.0}% busy, generator {generator:.0}%{limit}");
        Figure::new(&self.name, "/s", self.rates()).note(note)
    }

    fn costs(&self) -> Vec<f64> {
        self.each(|round| cpu_per_answer(round.server_cpu, &round.tally))
    }

    pub fn cost(&self) -> Figure {
        let own = median(self.each(|round| cpu_per_answer(round.tally.cpu, &round.tally)));
        let name = format!("{}, CPU a request", self.name);
        Figure::new(&name, "µs", self.costs()).note(format!("generator {} µs", number(own)))
    }

    /// Rate and cost, as figures in which a change matters.
    pub fn ours(&self) -> [Figure; 2] {
        let (rate, cost) = (self.rate(), self.cost());
        [rate.better(Better::Higher), cost.better(Better::Lower)]
    }

    /// How many times faster than `peer` it was, round by round.
    pub fn rate_against(&self, peer: &Self) -> Figure {
        let name = format!("against {}", peer.name);
        Figure::ratio(&name, &self.rates(), &peer.rates())
    }

    /// That, and the same by CPU a request, which holds even where the generator was the limit.
    pub fn against(&self, peer: &Self) -> [Figure; 2] {
        let name = format!("against {}, by CPU", peer.name);
        let by_cpu = Figure::ratio(&name, &peer.costs(), &self.costs());
        [self.rate_against(peer), by_cpu]
    }
}
