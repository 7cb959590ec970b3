//! The life of one server process: start, freeze, kill and start again.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fmt, thread};

use rustix::process::Signal;

use crate::folder::Folder;
use crate::{Options, Port, process, wait_until};

// How much of a log a failing test prints.
const LOG_TAIL_LINES: usize = 100;

/// What makes one kind of service differ from another.
pub(crate) struct Recipe {
    pub name: &'static str,
    pub program: PathBuf,
    /// The kit's own arguments and environment.
    pub base: Options,
    pub folder: Folder,
    pub port: Port,
    pub is_ready: fn(&Service) -> bool,
}

/// A server process with a port and a folder, both kept across restarts.
///
/// Methods take `&self`, so one thread can inject faults while others send traffic.
pub struct Service {
    pub(crate) recipe: Recipe,
    state: Mutex<State>,
}

struct State {
    options: Options,
    /// The latest process, running or not.
    child: Option<Child>,
    /// Where its output starts in the log.
    log_start: usize,
}

/// A process that ended before it was ready.
#[derive(Debug)]
pub struct FailedStart {
    pub status: ExitStatus,
    /// Standard output and error of this start alone.
    pub output: String,
}

impl fmt::Display for FailedStart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "it ended with {}:\n{}", self.status, self.output)
    }
}

impl std::error::Error for FailedStart {}

impl Service {
    /// Starts the process without waiting for it.
    pub(crate) fn spawn(recipe: Recipe, options: &Options) -> Self {
        recipe.folder.hand_over();
        let state = State {
            options: options.clone(),
            child: None,
            log_start: 0,
        };
        let service = Self {
            recipe,
            state: Mutex::new(state),
        };
        service.spawn_again();
        service
    }

    pub(crate) fn start(recipe: Recipe, options: &Options) -> Self {
        let service = Self::spawn(recipe, options);
        service.wait_ready();
        service
    }

    pub fn address(&self) -> SocketAddr {
        self.recipe.port.address()
    }

    /// The working folder, which also suits a test's own files.
    pub fn folder(&self) -> &Path {
        self.recipe.folder.path()
    }

    pub fn log_file(&self) -> PathBuf {
        self.folder().join("output.log")
    }

    /// Standard output and error of every start so far.
    pub fn log(&self) -> String {
        self.log_from(0)
    }

    /// The main process. Panics if it has ended.
    #[track_caller]
    pub fn pid(&self) -> u32 {
        let Some(pid) = self.running(&mut self.state()) else {
            panic!("{} is not running", self.recipe.name);
        };
        pid
    }

    /// The main process, then its descendants; empty if it has ended.
    pub fn pids(&self) -> Vec<u32> {
        self.running(&mut self.state())
            .map_or_else(Vec::new, process::tree)
    }

    /// How the process ended, if it has.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.reap(&mut self.state())
    }

    /// Sends SIGKILL to every process, frozen or not, and waits until they are gone.
    pub fn kill(&self) {
        let mut state = self.state();
        if let Some(pid) = self.running(&mut state) {
            process::kill(pid);
            wait_until("a killed process ends", || self.reap(&mut state).is_some());
        }
    }

    /// Sends SIGTERM and waits for the exit.
    pub fn stop(&self) -> ExitStatus {
        if let Some(pid) = self.running(&mut self.state()) {
            process::signal(&[pid], Signal::TERM);
            process::signal(&process::tree(pid), Signal::CONT);
        }
        wait_until(&format!("{} stops", self.recipe.name), || {
            self.exit_status().is_some()
        });
        self.exit_status().expect("it has ended")
    }

    /// Stops every process with SIGSTOP: connections stay open, and nothing answers.
    pub fn freeze(&self) {
        // A frozen child cannot notice its parent's death, so the janitor must know them all.
        self.recipe.folder.guard(&process::freeze(self.pid()));
    }

    pub fn thaw(&self) {
        let pid = self.pid();
        process::signal(&process::tree(pid), Signal::CONT);
        self.recipe.folder.guard(&[pid]);
    }

    /// After `kill` or `stop`: starts on the same port and data, and waits until it answers.
    pub fn start_again(&self) {
        self.spawn_again();
        self.wait_ready();
    }

    /// Like `start_again`, with these options in place of the earlier ones, for a start that may fail.
    pub fn try_start_again_with(&self, options: &Options) -> Result<(), FailedStart> {
        self.state().options = options.clone();
        self.spawn_again();
        self.try_wait_ready()
    }

    /// Like `start_again`, without the wait.
    fn spawn_again(&self) {
        let Recipe {
            name,
            program,
            base,
            folder,
            ..
        } = &self.recipe;
        let mut state = self.state();
        assert!(
            self.running(&mut state).is_none(),
            "{name} still runs: kill or stop it first"
        );
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.log_file());
        let log = log.expect("open the log");
        state.log_start = log.metadata().expect("the log's size").len() as usize;
        let child = folder
            .enter(&mut base.then(&state.options).command(program))
            .stdin(Stdio::null())
            .stdout(log.try_clone().expect("share the log"))
            .stderr(log)
            // Ctrl-C is for this process alone; the janitor ends the service.
            .process_group(0)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {}: {error}", program.display()));
        folder.guard(&[child.id()]);
        state.child = Some(child);
    }

    /// Waits until the service answers, and panics if it ends first.
    pub fn wait_ready(&self) {
        if let Err(failure) = self.try_wait_ready() {
            panic!("{} did not start: {failure}", self.recipe.name);
        }
    }

    pub(crate) fn try_wait_ready(&self) -> Result<(), FailedStart> {
        wait_until(&format!("{} answers", self.recipe.name), || {
            self.exit_status().is_some() || (self.recipe.is_ready)(self)
        });
        match self.exit_status() {
            Some(status) => Err(FailedStart {
                status,
                output: self.log_from(self.state().log_start),
            }),
            None => Ok(()),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        // One test's panic must not stop the clean-up, or other tests that share the service.
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn reap(&self, state: &mut State) -> Option<ExitStatus> {
        let status = state
            .child
            .as_mut()?
            .try_wait()
            .expect("wait for a child")?;
        // From now on the id may be another process's.
        self.recipe.folder.guard(&[]);
        Some(status)
    }

    fn running(&self, state: &mut State) -> Option<u32> {
        let pid = state.child.as_ref()?.id();
        self.reap(state).is_none().then_some(pid)
    }

    fn log_from(&self, start: usize) -> String {
        let log = fs::read(self.log_file()).unwrap_or_default();
        String::from_utf8_lossy(&log[start..]).into_owned()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].join("\n");
            eprintln!(
                "---- log of {} at {} ----\n{tail}",
                self.recipe.name,
                self.address()
            );
        }
    }
}

/// Gives a type with a `service` field all the methods of [`Service`].
macro_rules! deref_to_service {
    ($kind:ty) => {
        impl std::ops::Deref for $kind {
            type Target = $crate::Service;

            fn deref(&self) -> &Self::Target {
                &self.service
            }
        }
    };
}
pub(crate) use deref_to_service;
