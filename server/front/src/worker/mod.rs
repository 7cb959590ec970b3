//! The workers: one thread a core, each with its own listeners, connections and event loop. No
//! other module knows of monoio.

mod accept;

mod connection;
mod driver;
mod listeners;
mod partial;
mod plain_port;
mod prefetch;
mod route;
mod socket;
mod visit;
mod watchdog;
mod wire;

use std::cell::Cell;
use std::rc::Rc;
use std::sync::mpsc;
use std::time::{Duration, Instant, SystemTime};

use accept::{Acceptor, Room};
use anyhow::Context;
use axum::Router;
use hopwire_base::leak;
use hopwire_service::visits::Visits;
pub use listeners::{Listeners, Port};
use prefetch::Prefetcher;
use tokio::sync::{oneshot, watch};
use watchdog::Watchdog;

use crate::Front;
use crate::metrics::Traffic;

/// How often workers wake to check deadlines. The runtime drives it, so their loops need no timers.
const TICK: Duration = Duration::from_millis(100);
/// How long a stop waits for requests under way.
pub const GRACE: Duration = Duration::from_secs(10);
/// How long a stop leaves idle connections open. A busy client's next request comes sooner, and
/// its answer says to close; a close on our part could cross that request.
const LAST_CALL: Duration = Duration::from_millis(500);

pub struct Workers {
    pub driver: &'static str,
    ticks: &'static watch::Sender<()>,
    /// Each closes when its thread ends.
    running: Vec<oneshot::Receiver<()>>,
}

impl Workers {
    pub fn start(front: &'static Front, listeners: Listeners) -> anyhow::Result<Self> {
        let ticks = leak(watch::Sender::new(()));
        front
            .tasks
            .every("clock", TICK, move || async move { ticks.send_replace(()) });
        let (router, count) = (crate::api::router(front), listeners.sockets.len());
        let room = Room::share(front.settings.max_connections.into(), count);

        let (mut running, mut driver) = (Vec::new(), "");
        for (index, sockets) in listeners.sockets.into_iter().enumerate() {
            let ports = Vec::from_iter(sockets.into_iter().zip(listeners.ports.iter().copied()));
            let (router, (alive, ended), (started, has_started)) =
                (router.clone(), oneshot::channel(), mpsc::channel());
            std::thread::Builder::new()
                .name(format!("worker-{index}"))
                .spawn(move || {
                    let _alive = alive;
                    let worker = Worker::new(front, index, router, room);
                    driver::run(
                        front.settings.io_driver,
                        started,
                        worker.run(ports, ticks.subscribe()),
                    );
                })?;
            driver = has_started
                .recv()?
                .context("cannot start a worker's event loop; try --io-driver epoll")?;
            running.push(ended);
        }
        Ok(Self {
            driver,
            ticks,
            running,
        })
    }

    /// Waits for a worker to end before its time.
    pub async fn failure(&mut self) {
        let (_, ended, _) = futures_util::future::select_all(&mut self.running).await;
        self.running.swap_remove(ended);
    }

    /// Waits for the workers, which wind down once the node is stopping.
    pub async fn stop(self) {
        self.ticks.send_replace(());
        futures_util::future::join_all(self.running).await;
    }
}

/// What a worker's connections share.
struct Worker {
    front: &'static Front,
    index: usize,
    router: Router,
    traffic: &'static Traffic,
    visits: Visits,
    /// The value of the `Date` header.
    date: Cell<[u8; 29]>,
    is_stopping: Cell<bool>,
    watchdog: Watchdog,
    prefetcher: Prefetcher,
    room: Room,
}

impl Worker {
    fn new(front: &'static Front, index: usize, router: Router, room: Room) -> Rc<Self> {
        Rc::new(Self {
            front,
            index,
            router,
            traffic: &front.traffic[index],
            visits: front.service.visits.for_worker(),
            date: Cell::new(http_date()),
            is_stopping: Cell::new(false),
            watchdog: Watchdog::new(),
            prefetcher: Prefetcher::new(&front.service.visits),
            room,
        })
    }

    async fn run(
        self: Rc<Self>,
        ports: Vec<(std::net::TcpListener, Port)>,
        mut ticks: watch::Receiver<()>,
    ) {
        let acceptors = Vec::from_iter(ports.into_iter().map(|(listener, port)| {
            let acceptor = Rc::new(Acceptor::new(self.clone(), listener, port));
            monoio::spawn(acceptor.clone().run(ticks.clone()));
            acceptor
        }));
        let worker = self.clone();
        monoio::spawn(async move { worker.prefetcher.run().await });
        let mut stopping_since = None;
        while ticks.changed().await.is_ok() {
            self.date.set(http_date());
            self.visits.tick();
            if self.front.tasks.is_stopping() && !self.is_stopping.replace(true) {
                acceptors.iter().for_each(|acceptor| acceptor.close());
                stopping_since = Some(Instant::now());
            }
            let stopping_for = stopping_since.map(|since| since.elapsed());
            self.watchdog.sweep(stopping_for > Some(LAST_CALL));
            self.traffic.set_connections(self.watchdog.len());
            if stopping_for.is_some() && self.watchdog.len() == 0 || stopping_for > Some(GRACE) {
                return self.visits.stop();
            }
        }
    }
}

fn http_date() -> [u8; 29] {
    let date = httpdate::fmt_http_date(SystemTime::now());
    date.as_bytes()
        .try_into()
        .expect("an HTTP date has a fixed length")
}
