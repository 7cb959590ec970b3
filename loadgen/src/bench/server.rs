//! A server that a benchmark started, and that ends with it.

use std::cell::{Cell, RefCell};
use std::fs::{self, File};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};

use super::{Bench, POLL};
use crate::api::Api;
use crate::{interrupt, machine};

const PATIENCE: Duration = Duration::from_secs(90);

pub struct Server {
    pub name: String,
    pub api: Api,
    pub started: Instant,
    /// Visits to links that it answered, with those of its earlier starts.
    pub visits: Cell<u64>,
    child: RefCell<Child>,
    log: PathBuf,
}

impl Bench {
    /// Starts the command on the servers' cores, and returns once it takes connections.
    pub fn start(&self, name: &str, mut command: Command, api: Api) -> Result<Server> {
        let log = self.path(&format!("{}.log", api.address.port()));
        let output = File::create(&log)?;
        command.stdin(Stdio::null());
        command.stdout(output.try_clone()?).stderr(output);
        let cores = self.server_cores.clone();
        // SAFETY: the closure makes two system calls, and neither allocates nor locks.
        unsafe {
            command.pre_exec(move || {
                set_parent_process_death_signal(Some(Signal::KILL))?;
                machine::pin(&cores)
            });
        }
        let started = Instant::now();
        let child = command.spawn().with_context(|| {
            format!("cannot start {name} as {}", command.get_program().display())
        })?;
        let server = Server {
            name: name.into(),
            api,
            started,
            visits: Cell::new(0),
            child: child.into(),
            log,
        };
        let listening = |api: &Api| Ok(TcpStream::connect(api.address).is_ok());
        server.wait_until("listen", Duration::from_millis(1), listening)?;
        Ok(server)
    }
}

impl Server {
    /// Stops it, and puts a later start of the same server in its place.
    pub fn restart(&mut self, start: impl FnOnce() -> Result<Self>) -> Result<()> {
        self.stop()?;
        let visits = self.visits.get();
        *self = start()?;
        self.visits.set(visits);
        Ok(())
    }

    pub fn pid(&self) -> u32 {
        self.child.borrow().id()
    }

    /// Asks every `pause` until the answer is yes. `goal` completes "the server did not …".
    pub fn wait_until(
        &self,
        goal: &str,
        pause: Duration,
        mut reached: impl FnMut(&Api) -> Result<bool>,
    ) -> Result<()> {
        let (name, began) = (&self.name, Instant::now());
        loop {
            interrupt::check()?;
            if let Some(status) = self.child.borrow_mut().try_wait()? {
                let log = fs::read_to_string(&self.log).unwrap_or_default();
                let log = log.trim();
                bail!("{name} ended ({status}) and did not {goal}:\n{log}");
            }
            if reached(&self.api)? {
                return Ok(());
            }
            let late = began.elapsed() > PATIENCE;
            ensure!(!late, "{name} did not {goal} within {PATIENCE:?}");
            thread::sleep(pause);
        }
    }

    /// Waits until Hopwire takes traffic, which is before it is warm.
    pub fn wait_ready(&self) -> Result<()> {
        self.wait_until("become ready", Duration::from_millis(1), |api| {
            Ok(api.request("GET", "/readyz", None)?.status == 200)
        })
    }

    /// Waits until Hopwire has filled its cache.
    pub fn wait_warm(&self) -> Result<()> {
        self.wait_until(
            "warm up",
            POLL,
            |api| Ok(api.metric("hopwire_warm")? == 1.0),
        )
    }

    /// A frozen server takes no CPU from its peer, and does its put-off work in its own round.
    pub fn freeze(&self) -> Result<()> {
        self.signal(Signal::STOP)
    }

    pub fn thaw(&self) -> Result<()> {
        self.signal(Signal::CONT)
    }

    fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child.borrow()), signal)?)
    }

    /// Stops it cleanly, where dropping it would kill it.
    pub fn stop(&self) -> Result<()> {
        self.signal(Signal::TERM)?;
        self.thaw()?;
        let began = Instant::now();
        while self.child.borrow_mut().try_wait()?.is_none() {
            ensure!(began.elapsed() < PATIENCE, "{} did not stop", self.name);
            thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }

    pub fn resident_mib(&self) -> Result<f64> {
        machine::memory_mib(self.pid(), "VmRSS")
    }

    pub fn peak_mib(&self) -> Result<f64> {
        machine::memory_mib(self.pid(), "VmHWM")
    }

    pub fn forget_peak_memory(&self) -> Result<()> {
        Ok(fs::write(format!("/proc/{}/clear_refs", self.pid()), "5")?)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.get_mut().kill();
        let _ = self.child.get_mut().wait();
    }
}
