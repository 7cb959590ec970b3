//! One thread's share of a run: when to send, on which connection, and what came of it.
//! Times are nanoseconds since the run began.

use std::collections::VecDeque;
use std::io;
use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::reply::{self, MAX_REPLY_BYTES};
use super::tally::{Fault, PARTS, Tally};
use super::transport::{self, Event, Transport};
use super::{Load, Progress};
use crate::api::Api;
use crate::traffic::{Expected, Kind, Stream};
use crate::{interrupt, machine};

/// How often timeouts and Ctrl-C are looked at, and failed connections tried again.
const TICK: u64 = 20_000_000;

pub struct Worker<'a> {
    load: &'a Load,
    stream: Stream<'a>,
    progress: &'a Progress,
    /// One for each client. Where the API has its own address, a second for each follows, and a
    /// client uses one of its two at a time.
    connections: Vec<Connection<'a>>,
    /// Clients with nothing under way, longest idle first.
    idle: VecDeque<usize>,
    /// Since when each client could have taken a request.
    idle_since: Vec<u64>,
    /// Clients that wait for the next tick, so that a dead server is not hammered.
    resting: Vec<usize>,
    to_close: Vec<usize>,
    began: Instant,
    /// Requests due in `from..until` are measured.
    from: u64,
    until: u64,
    /// The worker's place among all workers, which take the due times one after another.
    index: usize,
    issued: u64,
    under_way: usize,
    last_answer: u64,
    unreported: (u64, u64),
    tally: Tally,
}

struct Connection<'a> {
    client: usize,
    /// The server's place among the load's addresses.
    target: usize,
    server: &'a Api,
    open: bool,
    under_way: VecDeque<(u64, Expected)>,
    /// The start of a reply whose rest has not arrived.
    partial: Vec<u8>,
}

impl<'a> Worker<'a> {
    pub fn new(load: &'a Load, index: usize, stream: Stream<'a>, progress: &'a Progress) -> Self {
        let share = |worker: usize| load.connections * worker / load.threads;
        let clients = share(index + 1) - share(index);
        let addresses = Vec::from_iter(load.addresses());
        let connections: Vec<_> = (0..clients * addresses.len() / load.servers.len())
            .map(|number| {
                let (client, side) = (number % clients, number / clients);
                let server = (share(index) + client) % load.servers.len();
                let target = side * load.servers.len() + server;
                Connection {
                    client,
                    target,
                    server: addresses[target],
                    open: false,
                    under_way: VecDeque::with_capacity(load.pipeline),
                    partial: Vec::new(),
                }
            })
            .collect();
        Self {
            load,
            stream,
            progress,
            idle: (0..clients).collect(),
            idle_since: vec![0; clients],
            connections,
            resting: Vec::new(),
            to_close: Vec::new(),
            began: Instant::now(),
            from: nanos(load.warm_up),
            until: nanos(load.warm_up + load.duration),
            index,
            issued: 0,
            under_way: 0,
            last_answer: 0,
            unreported: (0, 0),
            tally: Tally::default(),
        }
    }

    /// Where each connection goes.
    pub fn servers(&self) -> impl Iterator<Item = &'a Api> {
        self.connections.iter().map(|connection| connection.server)
    }

    /// Returns the tally, and the hashes of the codes that were acquired.
    pub fn drive(
        mut self,
        mut transport: impl Transport,
        connected: &dyn Fn(),
    ) -> io::Result<(Tally, Vec<u64>)> {
        if self.load.keep_alive {
            self.open_all(&mut transport)?;
        }
        connected();
        self.began = Instant::now();
        let (mut next_tick, mut cpu_before, mut out) = (0, None, Vec::new());
        // Not from the clock, so that a thread that stalls just here still sends its first round.
        let mut now = 0;
        loop {
            if now >= self.from {
                cpu_before.get_or_insert_with(machine::thread_cpu);
            }
            if now >= next_tick {
                self.tick(now);
                next_tick = now + TICK;
            }
            self.to_close.drain(..).for_each(|n| transport.close(n));
            self.send_due(&mut transport, &mut out, now)?;
            let wake = match self.next_due(now) {
                None if self.under_way == 0 => break,
                Some(due) if !self.idle.is_empty() => due.min(next_tick),
                _ => next_tick,
            };
            let wake = self.began + Duration::from_nanos(wake);
            transport.poll(wake, |number, event| self.handle(number, event))?;
            now = self.now();
        }
        self.report_progress();
        let elapsed = self.last_answer.max(self.until).saturating_sub(self.from);
        self.tally.elapsed = Duration::from_nanos(elapsed);
        if let Some(before) = cpu_before {
            self.tally.cpu = machine::thread_cpu() - before;
            self.tally.busy = nanos(self.tally.cpu) as f64 / elapsed.max(1) as f64;
        }
        Ok((self.tally, self.stream.acquired))
    }

    fn now(&self) -> u64 {
        nanos(self.began.elapsed())
    }

    /// When the next request is due, unless the run is over.
    fn next_due(&self, now: u64) -> Option<u64> {
        let due = self.load.rate.map_or(now, |rate| {
            let nth = self.issued * self.load.threads as u64 + self.index as u64;
            (nth as f64 * 1e9 / rate) as u64
        });
        (due < self.until).then_some(due)
    }

    /// Takes the next request, or ends the run if the traffic has none left.
    fn issue(
        &mut self,
        due: u64,
        take: impl FnOnce(&mut Stream) -> Option<Expected>,
    ) -> Option<Expected> {
        let expected = take(&mut self.stream);
        match expected {
            Some(_) => self.issued += 1,
            None => self.until = due,
        }
        expected
    }

    fn connection_for(&self, client: usize, kind: Kind) -> usize {
        match kind.is_api_call() {
            true => client + self.connections.len() - self.idle_since.len(),
            false => client,
        }
    }

    fn open_all(&mut self, transport: &mut impl Transport) -> io::Result<()> {
        for kind in self.stream.traffic.kinds() {
            for client in 0..self.idle.len() {
                let number = self.connection_for(client, kind);
                if !self.connections[number].open {
                    self.open(transport, number)?;
                }
            }
        }
        while !transport.is_settled()
            && self.now() < nanos(self.load.timeout)
            && !interrupt::requested()
        {
            let wake = Instant::now() + Duration::from_nanos(TICK);
            transport.poll(wake, |number, event| self.handle(number, event))?;
            self.to_close.drain(..).for_each(|n| transport.close(n));
        }
        Ok(())
    }

    fn open(&mut self, transport: &mut impl Transport, number: usize) -> io::Result<()> {
        let socket = transport::connect(self.connections[number].server.address)?;
        transport.open(number, socket)?;
        self.connections[number].open = true;
        Ok(())
    }

    fn send_due(
        &mut self,
        transport: &mut impl Transport,
        out: &mut Vec<u8>,
        now: u64,
    ) -> io::Result<()> {
        while let Some(&client) = self.idle.front() {
            let number = self.connection_for(client, self.stream.upcoming);
            let target = self.connections[number].target;
            while self.connections[number].under_way.len() < self.load.pipeline
                && number == self.connection_for(client, self.stream.upcoming)
                && let Some(due) = self.next_due(now).filter(|&due| due <= now)
                && let Some(expected) = self.issue(due, |stream| stream.write(target, out))
            {
                let connection = &mut self.connections[number];
                connection.under_way.push_back((due, expected));
                self.under_way += 1;
                if self.load.rate.is_some() && due >= self.from {
                    let lag = now.saturating_sub(due.max(self.idle_since[client]));
                    self.tally.send_lag.record(lag);
                }
            }
            if out.is_empty() {
                break;
            }
            self.idle.pop_front();
            if !self.connections[number].open
                && let Err(error) = self.open(transport, number)
            {
                out.clear();
                self.abandon(number, error.into(), now);
                continue;
            }
            transport.send(number, out)?;
        }
        Ok(())
    }

    fn handle(&mut self, number: usize, event: Event<'_>) {
        if !self.connections[number].open {
            return;
        }
        let now = self.now();
        match event {
            Event::Ended(error) => {
                let fault = error.map_or(Fault::Closed, Fault::from);
                self.abandon(number, fault, now);
            }
            Event::Received(bytes) => {
                let mut partial = mem::take(&mut self.connections[number].partial);
                if partial.is_empty() {
                    let used = self.read_replies(number, bytes, now);
                    partial.extend_from_slice(&bytes[used..]);
                } else {
                    partial.extend_from_slice(bytes);
                    let used = self.read_replies(number, &partial, now);
                    partial.drain(..used);
                }
                self.connections[number].partial = partial;
            }
        }
    }

    /// Returns how many of the bytes are dealt with.
    fn read_replies(&mut self, number: usize, bytes: &[u8], now: u64) -> usize {
        let mut rest = bytes;
        while !rest.is_empty() {
            let asked = self.connections[number].under_way.front().copied();
            let (reply, length, (due, expected)) = match (reply::parse(rest), asked) {
                (Ok(Some((reply, length))), Some(asked)) => (reply, length, asked),
                (Ok(None), Some(_)) if rest.len() <= MAX_REPLY_BYTES => break,
                _ => {
                    self.abandon(number, Fault::Malformed, now);
                    return bytes.len();
                }
            };
            rest = &rest[length..];
            let verdict = self.stream.check(expected, &reply);
            self.record(due, expected, verdict, now);
            self.under_way -= 1;
            let connection = &mut self.connections[number];
            connection.under_way.pop_front();
            if connection.under_way.is_empty() {
                self.idle_since[connection.client] = now;
                self.idle.push_back(connection.client);
            }
            if reply.last || !self.load.keep_alive {
                self.abandon(number, Fault::Closed, now);
                return bytes.len();
            }
        }
        bytes.len() - rest.len()
    }

    /// Closes a connection, and fails whatever was under way on it.
    fn abandon(&mut self, number: usize, fault: Fault, now: u64) {
        let connection = &mut self.connections[number];
        connection.partial.clear();
        if mem::take(&mut connection.open) {
            self.to_close.push(number);
        }
        if !connection.under_way.is_empty() {
            self.resting.push(connection.client);
        }
        while let Some((due, expected)) = self.connections[number].under_way.pop_front() {
            self.under_way -= 1;
            self.record(due, expected, Err(fault), now);
        }
    }

    fn record(&mut self, due: u64, expected: Expected, verdict: Result<(), Fault>, now: u64) {
        self.unreported.0 += 1;
        self.unreported.1 += u64::from(verdict.is_err());
        if due < self.from {
            return;
        }
        let part = (due - self.from) / nanos(self.load.duration).div_ceil(PARTS as u64);
        self.tally.by_part[part as usize].record(now - due);
        self.tally.by_kind[expected.kind as usize].record(now - due);
        match verdict {
            Ok(()) => {
                self.tally.right += 1;
                self.last_answer = now;
            }
            Err(fault) => self.tally.count_faults(fault, 1),
        }
    }

    fn tick(&mut self, now: u64) {
        if interrupt::requested() {
            self.until = self.until.min(now);
        }
        for client in self.resting.drain(..) {
            self.idle_since[client] = now;
            self.idle.push_back(client);
        }
        let timeout = nanos(self.load.timeout);
        for number in 0..self.connections.len() {
            let oldest = self.connections[number].under_way.front();
            if oldest.is_some_and(|(due, _)| due + timeout <= now) {
                self.abandon(number, Fault::Timeout, now);
            }
        }
        // A request that found no free connection in all that time has timed out too.
        while let Some(due) = self.next_due(now).filter(|due| due + timeout <= now)
            && let Some(expected) = self.issue(due, |stream| stream.skip())
        {
            self.record(due, expected, Err(Fault::Timeout), now);
        }
        self.report_progress();
    }

    fn report_progress(&mut self) {
        let (answers, errors) = mem::take(&mut self.unreported);
        self.progress.answers.fetch_add(answers, Relaxed);
        self.progress.errors.fetch_add(errors, Relaxed);
    }
}

fn nanos(duration: Duration) -> u64 {
    duration.as_nanos() as u64
}
