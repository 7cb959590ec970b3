//! The workers: one thread a core, each with its own listener, connections and event loop. No
//! other module knows of monoio.

mod connection;
mod driver;
mod listeners;
mod prefetch;
mod route;
mod socket;
mod visit;
mod watchdog;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::mpsc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Context;
use axum::Router;
use futures_util::FutureExt;
use monoio::net::TcpListener;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::{oneshot, watch};

use connection::Connection;
pub use listeners::Listeners;
use prefetch::Prefetcher;
use watchdog::Watchdog;

use crate::clicks::{Countries, Recorder};
use crate::metrics::Traffic;
use crate::node::Node;
use crate::redirect::Scratch;

/// How often workers wake to check deadlines. The runtime drives it, so their loops need no timers.
const TICK: Duration = Duration::from_millis(100);
/// How long a stop waits for requests under way.
pub const GRACE: Duration = Duration::from_secs(10);
/// Files that the store, the log and the other services need.
const SPARE_FILES: u64 = 256;

pub struct Workers {
    pub driver: &'static str,
    ticks: &'static watch::Sender<()>,
    /// Each closes when its thread ends.
    running: Vec<oneshot::Receiver<()>>,
}

impl Workers {
    pub fn start(node: &'static Node, listeners: Listeners) -> anyhow::Result<Self> {
        let ticks = crate::forever(watch::Sender::new(()));
        node.tasks
            .every("clock", TICK, move || async move { ticks.send_replace(()) });
        let (router, count) = (crate::api::router(node), listeners.sockets.len());
        let most_connections =
            connection_limit(node.settings().max_connections.into()).div_ceil(count);

        let (mut running, mut driver) = (Vec::new(), "");
        for (index, listener) in listeners.sockets.into_iter().enumerate() {
            let (router, (alive, ended), (started, has_started)) =
                (router.clone(), oneshot::channel(), mpsc::channel());
            std::thread::Builder::new()
                .name(format!("worker-{index}"))
                .spawn(move || {
                    let _alive = alive;
                    let worker = Rc::new(Worker {
                        node,
                        index,
                        router,
                        traffic: &node.traffic[index],
                        clicks: Recorder::new(node.clicks, node.settings()),
                        countries: node.clicks.countries.clone().into(),
                        split_seed: node.store.secret.derive(b"variant of split"),
                        scratch: RefCell::default(),
                        date: Cell::new(http_date()),
                        is_stopping: Cell::new(false),
                        watchdog: Watchdog::new(),
                        prefetcher: Prefetcher::new(&node.memory),
                        most_connections,
                    });
                    driver::run(
                        node.settings().io_driver,
                        started,
                        worker.run(listener, ticks.subscribe()),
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

/// Raises the limit on open files as far as allowed, and keeps connections below it.
fn connection_limit(wanted: u64) -> usize {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    // If this fails, the old limit is read back below.
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    );
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    wanted.min(files - SPARE_FILES.min(files / 2)) as usize
}

/// What a worker's connections share.
struct Worker {
    node: &'static Node,
    index: usize,
    router: Router,
    traffic: &'static Traffic,
    clicks: Option<Recorder>,
    countries: RefCell<Option<Countries>>,
    /// The same on every node, so that a visitor keeps their variant.
    split_seed: u64,
    scratch: RefCell<Scratch>,
    /// The value of the `Date` header.
    date: Cell<[u8; 29]>,
    is_stopping: Cell<bool>,
    watchdog: Watchdog,
    prefetcher: Prefetcher,
    most_connections: usize,
}

impl Worker {
    async fn run(self: Rc<Self>, listener: std::net::TcpListener, mut ticks: watch::Receiver<()>) {
        let listener = Rc::new(TcpListener::from_std(listener).expect("the socket is listening"));
        monoio::spawn(self.clone().accept(listener.clone(), ticks.clone()));
        let worker = self.clone();
        monoio::spawn(async move { worker.prefetcher.run().await });
        let mut give_up_at = None;
        while ticks.changed().await.is_ok() {
            self.date.set(http_date());
            self.clicks.iter().for_each(Recorder::tick);
            if self.node.tasks.is_stopping() && !self.is_stopping.replace(true) {
                // Ends the pending accept. Dropping it instead could leak a connection.
                socket::shut_down(&*listener, rustix::net::Shutdown::Read);
                give_up_at = Some(Instant::now() + GRACE);
            }
            self.watchdog.sweep(self.is_stopping.get());
            self.traffic.set_connections(self.watchdog.len());
            if give_up_at.is_some_and(|at| self.watchdog.len() == 0 || at < Instant::now()) {
                return self.clicks.iter().for_each(Recorder::hand_over);
            }
        }
    }

    async fn accept(self: Rc<Self>, listener: Rc<TcpListener>, mut ticks: watch::Receiver<()>) {
        while !self.is_stopping.get() {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    let connection =
                        Connection::new(self.clone(), stream, peer.ip().to_canonical());
                    // A panic should cost one connection, not the worker and all of its others.
                    monoio::spawn(std::panic::AssertUnwindSafe(connection.serve()).catch_unwind());
                }
                Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
                // Out of files or memory, most likely: trying again at once would spin.
                Err(error) if !self.is_stopping.get() => {
                    crate::log::warn_sparingly(format_args!("cannot accept a connection: {error}"));
                    ticks.mark_unchanged();
                    let _ = ticks.changed().await;
                }
                Err(_) => {}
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
