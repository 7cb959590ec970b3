//! Measures servers in turns, so that a slow spell of the machine falls on all of them alike.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::process::Server;
use super::rig::Rig;
use crate::engine::{FULL_CORE, Load, Progress, Tally};
use crate::figure::{Better, Figure, median, number, time};
use crate::traffic::{Kind, Traffic};
use crate::{interrupt, machine};

pub const CONNECTIONS: usize = 128;

/// A server and the load that it gets.
pub struct Entrant<'a> {
    pub name: &'a str,
    pub server: &'a Server,
    pub load: Load,
    pub traffic: Traffic,
}

pub struct Turn {
    pub tally: Tally,
    pub server_cpu: Duration,
}

/// All the turns of one entrant.
pub struct Turns {
    pub name: String,
    pub turns: Vec<Turn>,
}

impl<'a> Entrant<'a> {
    pub fn new(rig: &Rig, server: &'a Server, traffic: Traffic) -> Self {
        Self {
            name: &server.name,
            server,
            load: Load::closed(&server.api, CONNECTIONS, rig.options.duration.0),
            traffic,
        }
    }

    pub fn named(self, name: &'a str) -> Self {
        Self { name, ..self }
    }

    pub fn connections(mut self, connections: usize) -> Self {
        self.load.connections = connections;
        self
    }

    /// An open loop. Each turn makes its connections anew, which its own warm-up leaves out.
    pub fn at_rate(mut self, rate: f64) -> Self {
        self.load.rate = Some(rate);
        self.load.warm_up = self.load.duration / 8;
        self
    }

    pub fn warm_up(&self) -> Result<()> {
        self.turn_of(self.load.duration / 2).map(drop)
    }

    pub fn turn(&self) -> Result<Turn> {
        self.turn_of(self.load.duration)
    }

    /// All the rounds, for an entrant that has no peer.
    pub fn rounds(&self, rig: &Rig) -> Result<Turns> {
        let turns = (0..rig.options.rounds).map(|_| self.turn());
        Ok(Turns {
            name: self.name.into(),
            turns: turns.collect::<Result<_>>()?,
        })
    }

    /// Each turn has a new sequence of requests. Any wrong answer ends the benchmark.
    fn turn_of(&self, duration: Duration) -> Result<Turn> {
        let load = Load {
            duration,
            ..self.load.clone()
        };
        let traffic = Traffic {
            seed: rand::random(),
            ..self.traffic.clone()
        };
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
        Ok(Turn { tally, server_cpu })
    }
}

impl Rig {
    /// A warm-up turn each, then the rounds, each begun by the next entrant. Only the server
    /// whose turn it is runs; all are left frozen.
    pub fn take_turns<const N: usize>(&self, entrants: [Entrant<'_>; N]) -> Result<[Turns; N]> {
        let mut all = entrants.each_ref().map(|entrant| Turns {
            name: entrant.name.into(),
            turns: Vec::new(),
        });

        for entrant in &entrants {
            entrant.server.freeze()?;
        }
        for round in 0..=self.options.rounds {
            for index in (0..N).map(|offset| (round + offset) % N) {
                let entrant = &entrants[index];
                match round {
                    0 => entrant.warm_up()?,
                    _ => all[index].turns.push(entrant.turn()?),
                }
                entrant.server.freeze()?;
            }
        }
        Ok(all)
    }
}

impl Turn {
    /// Server CPU a request, in microseconds.
    pub fn cost(&self) -> f64 {
        self.server_cpu.as_secs_f64() * 1e6 / self.tally.right.max(1) as f64
    }
}

impl Turns {
    pub fn total(&self) -> Tally {
        let mut total = Tally::default();
        self.turns.iter().for_each(|turn| total.add(&turn.tally));
        total
    }

    /// Over the requests of all the rounds: a median of rounds would hide one that stalled.
    pub fn percentile(&self, name: &str, percentile: f64) -> Figure {
        let total = self.total();
        let rounds = self
            .turns
            .iter()
            .map(|turn| turn.tally.latencies().micros(percentile));
        let lag = time(total.send_lag.micros(percentile));
        let best = time(rounds.clone().fold(f64::INFINITY, f64::min));
        Figure::new(name, "µs", rounds)
            .of(total.latencies().micros(percentile))
            .note(format!("best round {best}; generator's lag {lag}"))
    }

    pub fn rates(&self) -> impl Iterator<Item = f64> {
        self.turns.iter().map(|turn| turn.tally.rate())
    }

    pub fn costs(&self) -> impl Iterator<Item = f64> {
        self.turns.iter().map(Turn::cost)
    }

    pub fn rate(&self, row: &str) -> Figure {
        let of = |value: fn(&Turn) -> f64| median(self.turns.iter().map(value));
        let server = of(|turn| turn.server_cpu.div_duration_f64(turn.tally.elapsed));
        let generator = of(|turn| turn.tally.busy);
        let limit = match generator >= FULL_CORE && server < FULL_CORE {
            true => ": the generator was the limit",
            false => "",
        };
        let (server, generator) = (server * 100.0, generator * 100.0);
        Figure::new(&format!("{row}: {}", self.name), "/s", self.rates()).note(format!(
            "server {server:.0}% busy, generator {generator:.0}%{limit}"
        ))
    }

    pub fn cost(&self, row: &str) -> Figure {
        let own = self.turns.iter().map(|turn| &turn.tally);
        let own = own.map(|tally| tally.cpu.as_secs_f64() * 1e6 / tally.right.max(1) as f64);
        let name = format!("{row}: {}, CPU a request", self.name);
        Figure::new(&name, "µs", self.costs()).note(format!("generator {} µs", number(median(own))))
    }

    /// Rate and cost, as figures in which a change matters.
    pub fn ours(&self, row: &str) -> [Figure; 2] {
        [
            self.rate(row).better(Better::Higher),
            self.cost(row).better(Better::Lower),
        ]
    }

    /// How many times faster than `peer` it was, round by round.
    pub fn rate_against(&self, row: &str, peer: &Self) -> Figure {
        let ratios = self.rates().zip(peer.rates()).map(|(a, b)| a / b);
        Figure::new(&format!("{row}: against {}", peer.name), "×", ratios)
    }

    /// The same by CPU a request, which holds even where the generator was the limit.
    pub fn cost_against(&self, row: &str, peer: &Self) -> Figure {
        let ratios = self.costs().zip(peer.costs()).map(|(a, b)| b / a);
        let name = format!("{row}: against {}, by CPU", peer.name);
        Figure::new(&name, "×", ratios)
    }
}
